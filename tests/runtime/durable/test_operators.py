"""Operators' transactions that overlap with each other, and with the settler's."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from pgqueue import MoveToDlq
from pgqueue.store.flow import settle
from tests.runtime.durable.conftest import act, transaction
from tests.support.waiting import eventually

ACTIONS = {
    "retry": lambda client: client.retry_many(state="scheduled"),
    "cancel": lambda client: client.cancel_many(state="scheduled"),
    "delete": lambda client: client.delete_many(state="scheduled"),
    "purge": lambda client: client.purge(state="scheduled"),
}


def wait_until_it_blocks_someone(postgres, conn):
    watcher = postgres.connect(autocommit=True)
    blocked = "SELECT 1 FROM pg_locks WHERE NOT granted AND %s = ANY(pg_blocking_pids(pid))"
    eventually(lambda: watcher.execute(blocked, [conn.info.backend_pid]).fetchone())


@pytest.mark.parametrize("action", ACTIONS)
def test_an_action_that_is_a_deadlocks_victim_is_repeated(pg, postgres, action):
    """A wait is checked for a deadlock only once, so the action's must be the one to close it."""
    first, second, third = pg.client.enqueue_many(map(act, "abc"), delay=3600)
    rival, gate = postgres.connect(), postgres.connect()
    rival.execute("SET deadlock_timeout = '1min'")
    pg.client.update(third.id, priority=1, conn=rival)
    pg.client.update(second.id, priority=1, conn=gate)
    is_blocked = f"SELECT cardinality(pg_blocking_pids({rival.info.backend_pid}))"

    with ThreadPoolExecutor() as pool, transaction(rival):
        with transaction(gate):
            done = pool.submit(ACTIONS[action], pg.client)
            wait_until_it_blocks_someone(postgres, gate)
            updated = pool.submit(pg.client.update, first.id, priority=1, conn=rival)
            eventually(lambda: gate.execute(is_blocked).fetchone()[0])
        updated.result()

    assert done.result() == 3


def test_a_retry_of_an_undo_takes_its_parent_first(pg, postgres):
    def order(job):
        job.undo("release", act("release"))
        raise MoveToDlq("no")

    pg.script("release", MoveToDlq("no"))
    id = pg.start(order)
    [undo] = pg.children(id)
    lock = f"SELECT id FROM {postgres.schema}.history WHERE id = %s FOR UPDATE NOWAIT"
    with ThreadPoolExecutor() as pool, transaction(postgres.connect()) as conn:
        conn.execute(lock, [id])
        retried = pool.submit(pg.client.retry, undo.id)
        wait_until_it_blocks_someone(postgres, conn)
        assert conn.execute(lock, [undo.id]).fetchone() == (undo.id,)
    assert retried.result().state == "available"


def test_the_settler_goes_on_beside_an_open_cancel_of_a_running_child(pg, postgres):
    client = postgres.client(timeout=15)

    def settle_until(condition):
        """The worker's own settler may have the turn."""
        eventually(lambda: settle.settle(client.store, 10) and condition())

    def child(job):
        parent = client.get(job.id).parent_id
        with transaction(postgres.connect()) as conn:
            client.cancel(job.id, conn=conn)
            client.cancel(parent)
            later = client.enqueue("later", sequence="other")
            settle_until(lambda: client.get(later.id).state == "available")
            pg.ran.append("went on")
            conn.rollback()
        settle_until(lambda: client.get(job.id).cancel_requested)
        pg.ran.append("was asked to stop")

    pg.script("ship", child)
    pg.start(lambda job: job.call("ship", act("ship")))
    assert pg.ran == ["ship", "went on", "was asked to stop"]
