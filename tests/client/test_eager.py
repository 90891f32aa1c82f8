"""``testing.eager``."""

import pytest

from pgqueue import Batch, Limit, Mux, testing


@pytest.fixture
def ran():
    return []


@pytest.fixture
def mux(client):
    return Mux(client=client)


@pytest.fixture
def note(mux, ran):
    return mux.task(lambda what: ran.append(what), name="note")


def test_a_due_job_runs_before_its_enqueue_returns(client, mux, note, ran):
    with testing.eager(client, mux):
        job = note.enqueue(1)
        assert (ran, client.get(job.id).state) == ([1], "completed")
        client.enqueue_many([note.request(2), note.using(delay=600).request("later")])
        client.start(Batch("all", [note.request(3)], on_success=note.request(4)))
        client.enqueue("unhandled")
    note.enqueue("outside")
    assert ran == [1, 2, 3, 4]


def test_so_does_one_that_a_job_enqueues_unless_it_needs_that_jobs_slot(client, mux, note, ran):
    @mux.task(limit=Limit(concurrency=1))
    def parent(n):
        note.enqueue(f"child {n}")
        if n:
            parent.enqueue(n - 1)
        ran.append(f"parent {n}")

    with testing.eager(client, mux):
        parent.enqueue(1)
    assert ran == ["child 1", "parent 1", "child 0", "parent 0"]


def test_it_runs_in_the_transaction_that_the_enqueue_joined(database, client, mux, note, ran):
    conn = database.connect()
    with testing.eager(client, mux):
        note.using(conn=conn).enqueue(1)
    conn.rollback()
    assert (ran, client.count()) == ([1], 0)


def test_a_handlers_error_reaches_the_enqueuer_unless_told_not_to(client, mux):
    fail = mux.task(lambda: 1 / 0, name="fail", max_attempts=1)
    with pytest.raises(ZeroDivisionError), testing.eager(client, mux):
        fail.enqueue()
    with testing.eager(client, mux, raise_errors=False):
        fail.enqueue()
    assert client.count(state="dead") == 2


def test_an_error_keeps_neither_a_failure_hook_nor_other_jobs_from_running(client, mux, note, ran):
    fail = mux.task(lambda: 1 / 0, name="fail", max_attempts=1, on_failure=ran.append)
    with pytest.raises(ZeroDivisionError), testing.eager(client, mux):
        client.enqueue_many([fail.request(), note.request("behind")])
    assert (len(ran), client.count(state="available")) == (2, 0)
