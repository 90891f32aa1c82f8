"""Retry, cancel, delete, pause and retention."""

import threading

import pytest

from pgqueue import FOREVER, InvalidInput, JobNotFound, Request, Worker, WrongState
from pgqueue.client import bulk
from pgqueue.testing import advance_time
from tests.support.waiting import eventually


def test_retry(client, work):
    ends = (None, "die", "cancel", "fail")
    done, *others = [client.enqueue("job", {"do": end}, max_attempts=2).id for end in ends]
    work()
    for id in others:
        assert client.retry(id).state == "available"
    work()
    assert [client.get(id).attempt for id in others] == [2, 2, 2]
    assert (client.retry(others[0]).max_attempts, len(client.get(others[0]).errors)) == (3, 2)
    with pytest.raises(WrongState, match="completed: enqueue it again"):
        client.retry(done)
    for act in (client.retry, client.cancel, client.delete):
        with pytest.raises(JobNotFound):
            act(10**6)


def test_cancel_reaches_children_with_no_worker_and_spares_final_jobs(client, work):
    done = client.enqueue("job").id
    work()
    parent = client.enqueue("job").id
    child = client.enqueue("job", after=[parent]).id
    assert client.cancel(parent).state == client.get(child).state == "cancelled"
    assert client.cancel(done).state == "completed"


@pytest.mark.parametrize("notify", [True, False])
def test_a_running_job_can_only_be_cancelled(client, database, mux, notify):
    started = threading.Event()
    mux.handler("long")(lambda job: started.set() or job.sleep(600))
    id = client.enqueue("long").id
    with Worker(client, mux, poll=600):
        assert started.wait(30)
        for act in (client.retry, client.delete):
            with pytest.raises(WrongState, match="cancel it first"):
                act(id)
        assert database.client(notify=notify).cancel_many(state="running") == 1
        assert client.wait(id, timeout=30).state == "cancelled"


def test_bulk_actions_reach_every_match_and_no_other(client, work, monkeypatch):
    monkeypatch.setattr(bulk, "BATCH", 4)
    client.enqueue_many(Request("job", {"do": "die"}, queue="ab"[n % 2]) for n in range(20))
    work()
    done = []
    assert client.retry_many(state="dead", queue="a", progress=done.append) == 10
    assert done == [4, 8, 10]
    assert client.cancel_many(state="available") == 10
    assert client.delete_many(state=["cancelled", "dead"], queue="a") == 10
    assert {(job.queue, job.state) for job in client.jobs()} == {("b", "dead")}
    assert sum(client.stats().counts.values()) == client.count() == 10
    for act, filters, message in [
        (client.delete_many, {"queue": "b"}, "needs a state"),
        (client.delete_many, {"state": "dead", "queu": "b"}, "did you mean 'queue'"),
        (client.delete_many, {"state": "running"}, "cancel it first"),
        (client.retry_many, {"state": "completed"}, "enqueue it again"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            act(**filters)


def test_a_queue_can_be_paused_before_it_has_a_job(client, mux):
    with Worker(client, mux):
        client.pause("q"), client.pause("q")
        held = client.enqueue("job", queue="q").id
        for _ in range(2):
            client.wait(client.enqueue("job").id, timeout=30)
        assert client.get(held).state == "available"
        client.resume("q")
        assert client.wait(held, timeout=30).state == "completed"


def test_retention_by_default_and_by_queue(client, work):
    client.set_retention(completed=FOREVER, dead=3600, queue="q")
    for queue in ("default", "q"):
        client.enqueue_many(Request("job", {"do": e}, queue=queue) for e in (None, "die", "cancel"))
    work()

    def kept_after(hours):
        advance_time(client, hours * 3600)
        work()
        assert sum(client.stats().counts.values()) == client.count()
        return {(job.queue, job.state) for job in client.jobs()}

    assert len(kept_after(0)) == 6
    advance_time(client, 23 * 3600)
    eventually(lambda: len(kept_after(0)) == 5)
    eventually(lambda: kept_after(2) == {("default", "dead"), ("q", "completed")})
    assert client.retention("q") == {"completed": FOREVER, "cancelled": 86400, "dead": 3600}


def test_a_queue_that_keeps_no_completed_jobs(client, work):
    client.set_retention(completed=0, queue="q")
    id = client.enqueue("job", queue="q").id
    client.enqueue("job", {"do": "die"}, queue="q")
    for call in (lambda: client.wait(id), lambda: client.enqueue("job", after=[id])):
        with pytest.raises(InvalidInput, match="keeps no completed jobs"):
            call()
    assert work().completed == 1
    eventually(lambda: work() and [job.state for job in client.jobs()] == ["dead"])
    assert sum(minute.completed for minute in client.activity()) == 1
    for bad in ({}, {"dead": -1}, {"dead": "1d"}):
        with pytest.raises(InvalidInput):
            client.set_retention(**bad)
