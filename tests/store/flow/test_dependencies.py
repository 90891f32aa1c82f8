import pytest

import pgqueue
from pgqueue import Cancel, MoveToDlq, Retry, Worker
from pgqueue.store.flow import settle
from tests.store.flow.conftest import step


def test_a_child_waits_for_all_its_parents_and_reads_their_outputs(each_way):
    flow, outputs = each_way, []
    flow.script("b", Retry(after=3600))
    flow.script("child", lambda job: outputs.append(job.parent_outputs()))
    a, b = flow.enqueue("a"), flow.enqueue("b")
    child = flow.enqueue("child", after=[a, b], priority=9)
    flow.work()
    assert flow.states(a, b, child) == ["completed", "retryable", "pending"]
    assert flow.client.get(child).after == [a, b]
    assert flow.client.stats().counts["pending"] == 1
    flow.client.retry(b)
    assert flow.work().remaining == 0
    assert outputs == [{a: "a", b: "b"}]


def test_a_parent_may_have_completed_already_and_a_delay_still_counts(flow):
    parent = flow.enqueue("parent")
    flow.work()
    children = [flow.enqueue("child", after=[parent], delay=delay) for delay in (0, 3600)]
    flow.work()
    assert flow.states(*children) == ["completed", "scheduled"]


def test_children_wait_for_a_dead_parent_and_go_on_when_it_is_retried(each_way):
    flow = each_way
    flow.script("parent", MoveToDlq("no"))
    parent = flow.enqueue("parent")
    early = flow.enqueue("child", after=[parent])
    flow.work()
    late = flow.enqueue("child", after=[parent])
    flow.work()
    assert flow.states(parent, early, late) == ["dead", "pending", "pending"]
    flow.client.retry(parent)
    flow.work()
    assert flow.states(parent, early, late) == ["completed"] * 3


@pytest.mark.parametrize("action", ["cancel", "delete"])
@pytest.mark.parametrize("parent_is", ["unseen", "waiting", "dead"])
def test_descendants_are_cancelled_with_their_parent(flow, action, parent_is):
    flow.script("parent", MoveToDlq("no") if parent_is == "dead" else Retry(after=3600))
    parent = flow.enqueue("parent")
    child = flow.enqueue("child", after=[parent])
    grandchild = flow.enqueue("grandchild", after=[child])
    if parent_is != "unseen":
        flow.work()
    getattr(flow.client, action)(parent)
    assert flow.states(child, grandchild) == ["cancelled"] * 2
    assert f"Job {parent}," in flow.client.get(child).errors[-1].message


def test_a_cancelled_child_can_be_retried_once_its_parent_is(each_way):
    flow = each_way
    flow.script("parent", Cancel("no"))
    parent = flow.enqueue("parent")
    child = flow.enqueue("child", after=[parent])
    flow.work()
    flow.client.retry(child)
    flow.work()
    assert flow.states(child) == ["cancelled"]
    flow.client.retry(parent)
    flow.client.retry(child)
    flow.work()
    assert flow.ran == ["parent", "parent", "child"]


def test_a_parent_that_is_not_found_makes_the_child_dead(each_way):
    child = each_way.enqueue("child", after=[987654])
    each_way.work()
    record = each_way.client.get(child)
    assert (record.state, each_way.ran) == ("dead", [])
    assert "987654" in record.errors[-1].message


def test_ids_that_are_not_given_out_yet_cannot_make_a_cycle(flow):
    last = flow.enqueue("last")
    jobs = flow.client.enqueue_many(step(n, after=[last + n]) for n in (1, 3, 2))
    assert [job.id - last for job in jobs] == [1, 2, 3]
    flow.work()
    assert flow.states(last + 1, last + 2) == ["dead", "dead"]


def test_retention_spares_the_output_that_a_child_needs(flow):
    outputs = []
    flow.script("child", MoveToDlq("no"), lambda job: outputs.append(job.parent_outputs()))
    parent, unneeded = flow.enqueue("parent"), flow.enqueue("unneeded")
    child = flow.enqueue("child", after=[parent], delay=3600)
    flow.work()
    flow.client.set_retention(completed=0.001)
    for state in ("scheduled", "dead"):
        flow.work()  # which also prunes
        assert flow.states(parent, child) == ["completed", state]
        flow.client.retry(child)
    flow.work()
    assert outputs == [{parent: "parent"}]
    with pytest.raises(pgqueue.JobNotFound):
        flow.client.get(unneeded)


def test_a_queue_that_keeps_no_completed_jobs_refuses_children(flow):
    flow.client.set_retention(completed=0, queue="forgetful")
    parent = flow.enqueue("parent", queue="forgetful")
    with pytest.raises(pgqueue.Error, match="keeps no completed jobs"):
        flow.enqueue("child", after=[parent])
    assert flow.client.count() == 1


def test_a_family_larger_than_one_round_is_settled(flow):
    root = flow.enqueue("root")
    middle = flow.client.enqueue_many([step("middle")] * 40, after=[root])
    flow.enqueue("last", after=[job.id for job in middle])
    store = flow.client.store
    while settle.settle(store, 2).more:
        pass
    assert flow.client.count(state="pending") == 41
    flow.work()
    assert flow.ran == ["root", *["middle"] * 40, "last"]


def test_a_wide_fan_out_is_released_over_several_rounds(flow):
    root = flow.enqueue("root")
    flow.client.enqueue_many([step("child", queue="children")] * 7000, after=[root])
    flow.work(queues=["default"])
    assert flow.client.count(state="available") == 7000


def test_a_chain_does_not_wait_for_polls(flow):
    last = flow.enqueue(0)
    for n in range(1, 10):
        last = flow.enqueue(n, after=[last])
    with Worker(flow.client, flow.mux, poll=3600, lease=3600):
        flow.client.wait(last, timeout=30)
    assert flow.ran == list(range(10))
