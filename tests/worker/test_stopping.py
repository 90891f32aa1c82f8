"""stop, quiet and signals."""

import signal
import threading
import time

import pytest

import pgqueue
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
    until_started,
    until_state,
)


def test_stop_claims_no_more_and_stores_the_results_of_running_jobs(client, mux, start, gate):
    mux.handler("job")(lambda job: gate.wait() and Complete("done"))
    ids = enqueue(client, "job", 6)
    worker = start(threads=2)
    until_started(worker, 2)
    worker.subscribe(lambda _: gate.set(), events.WorkerStopping)
    assert worker.stop() is True
    jobs = [(job.state, job.attempt, job.output) for job in map(client.get, ids)]
    assert jobs == [("completed", 1, "done")] * 2 + [("available", 0, None)] * 4
    assert client.workers() == []


@pytest.mark.usefixtures("kept_claims")
def test_stop_gives_back_unstarted_jobs_at_once(client, mux, start, gate):
    holding = threading.Event()

    @mux.handler("job")
    def hold_once_others_wait(job):
        if (
            job.id % 50 == 0
            and client.count(state="running") > 1
            and client.get(job.id + 1).attempt
        ):
            holding.set()
            gate.wait()

    enqueue(client, "job", 2001)
    worker = start(threads=1)
    assert holding.wait(PATIENCE)
    assert worker.stop(0) is False
    until_count(client, 1, state="running")
    [running] = client.jobs(state="running")
    behind = client.get(running.id + 1)
    assert (behind.state, behind.attempt, behind.started_at) == ("available", 0, None)


def test_a_shutdown_uses_no_attempt(client, mux, start):
    mux.handler("job")(lambda job: job.sleep(3600))
    id = client.enqueue("job", {}, max_attempts=1).id
    worker = start()
    until_started(worker)
    assert worker.stop() is True
    job = client.get(id)
    assert (job.state, job.attempt, job.crashes, job.errors) == ("available", 0, 0, [])
    assert len(seen(worker, events.JobInterrupted)) == 1


def test_check_raises_only_as_the_time_to_stop_runs_out(client, mux, start, gate):
    @mux.handler("job")
    def job(job):
        gate.wait()
        job.check()
        job.sleep(0.01)
        while job.args["endless"]:
            job.check()
            time.sleep(0.005)

    short, endless = (client.enqueue("job", {"endless": e}).id for e in (False, True))
    worker = start()
    until_started(worker, 2)
    worker.subscribe(lambda _: gate.set(), events.WorkerStopping)
    patient = threading.Thread(target=worker.stop, args=(3600,))
    patient.start()
    until_state(client, short, "completed")
    assert client.get(endless).state == "running"
    worker.stop(0.1)
    patient.join()
    assert (client.get(endless).state, client.get(endless).attempt) == ("available", 0)


def test_stop_returns_on_time_and_a_handler_that_outlasts_it_stays_leased(
    database, client, mux, start, gate
):
    mux.handler("job")(lambda job: gate.wait(PATIENCE) and Complete("late"))
    id = client.enqueue("job", {}).id
    worker = start(name="stopping", tunings=QUICK_BEATS)
    holder = until_state(client, id, "running").worker_id
    until_started(worker)
    assert worker.stop(0.05) is False
    start(Mux(), lease=SHORT_LEASE, tunings=QUICK_BEATS)
    outlast_leases(database, client, "stopping")
    assert (client.get(id).state, client.get(id).worker_id) == ("running", holder)
    gate.set()
    assert until_state(client, id, "completed").output == "late"
    eventually(lambda: len(client.workers()) == 1)


def test_a_handler_may_stop_its_own_worker(client, mux):
    worker = Worker(client, mux, threads=1)
    mux.handler("stop")(lambda job: Complete(worker.stop(3600)))
    first, second = enqueue(client, "stop", 2)
    worker.run()
    assert (client.get(first).output, client.get(second).state) == (False, "available")


def test_quiet_finishes_running_jobs_and_claims_no_more(client, mux, start, gate):
    mux.handler("job")(lambda job: gate.wait() and None)
    first, second = enqueue(client, "job", 2)
    worker = start(threads=1, name="quiet", tunings=QUICK_BEATS)
    until_started(worker)
    worker.quiet()
    gate.set()
    until_state(client, first, "completed")
    until_beats(client, "quiet", 2)
    assert (client.workers()[0].state, client.get(second).state) == ("quiet", "available")


def test_a_worker_runs_once_at_a_time_and_can_start_again(client, mux):
    mux.handler("job")(lambda job: None)
    worker = Worker(client, mux)
    assert worker.stop() is True
    for _ in range(2):
        assert not worker.health()
        with worker:
            with pytest.raises(pgqueue.Error, match="already working"):
                worker.drain()
            until_state(client, client.enqueue("job", {}).id, "completed")
            assert worker.health()


def test_start_touches_no_signal_handler_and_run_restores_them(client, mux):
    def handlers():
        return [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)]

    before, during, worker = handlers(), [], Worker(client, mux)
    with worker:
        assert handlers() == before
    worker.subscribe(lambda _: (during.extend(handlers()), worker.stop()), events.LeaderGained)
    worker.run()
    assert during[0] != before[0]
    assert handlers() == before


def test_run_works_off_the_main_thread(client, mux):
    mux.handler("job")(lambda job: None)
    worker = Worker(client, mux)
    thread = threading.Thread(target=worker.run)
    thread.start()
    until_state(client, client.enqueue("job", {}).id, "completed")
    assert worker.stop()
    thread.join()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda n: n.name)
def test_a_signal_stops_it_gracefully(client, spawn, number):
    finishing, interrupted = client.enqueue("gated", {}).id, client.enqueue("polite", {}).id
    process = spawn()
    process.until_said("began", 2)
    process.send(number)
    process.until_said("WorkerStopping")
    process.open_gate()
    assert process.wait() == 0
    assert client.get(finishing).state == "completed"
    assert (client.get(interrupted).state, client.get(interrupted).attempt) == ("available", 0)
    assert client.workers() == []


def test_a_second_signal_stops_it_now_and_that_is_no_crash(client, spawn):
    id = client.enqueue("gated", {}).id
    process = spawn("run", {"stop_timeout": 3600}, name="impatient")
    process.until_said("began")
    process.send(signal.SIGTERM)
    eventually(lambda: client.workers()[0].state == "stopping")
    process.send(signal.SIGTERM)
    assert process.wait() == 0
    client.release_worker("impatient")
    job = client.get(id)
    assert (job.state, job.attempt, job.crashes) == ("available", 0, 0)


def test_sigtstp_quiets_it_and_sigttin_logs_every_stack(client, spawn):
    client.enqueue("gated", {})
    process = spawn()
    process.until_said("began")
    process.send(signal.SIGTSTP)
    eventually(lambda: client.workers()[0].state == "quiet")
    process.send(signal.SIGTTIN)
    process.until_said("in gated")
    process.until_said("Thread pgqueue-heartbeat")


def test_a_process_that_a_job_forks_can_be_terminated(client, spawn):
    id = client.enqueue("fork", {}).id
    process = spawn()
    assert client.wait(id, timeout=PATIENCE).output == -signal.SIGTERM
    until_state(client, client.enqueue("quick", {}).id, "completed")
    assert "WorkerStopping" not in process.output


def test_a_script_that_forgets_stop_gives_its_jobs_back(client, spawn):
    id = client.enqueue("polite", {}).id
    process = spawn("start")
    process.until_said("began")
    process.open_gate()
    assert process.wait() == 0
    assert (client.get(id).state, client.get(id).attempt) == ("available", 0)
