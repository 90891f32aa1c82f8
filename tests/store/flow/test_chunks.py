import time

import pytest

import pgqueue
from pgqueue import Batch, Cancel, Complete, Limit, MoveToDlq, Mux, Request, Retry, Snooze, Worker
from tests.store.flow.conftest import step
from tests.support.waiting import eventually


def rows(count):
    return [Request("row", {"n": n}) for n in range(count)]


def record_chunks(flow, **options):
    chunks = []

    @flow.mux.chunk_handler("row", **options)
    def record(jobs):
        chunks.append([job.args["n"] for job in jobs])

    return chunks


def test_chunks_are_as_full_as_can_be_and_a_drain_does_not_wait_for_more(each_way):
    chunks = record_chunks(each_way, size=4, wait=3600)
    each_way.client.start(Batch("rows", rows(10), on_success=step("done")))
    assert each_way.work().completed == 11
    assert (sorted(chunks), each_way.ran) == ([[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]], ["done"])


def test_each_job_gets_its_own_result(each_way):
    results = [Complete(7), None, Retry(after=3600), Snooze(3600), MoveToDlq("no"), Cancel("no")]
    each_way.mux.chunk_handler("row", size=6)(lambda jobs: results)
    ids = [job.id for job in each_way.client.enqueue_many(rows(6))]
    each_way.work()
    states = ["completed", "completed", "retryable", "scheduled", "dead", "cancelled"]
    assert (each_way.states(*ids), each_way.client.get(ids[0]).output) == (states, 7)


@pytest.mark.parametrize(
    ("handler", "state", "message"),
    [
        (lambda jobs: MoveToDlq("all bad"), "dead", "all bad"),
        (lambda jobs: 1 / 0, "retryable", "ZeroDivisionError"),
        (lambda jobs: [None], "dead", "1 results for 3 jobs"),
    ],
)
def test_one_result_applies_to_all(flow, handler, state, message):
    flow.mux.chunk_handler("row", size=3, backoff=3600)(handler)
    flow.client.enqueue_many(rows(3))
    flow.work()
    found = [(job.state, message in job.errors[-1].message) for job in flow.client.jobs()]
    assert found == [(state, True)] * 3


def test_a_chunk_starts_when_it_is_full_and_holds_no_thread_until_then(flow):
    chunks = record_chunks(flow, size=3, wait=3600)
    with Worker(flow.client, flow.mux, threads=1):
        flow.client.enqueue_many(rows(2))
        eventually(lambda: flow.client.count(state="running") == 2)
        flow.client.wait(flow.enqueue("other"), timeout=30)
        assert chunks == []
        flow.client.enqueue("row", {"n": 2})
        assert eventually(lambda: chunks) == [[0, 1, 2]]


def test_a_chunk_that_does_not_fill_starts_after_its_wait(flow):
    chunks = record_chunks(flow, size=100, wait=0.2)
    with Worker(flow.client, flow.mux):
        began = time.monotonic()
        flow.client.enqueue_many(rows(2))
        assert eventually(lambda: chunks) == [[0, 1]]
        assert time.monotonic() - began >= 0.2


def test_stopping_gives_a_gathering_chunk_back(flow):
    chunks = record_chunks(flow, size=100, wait=3600)
    with Worker(flow.client, flow.mux):
        flow.client.enqueue_many(rows(2))
        eventually(lambda: flow.client.count(state="running") == 2)
    assert chunks == []
    assert [(job.state, job.attempt) for job in flow.client.jobs()] == [("available", 0)] * 2


def test_a_limit_counts_the_jobs_of_a_chunk(flow):
    chunks = record_chunks(flow, size=10, limit=Limit(concurrency=3))
    flow.client.enqueue_many(rows(7))
    assert flow.work().completed == 7
    assert max(map(len, chunks)) == 3


@pytest.mark.parametrize("options", [{"size": 0}, {"size": 2, "wait": -1}])
def test_bad_options_are_refused(options):
    with pytest.raises(pgqueue.Error, match=[*options][-1]):
        Mux().chunk_handler("row", **options)
