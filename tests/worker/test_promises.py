"""The promises about crashes, leases and clocks, with processes that really die or freeze."""

import logging
import signal
import threading
import time
from datetime import timedelta

import pytest

from pgqueue import Complete, Mux, Worker, events
from tests.support.tuning import QUICK_BEATS
from tests.support.waiting import eventually
from tests.worker.helpers import (
    PATIENCE,
    SHORT_LEASE,
    enqueue,
    outlast_leases,
    seen,
    until_beats,
    until_count,
    until_state,
)

DAY = 86_400


@pytest.fixture
def payments(database, client):
    """Counts the rows that app.py has committed."""
    conn = database.connect()
    table = "payment" if database.kind == "sqlite" else f"{database.schema}.payment"
    conn.execute(f"CREATE TABLE {table} (amount integer)")
    conn.commit()

    def count():
        [(rows,)] = conn.execute(f"SELECT count(*) FROM {table}")
        conn.commit()
        return rows

    return count


def start_rescuer(start):
    return start(Mux(), lease=SHORT_LEASE, name="rescuer")


def test_every_committed_job_runs_once_among_several_workers(client, mux, start):
    ran = []
    mux.handler("count")(lambda job: ran.append(job.id))
    for _ in range(3):
        start(threads=3)
    ids = [id for _ in range(10) for id in enqueue(client, "count", 200)]
    until_count(client, len(ids), state="completed")
    assert sorted(ran) == ids
    assert client.count() == len(ids)


def test_writes_beside_complete_in_happen_exactly_once_through_crashes(client, spawn, payments):
    id = client.enqueue("pay", {}).id
    for paid in (0, 1):  # it dies just before its commit, and then just after
        assert spawn(name="doomed").wait() == -signal.SIGKILL
        assert payments() == paid
        eventually(lambda: client.release_worker("doomed") or not client.count(state="running"))
    job = client.get(id)
    assert (job.state, job.output, job.attempt, payments()) == ("completed", "paid", 1, 1)


def test_a_saved_step_is_not_repeated_after_a_crash(client, spawn):
    id = client.enqueue("steps", {}).id
    assert spawn(name="doomed").wait() == -signal.SIGKILL
    client.release_worker("doomed")
    second = spawn()
    assert client.wait(id, timeout=PATIENCE).output == "receipt"
    assert second.output.count("charged") == 1


def test_a_job_may_outlast_many_leases(database, client, mux, start, gate):
    runs = []
    mux.handler("long")(lambda job: runs.append(gate.wait()))
    id = client.enqueue("long", {}).id
    start(name="holder", tunings=QUICK_BEATS)
    holder = until_state(client, id, "running").worker_id
    start_rescuer(start)
    outlast_leases(database, client, "holder")
    assert client.get(id).worker_id == holder
    gate.set()
    assert (until_state(client, id, "completed").crashes, len(runs)) == (0, 1)


def test_a_killed_workers_jobs_are_due_again_and_a_crash_uses_no_attempt(client, spawn, start):
    ids = enqueue(client, "gated", 3, max_attempts=1)
    victim = spawn(lease=1)
    victim.until_said("began", 3)
    victim.kill()
    start_rescuer(start)
    until_count(client, 3, state="available")
    assert [(job.attempt, job.crashes) for job in map(client.get, ids)] == [(0, 1)] * 3
    eventually(lambda: [worker.name for worker in client.workers()] == ["rescuer"])


def test_a_killed_worker_keeps_its_jobs_until_its_lease_ends(client, spawn, start):
    id = client.enqueue("gated", {}).id
    victim = spawn(lease=3600)
    victim.until_said("began")
    victim.kill()
    start_rescuer(start)
    until_beats(client, "rescuer", 8)
    assert client.get(id).state == "running"


def test_late_results_from_a_worker_that_lost_its_jobs_change_nothing(
    client, mux, spawn, start, gate, payments
):
    endings = "none complete retry raise snooze dead cancel progress log step complete_in".split()  # noqa: SIM905
    ids = [client.enqueue("gated", {"ending": ending}).id for ending in endings]
    victim = spawn(lease=1, threads=len(ids))
    victim.until_said("began", len(ids))
    victim.freeze()

    mux.handler("gated")(lambda job: gate.wait() and Complete("second"))
    start_rescuer(start)
    heir = start(threads=len(ids))
    eventually(lambda: len(seen(heir, events.JobStarted)) == len(ids), PATIENCE)
    before = list(map(client.get, ids))

    victim.open_gate()
    victim.send(signal.SIGCONT)
    victim.until_said("result is dropped", len(ids))
    assert list(map(client.get, ids)) == before
    assert "JobLost in step" in victim.output
    assert "JobLost in complete_in" in victim.output
    assert payments() == 0

    gate.set()
    for id in ids:
        job = until_state(client, id, "completed")
        assert (job.output, job.attempt, job.errors) == ("second", 1, [])
    # It takes a new lease, and works on.
    until_state(client, client.enqueue("quick", {}).id, "completed")


def test_a_late_result_is_fenced_even_when_the_same_worker_has_the_job_again(
    client, mux, start, gate
):
    runs, first_may_end = [], threading.Event()

    @mux.handler("slow")
    def slow(job):
        runs.append(run := len(runs) + 1)
        (first_may_end if run == 1 else gate).wait(PATIENCE)
        return Complete(run)

    id = client.enqueue("slow", {}).id
    worker = start(name="presumed dead", tunings=QUICK_BEATS)
    eventually(lambda: runs)
    client.release_worker("presumed dead")
    eventually(lambda: len(runs) == 2)
    first_may_end.set()
    eventually(lambda: worker.health().running == 1)
    until_beats(client, "presumed dead", 1)
    gate.set()
    assert until_state(client, id, "completed").output == 2


def test_a_job_hears_that_its_worker_has_lost_the_lease(client, mux, start):
    heard = []

    @mux.handler("long")
    def long(job):
        try:
            job.sleep(0 if heard else 3600)
        except BaseException as error:
            heard.append(str(error))
            raise

    id = client.enqueue("long", {}).id
    worker = start(name="presumed dead", tunings=QUICK_BEATS)
    eventually(lambda: seen(worker, events.JobStarted))
    client.release_worker("presumed dead")
    eventually(lambda: heard)
    assert "lost its lease" in heard[0]
    client.cancel(id)


def test_a_job_that_keeps_killing_its_process_is_dead_and_its_neighbours_are_not(client, spawn):
    innocent = enqueue(client, "neighbour", 2, max_attempts=1)
    poison = client.enqueue("poison", {}, max_attempts=1).id
    innocent += enqueue(client, "neighbour", 2, max_attempts=1)
    for _ in range(6):
        process = spawn("drain", {"wait": 5}, name="doomed")
        if process.wait() == 0:
            break
        client.release_worker("doomed")
    job = client.get(poison)
    assert (job.state, job.attempt) == ("dead", 0)
    assert process.output.count("poison\n") in (3, 4)
    assert "Crashed" in job.errors[-1].message
    assert [client.get(id).state for id in innocent] == ["completed"] * 4


def crash(client, spawn, jobs, times=3):
    for crash in range(1, times + 1):
        victim = spawn(name="doomed")
        victim.until_said("began", crash * jobs)
        victim.kill()
        client.release_worker("doomed")


def test_jobs_that_were_in_two_crashes_still_run_together(client, mux, spawn):
    enqueue(client, "gated", 3)
    crash(client, spawn, 3, times=2)
    together = threading.Barrier(3, timeout=PATIENCE)
    mux.handler("gated")(lambda job: together.wait() is None or None)
    assert Worker(client, mux).drain(wait=5).completed == 3


def test_other_jobs_go_on_between_trials(client, mux, spawn):
    enqueue(client, "gated", 3)
    crash(client, spawn, 3)
    order = []

    @mux.fallback
    def handle(job):
        order.append(job.kind)
        if len(order) == 1:
            client.enqueue("urgent")
            job.sleep(0.5)

    assert Worker(client, mux).drain(wait=5).completed == 4
    assert order[:2] == ["gated", "urgent"]


def test_jobs_that_were_in_three_crashes_run_alone(client, mux, spawn):
    enqueue(client, "gated", 3)
    crash(client, spawn, 3)
    worker, trials = Worker(client, mux), []

    @mux.handler("gated")
    def on_trial(job):
        [record] = client.workers()
        trials.append((record.trying == job.id, worker.health().running))

    assert worker.drain(wait=5).completed == 3
    assert trials == [(True, 1)] * 3


def test_a_worker_that_loses_its_lease_lets_go_of_the_suspects_it_held(
    client, mux, spawn, start, gate
):
    ids = enqueue(client, "gated", 2)
    crash(client, spawn, 2)
    until = max(client.get(id).run_at for id in ids)
    eventually(lambda: client.stats().at > until)
    mux.handler("gated")(lambda job: gate.wait() and None)
    worker = start(name="presumed dead", tunings=QUICK_BEATS)
    eventually(lambda: seen(worker, events.JobStarted))
    until_count(client, 2, state="running")
    [first_term] = client.workers()
    waiting = next(id for id in ids if id != first_term.trying)
    client.release_worker("presumed dead")
    gate.set()
    assert until_state(client, waiting, "completed").worker_id != first_term.id


def test_a_worker_never_harms_a_job_whose_kind_it_lacks(client, mux, caplog):
    mux.handler("known")(lambda job: None)
    strangers = enqueue(client, "unknown", 500, priority=9)
    enqueue(client, "known", 5)
    before = client.get(strangers[0])
    with caplog.at_level(logging.WARNING, "pgqueue"):
        summary = Worker(client, mux).drain()
    assert (summary.completed, summary.remaining) == (5, 0)
    assert client.get(strangers[0]) == before
    assert client.count(kind="unknown", state="available") == 500
    assert caplog.text.count("No handler here for 'unknown'") == 1
    assert client.stats().unhandled_kinds == ["unknown"]


def test_a_stuck_handler_is_reported_and_replaced_and_keeps_its_job(client, mux, start, gate):
    @mux.handler("deaf", timeout=0.01)
    def deaf(job):
        gate.wait()
        return Complete("undisturbed")

    mux.handler("quick")(lambda job: None)
    id = client.enqueue("deaf", {}).id
    worker = start(threads=1, stuck_after=0.01)
    assert [event.id for event in eventually(lambda: seen(worker, events.JobStuck))] == [id]
    eventually(lambda: client.workers()[0].stuck == [id])
    assert worker.health().problems == ["1 handler(s) are stuck"]

    until_state(client, client.enqueue("quick", {}).id, "completed")  # on the spare thread
    assert Worker(client, mux).work_one() is None
    gate.set()
    job = until_state(client, id, "completed")
    assert (job.output, job.attempt) == ("undisturbed", 1)
    eventually(worker.health)
    eventually(lambda: seen(worker, events.ThreadEnding))  # so that it is back to one thread


def test_spare_threads_have_a_cap(client, mux, start, gate):
    mux.handler("deaf", timeout=0.01)(lambda job: gate.wait() and None)
    enqueue(client, "deaf", 5)
    worker = start(threads=1, stuck_after=0, name="stuck", tunings=QUICK_BEATS)
    eventually(lambda: worker.health().stuck == 2)
    until_beats(client, "stuck", 6)
    assert len(seen(worker, events.JobStarted)) == 2


def test_killing_a_stuck_process_uses_an_attempt_of_the_stuck_job_alone(client, spawn):
    stuck, neighbour = client.enqueue("stuck", {}).id, client.enqueue("gated", {}).id
    process = spawn(name="doomed", stuck_after=0)
    process.until_said("began", 2)
    eventually(lambda: client.workers()[0].stuck == [stuck])
    process.kill()
    client.release_worker("doomed")
    job = client.get(stuck)
    assert (job.state, job.attempt) == ("retryable", 1)
    assert job.errors[0].message.startswith("Timeout")
    assert (client.get(neighbour).attempt, client.get(neighbour).errors) == (0, [])


@pytest.mark.parametrize("skew", [DAY, -DAY])
def test_the_workers_own_clock_decides_nothing(client, mux, monkeypatch, skew):
    mux.handler("job")(lambda job: None)
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + skew)
    monkeypatch.setattr(time, "time_ns", lambda: int((real() + skew) * 1e9))
    soon, later = (client.enqueue("job", {}, delay=delay).id for delay in (0.05, 3600))
    assert Worker(client, mux).drain(wait=60).completed == 1
    assert (client.get(soon).state, client.get(later).state) == ("completed", "scheduled")


def test_the_databases_clock_alone_decides_what_is_due_or_expired(postgres, mux):
    client, conn = postgres.client(), postgres.connect(autocommit=True)
    client.migrate()
    mux.handler("job")(lambda job: None)
    due, later = (client.enqueue("job", {}, delay=timedelta(days=d)).id for d in (0.5, 1.5))
    conn.execute(
        f"CREATE OR REPLACE FUNCTION {postgres.schema}.now() RETURNS bigint LANGUAGE sql"
        f" AS 'SELECT ((extract(epoch FROM clock_timestamp()) + {DAY}) * 1e6)::bigint'"
    )
    with Worker(client, mux):
        until_state(client, due, "completed")
        assert client.get(later).state == "scheduled"
        [record] = client.workers()
        assert record.alive
        assert record.heartbeat_at.timestamp() > time.time() + DAY / 2
