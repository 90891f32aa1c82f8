"""Holds, from operators and from handlers, and groups' own limits."""

import threading
import time
from datetime import timedelta

import pytest

from pgqueue import Batch, InvalidInput, Limit, Mux, Request, Snooze, Worker, events
from pgqueue.store import rules
from pgqueue.store.reading import counts
from pgqueue.testing import advance_time
from tests.support.waiting import eventually


@pytest.fixture
def ran():
    return []


@pytest.fixture
def mux(ran):
    """A job whose args are a number of seconds is refused once, as by a 429."""
    mux, refused = Mux(), set()

    def call(job):
        ran.append(job.id)
        if isinstance(job.args, int | float) and job.id not in refused:
            refused.add(job.id)
            raise Snooze(job.args, hold=True)

    mux.handler("call", aliases=["old call"])(call)
    mux.handler("other")(call)
    return mux


def ids(client, items, **options):
    return [job.id for job in client.enqueue_many(items, **options)]


def test_a_hold_covers_what_matches_all_its_selectors(client, mux, ran):
    client.pause("mail", kind="call", group="acme")
    client.pause(kind="other", group="")
    held = ids(client, [Request("call", queue="mail", group="acme"), Request("other")])
    free = ids(
        client,
        [
            Request("call", group="acme"),
            Request("other", queue="mail", group="acme"),
            Request("call", queue="mail"),
        ],
    )
    Worker(client, mux).drain()
    assert sorted(ran) == free
    assert [client.why_waiting(id) for id in held] == [
        "Queue mail, kind call, group acme is paused.",
        "Kind other with no group is paused.",
    ]
    assert [str(hold) for hold in client.holds(group="acme")] == [
        "queue mail, kind call, group acme"
    ]
    assert len(client.stats().holds) == 2
    assert [finding.check for finding in client.doctor(listen=False)].count("hold") == 2
    client.resume(group="acme")
    assert Worker(client, mux).drain().completed == 0
    client.resume("mail", kind="call", group="acme")
    client.resume(kind="other", group="")
    assert Worker(client, mux).drain().completed == 2


@pytest.mark.parametrize("group", ["acme", None])
@pytest.mark.usefixtures("kept_claims")
def test_one_429_is_one_snooze_and_keeps_the_order(client, mux, ran, group):
    client.enqueue_many([Request("call", group=group)] * 300)  # so that it claims ahead
    held = ids(client, [Request("call", 3600)] + [Request("call")] * 39, group=group)
    free = ids(client, [Request("other", group=group), Request("call", group="else")], priority=-1)
    worker, snoozed = Worker(client, mux, threads=1), []
    worker.subscribe(snoozed.append, events.JobSnoozed)
    assert worker.drain().remaining == 40
    assert sorted(ran[300:]) == [held[0], *free]
    assert [event.id for event in snoozed] == held[:1]
    assert "is paused until" in client.why_waiting(held[0])

    advance_time(client, 3601)
    ran.clear()
    worker.drain()
    assert ran == held
    assert [(job.snoozes, job.attempt) for job in map(client.get, held[:2])] == [(1, 1), (0, 1)]
    assert rules.read_rules(client.store).holds == {}


def test_a_snooze_lengthens_a_pause_but_never_shortens_one(client):
    mux = Mux()

    @mux.handler("call")
    def call(job):
        client.pause(kind="call", group=job.group, until=job.args or None)
        return Snooze(600, hold=True)

    client.enqueue("call", 60, group="shorter")
    client.enqueue("call", 6000, group="longer")
    client.enqueue("call", group="endless")
    Worker(client, mux).drain()
    now = client.stats().at
    left = {
        hold.group: hold.until and (hold.until - now).total_seconds() for hold in client.holds()
    }
    assert left == pytest.approx({"shorter": 600, "longer": 6000, "endless": None}, abs=59)


def test_a_snooze_holds_every_name_of_its_handler(client, mux, ran):
    held = ids(client, [Request("old call", 3600), Request("call"), Request("old call")], group="a")
    assert Worker(client, mux, threads=1).drain().remaining == 3
    assert (ran, [hold.kind for hold in client.holds()]) == (held[:1], ["call"])


def test_resume_ends_a_handlers_hold(client, mux):
    job = client.enqueue("call", 3600, group="acme")
    with Worker(client, mux):
        eventually(client.holds)
        client.resume(kind="call", group="acme")
        assert client.wait(job.id, timeout=30).state == "completed"


def test_an_open_transaction_on_the_rules_stalls_no_other_result(postgres, mux, ran):
    client, conn = postgres.client(), postgres.connect()
    client.migrate()
    client.pause("unrelated", conn=conn)
    refused, behind = ids(client, [Request("call", 3600), Request("call")], group="acme")
    with Worker(client, mux, threads=1):
        try:
            eventually(lambda: ran)
            for job in ids(client, [Request("other", group="acme"), Request("call")]):
                assert client.wait(job, timeout=30).state == "completed"
        finally:
            conn.commit()
        eventually(lambda: client.get(refused).snoozes == 1)
    assert behind not in ran
    assert len(client.holds()) == 2


def test_a_new_hold_sends_back_the_jobs_that_were_claimed(client):
    mux, chunks = Mux(), []
    mux.chunk_handler("call", size=3, wait=3600)(
        lambda jobs: chunks.append([j.group for j in jobs])
    )
    worker, paused = Worker(client, mux), threading.Event()
    worker.subscribe(lambda _: paused.set(), events.QueuePaused)
    held = ids(client, [Request("call", group="acme")] * 2)
    with worker:
        eventually(lambda: client.count(state="running") == 2)
        client.pause(group="acme")
        client.pause("unrelated")
        assert paused.wait(30)
        client.enqueue("call", group="else")
        eventually(lambda: chunks)
    assert chunks == [["else"]]
    assert [(job.state, job.attempt) for job in map(client.get, held)] == [("available", 0)] * 2


def test_a_drain_waits_for_a_hold_that_ends_in_time(client, mux):
    client.enqueue("call", 0.3, group="acme")
    client.enqueue("call", 3600, group="slow")
    client.pause("later", until=timedelta(seconds=0.2))
    client.enqueue("other", queue="later", delay=0.5)
    client.pause(group="no jobs", until=50)
    began = time.monotonic()
    summary = Worker(client, mux).drain(wait=55)
    assert (summary.completed, summary.snoozed, summary.remaining) == (2, 2, 1)
    assert client.holds(group="no jobs"), f"it waited for {time.monotonic() - began} s"


def test_a_groups_own_limit_is_reported(client, mux):
    client.set_limit(Limit(rate=5, per_group=True), kind="call")
    client.set_limit(Limit(rate=1, per=3600), kind="call", group="acme")
    _, waiting = ids(client, [Request("call", group="acme")] * 2)
    with Worker(client, mux):
        eventually(lambda: client.count(state="completed"))
        assert "kind call for group acme: 1 per 3600 s" in client.why_waiting(waiting)
        stats = client.stats()
        assert [limit.group for limit in stats.limits + stats.group_limits] == [None, "acme"]
        assert client.group_limits(group="me") == []
        assert "limit" not in [finding.check for finding in client.doctor(listen=False)]
        assert "limit" in [finding.check for finding in client.doctor(listen=False, old_after=0)]
        client.set_limit(None, kind="call", group="acme")
        assert client.wait(waiting, timeout=30).state == "completed"


@pytest.mark.parametrize("sampled", [False, True])
def test_the_largest_groups(client, monkeypatch, sampled):
    if sampled:
        monkeypatch.setattr(counts, "EXACT_BACKLOG", 10)
    sizes = {"big": 600, "middle": 60, "small": 1, None: 700}
    client.enqueue_many(Request("call", group=g) for g, size in sizes.items() for _ in range(size))
    client.enqueue_many([Request("call", group="small", delay=3600)] * 100)
    found = [(g.name, g.backlog, g.estimated) for g in client.groups(limit=2)]
    assert found == [("big", 600, sampled), ("middle", 60, False)]


def test_a_batchs_callbacks_take_its_labels(client):
    batch = Batch("b", [Request("a")], on_success=Request("b"), group="g", tags="t", meta={"m": 1})
    batch.on_finish(Request("c", group="own"))
    started = client.start(batch)
    jobs = [client.get(started.jobs[name]) for name in ("on_success", "on_finish")]
    assert [(j.group, j.tags, j.meta) for j in jobs] == [(g, ["t"], {"m": 1}) for g in ("g", "own")]


def test_mistakes_are_refused(sqlite):
    client, long = sqlite.client(), "🙂" * 255
    for call, message in [
        (client.pause, "say which jobs"),
        (lambda: client.resume(group=None), "say which jobs"),
        (lambda: client.pause(long, kind=long, group=long), "2500 bytes"),
        (lambda: client.pause(group="a\nb"), "control characters"),
        (lambda: client.pause("q", until="soon"), "until"),
        (lambda: client.set_limit(Limit(rate=1), group="g"), "on a queue or on a kind"),
        (lambda: client.set_limit(Limit(rate=1, per_group=True), kind="k", group="g"), "per_group"),
        (lambda: Snooze(1, hold="yes"), "hold"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            call()
