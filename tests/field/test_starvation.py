"""No flood keeps another job from its turn. Waits are counted in jobs, not in seconds."""

import threading

import pytest

from pgqueue import Retry, Snooze, Worker
from tests.field.tools import notes
from tests.support.waiting import eventually

FLOOD = 2_000


@pytest.mark.parametrize(
    "apart", [{"queue": "other"}, {"priority": 1}, {"group": "small tenant"}], ids=str
)
@pytest.mark.usefixtures("brisk_surveys")
def test_a_job_does_not_wait_behind_a_flood(client, mux, runs, apart):
    mux.handler("slow")(lambda job: runs.append(job.id) or job.sleep(0.05))
    mux.handler("restless")(lambda job: Snooze(0))
    client.enqueue_many(notes(5, "restless") + notes(FLOOD, "slow"))
    with Worker(client, mux, threads=2):
        eventually(lambda: len(runs) >= 4)
        job = client.enqueue("note", {}, **apart)
        arrived = len(runs)
        eventually(lambda: job.id in runs)
    assert runs.index(job.id) - arrived < 10


@pytest.mark.parametrize("again", [Snooze(0), Retry(0)], ids=["snooze", "retry"])
@pytest.mark.usefixtures("kept_claims")
def test_a_job_that_asks_to_run_again_goes_to_the_back(client, mux, runs, again):
    mux.handler("restless")(lambda job: again if len(runs) < 20 else None)
    client.enqueue_many(notes(1, "restless", max_attempts=1_000) + notes(20))
    summary = Worker(client, mux, threads=1).drain()
    assert summary.completed == 21 and summary.snoozed + summary.retried == 1


@pytest.mark.usefixtures("kept_claims")
def test_an_old_job_of_a_rare_kind_is_not_passed_over(client, mux, runs):
    mux.handler("a rare kind", aliases=["the rarest"])(lambda job: runs.append(job.id))
    jobs = notes(50) + notes(1, "a rare kind") + notes(1, "the rarest") + notes(FLOOD)
    ids = [job.id for job in client.enqueue_many(jobs)]
    Worker(client, mux, threads=1).drain()
    assert max(runs.index(ids[50]), runs.index(ids[51])) < FLOOD / 2


def test_jobs_claimed_behind_a_slow_one_go_to_another_worker(client, mux):
    started, finish = threading.Event(), threading.Event()

    @mux.handler("mostly quick")
    def mostly_quick(job):
        if job.args["n"] == FLOOD // 2:
            started.set()
            finish.wait(100)

    client.enqueue_many(notes(FLOOD, "mostly quick"))
    with Worker(client, mux, threads=1):
        try:
            assert started.wait(30)
            with Worker(client, mux, threads=1):
                eventually(lambda: client.count(state="completed") == FLOOD - 1, timeout=30)
        finally:
            finish.set()
