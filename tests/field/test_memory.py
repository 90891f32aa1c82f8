"""A worker keeps nothing of a job that has ended, and holds few that have not begun."""

import gc
import logging
import tracemalloc
import weakref

import pytest

from pgqueue import Job, Request, Retry, Worker
from tests.field.tools import LISTENING, notes
from tests.support.waiting import eventually

MEGABYTE = 2**20


@pytest.fixture
def traced():
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()


def test_a_failed_jobs_locals_are_freed(client, mux, caplog):
    class Large:
        pass

    caplog.set_level(logging.CRITICAL, "pgqueue")  # pytest keeps records
    alive = weakref.WeakSet()

    @mux.handler("fails")
    def fails(job):
        alive.add(large := Large())
        raise ValueError(large)

    with Worker(client, mux):
        client.enqueue_many(notes(50, "fails"), max_attempts=1)
        eventually(lambda: client.count(state="dead") == 50)
        gc.collect()
        assert not alive


def test_ended_jobs_are_not_kept(client, mux, runs):
    def jobs_in_memory():
        gc.collect()
        return sum(type(thing) is Job for thing in gc.get_objects())

    before = jobs_in_memory()
    with Worker(client, mux):
        client.enqueue_many(notes(5_000))
        eventually(lambda: client.count(state="completed") == 5_000, timeout=60)
        eventually(lambda: jobs_in_memory() - before <= 20)


def test_claims_are_capped_by_bytes(client, mux, traced):
    mux.handler("any size")(lambda job: None)
    client.enqueue_many(notes(2_000, "any size"))  # these teach it to claim many at once
    for _ in range(10):
        client.enqueue_many([Request("any size", "x" * MEGABYTE)] * 10)
    tracemalloc.reset_peak()
    assert Worker(client, mux, threads=2).drain().completed == 2_100
    assert tracemalloc.get_traced_memory()[1] < 90 * MEGABYTE  # results may back up, in a stall


def test_a_jobs_errors_and_logs_are_bounded(client, mux):
    @mux.handler("noisy", backoff=0, capture_logs=True)
    def noisy(job):
        for n in range(1_000 if job.attempt == 40 else 1):
            logging.getLogger("app").warning("line %d", n)
        return Retry()

    job = client.enqueue("noisy", {}, max_attempts=40)
    Worker(client, mux).work_inline()
    record = client.get(job.id)
    assert [error.attempt for error in record.errors] == list(range(16, 41))
    assert len(record.logs) == 9 + 200 and record.logs[-1].message == "line 999"


def test_notices_do_not_pile_up_in_a_quiet_worker(site, mux, traced):
    with Worker(site.client(), mux) as worker:
        eventually(lambda: site.sessions(LISTENING))
        worker.quiet()
        before = traced()
        site.sql(f"""
            SELECT pg_notify('"{site.schema}".jobs', i || ' ["default",0,"","note"]')
            FROM generate_series(1, 20000) AS i
        """)
        eventually(lambda: site.sessions("query = 'SELECT 1' AND state = 'idle'"), timeout=60)
        eventually(lambda: traced() - before < MEGABYTE)
