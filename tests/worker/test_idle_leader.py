"""What cannot be pruned or run costs the leader nothing again and again."""

import pytest

from pgqueue import Batch, MoveToDlq, Mux, Request, Worker
from pgqueue.drivers.session import Session
from pgqueue.model.work import Settled
from pgqueue.store.flow.settle import settle
from pgqueue.store.rules import read_rules
from pgqueue.store.upkeep import tidy
from pgqueue.testing import advance_time
from pgqueue.worker.maintenance.housekeeping import Housekeeping
from pgqueue.worker.tunings import Tunings
from tests.support.operations import replace_operation

DAY = 86400


@pytest.fixture
def results(monkeypatch):
    """The number of rows that each statement has returned."""
    sizes, run = [], Session.run

    def record(self, statement, /, **params):
        sizes.append(len(rows := run(self, statement, **params)))
        return rows

    monkeypatch.setattr(Session, "run", record)
    return sizes


@pytest.fixture
def mux():
    mux = Mux()
    mux.handler("child")(lambda job: MoveToDlq("no") if job.args else None)
    mux.handler("parent", max_attempts=1)(
        lambda job: job.map("all", [Request("child", n == 0) for n in range(200)])
    )
    return mux


def fail_maps(client, mux, count):
    """Each dead parent keeps its 199 completed children, which are two days old."""
    parents = client.enqueue_many([Request("parent")] * count)
    Worker(client, mux).drain()
    advance_time(client, 2 * DAY)
    prune(client)
    return [parent.id for parent in parents]


def leader(client, **tunings):
    rules = read_rules(client.store)
    return Housekeeping(client.store, Tunings(**tunings), lambda: True, lambda: rules)


def prune(client):
    """As a new worker would, which remembers nothing."""
    list(leader(client).catch_up())


def test_spared_jobs_are_not_read_again_and_younger_ones_are_pruned(client, mux, results):
    fail_maps(client, mux, 3)
    spared = client.count(state="completed")
    assert spared > 400
    client.set_retention(completed=0.001)
    for _ in range(2):
        client.enqueue("child", False)
        Worker(client, mux).work_one()
        advance_time(client, 1)
        results.clear()
        prune(client)
        assert sum(results) < 30
        assert client.count(state="completed") == spared


def test_spared_jobs_go_once_they_are_freed(client, mux):
    first, second, third = fail_maps(client, mux, 3)
    kept = {id: client.count(parent=id, state="completed") for id in (first, second, third)}
    order = sorted(kept, key=lambda id: min(client.ids(parent=id, state="completed")))

    client.delete(order[1])
    advance_time(client, DAY)
    prune(client)
    assert client.count(state="completed") == kept[order[0]] + kept[order[2]]

    client.delete(order[0])  # the first job tells at once that others may be free
    prune(client)
    assert client.count(state="completed") == kept[order[2]]


def fan_in_and_out(client, width, dead):
    """Each job after the join is a workflow of its own, which is told when it is stuck."""
    parents = client.enqueue_many(Request("child", n % (width // dead) == 0) for n in range(width))
    join = client.enqueue("join", after=[parent.id for parent in parents])
    for _ in range(width):
        client.start(Batch("after", [Request("job", after=[join.id])], on_finish=Request("told")))
    while settle(client.store, 1000).progressed:
        pass


def test_deaths_before_a_fan_in_walk_what_follows_it_once(client, mux, results):
    rows = []
    for width in 10, 40:
        fan_in_and_out(client, width, dead=width // 2)
        results.clear()
        while Worker(client, mux).work_one():
            pass
        rows.append(sum(results))
        assert client.delete_many(kind="told", state="available") == width
    assert rows[1] < 5 * rows[0]


@pytest.mark.parametrize("limit", [1, 2, 1000])
def test_deaths_that_are_settled_late_still_tell_what_follows(client, mux, monkeypatch, limit):
    fan_in_and_out(client, 3, dead=3)
    with monkeypatch.context() as patch:
        replace_operation(patch, settle, lambda *_: Settled(progressed=False, more=False))
        for _ in range(3):
            Worker(client, mux).work_one()
    assert client.count(kind="told", state="available") == 0
    settle(client.store, limit)
    assert client.count(kind="told", state="available") == 3


@pytest.mark.parametrize("retention", [0, 1, DAY])
def test_an_idle_leader_runs_under_a_statement_a_second(client, results, retention):
    """The clock jumps to each moment at which a chore is due."""
    client.set_retention(cancelled=retention)
    client.enqueue_many([Request("job")] * 5)
    client.cancel_many(state="available")
    advance_time(client, 2)
    now = 0
    chores = leader(client, monotonic=lambda: now, first_shrink=DAY)
    results.clear()
    while now < 600:
        now += max(chores.step(), 0.001)
    assert client.count() == (5 if retention == DAY else 0)
    assert 0 < len(results) < 0.8 * now


def test_a_short_retention_holds_after_an_idle_time(client):
    client.set_retention(cancelled=0)
    now = 0
    chores = leader(client, monotonic=lambda: now, first_shrink=DAY)
    while now < 7:
        now += max(chores.step(), 0.001)
    client.cancel(client.enqueue("job").id)
    advance_time(client, 1)
    while client.count():
        now += max(chores.step(), 0.001)
    assert now < 13


def test_tidying_that_reads_much_is_rare(client, monkeypatch):
    now, times = 0, []

    def slowly(store):
        nonlocal now
        times.append(now := now + 0.5)

    replace_operation(monkeypatch, tidy.tidy, slowly)
    chores = leader(client, monotonic=lambda: now, first_shrink=DAY)
    while len(times) < 2:
        pause = chores.step()
        now += max(pause, 100)
    assert times[1] - times[0] >= 1000
