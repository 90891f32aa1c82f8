import threading
from collections import Counter

import pytest

from pgqueue import Mux, Request, Worker
from tests.store.flow.conftest import step


def work_one_by_one(flow, jobs):
    """The labels of the first jobs to start on one thread that claims nothing ahead."""
    done = threading.Event()

    @flow.mux.use
    def take_time(job, call_next):
        if len(flow.ran) >= jobs:
            done.set()
        job.sleep(0.05)
        return call_next(job)

    with Worker(flow.client, flow.mux, threads=1):
        assert done.wait(30)
    return flow.ran[:jobs]


def test_groups_take_turns_and_jobs_without_one_are_one_group(flow):
    for group, jobs in {"a": 50, None: 50, "b": 3}.items():
        flow.client.enqueue_many([step(group)] * jobs, group=group)
    order = work_one_by_one(flow, 9)
    assert [Counter(order[n : n + 3]) for n in (0, 3, 6)] == [{"a": 1, "b": 1, None: 1}] * 3


def test_a_small_group_does_not_wait_for_a_flood(each_way):
    each_way.client.enqueue_many([step("flood")] * 200, group="flood")
    each_way.enqueue("small", group="small")
    assert each_way.work(threads=1).completed == 201
    assert each_way.ran.index("small") <= 1


@pytest.mark.usefixtures("kept_claims")
def test_priority_comes_before_turns_and_a_group_keeps_its_order(flow):
    flow.enqueue("low", group="a")
    flow.client.enqueue_many(map(step, range(5)), group="b", priority=1)
    flow.work(threads=1)
    assert flow.ran == [0, 1, 2, 3, 4, "low"]


def test_one_group_keeps_every_thread_busy(flow):
    together = threading.Barrier(4, timeout=20)

    def meet(job):
        together.wait()

    flow.script("job", *[meet] * 4)
    flow.client.enqueue_many([step("job", max_attempts=1)] * 4, group="only")
    assert flow.work(threads=4).completed == 4


@pytest.mark.usefixtures("brisk_surveys")
def test_a_group_that_arrives_during_a_flood_gets_its_turn(flow):
    def arrive(job):
        flow.enqueue("late", group="late")

    flow.script("flood", arrive)
    flow.client.enqueue_many([step("flood")] * 500, group="flood")
    assert "late" in work_one_by_one(flow, 20)


def test_a_group_that_keeps_coming_back_does_not_starve_another(client):
    mux, order = Mux(), []

    @mux.handler("job")
    def handle(job):
        order.append(job.group)
        job.sleep(0.04)  # too slow to be claimed ahead
        if job.group == "chain" and order.count("chain") < 6:
            client.enqueue("job", group="chain")

    client.enqueue_many([Request("job", group="backlog")] * 6 + [Request("job", group="chain")])
    Worker(client, mux, threads=1).drain()
    assert order[:8].count("backlog") >= 3
