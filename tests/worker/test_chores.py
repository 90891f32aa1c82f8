"""No chore's cost or delay depends on the size of something else."""

import contextlib
import time

import pytest

from pgqueue import Mux, Request, Worker
from pgqueue.drivers.session import Session
from pgqueue.store.flow.settle import settle
from pgqueue.store.jobs import operate
from pgqueue.store.jobs.timers import promote
from pgqueue.store.reading import counts, read
from pgqueue.store.rules import read_rules
from pgqueue.store.upkeep.prune import prune
from pgqueue.testing import advance_time
from pgqueue.worker.maintenance.housekeeping import Housekeeping
from pgqueue.worker.tunings import Tunings
from tests.support.operations import replace_operation
from tests.support.tuning import tuned
from tests.support.waiting import eventually


@contextlib.contextmanager
def statements():
    """The names of the statements that are run meanwhile."""
    names, run = [], Session.run

    def record(self, statement, /, **params):
        names.append(statement)
        return run(self, statement, **params)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Session, "run", record)
        yield names


def test_a_flood_of_due_timers_delays_no_other_queue_or_kind(client, monkeypatch):
    client.pause("paused")
    client.enqueue_many([Request("flood")] * 300, queue="paused", delay=100)
    others = [client.enqueue("flood", delay=200), client.enqueue("z", queue="paused", delay=200)]
    later = client.enqueue("later", delay=3600)
    operate.shift_times(client.store, 300_000_000)
    seen = []

    def look_and_promote(store, limit):
        seen.append([client.get(job.id).state for job in others])
        return promote(store, limit)

    replace_operation(monkeypatch, promote, look_and_promote)
    with tuned(Worker(client, Mux()), chore_batch=10):
        eventually(lambda: client.ids(state="scheduled") == [later.id])
    assert seen[1] == ["available", "available"]


def test_a_flood_of_unsettled_jobs_delays_no_newer_one(client, monkeypatch):
    client.enqueue_many([Request("flood")] * 300, after=[client.enqueue("parent").id])
    newest = client.enqueue("newest", sequence="s")
    seen = []

    def look_and_settle(store, *args):
        seen.append(client.get(newest.id).state)
        return settle(store, *args)

    replace_operation(monkeypatch, settle, look_and_settle)
    with tuned(Worker(client, Mux()), chore_batch=10):
        eventually(lambda: len(seen) > 2)
    assert seen[2] == "available"


@pytest.mark.parametrize("action", ["cancel", "delete"])
def test_an_action_settles_its_own_descendants_and_nothing_else(client, action):
    parent = client.enqueue("parent")
    child = client.enqueue("child", after=[parent.id])
    grandchild = client.enqueue("grandchild", after=[child.id])
    client.enqueue_many(Request("other", sequence=str(n)) for n in range(50))
    getattr(client, action)(parent.id)
    assert [client.get(job.id).state for job in (child, grandchild)] == ["cancelled"] * 2
    assert client.count(kind="other", state="pending") == 50


def test_stats_takes_no_statement_for_each_queue(client, monkeypatch):
    monkeypatch.setattr(counts, "EXACT_BACKLOG", 10)
    client.enqueue_many(Request("job", queue=f"q{n % 200}", delay=n // 400) for n in range(600))
    with statements() as names:
        stats = client.stats()
    assert len(names) < 30
    assert len(stats.queues) == 200
    assert {q.counts["available"] + q.counts["scheduled"] for q in stats.queues.values()} == {3}


def test_schedules_fire_in_batches(client):
    mux = Mux()
    for n in range(300):
        mux.cron("@yearly", Request("declared"), name=f"d{n}")
    with Worker(client, mux):
        for n in range(100):
            client.set_schedule(f"s{n}", Request("stored"), cron="@yearly")
    advance_time(client, 400 * 86400)
    with statements() as names, Worker(client, mux):
        eventually(lambda: sum(bool(s.last_job_id) for s in client.schedules()) == 400)
    assert client.count() == 400
    assert names.count("record_firings") == 2


def test_a_tick_that_waits_for_a_unique_key_delays_no_timer(postgres):
    client, conn, mux = postgres.client(), postgres.connect(), Mux()
    client.migrate()
    mux.every(0.05, Request("tick", unique=True))
    client.enqueue("tick", unique=True, conn=conn)
    blocked = (
        "SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
    )
    with Worker(client, mux):
        eventually(lambda: conn.execute(blocked).fetchall())
        job = client.enqueue("timer", delay=0.05)
        eventually(lambda: client.get(job.id).state == "available")
        conn.rollback()


def test_a_long_prune_lets_the_other_chores_in(client):
    client.enqueue_many([Request("job")] * 50)
    client.cancel_many(state="available")
    client.set_retention(cancelled=0)
    chores = Housekeeping(
        client.store, Tunings(prune_batch=5), lambda: True, lambda: read_rules(client.store)
    )
    chores.step()
    assert client.count() == 45
    eventually(lambda: chores.step() > 0)
    assert client.count() == 0


@pytest.mark.parametrize("method", ["drain", "work_inline", "work_one"])
def test_a_script_catches_up_on_pruning_and_tidying(client, method):
    client.enqueue_many([Request("job")] * 50)
    client.cancel_many(state="available")
    client.set_retention(cancelled=0)
    worker = tuned(Worker(client, Mux()), prune_batch=5)
    with statements() as names:
        getattr(worker, method)()
    assert client.count() == 0 and "take_tally" in names


def test_a_stop_ends_the_pruning_after_a_drain(client, monkeypatch):
    client.enqueue_many([Request("job")] * 50)
    client.cancel_many(state="available")
    client.set_retention(cancelled=0)
    worker = tuned(Worker(client, Mux()), prune_batch=5)
    replace_operation(monkeypatch, prune, lambda *args: worker.stop() and prune(*args))
    worker.drain()
    assert client.count() == 45


def test_a_long_wait_makes_a_few_queries_a_second_and_is_never_far_behind(sqlite, monkeypatch):
    client = sqlite.client()
    client.migrate()
    job, pauses = client.enqueue("job"), []
    monkeypatch.setattr("pgqueue.client.waiting.time", clock := FastClock(pauses))
    with statements() as names:
        client._waiters.wait(
            job.id, clock.monotonic() + 60, lambda ids: read.states(client.store, [0])
        )
    assert len(names) < 6 * 60
    assert pauses[0] < 0.01 and max(pauses) < 0.25


class FastClock:
    def __init__(self, pauses):
        self._now, self._pauses = time.monotonic(), pauses

    def monotonic(self):
        return self._now

    def sleep(self, seconds):
        self._pauses.append(seconds)
        self._now += seconds


def test_a_timeout_that_follows_another_does_not_wait_for_the_next_pulse(client, mux, start):
    mux.handler("job")(lambda job: job.wait_for("never", timeout=job.args["timeout"]))
    ids = [client.enqueue("job", {"timeout": timeout}).id for timeout in (3600, 3600.3)]
    Worker(client, mux).drain()
    operate.shift_times(client.store, 3599_500_000)
    start(Mux(), tunings={"pulse_every": 3600, "idle_pulse_every": 3600}, lease=3600)
    eventually(lambda: all(client.get(id).state == "available" for id in ids))
