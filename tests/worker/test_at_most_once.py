"""A run that has begun is repeated only if its handler or an operator asks."""

import os

import pytest

from pgqueue import Mux, Retry, Snooze, Unreadable, Worker, events, testing
from pgqueue.model.errors import DatabaseUnavailable
from pgqueue.worker.claiming import claimer
from tests.field.tools import commit, table
from tests.store.encryption.tools import OLD
from tests.support.waiting import eventually
from tests.worker.helpers import enqueue, seen, until_count, until_started, until_state


@pytest.fixture
def mux():
    return Mux(defaults={"at_most_once": True})


def ending(client, id):
    job = client.get(id)
    return job.state, job.attempt, job.errors[-1].message.partition(":")[0]


@pytest.mark.parametrize(
    ("handler", "reason"),
    [
        (lambda job: 1 / 0, "ZeroDivisionError"),
        (lambda job: job.sleep(30), "Timeout"),
        (lambda job: job.step("send", object), "Unstorable"),
    ],
)
def test_a_failure_makes_it_dead_until_an_operator_retries_it(client, mux, handler, reason):
    mux.handler("send", timeout=0.05, retry_on=Exception)(handler)
    id = client.enqueue("send", max_attempts=9).id
    Worker(client, mux).work_inline()
    assert ending(client, id) == ("dead", 1, reason)
    client.retry(id)
    Worker(client, mux).work_inline()
    assert ending(client, id) == ("dead", 2, reason)


def test_it_runs_again_when_its_handler_asks(client, mux):
    asks = [Unreadable("too new"), Snooze(0), Retry(after=0)]

    @mux.handler("send")
    def send(job):
        if asks:
            raise asks.pop()
        job.wait("rest", 60)

    id = client.enqueue("send").id
    testing.run_all(client, mux, advance=3600, raise_errors=False)
    assert (client.get(id).state, asks) == ("completed", [])


def test_it_waits_for_the_key_of_its_args(database, client, mux):
    mux.handler("send")(print)
    id = database.client(keys=[OLD]).enqueue("send").id
    Worker(client, mux).work_inline()
    assert (client.get(id).state, client.get(id).attempt) == ("scheduled", 0)


def test_a_replay_waits_for_the_key_of_its_steps(database, client, mux):
    @mux.handler("send")
    def send(job):
        job.step("one", int)
        job.wait("rest", 60)

    id = client.enqueue("send").id
    Worker(keyed := database.client(keys=[OLD]), mux).work_inline()
    client.retry(id)
    Worker(client, mux).work_inline()
    assert client.get(id).unreadable
    client.retry(id)
    assert Worker(keyed, mux).work_one().state == "completed"


def test_a_crash_of_its_isolated_process_ends_it(client, mux):
    mux.handler("send", isolate=True)(lambda job: os._exit(1))
    id = client.enqueue("send").id
    Worker(client, mux).drain()
    assert ending(client, id) == ("dead", 1, "Crashed")


def test_a_stop_that_cuts_it_short_ends_it_and_spares_the_next(client, mux, start):
    mux.handler("send")(lambda job: job.sleep(30))
    first, second = enqueue(client, "send", 2)
    until_started(worker := start(mux, threads=1))
    worker.stop(0)
    until_state(client, first, "dead")
    assert ending(client, first) == ("dead", 1, "Interrupted")
    assert (client.get(second).state, client.get(second).attempt) == ("available", 0)


def test_ctrl_c_ends_it(client, mux):
    @mux.handler("send")
    def send(job):
        raise KeyboardInterrupt

    id = client.enqueue("send").id
    with pytest.raises(KeyboardInterrupt):
        Worker(client, mux).work_one()
    assert ending(client, id) == ("dead", 1, "Interrupted")


@pytest.mark.parametrize(("state", "reason"), [("running", "Lost"), ("stopping", "Interrupted")])
def test_a_rescuer_that_does_not_know_the_kind_ends_it(
    database, client, mux, start, gate, state, reason
):
    mux.handler("send")(lambda job: gate.wait() and None)
    mux.handler("other", at_most_once=False)(lambda job: gate.wait() and None)
    once, other = client.enqueue("send").id, client.enqueue("other").id
    until_started(start(mux, name="lost", lease=600, tunings={"beat_every": 600}), 2)
    client.pause(kind="other")
    change = f"lost = true, state = '{state}'"
    commit(database, f"UPDATE {table(database, 'worker')} SET {change} WHERE name = 'lost'")
    start(Mux())
    until_state(client, once, "dead")
    assert ending(client, once) == ("dead", 1, reason)
    assert client.get(other).state in ("scheduled", "available")


def test_a_claim_whose_reply_was_lost_has_not_begun(client, mux, start, monkeypatch):
    real, lost, runs = claimer.claim_jobs, [], []

    def lose_the_first_reply(*args):
        if (rows := real(*args)) and not lost:
            lost.extend(rows)
            raise DatabaseUnavailable("the connection broke")
        return rows

    monkeypatch.setattr(claimer, "claim_jobs", lose_the_first_reply)
    mux.handler("send")(lambda job: runs.append(job.attempt))
    id = client.enqueue("send").id
    start(mux, tunings={"beat_every": 0.1})
    until_state(client, id, "completed")
    assert (len(lost), runs) == (1, [1])


def test_it_is_claimed_only_for_a_free_thread(client, mux, start, monkeypatch):
    real, sizes = claimer.claim_jobs, []

    def measure(*args):
        sizes.append(len(rows := real(*args)))
        return rows

    monkeypatch.setattr(claimer, "claim_jobs", measure)
    mux.handler("send")(lambda job: None)
    enqueue(client, "send", 60)
    start(mux, threads=2)
    until_count(client, 60, state="completed")
    assert max(sizes) == 2


def test_no_suspect_is_tried_beside_it(database, client, mux, start, gate):
    @mux.handler("send")
    def send(job):
        job._run.started_at -= 3600  # a trial waits only so long for other jobs
        gate.wait()

    mux.handler("quick", at_most_once=False)(lambda job: None)
    client.enqueue("send")
    until_started(worker := start(mux, threads=3))
    suspect = client.enqueue("quick", delay=3600).id
    commit(database, f"UPDATE {table(database, 'job')} SET crashes = 3 WHERE id = {suspect}")
    client.retry(suspect)
    eventually(lambda: client.workers()[0].trying is not None)
    until_state(client, client.enqueue("quick").id, "completed")
    assert suspect not in [event.id for event in seen(worker, events.JobStarted)]
    gate.set()
    until_state(client, suspect, "completed")
