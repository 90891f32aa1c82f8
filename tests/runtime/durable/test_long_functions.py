"""A worker keeps the calls of a long function from one wake-up to the next."""

import pytest

from pgqueue import WaitTimeout, Worker
from pgqueue.drivers.session import Session
from pgqueue.model.durable import Call
from pgqueue.store.durable.calls import EARLY_CALLS
from pgqueue.store.durable.replay_cache import CALL_BYTES, ReplayCache
from tests.support.waiting import eventually

WAKE_UPS = 8


def lengthen(job):
    for n in range(EARLY_CALLS):
        job.step(f"early-{n}", int)


def polling(job):
    lengthen(job)
    seen = []
    for n in range(WAKE_UPS):
        seen.append(job.step(f"poll-{n}", lambda: len(seen)))
        job.wait(f"nap-{n}", 0.001)
    return seen


@pytest.fixture
def rows_read(monkeypatch):
    counts, run = [], Session.run

    def counting(session, statement, /, **params):
        rows = run(session, statement, **params)
        if statement in ("calls", "calls_ahead", "late_calls"):
            counts.append(len(rows))
        return rows

    monkeypatch.setattr(Session, "run", counting)
    return counts


def test_a_wake_up_reads_only_the_new_calls(shop, rows_read):
    request = shop.define(polling)
    jobs = shop.client.enqueue_many([request, request])
    Worker(shop.client, shop.mux).work_inline(wait=5)
    assert [shop.output(job.id) for job in jobs] == [list(range(WAKE_UPS))] * 2
    assert sum(rows_read) < 2 * 2 * EARLY_CALLS


def test_a_forgotten_failure_does_not_cut_the_cache_short(lite, rows_read):
    def after_a_failure(job):
        try:
            job.step("flaky", lambda: 1 / (job.attempt - 1))
        finally:
            job.step("clean up", int)
        return polling(job)

    id = lite.client.enqueue(lite.define(after_a_failure)).id
    Worker(lite.client, lite.mux).work_inline(wait=5)
    assert lite.output(id) == list(range(WAKE_UPS))
    assert sum(rows_read) < 2 * EARLY_CALLS


def test_the_cache_drops_the_oldest_function_and_refuses_one_that_is_too_large():
    def calls(count):
        return {str(n): Call(str(n), "step", "done", n, "") for n in range(1, count + 1)}

    cache = ReplayCache(max_bytes=5 * EARLY_CALLS * CALL_BYTES)
    for id, hundreds in enumerate([2, 2, 2, 6]):
        cache.keep(id, 1, calls(hundreds * EARLY_CALLS))
    assert [id for id in range(4) if id in cache] == [1, 2]


def test_what_a_retry_has_forgotten_is_not_replayed(lite):
    """Another worker has since saved the same names in the same places, with another value."""
    client, prices = lite.client, [2, 1]

    def order(job):
        lengthen(job)
        price = job.step("price", prices.pop)
        job.wait("nap", 0.001)
        job.wait("another nap", 0.001)
        job.wait_for("paid")
        return price

    def is_parked():
        return (call := client.waiting_for(id)) and call.name == "paid"

    id = client.enqueue(lite.define(order)).id
    with Worker(client, lite.mux) as first:
        eventually(is_parked)
        first.remove_queue("default")
        client.cancel(id)
        client.retry(id, from_step="price")
        eventually(lambda: Worker(client, lite.mux).work_inline(wait=1) and is_parked())
        first.add_queue("default")
        client.signal("paid")
        assert client.wait(id, timeout=15).output == 2


def test_a_timeout_that_killed_the_job_on_another_worker_is_not_replayed(lite):
    client = lite.client

    def order(job):
        try:
            return job.wait_for("paid", timeout=0)
        except WaitTimeout:
            lengthen(job)
            job.wait("nap", 0.001)
            job.wait_for("reminded")
            raise

    id = client.enqueue(lite.define(order)).id
    with Worker(client, lite.mux) as first:
        eventually(lambda: (call := client.waiting_for(id)) and call.name == "reminded")
        first.remove_queue("default")
        client.signal("reminded")
        eventually(lambda: lite.work() and lite.state(id) == "dead")
        client.signal("paid", "late")
        client.retry(id)
        first.add_queue("default")
        assert client.wait(id, timeout=15).output == "late"
