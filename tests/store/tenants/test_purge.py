"""After a purge nothing is left of a customer, nothing has started, and nobody else is harmed."""

import logging
import subprocess
import threading

import pytest

import pgqueue
from pgqueue import (
    Batch,
    Complete,
    InvalidInput,
    MoveToDlq,
    Mux,
    Request,
    Retry,
    Snooze,
    Worker,
    Workflow,
    WrongState,
)
from pgqueue.store import fleet
from pgqueue.store.jobs import erase
from tests.support.programs import postgres_bin
from tests.support.waiting import eventually

MARKER = "ada@marker.example"
TAG = "customer:42"


def dump(database):
    if database.kind == "sqlite":
        return "\n".join(database.connect().iterdump())
    command = [postgres_bin() / "pg_dump", "--data-only", "--schema", database.schema, database.url]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def about(kind, **options):
    return Request(kind, {"to": MARKER}, **options)


@pytest.fixture
def ran():
    return []


@pytest.fixture
def mux(ran):
    mux = Mux()

    @mux.use
    def record(job, call_next):
        ran.append(job.kind)
        return call_next(job)

    mux.handler("send")(lambda job: Complete(job.args))
    mux.handler("follow-up")(lambda job: None)
    mux.handler("die")(lambda job: MoveToDlq(ValueError(job.args)))

    @mux.handler("retry", backoff=3600)
    def retry(job):
        job.step("look up", lambda: MARKER)
        job.progress(1, note=MARKER)
        logging.getLogger("app").warning(MARKER)
        raise ValueError(MARKER)

    @mux.handler("add")
    def add(job):
        job.extend([about("send", tags="own")])

    @mux.handler("order")
    def order(job):
        job.undo("refund", about("follow-up"))
        job.call("child", about("send", tags="own"))
        job.wait_for("paid")
        job.map("parcels", [about("send", delay=3600), about("parcel", tags="own")])

    @mux.handler("parcel")
    def parcel(job):
        job.call("grandchild", about("send", tags="own", delay=3600))

    return mux


@pytest.mark.parametrize("batch", [2, 2000])
def test_no_trace_is_left(database, client, mux, ran, monkeypatch, batch):
    monkeypatch.setattr("pgqueue.client.purge.BATCH", batch)
    monkeypatch.setattr(erase, "BATCH", batch)
    kinds = ["send", "die", "retry", "order", "unhandled"]
    client.enqueue_many([about(kind, unique=True) for kind in kinds], tags=TAG, meta={"to": MARKER})
    client.enqueue(about("send", tags=TAG, delay=3600, sequence=MARKER))
    client.cancel(client.enqueue(about("send", tags=TAG)).id)
    client.start(Batch(MARKER, [about("add"), about("retry")], on_finish=about("send"), tags=TAG))
    flow = Workflow(MARKER)
    flow.add(about("retry", tags=TAG))
    flow.on_failure(about("follow-up"))
    client.start(flow)
    client.signal("paid", MARKER, tags=[TAG])
    client.set_schedule("digest", about("send", tags=[TAG, "more"]), every=3600)
    client.record_action("retry", f"jobs: tags {TAG}, state dead")
    Worker(client, mux, capture_logs=True).drain()

    other = client.enqueue("send", {"to": "bob"}, tags=f"{TAG}0", delay=3600).id
    client.set_schedule("other", Request("send", tags=f"{TAG}0"), every=3600)
    client.signal("other", tags=[f"{TAG}0"])
    client.record_action("retry", f"jobs: tags {TAG}0")
    assert dump(database).count(MARKER) > 30
    jobs = client.count()
    ran.clear()

    assert client.purge(tags=TAG) == jobs - 1
    left = dump(database)
    assert MARKER not in left
    assert TAG not in left.replace(f"{TAG}0", "")
    Worker(client, mux).drain()
    assert (ran, client.ids(), client.workflows()) == ([], [other], [])
    assert sum(client.stats().counts.values()) == 1
    assert [schedule.name for schedule in client.schedules()] == ["other"]
    assert not client.signal("other")
    assert [action.target for action in client.actions()] == [
        f"jobs: tags {TAG}0",
        "jobs: tags (erased), state dead",
    ]
    assert not client.enqueue(about("retry", unique=True)).duplicate


@pytest.mark.parametrize("ending", ["complete", "complete_in", "retry", "snooze", "die", "child"])
def test_a_running_job_is_erased_as_it_ends(database, client, mux, ran, ending):
    started, purged = threading.Event(), threading.Event()
    results = {"retry": Retry(error=MARKER), "snooze": Snooze(0), "die": MoveToDlq(MARKER)}

    @mux.handler("slow")
    def slow(job):
        job.undo("refund", about("follow-up"))
        started.set()
        purged.wait(30)
        if ending == "complete_in":
            with database.connect() as conn:
                job.complete_in(conn, MARKER)
        elif ending == "child":
            job.call("late", about("follow-up", delay=3600))
        return results.get(ending, Complete(MARKER))

    client.start(Batch("batch", [about("slow", tags=TAG)], on_finish=about("follow-up")))
    with Worker(client, mux):
        try:
            assert started.wait(30)
            assert client.purge(tags=TAG) == 1
            assert client.jobs(state="running")[0].cancel_requested
        finally:
            purged.set()
    assert MARKER not in dump(database)
    assert (ran, client.count(), fleet.pulse(client.store).cancelling) == (["slow"], 0, [])


def test_a_job_that_completes_during_the_purge_is_swept_up(postgres):
    client, mux = postgres.client(), Mux()
    client.migrate()

    @mux.handler("slow")
    def slow(job):
        with postgres.connect() as conn:
            job.complete_in(conn, MARKER)
            purged.append(client.purge(tags=TAG))

    purged = []
    client.enqueue(about("slow", tags=TAG))
    with Worker(client, mux):
        eventually(lambda: client.count() == 0)
    assert purged == [1]


def test_it_starts_no_callback_of_a_shared_workflow(client, mux, ran):
    def start(*others):
        flow = Workflow("shared")
        flow.add(Request("unhandled", tags=TAG), name="theirs")
        flow.add(Request("send"), name="dependant", after=["theirs"])
        for other in others:
            flow.add(other)
        flow.on_finish(Request("follow-up"))
        return client.start(flow).jobs

    stranded, going_on = start(Request("send")), start(Request("send", delay=3600))
    Worker(client, mux).drain()
    assert client.purge(tags=TAG) == 2
    Worker(client, mux).drain()
    assert ran == ["send"]
    ids = [stranded["dependant"], stranded["on_finish"], going_on["on_finish"]]
    assert [client.get(id).state for id in ids] == ["cancelled", "cancelled", "pending"]


def test_it_starts_no_callback_of_a_workflow_that_it_leaves_stalled(client, mux, ran):
    flow = Workflow("shared")
    flow.add(Request("unhandled", tags=TAG), name="theirs")
    flow.add(Request("send"), name="falls", after=["theirs"])
    flow.add(Request("die"), name="dead")
    flow.add(Request("send"), name="behind", after=["dead"])
    flow.on_finish(Request("follow-up"))
    flow.on_failure(Request("follow-up"))
    jobs = client.start(flow).jobs
    Worker(client, mux).drain()
    assert client.purge(tags=TAG) == 1
    Worker(client, mux).drain()
    assert ran == ["die"]
    states = [client.get(jobs[name]).state for name in ("behind", "on_finish", "on_failure")]
    assert states == ["pending", "cancelled", "cancelled"]


def test_a_child_of_an_unfinished_parent_goes_only_with_it(client, mux):
    client.signal("paid")
    parent = client.enqueue("order", group="acme").id
    Worker(client, mux).drain()
    client.enqueue("send", tags="own")
    client.set_schedule("digest", about("send", tags="own"), every=3600)
    before = client.count()
    with pytest.raises(WrongState, match="does not match"):
        client.purge(tags="own")
    assert (client.count(), len(client.schedules())) == (before, 1)
    assert client.purge(kind="order") == before - 1
    with pytest.raises(pgqueue.JobNotFound):
        client.get(parent)
    assert (client.signal("paid"), len(client.schedules())) == (False, 1)


def test_a_child_that_keeps_undos_waiting_is_refused(client, mux):
    @mux.handler("undone")
    def undone(job):
        job.undo("second", Request("follow-up"))
        job.undo("first", Request("unhandled", tags=TAG))
        return MoveToDlq("as planned")

    client.enqueue("undone")
    Worker(client, mux).drain()
    with pytest.raises(WrongState, match="unfinished"):
        client.purge(tags=TAG)
    assert client.purge(kind="undone") == 3


@pytest.mark.parametrize(
    "filters",
    [
        {},
        {"tags": None},
        {"tags": []},
        {"tags": iter(())},
        {"group": ""},
        {"args": {}},
        {"error": ""},
        {"kind": "send", "group": None},
        {"search": "ada"},
    ],
)
def test_a_filter_that_could_widen_it_is_refused(sqlite, filters):
    with pytest.raises(InvalidInput):
        sqlite.client().purge(**filters)
