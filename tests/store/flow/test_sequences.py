import pytest

from pgqueue import Cancel, MoveToDlq, Request, Retry, Snooze
from tests.store.flow.conftest import step


def test_order_holds_through_retries_and_snoozes(each_way):
    each_way.script(0, Retry(after=0.02), Snooze(0.02))
    each_way.script(1, Cancel("not needed"))
    for n in range(4):
        each_way.enqueue(n, sequence="order-42", priority=n)
    assert each_way.work(wait=5).remaining == 0
    assert each_way.ran == [0, 0, 0, 1, 2, 3]


def test_a_name_spans_kinds_and_queues(flow):
    flow.mux.handler("other")(lambda job: flow.ran.append("other"))
    flow.client.enqueue_many([step(0, queue="a"), Request("other"), step(1)], sequence="s")
    flow.work(queues=["default"])
    assert flow.ran == []
    flow.work()
    assert flow.ran == [0, "other", 1]


def test_a_delayed_job_holds_back_its_sequence_and_no_other(flow):
    first = flow.enqueue("a0", sequence="a", delay=3600)
    second = flow.enqueue("a1", sequence="a")
    flow.enqueue("b0", sequence="b")
    flow.work()
    assert (flow.ran, flow.states(first, second)) == (["b0"], ["scheduled", "pending"])
    flow.client.retry(second)
    flow.work()
    assert flow.ran == ["b0"]
    flow.client.retry(first)
    flow.work()
    assert flow.ran == ["b0", "a0", "a1"]


@pytest.mark.parametrize(
    ("action", "then"), [("retry", [0, 1, 2]), ("cancel", [1, 2]), ("delete", [1, 2])]
)
def test_a_dead_job_halts_it_until_someone_acts(each_way, action, then):
    each_way.script(0, MoveToDlq("no"))
    first, _ = (each_way.enqueue(n, sequence="s") for n in range(2))
    each_way.work()
    each_way.enqueue(2, sequence="s")
    assert (each_way.work().remaining, each_way.ran) == (2, [0])
    getattr(each_way.client, action)(first)
    assert (each_way.work().remaining, each_way.ran[1:]) == (0, then)


@pytest.mark.parametrize("action", ["cancel", "delete"])
def test_it_goes_on_without_waiting_jobs_that_are_removed(flow, action):
    ids = [flow.enqueue(0, sequence="s", delay=3600)]
    ids += [flow.enqueue(n, sequence="s") for n in range(1, 4)]
    flow.work()
    for id in (ids[2], ids[0]):
        getattr(flow.client, action)(id)
    flow.work()
    assert flow.ran == [1, 3]


def test_a_retried_job_gets_its_place_back(flow):
    first, second = (flow.enqueue(n, sequence="s") for n in range(2))
    flow.client.cancel(first)
    assert flow.states(second) == ["available"]
    flow.client.retry(first)
    assert flow.states(first, second) == ["available", "pending"]
    flow.work()
    assert flow.ran == [0, 1]


def test_a_job_that_waits_for_a_parent_keeps_its_place(flow):
    parent = flow.enqueue("parent", delay=3600)
    flow.enqueue(0, sequence="s", after=[parent])
    flow.enqueue(1, sequence="s")
    flow.work()
    assert flow.ran == []
    flow.client.cancel(parent)
    flow.work()
    assert flow.ran == [1]


def test_it_works_in_a_queue_that_keeps_no_completed_jobs(flow):
    flow.client.set_retention(completed=0)
    flow.client.enqueue_many(map(step, range(5)), sequence="s")
    flow.work()
    assert flow.ran == list(range(5))


def test_many_sequences_each_keep_their_order(flow):
    flow.client.enqueue_many(step(n, sequence=f"s{n % 2100}") for n in range(4200))
    assert flow.work().completed == 4200
    places = {label: place for place, label in enumerate(flow.ran)}
    assert all(places[n] < places[n + 2100] for n in range(2100))
