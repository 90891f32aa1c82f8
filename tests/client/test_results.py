"""``Client.results``."""

import itertools

import pytest

from pgqueue import InvalidInput, JobNotFound, Mux, Worker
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
