"""drain, work_inline and work_one."""

import contextvars
import signal
import threading
import time

import pytest

from pgqueue import (
    Cancel,
    Complete,
    MoveToDlq,
    Mux,
    Request,
    Retry,
    Snooze,
    Summary,
    Worker,
    events,
)
from pgqueue.runtime.job import run_of
from pgqueue.runtime.run import Pace
from pgqueue.store.fleet import heartbeat
from tests.support.operations import replace_operation
from tests.support.tuning import QUICK_BEATS, tuned
from tests.support.waiting import eventually
from tests.worker.helpers import end_lease, enqueue, until_beats, until_state

drains = pytest.mark.parametrize("method", ["drain", "work_inline"])
every_way = pytest.mark.parametrize("method", ["drain", "work_inline", "work_one"])
on_this_thread = pytest.mark.parametrize("method", ["work_inline", "work_one"])


@drains
def test_the_summary_counts_each_outcome_and_what_remains(client, mux, method):
    results = [None, Complete(1), Retry(3600), Snooze(3600), MoveToDlq("no"), Cancel("no")]
    mux.handler("job")(lambda job: results[job.args["n"]])
    client.enqueue_many(Request("job", {"n": n}, queue="ours") for n in range(len(results)))
    client.enqueue("job", {"n": 0}, queue="theirs")
    client.enqueue("other", {}, queue="ours")
    summary = getattr(Worker(client, mux, queues=["ours"]), method)()
    assert summary == Summary(completed=2, retried=1, snoozed=1, dead=1, cancelled=1, remaining=2)
    assert client.workers() == []


@drains
def test_it_works_what_its_jobs_enqueue_and_what_is_due_within_wait(client, mux, method):
    @mux.handler("countdown")
    def countdown(job):
        if job.args["n"]:
            job.client.enqueue("countdown", {"n": job.args["n"] - 1}, delay=0.02)

    client.enqueue("countdown", {"n": 3})
    client.enqueue("countdown", {"n": 0}, delay=3600)
    assert getattr(Worker(client, mux), method)(wait=60) == Summary(completed=4, remaining=1)


@drains
def test_with_nothing_to_do_it_returns(client, mux, method):
    client.enqueue("job", {}, queue="paused", delay=5)
    assert getattr(Worker(client, mux), method)(wait=3600) == Summary()
    client.pause("paused")
    client.enqueue("job", {}, queue="paused")
    mux.handler("job")(lambda job: None)
    assert getattr(Worker(client, mux), method)(wait=3600) == Summary(remaining=2)


@drains
@pytest.mark.parametrize("how", ["stop", "quiet"])
def test_a_handler_can_end_it_early(client, mux, method, how):
    worker = Worker(client, mux, threads=1)
    mux.handler("job")(lambda job: getattr(worker, how)() or None)
    enqueue(client, "job", 3)
    assert getattr(worker, method)() == Summary(completed=1, remaining=2)


def test_drain_uses_the_whole_pool(client, mux):
    together = threading.Barrier(4, timeout=30)
    mux.handler("job")(lambda job: Complete(together.wait()))
    enqueue(client, "job", 8, max_attempts=1)
    assert Worker(client, mux, threads=4).drain() == Summary(completed=8)


def test_drain_does_not_end_while_its_lease_has_lapsed(client, mux, monkeypatch):
    """A worker claims nothing then, which is not the same as there being nothing."""
    worker = tuned(Worker(client, mux, threads=1), **QUICK_BEATS)
    stalled = threading.Event()
    blocked, recovered = threading.Event(), threading.Event()

    def stalling(*args):
        if stalled.is_set():
            blocked.set()
            recovered.wait(60)
        return heartbeat(*args)

    replace_operation(monkeypatch, heartbeat, stalling)

    @mux.handler("first")
    def first(job):
        stalled.set()
        assert blocked.wait(30)
        run_of(job).claim.term.valid_until = time.monotonic()
        eventually(lambda: "its lease has run out" in worker.health().problems)
        client.enqueue("second", {})
        threading.Timer(0.3, recovered.set).start()

    mux.handler("second")(lambda job: None)
    client.enqueue("first", {})
    assert worker.drain() == Summary(completed=2)


@on_this_thread
def test_handlers_run_on_the_calling_thread_and_see_its_context(client, mux, method):
    tenant, found = contextvars.ContextVar("tenant"), []
    mux.handler("job")(lambda job: found.append((threading.current_thread(), tenant.get())))
    client.enqueue("job", {})
    tenant.set("ada")
    getattr(Worker(client, mux), method)()
    assert found == [(threading.current_thread(), "ada")]


@on_this_thread
def test_raise_errors_stores_the_error_and_then_raises_it(client, mux, method):
    mux.handler("job")(lambda job: 1 / 0)
    first, second = enqueue(client, "job", 2)
    with pytest.raises(ZeroDivisionError):
        getattr(Worker(client, mux), method)(raise_errors=True)
    assert client.get(first).errors[0].message.startswith("ZeroDivisionError")
    assert (client.get(second).state, client.get(second).attempt) == ("available", 0)
    assert client.workers() == []


def test_work_one_runs_the_first_due_job_and_returns_it(client, mux):
    mux.handler("job")(lambda job: Complete(job.args))
    worker = Worker(client, mux)
    assert worker.work_one() is None
    client.enqueue("job", {"n": 1})
    client.enqueue("job", {"n": 2}, priority=1)
    client.enqueue("job", {"n": 3}, delay=3600)
    assert worker.work_one().output == {"n": 2}
    assert client.count(state="available") == 1
    assert worker.work_one().output == {"n": 1}
    assert worker.work_one() is None


def test_work_one_returns_a_job_that_its_queue_does_not_keep(client, mux):
    mux.handler("job")(lambda job: None)
    client.set_retention(completed=0)
    id = client.enqueue("job", {}).id
    job = Worker(client, mux).work_one()
    assert (job.id, job.state, client.count()) == (id, "completed", 0)


@every_way
def test_it_heartbeats_promotes_and_stores_progress_but_fires_no_schedule(client, mux, method):
    @mux.handler("job")
    def job(job):
        job.progress(1, 2)
        eventually(lambda: client.get(job.id).progress)
        until_beats(client, "script", 2)

    mux.every(0.01, Request("tick", {}))
    id = client.enqueue("job", {}, delay=0.001).id
    due = client.get(id).run_at
    eventually(lambda: client.stats().at > due)
    getattr(tuned(Worker(client, mux, name="script"), **QUICK_BEATS), method)()
    assert (client.get(id).state, client.count()) == ("completed", 1)


@on_this_thread
def test_with_conn_everything_is_inside_the_callers_transaction(client, database, mux, method):
    @mux.handler("parent")
    def parent(job):
        job.step("child", lambda: job.client.enqueue("child", {}).id)
        job.progress(1, 1)
        return Complete("done")

    conn = database.connect()
    id = client.enqueue("parent", {}, conn=conn).id
    getattr(Worker(client, mux), method)(conn=conn)
    job = client.get(id, conn=conn)
    assert (job.output, job.progress.done, client.count(conn=conn)) == ("done", 1, 2)
    assert client.count() == 0
    conn.rollback()
    assert (client.count(conn=conn), client.workers()) == (0, [])


def test_with_conn_it_retries_waits_and_completes_in_that_transaction(client, database, mux):
    conn = database.connect()

    @mux.handler("job", backoff=0.02)
    def job(job):
        assert job.attempt == 3
        job.complete_in(conn, "third")

    id = client.enqueue("job", {}, conn=conn).id
    assert Worker(client, mux).work_inline(conn=conn, wait=60) == Summary(retried=2, completed=1)
    assert client.get(id, conn=conn).output == "third"


@on_this_thread
def test_with_conn_a_handlers_failed_statement_is_the_error_raised(client, database, mux, method):
    conn = database.connect()
    mux.handler("job")(lambda job: conn.execute("SELECT * FROM no_such_table"))
    client.enqueue("job", {}, conn=conn)
    with pytest.raises(conn.Error, match="no_such_table"):
        getattr(Worker(client, mux), method)(conn=conn, raise_errors=True)


@every_way
def test_ctrl_c_gives_the_jobs_back_and_is_raised(client, spawn, method):
    ids = enqueue(client, "polite", 3)
    process = spawn(method, threads=2)
    process.until_said("began")
    process.send(signal.SIGINT)
    assert process.wait() == 130
    jobs = [(job.state, job.attempt, job.crashes) for job in map(client.get, ids)]
    assert (jobs, client.workers()) == ([("available", 0, 0)] * 3, [])


def test_a_second_ctrl_c_gives_back_a_job_that_does_not_listen(client, spawn):
    id = client.enqueue("gated", {}).id
    process = spawn("drain")
    process.until_said("began")
    process.send(signal.SIGINT)
    eventually(lambda: client.workers()[0].state == "stopping")
    process.send(signal.SIGINT)
    assert process.wait() == 130
    assert (client.get(id).state, client.get(id).attempt, client.workers()) == ("available", 0, [])


@drains
def test_a_script_that_was_killed_finishes_when_run_again(database, client, mux, spawn, method):
    enqueue(client, "gated", 5, max_attempts=1)
    killed = spawn(method, threads=2, name="killed")
    killed.until_said("began")
    killed.kill()
    end_lease(database, "killed")

    mux.handler("gated")(lambda job: None)
    assert getattr(tuned(Worker(client, mux), **QUICK_BEATS), method)() == Summary(completed=5)


def test_drain_does_not_wait_for_the_job_of_a_live_worker(client, mux, start, gate):
    mux.handler("job")(lambda job: gate.wait() and None)
    id = client.enqueue("job", {}).id
    start(tunings=QUICK_BEATS)
    until_state(client, id, "running")
    assert tuned(Worker(client, mux), **QUICK_BEATS).drain() == Summary(remaining=1)


def test_a_subscriber_may_stop_work_one_before_it_claims(client):
    mux = Mux()
    mux.handler("job")(lambda job: None)
    id = client.enqueue("job", {}).id
    worker = Worker(client, mux)
    worker.subscribe(lambda _: worker.stop(0), events.WorkerStarted)
    assert worker.work_one() is None
    assert (client.get(id).state, client.workers()) == ("available", [])


@pytest.mark.parametrize("method", ["drain", "work_inline"])
def test_it_goes_on_if_a_result_is_stored_before_its_thread_is_free(
    client, mux, monkeypatch, method
):
    worker, record, stopping = Worker(client, mux, threads=1), Pace.record, threading.Event()
    worker.subscribe(lambda _: stopping.set(), events.WorkerStopping)

    def record_late(pace, seconds):
        """The thread calls this after it has handed over its result, and before it is free."""
        if client.count(state="available"):
            eventually(lambda: client.count(state="completed"))
            stopping.wait(0.2)
        record(pace, seconds)

    monkeypatch.setattr(Pace, "record", record_late)
    mux.handler("job")(lambda job: None)
    client.enqueue_many([Request("job")] * 2)
    assert getattr(worker, method)() == Summary(completed=2)
