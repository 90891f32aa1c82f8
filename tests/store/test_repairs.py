"""What the store mends by itself, and whom it still relies on."""

import contextlib

from pgqueue import Mux, Worker
from pgqueue.store import fleet
from pgqueue.store.jobs import timers
from tests.field.tools import commit, table

HOUR = 3600 * 10**6
INFO = {"host": "", "pid": 0, "threads": 1, "queues": None, "kinds": None}
INFO |= {"schedules": [], "limits": {}}


def count(database, name):
    with contextlib.closing(database.connect()) as conn:
        return conn.execute(f"SELECT count(*) FROM {table(database, name)}").fetchone()[0]


def test_what_was_written_while_the_clock_was_ahead_counts_as_written_now(database, client):
    job = client.enqueue("job")
    fleet.register(client.store, "worker", INFO, 30 * 10**6)
    for name, times in (
        ("job", ("created_at", "run_at")),
        ("worker", ("heartbeat_at", "expires_at")),
    ):
        later = ", ".join(f"{column} = {column} + {HOUR}" for column in times)
        commit(database, f"UPDATE {table(database, name)} SET {later}")
    assert timers.time_ahead(client.store) > HOUR / 2

    timers.rewind(client.store)
    assert timers.time_ahead(client.store) == 0
    (mux := Mux()).handler("job")(lambda job: None)
    assert Worker(client, mux).work_one().id == job.id


def test_the_waits_of_a_job_that_was_deleted_by_hand_are_dropped(database, client):
    (mux := Mux()).handler("job")(lambda job: job.wait_for("key"))
    client.enqueue("job")
    Worker(client, mux).drain()
    commit(database, f"DELETE FROM {table(database, 'job')}")
    assert count(database, "signal_wait") == 1

    client.signal("key")
    Worker(client, mux).drain()
    assert count(database, "signal_wait") == 0


def test_only_running_workers_that_listen_are_left_notices(client):
    ids = []
    for state, listening in ("running", 1), ("running", None), ("quiet", 1):
        ids.append(fleet.register(client.store, state, INFO, HOUR))
        fleet.heartbeat(client.store, ids[-1], HOUR, state, [], None, listening)
    assert fleet.listeners(client.store) == [(ids[0], INFO)]
