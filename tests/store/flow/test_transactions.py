"""Callers' transactions that stay open while workers go on."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg import IsolationLevel

from pgqueue import Batch, Cancel, MoveToDlq, Worker, Workflow
from pgqueue.store.flow import settle
from tests.store.flow.conftest import step
from tests.support.waiting import eventually


@pytest.fixture(params=[IsolationLevel.READ_COMMITTED, IsolationLevel.REPEATABLE_READ], ids=str)
def conn(request, postgres):
    conn = postgres.connect()
    conn.isolation_level = request.param
    return conn


def named(name):
    workflow = Workflow("more")
    workflow.add(step(name), name=name)
    return workflow


@pytest.mark.parametrize(
    ("result", "state"),
    [(None, "completed"), (Cancel("no"), "cancelled"), (MoveToDlq("no"), "pending")],
)
@pytest.mark.parametrize("enqueued", ["before", "after"])
def test_a_parent_ends_while_its_childs_transaction_is_open(pg_flow, conn, result, state, enqueued):
    flow = pg_flow
    flow.script("parent", result)
    parent = flow.enqueue("parent")
    conn.execute("SELECT 1")  # takes a snapshot in which the parent is waiting
    if enqueued == "after":
        flow.work()
    child = flow.client.enqueue(step("child"), after=[parent], conn=conn).id
    flow.work()
    assert flow.ran == ["parent"]
    conn.commit()
    flow.work()
    assert flow.states(child) == [state]


def test_a_parent_that_the_childs_snapshot_does_not_show_is_waited_for(pg_flow, conn):
    flow = pg_flow
    conn.execute("SELECT 1")
    parent = flow.enqueue("parent")
    flow.client.enqueue(step("child"), after=[parent], conn=conn)
    conn.commit()
    flow.work()
    assert flow.ran == ["parent", "child"]


def test_a_child_arrives_while_its_parent_completes_in_a_transaction(pg_flow, conn):
    flow, seen = pg_flow, []

    def parent(job):
        with conn.transaction():
            job.complete_in(conn)
            child = flow.enqueue("child", after=[job.id])
            settle.settle(flow.client.store, 100)
            seen.extend(flow.states(child))

    flow.script("parent", parent)
    flow.enqueue("parent")
    flow.work()
    assert (seen, flow.ran) == (["pending"], ["parent", "child"])


def test_a_locked_child_holds_up_no_other_and_is_released_later(pg_flow, conn):
    flow = pg_flow
    parent = flow.enqueue("parent")
    locked, free = (flow.enqueue(label, after=[parent]) for label in ("locked", "free"))
    flow.client.cancel(locked, conn=conn)
    with Worker(flow.client, flow.mux):
        flow.client.wait(free, timeout=30)
        assert flow.states(locked) == ["pending"]
        conn.rollback()
        assert flow.client.wait(locked, timeout=30).state == "completed"


def test_a_child_is_retried_in_a_transaction_while_its_parent_ends(pg_flow, conn):
    flow = pg_flow
    parent = flow.enqueue("parent")
    child = flow.enqueue("child", after=[parent])
    flow.client.cancel(child)
    flow.client.retry(child, conn=conn)
    with Worker(flow.client, flow.mux):
        flow.client.wait(parent, timeout=30)
        conn.commit()
        assert flow.client.wait(child, timeout=30).state == "completed"


def test_a_job_that_commits_late_goes_before_the_waiting_jobs_of_its_sequence(pg_flow, conn):
    flow = pg_flow
    flow.client.enqueue(step("early"), sequence="s", conn=conn)
    late = flow.enqueue("late", sequence="s", delay=3600)
    flow.work()
    assert flow.states(late) == ["scheduled"]
    conn.commit()
    flow.work()
    assert (flow.ran, flow.states(late)) == (["early"], ["scheduled"])


def test_a_job_that_commits_late_waits_for_the_running_job_of_its_sequence(pg_flow, conn):
    flow, seen = pg_flow, []
    early = flow.client.enqueue(step("early"), sequence="s", conn=conn).id

    def late(job):
        conn.commit()
        settle.settle(flow.client.store, 100)
        seen.extend(flow.states(early))

    flow.script("late", late)
    flow.enqueue("late", sequence="s")
    flow.enqueue("last", sequence="s")
    flow.work()
    assert (seen, flow.ran) == (["pending"], ["late", "early", "last"])


def test_members_added_with_complete_in_are_waited_for(pg_flow, conn):
    flow = pg_flow

    def first(job):
        with conn.transaction():
            job.extend([step("added")], conn=conn)
            job.complete_in(conn)

    flow.script("first", first)
    flow.client.start(Batch("batch", [step("first")], on_success=step("success")))
    flow.work()
    assert flow.ran == ["first", "added", "success"]


def test_two_transactions_that_add_one_name_add_one_job(pg_flow, postgres):
    client, first, second = pg_flow.client, postgres.connect(), postgres.connect()
    started = client.start(named("root"))
    added = client.extend(started.id, named("merge"), conn=first)
    blockers = f"SELECT pg_blocking_pids({second.info.backend_pid})"
    with ThreadPoolExecutor() as pool:
        again = pool.submit(client.extend, started.id, named("merge"), conn=second)
        try:
            eventually(lambda: first.execute(blockers).fetchone()[0])
        finally:
            first.commit()
        assert again.result(30) == added
    second.commit()
    assert client.count() == 2


def test_a_snapshot_that_is_too_old_to_show_a_name_fails_to_serialize(pg_flow, postgres):
    client, conn = pg_flow.client, postgres.connect()
    started = client.start(named("root"))
    conn.isolation_level = IsolationLevel.REPEATABLE_READ
    conn.execute("SELECT 1")
    client.extend(started.id, named("merge"))
    with pytest.raises(psycopg.errors.SerializationFailure):
        client.extend(started.id, named("merge"), conn=conn)
