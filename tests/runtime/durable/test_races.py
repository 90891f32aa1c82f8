"""Runs that have lost their job, replies that are lost, and transactions that overlap."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pgqueue import DatabaseUnavailable, JobLost, MoveToDlq, Snooze, Worker
from pgqueue.model.states import JobState
from pgqueue.model.work import Outcome
from pgqueue.runtime.job import run_of
from pgqueue.store import fleet
from pgqueue.store.durable.calls import save_calls
from pgqueue.store.durable.children import gather, spawn
from pgqueue.store.fleet import heartbeat
from pgqueue.store.flow import settle
from pgqueue.store.jobs import results
from tests.runtime.durable.conftest import DAY, act, take_away, transaction
from tests.support.operations import replace_operation
from tests.support.waiting import eventually

LATE_CALLS = {
    "step": lambda job, conn: job.step("late", lambda: 1),
    "step in a transaction": lambda job, conn: job.step("late", lambda: 1, conn=conn),
    "undo": lambda job, conn: job.undo("late", act("late")),
    "call": lambda job, conn: job.call("late", act("late")),
}


@pytest.mark.parametrize("call", LATE_CALLS)
def test_a_run_saves_nothing_once_a_rescue_has_ended_its_job(shop, database, call):
    """The history still names that run's claim, and the job's undos are on their way."""

    def order(job):
        job.undo("release", act("release"))
        job.client.cancel(job.id)
        take_away(job.client)
        job.progress(1)
        with pytest.raises(JobLost), transaction(database.connect()) as conn:
            LATE_CALLS[call](job, conn)
        shop.ran.append("refused")

    id = shop.start(order)
    shop.work()
    assert shop.ran == ["refused", "release"]
    assert [call.name for call in shop.client.timeline(id)] == ["release"]
    assert shop.client.get(id).progress is None


def test_a_run_that_knows_its_lease_is_lost_begins_no_step(lite):
    def order(job):
        if not lite.ran:
            lite.ran.append("lost")
            fleet.declare_lost(lite.client.store, lite.client.workers()[0].name)
            eventually(lambda: run_of(job).claim.term.lost)
        job.step("charge", lambda: lite.ran.append("charge"))

    id = lite.client.enqueue(lite.define(order, max_attempts=1)).id
    with Worker(lite.client, lite.mux, threads=1, lease=1):
        lite.client.wait(id, timeout=15)
    assert lite.ran == ["lost", "charge"]


@pytest.mark.parametrize("committed", [False, True])
@pytest.mark.parametrize("write", [save_calls, spawn, gather])
def test_a_broken_connection_is_no_outcome(lite, monkeypatch, write, committed):
    real, failures = write, [DatabaseUnavailable("the connection broke")]

    def breaking(*args):
        if failures and not committed:
            raise failures.pop()
        result = real(*args)
        if failures:
            raise failures.pop()
        return result

    def order(job):
        job.step("charge", lambda: lite.ran.append("charge"))
        return job.call("ship", act("ship"))

    replace_operation(monkeypatch, write, breaking)
    id = lite.start(order, max_attempts=1)
    assert (lite.output(id), lite.ran, failures) == ("ship", ["charge", "ship"], [])


def test_an_outage_longer_than_the_lease_uses_no_attempt(lite, monkeypatch):
    away = threading.Event()

    def unless_away(real):
        def call(*args):
            if away.is_set():
                raise DatabaseUnavailable("it is restarting")
            return real(*args)

        return call

    def order(job):
        if not lite.ran:
            away.set()
            threading.Timer(0.6, away.clear).start()
        return job.call("ship", act("ship"))

    replace_operation(monkeypatch, spawn, unless_away(spawn))
    replace_operation(monkeypatch, heartbeat, unless_away(heartbeat))
    id = lite.client.enqueue(lite.define(order, max_attempts=1)).id
    lite.work(lease=0.2)
    assert lite.output(id) == "ship"


def refuse(*args):
    raise DatabaseUnavailable("no answer")


def test_a_stop_during_an_outage_uses_no_attempt(lite, monkeypatch):
    def order(job):
        worker.stop(0)
        job.call("ship", act("ship"))

    replace_operation(monkeypatch, spawn, refuse)
    id = lite.client.enqueue(lite.define(order, max_attempts=1)).id
    worker = Worker(lite.client, lite.mux)
    assert worker.work_one().id == id
    assert (lite.state(id), lite.client.get(id).attempt) == ("available", 0)


def test_a_call_that_alone_keeps_failing_gives_up(lite, monkeypatch):
    replace_operation(monkeypatch, spawn, refuse)
    function = lite.define(lambda job: job.call("ship", act("ship")), max_attempts=1)
    id = lite.client.enqueue(function).id
    lite.work(lease=0.4)
    assert "no answer" in lite.error(id)


def test_a_call_that_is_repeated_while_it_still_commits_spawns_nothing_twice(pg, postgres):
    watcher = postgres.connect()

    def is_blocked():
        with transaction(watcher):
            return watcher.execute(
                "SELECT 1 FROM pg_locks WHERE NOT granted AND %s = ANY(pg_blocking_pids(pid))",
                [slow.info.backend_pid],
            ).fetchone()

    def spawn_twice(store, *args):
        with ThreadPoolExecutor() as pool, transaction(slow):
            spawn(store.on(slow), *args)
            repeat = pool.submit(spawn, store, *args)
            eventually(is_blocked)
        return repeat.result()

    slow = postgres.connect()
    with pytest.MonkeyPatch.context() as patch:
        replace_operation(patch, spawn, spawn_twice)
        id = pg.start(lambda job: job.call("ship", act("ship")))
    assert (pg.output(id), pg.ran) == ("ship", ["ship"])


def test_a_job_that_expires_can_save_steps_in_and_beside_its_transaction(pg, postgres):
    def order(job):
        with transaction(postgres.connect()) as conn:
            job.step("order", lambda: 1, conn=conn)
            job.step("charge", lambda: 2)
            conn.rollback()
        raise Snooze(DAY)

    id = pg.client.enqueue(pg.define(order, expires=60, max_attempts=1)).id
    Worker(postgres.client(timeout=10), pg.mux).work_inline()
    job = pg.client.get(id)
    assert (job.state, job.steps, job.expires_at) == ("scheduled", {"charge": 2}, None)


def test_a_job_that_dies_as_it_is_purged_starts_no_undo(pg, postgres):
    def order(job):
        job.undo("release", act("release"))
        with transaction(postgres.connect()) as conn:
            death = Outcome(job.id, run_of(job).claim.token, JobState.DEAD)
            results.finish(pg.client.store.on(conn), [death])
            pg.client.purge(tags=["gone"])
        settle.settle(pg.client.store, 10)
        pg.ran.append(pg.client.count(kind="act"))

    pg.start(order, tags=["gone"])
    pg.work()
    assert (pg.ran, pg.client.count()) == ([0], 0)


def test_a_step_is_saved_though_another_thread_has_reached_a_wait(lite):
    def charge():
        begun.set()
        assert unwinding.wait(15)
        lite.ran.append("charge")

    def order(job):
        with ThreadPoolExecutor() as pool:
            pool.submit(job.step, "charge", charge)
            assert begun.wait(15)
            try:
                job.wait("nap", DAY)
            finally:
                unwinding.set()

    begun, unwinding = threading.Event(), threading.Event()
    id = lite.start(order)
    lite.work(after=DAY)
    assert (lite.state(id), lite.ran) == ("completed", ["charge"])


def test_a_retry_from_a_step_forgets_the_step_around_it(lite):
    def order(job):
        job.step("outer", lambda: job.step("inner", lambda: lite.ran.append("inner")))
        raise MoveToDlq("no")

    id = lite.start(order)
    lite.client.retry(id, from_step="inner")
    lite.work()
    assert lite.ran == ["inner", "inner"]
