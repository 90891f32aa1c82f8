"""What a fleet asks of PostgreSQL, in statements. Those that are nested in a function count too."""

import contextlib
import math
import re
import threading
import time
from collections import Counter

import psycopg
import pytest

from pgqueue import Client, Limit, Mux, Request, Worker
from pgqueue.store import fleet as workers
from tests.support.postgres import Postgres, cheap_secret
from tests.support.tuning import tuned
from tests.support.waiting import eventually

COUNTING = {"shared_preload_libraries": "pg_stat_statements", "pg_stat_statements.track": "all"}
NO_WORK = re.compile(
    r"(BEGIN|COMMIT|ROLLBACK|SET|LISTEN)\b|SELECT pg_backend_pid|SELECT set_config"
)
HOUR = 3600


class Fleet:
    """Workers that connect as a role of their own, so that only their statements are counted."""

    def __init__(self, server, stack):
        self._stack, self.mux, self.workers = stack, Mux(), []
        self._admin = stack.enter_context(psycopg.connect(server.url, autocommit=True))
        self._admin.execute("DROP SCHEMA IF EXISTS pgqueue CASCADE")
        self.client = stack.enter_context(Client(server.url))
        self.client.migrate()
        self._as_worker = stack.enter_context(Client(server.url.replace("postgres:", "worker:")))

    def start(self, size, *, only_when_told=False):
        """With `only_when_told`, nothing periodic runs but heartbeats, which are not counted."""
        options, tunings = {}, {}
        if only_when_told:
            options = {"poll": HOUR, "lease": HOUR}
            tunings = {"pulse_every": HOUR, "idle_pulse_every": HOUR}
        # The leader's housekeeping is the same in any fleet, so one that does nothing leads.
        info = {
            "host": "",
            "pid": 0,
            "threads": 0,
            "queues": [],
            "kinds": [],
            "schedules": [],
            "limits": {},
        }
        leader = workers.register(self.client.store, "leader", info, HOUR * 10**6)
        workers.lead(self.client.store, leader, HOUR * 10**6)
        self._ignored = "heartbeat_at =" if only_when_told else "nothing"
        for _ in range(size):
            worker = tuned(Worker(self._as_worker, self.mux, threads=2, **options), **tunings)
            worker.start()
            self.workers.append(worker)
        self._stack.callback(self._stop)
        eventually(lambda: len(workers.listeners(self.client.store)) == size)
        for worker in self.workers:
            worker._engine.heartbeat.pulse_soon()
        engines = [worker._engine for worker in self.workers]
        eventually(lambda: sorted(engine._peers.rank for engine in engines) == list(range(size)))
        eventually(lambda: all(engine.dispatcher._pause == math.inf for engine in engines))

    @contextlib.contextmanager
    def counting(self):
        """Gives the statements that the workers ran in the block, by their text."""
        self._admin.execute("SELECT pg_stat_statements_reset()")
        yield (statements := Counter())
        for query, calls in self._admin.execute(
            "SELECT query, calls FROM pg_stat_statements WHERE userid = 'worker'::regrole"
        ):
            if not NO_WORK.match(query) and self._ignored not in query:
                statements[" ".join(query.split())[:100]] += calls

    def rate(self):
        """The statements of each worker in a second. A stall can only make them fewer."""
        began = time.monotonic()
        with self.counting() as statements:
            time.sleep(3)
        return statements.total() / len(self.workers) / (time.monotonic() - began), statements

    def _stop(self):
        for worker in self.workers:
            worker._engine.begin_stop(30)
        assert all([worker.stop(30) for worker in self.workers])  # noqa: C419 - stop every one


@pytest.fixture(scope="module")
def counting_server():
    with Postgres(settings=COUNTING) as server:
        server.execute("CREATE EXTENSION pg_stat_statements")
        server.execute(
            f"CREATE ROLE worker SUPERUSER LOGIN PASSWORD '{cheap_secret(server.password)}'"
        )
        yield server


@pytest.fixture
def fleet(counting_server):
    with contextlib.ExitStack() as stack:
        yield Fleet(counting_server, stack)


@pytest.mark.parametrize("size", [1, 30])
def test_a_lone_job_takes_three_statements_in_any_fleet(fleet, size):
    jobs, threads = 40, set()
    fleet.mux.handler("job")(lambda job: threads.add(threading.get_ident()))
    fleet.start(size, only_when_told=True)
    with fleet.counting() as statements:
        for _ in range(jobs):
            fleet.client.wait(fleet.client.enqueue("job").id, timeout=30)
    assert 2 * jobs <= statements.total() <= (3 if size == 1 else 6) * jobs, statements
    assert len(threads) > size / 3


def test_a_fleet_costs_little_when_idle_or_behind_a_full_limit(fleet):
    gate = threading.Event()
    fleet.mux.handler("job", limit=Limit(concurrency=1))(lambda job: gate.wait(60) and None)
    fleet.start(30)
    try:
        idle, statements = fleet.rate()
        assert 0 < idle <= 5, statements
        fleet.client.enqueue_many([Request("job")] * 100)
        eventually(lambda: all(w._engine.claimer.held_by_limits for w in fleet.workers))
        held, statements = fleet.rate()
        assert held <= 2 * idle, statements
    finally:
        gate.set()


@pytest.mark.parametrize("size", [1, 30])
def test_a_call_takes_thirty_statements_in_any_fleet(fleet, size):
    """That is for the parent and its child, and for all the settling and waking between them."""
    calls = 30
    fleet.mux.handler("child")(lambda job: None)
    fleet.mux.handler("parent")(lambda job: job.call("child", Request("child")))
    fleet.start(size, only_when_told=True)
    with fleet.counting() as statements:
        for _ in range(calls):
            fleet.client.wait(fleet.client.enqueue("parent").id, timeout=30)
    assert 10 * calls <= statements.total() <= 30 * calls, statements
