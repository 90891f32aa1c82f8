"""``Client.results``."""

import itertools

import pytest

from pgqueue import InvalidInput, JobNotFound, Mux, Worker
from pgqueue.client import waiting
from pgqueue.client.waiting import LARGE, PAGE


@pytest.fixture
def mux(client):
    return Mux(client=client)


@pytest.fixture
def repeat(mux):
    return mux.task(name="repeat", max_attempts=1)(lambda times: "x" * times)


def test_they_come_in_the_order_given_as_they_end(client, mux, repeat):
    sizes = [*range(PAGE + 5), 2 * LARGE, None]
    jobs = client.enqueue_many(map(repeat.request, sizes))
    with Worker(client, mux):
        found = list(client.results([*jobs[::-1], str(jobs[3].id)], timeout=60))
    assert found[0].state == "dead"
    assert [len(job.output) for job in found[1:]] == [*sizes[-2::-1], 3]
    assert list(client.results(job.id for job in jobs)) == found[-2::-1]


def test_it_reads_only_a_page_ahead(client, mux, repeat):
    job = repeat.enqueue(1)
    Worker(client, mux).work_one()
    endless = itertools.count()
    assert next(client.results(job.id for _ in endless)).output == "x"
    assert next(endless) == PAGE


@pytest.mark.parametrize(("offset", "error"), [(1, TimeoutError), (99, JobNotFound)])
def test_the_jobs_before_a_problem_are_still_given(client, mux, repeat, offset, error):
    first, _ = repeat.enqueue(1), repeat.enqueue(2)
    Worker(client, mux).work_one()
    results = client.results([first.id, first.id + offset], timeout=0.01)
    assert next(results).output == "x"
    with pytest.raises(error):
        next(results)


def test_one_job_is_refused(client, repeat):
    for one in (7, "7", repeat.enqueue(1)):
        with pytest.raises(InvalidInput, match="a list of job ids"):
            client.results(one)


@pytest.mark.parametrize("state", ["available", "scheduled", "retryable"])
def test_a_long_wait_warns_once_if_no_worker_is_alive(client, mux, caplog, monkeypatch, state):
    monkeypatch.setattr(waiting, "WARN_AFTER", 0.01)
    fail = mux.task(name="fail", backoff=60)(lambda: 1 / 0)
    job = fail.using(delay=60 if state == "scheduled" else 0).enqueue()
    if state == "retryable":
        Worker(client, mux).work_one()
    with pytest.raises(TimeoutError):
        next(fail.results([job], timeout=0.5))
    assert [text for text in caplog.messages if "Still waiting" in text] == [
        f"Still waiting for job {job.id}, which is {state}:"
        " no live worker handles fail in queue default"
    ]


def test_a_long_wait_is_silent_while_a_worker_could_run_the_job(
    client, mux, repeat, caplog, monkeypatch
):
    monkeypatch.setattr(waiting, "WARN_AFTER", 0.01)
    with Worker(client, mux):
        repeat.result(repeat.enqueue(1).id)
        caplog.clear()
        with pytest.raises(TimeoutError):
            repeat.result(repeat.using(delay=60).enqueue(1).id, timeout=0.2)
    assert "Still waiting" not in caplog.text
