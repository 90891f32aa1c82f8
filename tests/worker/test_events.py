"""Events, and errors on the worker's own threads."""

import sys
import time

import pytest

import pgqueue
from pgqueue import Cancel, MoveToDlq, Retry, Snooze, Worker, events
from pgqueue.store.fleet import pulse
from pgqueue.store.jobs import operate
from pgqueue.store.jobs.claim import claim_jobs
from pgqueue.store.jobs.results import complete
from pgqueue.store.jobs.timers import promote
from tests.support.operations import replace_operation
from tests.support.waiting import eventually
from tests.worker.helpers import enqueue, seen, until_state


@pytest.mark.parametrize(
    ("result", "ending", "state", "error"),
    [
        (None, events.JobCompleted, "completed", None),
        (Retry(3600, "busy"), events.JobRetried, "retryable", "busy"),
        (Snooze(3600), events.JobSnoozed, "scheduled", None),
        (MoveToDlq("bad"), events.JobDead, "dead", "bad"),
        (Cancel("moot"), events.JobCancelled, "cancelled", "moot"),
    ],
)
def test_an_outcome_is_announced_after_it_is_stored(client, mux, result, ending, state, error):
    mux.handler("job")(lambda job: time.sleep(0.02) or result)
    id = client.enqueue("job", {}, queue="mail").id
    worker, heard = Worker(client, mux), []
    worker.subscribe(lambda event: heard.append((event, client.get(id).state)), events.JobEvent)
    began = time.monotonic()
    worker.drain()
    (started, first_state), (ended, last_state) = heard
    assert (started, first_state) == (
        events.JobStarted(id, "job", "mail", 1, started.wait_time),
        "running",
    )
    assert (ended, last_state) == (
        ending(id, "job", "mail", 1, started.wait_time, ended.run_time, error),
        state,
    )
    assert 0.02 <= ended.run_time <= time.monotonic() - began


def test_wait_time_counts_from_when_the_job_was_due(client, mux):
    mux.handler("job")(lambda job: None)
    client.enqueue("job", {})
    operate.shift_times(client.store, 3600 * 10**6)
    worker, heard = Worker(client, mux), []
    worker.subscribe(heard.append, events.JobStarted)
    worker.drain()
    assert [event.wait_time for event in heard] == [pytest.approx(3600, abs=60)]


def test_the_life_of_a_worker(client, start):
    worker = start(threads=2)
    eventually(lambda: seen(worker, events.LeaderGained))
    worker.quiet()
    worker.stop()
    assert len(eventually(lambda: seen(worker, events.ThreadEnding)[1:])) == 1
    assert [type(e) for e in worker.events if not isinstance(e, events.ThreadEnding)] == [
        events.WorkerStarted,
        events.LeaderGained,
        events.WorkerQuiet,
        events.WorkerStopping,
        events.LeaderLost,
        events.WorkerStopped,
    ]


def test_a_queue_is_announced_as_paused_resumed_and_empty(client, mux, start):
    mux.handler("job")(lambda job: None)
    worker = start()
    client.pause("mail")
    eventually(lambda: events.QueuePaused("mail") in worker.events)
    enqueue(client, "job", 3, queue="mail")
    client.resume("mail")
    eventually(lambda: events.QueueEmpty("mail") in worker.events)
    assert [e for e in worker.events if type(e).__name__.startswith("Queue")] == [
        events.QueuePaused("mail"),
        events.QueueResumed("mail"),
        events.QueueEmpty("mail"),
    ]


def test_a_failing_subscriber_harms_nothing(client, mux, caplog):
    mux.handler("job")(lambda job: None)
    enqueue(client, "job", 3)
    worker, heard = Worker(client, mux), []
    worker.subscribe(lambda _: 1 / 0)
    worker.subscribe(lambda _: sys.exit())
    worker.subscribe(heard.append, events.JobCompleted)
    assert (worker.drain().completed, len(heard)) == (3, 3)
    assert "A subscriber failed on JobCompleted" in caplog.text


def test_a_subscription_can_be_undone(client, mux):
    worker, heard = Worker(client, mux), []
    undo = worker.subscribe(heard.append, events.WorkerStarted)
    worker.drain()
    undo()
    worker.drain()
    assert heard == [events.WorkerStarted()]


def test_subscribe_refuses_arguments_in_the_wrong_order(mux):
    worker = Worker(pgqueue.Client("sqlite:///:memory:"), mux)
    with pytest.raises(pgqueue.InvalidInput, match="the function to call"):
        worker.subscribe(events.JobDead, print)
    with pytest.raises(pgqueue.InvalidInput, match="event type"):
        worker.subscribe(print, "JobDead")


@pytest.mark.parametrize(
    ("operation", "source"),
    [
        (claim_jobs, "dispatcher"),
        (complete, "completer"),
        (promote, "maintenance"),
        (pulse, "heartbeat"),
    ],
)
def test_no_internal_thread_dies_quietly(
    client, mux, start, monkeypatch, caplog, operation, source
):
    mux.handler("job")(lambda job: None)
    worker = start()

    def failures():
        return [event for event in seen(worker, events.InternalError) if event.source == source]

    with monkeypatch.context() as patch:
        replace_operation(patch, operation, lambda *_: 1 / 0)
        id = client.enqueue("job", {}, delay=0.05).id
        eventually(lambda: len(failures()) >= 2)
    assert until_state(client, id, "completed").attempt == 1
    assert isinstance(failures()[0].error, ZeroDivisionError)
    assert caplog.text.count(f"The {source} failed") == 1
    eventually(worker.health)
