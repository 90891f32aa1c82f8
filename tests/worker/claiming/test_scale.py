"""No size of anything else delays, starves or reorders a job that can run.

Pages are made small, so that a few hundred lanes are as many are in production.
"""

import threading
import time
from collections import Counter
from datetime import timedelta

import pytest

import pgqueue
from pgqueue import Limit, Mux, Request, Worker
from pgqueue.store.jobs import claim
from pgqueue.store.jobs.claim import claim_jobs
from pgqueue.store.jobs.results import finish
from pgqueue.worker.claiming import claimer
from tests.support.operations import replace_operation
from tests.support.tuning import tune_all
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    tune_all(monkeypatch, survey_page=20, most_ready=50)


@pytest.fixture
def read(monkeypatch):
    """How many rows the worker's looks have brought, and how many looks there were."""
    counts = Counter()

    def counting(real, size):
        def call(*args):
            found = real(*args)
            counts.update({real.__name__: 1, "rows": size(found)})
            return found

        replace_operation(monkeypatch, real, call)

    counting(claim.survey, len)
    counting(claim.lanes, lambda pages: sum(map(len, pages)))
    return counts


@pytest.fixture
def ran():
    return []


@pytest.fixture
def mux(ran):
    mux = Mux()
    for kind in ("job", "other", "limited"):
        mux.handler(kind)(ran.append)
    return mux


def groups(count, kind="job", **options):
    return [Request(kind, group=f"g{n:04}", **options) for n in range(count)]


def test_a_kind_at_its_rate_is_passed_over_whatever_its_priorities(client, mux, ran, read):
    client.set_limit(Limit(rate=1, per=3600), kind="limited")
    client.enqueue_many([Request("limited", priority=n + 1) for n in range(2000)])
    client.enqueue("job")
    assert [Worker(client, mux).work_one().kind for _ in range(2)] == ["limited", "job"]
    assert read["rows"] < 200


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.usefixtures("kept_claims")
def test_a_priority_with_many_groups_ends_before_the_next_begins(client, mux, ran, threads):
    client.enqueue_many([Request("job")] * 20 + groups(300, priority=1) * 2)
    Worker(client, mux, threads=threads).drain()
    assert [job.priority for job in ran][: 600 - threads] == [1] * (600 - threads)
    if threads == 1:
        assert len({job.group for job in ran[:300]}) == 300


def test_one_thread_keeps_its_order_when_it_gives_jobs_back(client, monkeypatch):
    mux, ran, giving_back = Mux(), [], threading.Event()

    @mux.handler("job")
    def slow_once(job):
        ran.append(job.args)
        if job.args == 10:
            giving_back.wait(1)  # unless it was the last of its claim

    def finish_late(*args):
        giving_back.set()
        time.sleep(0.3)
        return finish(*args)

    replace_operation(monkeypatch, finish, finish_late)
    tune_all(monkeypatch, most_ahead=20)
    client.enqueue_many([Request("job", n) for n in range(100)])
    Worker(client, mux, threads=1).drain()
    assert ran == list(range(100))


@pytest.mark.usefixtures("kept_claims")
def test_a_claim_runs_down_many_priorities(client, mux, ran, monkeypatch):
    tune_all(monkeypatch, survey_rest=0)
    claims = []
    replace_operation(
        monkeypatch, claim_jobs, lambda *args: claims.append(args[3]) or claim_jobs(*args)
    )
    client.enqueue_many([Request("job", priority=n % 200) for n in range(4000)])
    Worker(client, mux, threads=1).drain()
    assert [job.priority for job in ran] == sorted(list(range(200)) * 20, reverse=True)
    assert max(map(len, claims)) > 1


@pytest.mark.parametrize("crowd", [0, 500])
@pytest.mark.usefixtures("kept_claims")
def test_one_thread_keeps_the_exact_order_across_kinds(client, mux, ran, crowd):
    """With a crowd of another kind in the way, each kind is read apart."""
    client.enqueue_many([Request("unknown")] * crowd)
    kinds = ["job", "other", "job", "job", "limited"] * 40
    client.set_limit(Limit(concurrency=1000), kind="limited")
    client.enqueue_many([Request(k, n, group=f"g{n % 3}") for n, k in enumerate(kinds)])
    Worker(client, mux, threads=1).drain()
    for group in range(3):
        assert [j.args for j in ran if j.group == f"g{group}"] == list(range(group, 200, 3))
    assert all(len({job.group for job in ran[n : n + 3]}) == 3 for n in range(0, 198, 3))


def test_unknown_kinds_and_foreign_queues_are_not_read(client, mux, read):
    client.enqueue_many(groups(1000, "unknown", priority=1))
    client.enqueue_many([Request("job", queue=f"foreign {n}") for n in range(1000)])
    client.enqueue("job")
    assert Worker(client, mux, queues=["default"]).drain().completed == 1
    assert read["rows"] < 50


def test_every_one_of_many_queues_is_served(client, mux):
    client.enqueue_many([Request("job", queue=f"q{n}") for n in range(150)])
    for n in range(0, 150, 2):
        client.pause(f"q{n}")
    assert Worker(client, mux).drain().completed == 75


def test_a_worker_sleeps_through_enqueues_on_other_queues(postgres, mux, read):
    client = postgres.client()
    client.migrate()
    with Worker(client, mux, queues="mine", poll=3600):
        client.wait(client.enqueue("job", queue="mine").id, timeout=30)
        before = read["survey"]
        for _ in range(40):
            client.enqueue("job", queue="theirs")
            time.sleep(0.01)
        assert read["survey"] - before < 20


@pytest.mark.parametrize("limit", [Limit(rate=1, per=3600, per_group=True), None])
def test_a_job_is_found_among_many_held_groups(client, mux, ran, limit):
    if limit:
        client.set_limit(limit, kind="job")
    else:
        for n in range(200):
            client.pause(group=f"g{n:04}")
    client.enqueue_many(groups(200) * 2)
    with Worker(client, mux):
        eventually(lambda: len(ran) == (200 if limit else 0))
        for group in ("a", "g0100x", "z"):
            assert client.wait(client.enqueue("job", group=group).id, timeout=30)
    assert len(ran) == (203 if limit else 3)


def test_a_hold_on_one_kind_and_group_ends_when_it_is_lifted_or_due(client, mux, ran):
    client.pause(kind="job", group="a")
    soon = client.stats().at + timedelta(seconds=0.3)
    client.pause("default", group="b", until=soon)
    held, *free = client.enqueue_many(
        [Request("job", group="a"), Request("other", group="a"), Request("job", group="b")]
    )
    with Worker(client, mux, poll=3600):
        last = [client.wait(job.id, timeout=30) for job in free][-1]
        assert last.started_at >= soon
        assert client.get(held.id).state == "available"
        client.resume(kind="job", group="a")
        assert client.wait(held.id, timeout=30).state == "completed"


def test_a_groups_own_limit_replaces_the_one_for_each_group(client, mux, ran):
    client.set_limit(Limit(rate=1, per=3600, per_group=True), kind="job")
    client.set_limit(Limit(rate=3, per=3600), kind="job", group="big")
    client.enqueue_many([Request("job", group="big"), Request("job", group="small")] * 5)
    while Worker(client, mux).work_one():
        pass
    assert Counter(job.group for job in ran) == {"big": 3, "small": 1}


@pytest.mark.usefixtures("kept_claims")
def test_patterns_choose_queues(client, mux, ran):
    names = ["mail.eu", "mail.us", "mailbox", "urgent", "x[1]-eu"]
    client.enqueue_many([Request("job", queue=name) for name in names])
    summary = Worker(client, mux, threads=1, queues=["urgent", "mail.*", "x[1]*"]).drain()
    assert (summary.completed, summary.remaining) == (4, 0)
    assert (ran[0].queue, ran[-1].queue) == ("urgent", "x[1]-eu")
    assert Worker(client, mux, queues="*").drain().completed == 1
    with pytest.raises(pgqueue.InvalidInput, match="not a pattern"):
        Worker(client, mux, queues="*", max_threads={"mail.*": 1})


def most_in_a_window(starts, window):
    return max(sum(at <= other < at + window for other in starts) for at in starts)


def starts_under_a_rate(client, kind, lag):
    mux, starts, done = Mux(), [], threading.Event()
    limit = Limit(rate=3, per=0.4)
    if lag == "chunks":
        mux.chunk_handler(kind, size=20, wait=5, limit=limit)(
            lambda jobs: starts.extend([time.monotonic()] * len(jobs))
        )
    else:
        mux.handler(kind, limit=limit)(lambda job: starts.append(time.monotonic()))
    if lag == "slow middleware":  # as large args are, it is slow only at times
        mux.use(lambda job, call_next: time.sleep(0.2 * (job.args < 3)) or call_next(job))

    @mux.handler("spin")
    def spin(job):
        while not done.is_set():
            pass

    client.enqueue_many([Request("spin")] * 2 * (lag == "busy neighbours"))
    client.enqueue_many([Request(kind, n) for n in range(7)])
    with Worker(client, mux):
        try:
            eventually(lambda: len(starts) == 7)
        finally:
            done.set()
    return starts


@pytest.mark.parametrize("lag", ["busy neighbours", "slow middleware", "chunks"])
def test_a_rate_holds_as_timed_inside_the_handler(client, lag):
    """A try is spoilt if the machine pauses a thread between the last check and the handler."""
    tries = (starts_under_a_rate(client, f"call {n}", lag) for n in range(3))
    assert any(most_in_a_window(starts, 0.4) <= 3 for starts in tries)


def test_a_job_that_is_given_back_uses_none_of_its_rate(client):
    mux, held, go = Mux(), threading.Event(), threading.Event()

    @mux.handler("call", limit=Limit(rate=600, per=86_400))
    def call(job):
        if not held.is_set() and job.args % 50 == 0 and client.get(job.id + 1).state == "running":
            held.set()
            go.wait(60)

    client.enqueue_many([Request("call", n) for n in range(1, 601)])
    with Worker(client, mux, threads=1):
        assert held.wait(30)
        eventually(lambda: client.count(state="running") == 1)
        go.set()
        eventually(lambda: client.count(state="completed") == 600)


@pytest.mark.parametrize(("jobs", "takes"), [(1, 0), (5, 0), (1, 0.002)])
def test_a_chunk_that_is_due_or_full_starts_beside_a_flood(sqlite, jobs, takes):
    client, mux, order = sqlite.client(), Mux(), []
    client.migrate()
    mux.chunk_handler("chunk", size=5, wait=0.01)(lambda jobs: order.append("chunk"))

    @mux.handler("flood")
    def flood(job):
        time.sleep(takes)
        order.append("flood")

    flood_size = 300 if takes else 20_000
    client.enqueue_many([Request("flood")] * 50 + [Request("chunk")] * jobs)
    client.enqueue_many([Request("flood")] * flood_size)
    with Worker(client, mux, threads=2):
        eventually(lambda: "chunk" in order)
    assert order.index("chunk") < flood_size * 0.9


@pytest.mark.parametrize("threads", [1, 4])
def test_a_kinds_limit_goes_round_its_queues(client, mux, ran, threads):
    client.set_limit(Limit(rate=1, per=0.05), kind="limited")
    client.enqueue_many([Request("limited", queue=queue) for queue in ["busy", "calm"] * 8])
    mux.handler("flood")(lambda job: pgqueue.Snooze(0))
    client.enqueue_many([Request("flood", queue="busy")] * 20)
    with Worker(client, mux, threads=threads):
        eventually(lambda: len(ran) >= 8)
    assert min(Counter(job.queue for job in ran[:8])[queue] for queue in ["busy", "calm"]) >= 2


def test_a_dozen_limited_kinds_do_not_shrink_the_claims_of_a_backlog(client, monkeypatch):
    mux, merged, merge_kinds = Mux(), [], claimer.merge_kinds
    mux.handler("plain")(lambda job: None)
    client.enqueue_many([Request("plain")] * 500)
    for kind in (f"limited-{n}" for n in range(14)):
        mux.handler(kind, limit=Limit(concurrency=1))(lambda job: None)
        client.enqueue(kind)

    def merge(turns, peek):
        merged.append((len(turns), lanes := merge_kinds(turns, peek)))
        return lanes

    monkeypatch.setattr(claimer, "merge_kinds", merge)
    assert Worker(client, mux, threads=40).drain().completed == 514
    tasks, lanes = merged[0]
    assert len(lanes) >= tasks >= 40
