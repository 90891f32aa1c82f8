"""A handler that blocks its thread on another job finishes, or fails and names `job.call`."""

import threading

import pytest

from pgqueue import Limit, Mux, Worker, current_job
from pgqueue.store.jobs.blocking import blocked_runs
from tests.support.waiting import eventually

ONCE = {"max_attempts": 1}


@pytest.fixture
def mux(client):
    return Mux(client=client)


@pytest.fixture
def other(mux):
    return mux.task(name="other")(lambda: "done")


def ends(client, jobs):
    """How many have completed, and how many have failed with the advice."""
    records = list(client.results(jobs, timeout=30))
    failed = [job for job in records if job.state != "completed"]
    assert all("job.call" in job.errors[-1].message for job in failed)
    return len(records) - len(failed), len(failed)


@pytest.mark.parametrize("way", ["result", "wait", "results"])
def test_more_waiting_tasks_than_threads(client, mux, other, way):
    wait = {
        "result": other.result,
        "wait": lambda id: client.wait(id).output,
        "results": lambda id: next(client.results([id])).output,
    }[way]
    task = mux.task(name="waits", **ONCE)(lambda: wait(other.enqueue().id))
    jobs = [task.enqueue() for _ in range(12)]
    with Worker(client, mux):
        assert ends(client, jobs)[1] > 0
    assert blocked_runs(client.store) == []


def test_two_workers_that_each_count_on_the_other(client, mux, other):
    both = threading.Barrier(2, timeout=15)

    @mux.task(**ONCE)
    def waits():
        both.wait()
        return other.result(other.enqueue().id)

    jobs = [waits.enqueue(), waits.enqueue()]
    with Worker(client, mux, threads=1), Worker(client, mux, threads=1):
        assert ends(client, jobs)[1] > 0


def test_an_inline_worker(client, mux, other):
    job = mux.task(name="waits", **ONCE)(lambda: other.result(other.enqueue().id)).enqueue()
    Worker(client, mux).work_inline()
    assert ends(client, [job]) == (0, 1)


@pytest.mark.parametrize("cause", ["itself", "after", "sequence", "limit", "group", "cap"])
def test_a_job_that_the_waiting_one_holds_back(client, mux, other, cause):
    @mux.task(sequence="s", group="g", **ONCE)
    def waits():
        id = current_job().id
        options = {"after": {"after": [id]}, "sequence": {"sequence": "s"}}.get(cause, {})
        client.wait(id if cause == "itself" else other.using(group="g", **options).enqueue().id)

    if cause in ("limit", "group"):
        client.set_limit(Limit(concurrency=1, per_group=cause == "group"), queue="default")
    with Worker(client, mux, max_threads={"default": 1} if cause == "cap" else None):
        assert ends(client, [waits.enqueue()]) == (0, 1)


def test_a_job_that_a_busy_worker_will_run_is_waited_for(client, mux, other, monkeypatch):
    looks, busy = [], threading.Event()

    def counting(store):
        looks.append(runs := blocked_runs(store))
        return runs

    monkeypatch.setattr("pgqueue.store.jobs.blocking.blocked_runs", counting)
    slow = mux.task(name="slow")(lambda: busy.set() or bool(eventually(lambda: len(looks) > 1)))
    waits = mux.task(name="waits", **ONCE)(lambda: other.result(other.enqueue().id))
    with Worker(client, mux, threads=1), Worker(client, mux, threads=1):
        slow.enqueue()
        assert busy.wait(15)
        assert waits.result(waits.enqueue().id, timeout=30) == "done"
    assert len(looks[0]) == 1


def test_a_wait_with_a_timeout_ends_by_itself(client, mux, other):
    waits = mux.task(name="waits", **ONCE)(lambda: other.result(other.enqueue().id, timeout=0.01))
    job = waits.enqueue()
    Worker(client, mux).work_inline()
    assert ends(client, [job]) == (0, 1)
    assert client.get(job.id).errors[-1].message.startswith("WaitTimeout")
