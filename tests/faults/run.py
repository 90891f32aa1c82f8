"""One run: start everything, inject the faults under load, let it settle, and gather evidence."""

import collections
import contextlib
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from tests.faults import processes
from tests.faults.clock import LEAP, now
from tests.faults.evidence import EVERYONE, Evidence
from tests.faults.fleet import Fleet
from tests.faults.injected import FAULTS, inject, shuffled
from tests.faults.ledger import Ledger
from tests.faults.load import PRODUCERS, Load
from tests.faults.observer import Observer
from tests.faults.shop import DATABASE_ERRORS, open_client
from tests.faults.stores import STORES
from tests.faults.terms import DURABLE, Settings

MOST_FAULTS_AT_ONCE = 8
#: Jobs by which the producers, or the workers, may fall behind before the next fault waits.
MOST_BEHIND = 40_000
LEFT = "SELECT count(*) FROM {job} WHERE kind <> 'tick'"
# What is left but for timers, and for holds that a handler has set.
READY = """SELECT count(*) FROM {job}
WHERE state IN ('available', 'running') AND kind NOT IN ('tick', 'throttled')"""
SET_CLOCK = """CREATE OR REPLACE FUNCTION pgqueue.now() RETURNS bigint LANGUAGE sql STABLE
AS $$ SELECT ((date_part('epoch', statement_timestamp()) + %d) * 1000000)::bigint $$"""
DEAD_AFTER_A_CRASH = """SELECT id, worker_id, crashes, kind FROM {history}
WHERE state = 'dead' AND kind <> 'poison' AND crashes > 0"""


class Plan(NamedTuple):
    database: str = "postgres"
    seed: int = 1
    jobs: int = 20_000
    faults: int = 30
    lease: float = 1.5
    gap: float = 1.2
    patience: float = 60
    supervised: int = 2
    plain: int = 90
    only: tuple[str, ...] = ()
    sabotage: str | None = None


class Run:
    def __init__(self, plan, folder):
        self.plan = plan
        self.settings = Settings("", str(folder), plan.lease, plan.sabotage)
        self.faults = FAULTS[plan.database]
        self.server_lock = threading.RLock()
        self.deploy_lock, self.clock_lock, self.hold_lock = (threading.Lock() for _ in range(3))
        #: By how many leaps the database's clock is ahead, or None if it has never been set.
        self._leaps = None
        self._suspects = set()
        self._over = threading.Event()
        self._chores = []

    def execute(self):
        folder = self.settings.path
        with STORES[self.plan.database](folder) as self.store:
            with (
                Ledger(folder) as self.ledger,
                Ledger(folder, "log") as self.log,
                ThreadPoolExecutor(4) as self._threads,
                processes.Family() as self.family,
            ):
                self.install(self.settings._replace(url=self.store.url))
                self.fleet = Fleet(self, self.plan.supervised)
                self.load = Load(self, self.plan.seed, self.plan.jobs)
                self.observer = Observer(self)
                try:
                    self._work()
                finally:
                    self._over.set()
                self._shut_down()
            return Evidence.gather(self.ledger, self.store, self.settings)

    def install(self, settings):
        if self.python(settings, "tests.faults.install").wait():
            raise RuntimeError(f"the tables could not be set up: see {self.log.path}")

    def _work(self):
        self.fleet.keep_up()
        self._repeat(self.fleet.keep_up)
        self._repeat(self.observer.look, finish=self.observer.close)
        for name in PRODUCERS:
            self._repeat(partial(self.load.feed, name))
        if not self.wait_for(self._fleet_is_whole, seconds=60):
            raise RuntimeError(f"the workers did not start:\n{self.log.path.read_text()[-4000:]}")
        self._inject_faults()
        self._load_up_to(self.plan.jobs)
        self.ledger.write("settling")
        self._settle()

    def _repeat(self, step, finish=lambda: None):
        def loop():
            with contextlib.ExitStack() as stack:
                stack.callback(finish)
                while not self._over.is_set():
                    rest = step()
                    self._over.wait(0.05 if rest is None else rest)

        self._chores.append(self._threads.submit(loop))

    def _fleet_is_whole(self):
        return len({worker.pid for worker in self.observer.live_workers()}) >= self.fleet.size

    def deal(self, dealt, chance):
        """The next few faults: every kind once. A long run has no keys in its first half."""
        names = list(self.plan.only or self.faults)
        if dealt + len(names) <= self.plan.faults / 2 and not self.plan.only:
            names.remove("rotated_keys")
        return shuffled(names, chance)

    def _inject_faults(self):
        """One that misses is dealt again, up to a point."""
        plan, chance = self.plan, random.Random(f"faults {self.plan.seed}")
        deck, pending = collections.deque(), {}
        landed = misses = 0
        with ThreadPoolExecutor(MOST_FAULTS_AT_ONCE) as threads:
            try:
                while landed < plan.faults and misses <= plan.faults + 10:
                    dealt = landed + len(pending)
                    if dealt < plan.faults and len(pending) < MOST_FAULTS_AT_ONCE:
                        deck.extend(() if deck else self.deal(dealt, chance))
                        name, seeded = deck.popleft(), random.Random(chance.random())
                        pending[threads.submit(inject, self.faults[name], self, seeded)] = name
                    self._spread_load(plan.jobs * (dealt + 1) // (plan.faults + 1))
                    for future in [future for future in pending if future.done()]:
                        name = pending.pop(future)
                        if future.result():
                            self.ledger.write("fault", name)
                            landed += 1
                        else:
                            deck.appendleft(name)
                            misses += 1
                            # Most misses are for want of a victim.
                            self.wait_for(self.observer.live_workers, seconds=30)
            except BaseException:
                self._over.set()
                raise

    def _spread_load(self, goal):
        """Raise the quota evenly over one gap, and wait for whoever is far behind."""
        steps = 10
        # A fault that awaits a producer's commit needs some load even when the goal is met.
        share = max(goal - self.load.quota, steps) / steps
        for _ in range(steps):
            self.load.quota += share
            time.sleep(self.plan.gap / steps)
        self._load_up_to(goal - MOST_BEHIND)
        # Or most jobs would run only after the last fault.
        self.wait_for(lambda: self.store.query(READY)[0][0] < MOST_BEHIND, leases=8)

    def _load_up_to(self, jobs):
        self.load.quota = max(self.load.quota, jobs)
        while (before := self.load.committed) < jobs:
            if not self.wait_for(lambda: self.load.committed > before, seconds=120):
                raise RuntimeError("the producers have committed nothing for two minutes")

    def _settle(self):
        self.load.rest()
        self.load.send_lost_signals()
        if self._leaps is not None:
            if left := self._drain(READY):
                self.ledger.write("unwell", f"{left} jobs were held up after the clock came back")
            # A timer that was set while the clock was ahead is due only when that time comes.
            self.set_clock(2)
        self._drain(LEFT)
        if not self.wait_for(self._fleet_is_whole, seconds=self.plan.patience):
            self.ledger.write("unwell", "not every worker is running after the last fault")

    def _drain(self, count):
        """Wait, with no more faults, for as long as this count keeps falling. Returns its last."""
        fewest, deadline = float("inf"), 0
        while True:
            self._wake_stalled()
            revived = self._revive_convicted()
            [(left,)] = self.store.query(count)
            if left < fewest:
                fewest, deadline = left, time.monotonic() + self.plan.patience
            if time.monotonic() > deadline or not (left or revived or self._revive_convicted()):
                return left
            time.sleep(0.1 if left < 10_000 else 1)  # counting many takes from the workers

    def _wake_stalled(self):
        for word in self.settings.path.glob("stalling-*"):
            if self.fleet.name_of(pid := int(os.readlink(word))):
                processes.send(pid, signal.SIGCONT)

    def _revive_convicted(self):
        """A job that our faults hit three times passes for poison. An operator would retry it."""
        suspects = set(self.store.query(DEAD_AFTER_A_CRASH)) - self._suspects
        self._suspects |= suspects

        def revive(client):
            for id, worker, crashes, kind in suspects:
                job = client.get(id)  # since its error may be encrypted
                if job.state == "dead" and job.errors[-1].message.startswith("Crashed"):
                    self.ledger.write("convicted", id, worker, crashes)
                    if kind not in (*DURABLE, "child"):  # whose undos have started
                        client.retry(id)
            return True

        return suspects and self.operate(revive)

    def _shut_down(self):
        for chore in self._chores:
            chore.result()
        for name in self.fleet.stop(patience=40):
            self.ledger.write("unwell", f"{name} did not stop when asked")

    def wait_for(self, condition, *, leases=0, seconds=0):
        """Return the first true value of `condition`, or None when the time is up."""
        began = time.monotonic()
        deadline = began + seconds + leases * self.plan.lease
        while time.monotonic() < deadline and not self._over.is_set():
            for chore in self._chores:
                if chore.done():
                    chore.result()
            with contextlib.suppress(*DATABASE_ERRORS):
                if value := condition():
                    return value
            # Ever less often, since a condition may count a long backlog.
            time.sleep(min(0.05 + (time.monotonic() - began) / 5, 0.5))
        return None

    def sleep(self, *, leases):
        self._over.wait(leases * self.plan.lease)

    def signal(self, pid, signal_number):
        self.ledger.write("signalled", pid, signal_number)
        return processes.send(pid, signal_number)

    def route(self, name):
        """The settings by which the process of this name reaches the database."""
        return self.store.route(name)

    def python(self, settings, *arguments, **options):
        options |= {"env": settings.environment(), "pgqueue_in": settings.earlier}
        return self.family.python(*arguments, stderr=self.log.fd, **options)

    def operate(self, action):
        """Call it with a client, again and again until no fault gets in its way."""

        def attempt():
            with open_client(self.settings._replace(url=self.store.url)) as client:
                return [action(client)]

        return self._insist(attempt)

    def administer(self, statement):
        """Run it as the superuser, between two outages."""
        with self.server_lock:
            return self._insist(lambda: [self.store.query(statement)])

    def _insist(self, attempt):
        if not (result := self.wait_for(attempt, seconds=120)):
            raise RuntimeError("the run is over, or the database has been away for two minutes")
        return result[0]

    def set_clock(self, leaps):
        """Put the clock that pgqueue reads on PostgreSQL this many leaps from the true time."""
        with self.server_lock, self.strain(EVERYONE):
            began = now()
            self.administer(SET_CLOCK % (leaps * LEAP))
            self.ledger.write("stepped", began, leaps - (self._leaps or 0))
            self._leaps = leaps

    def trouble(self, name):
        """Note a time in which the named process may be unable to write to the database."""
        return self._noting("trouble", name)

    def strain(self, name):
        """The same, but no worker may be declared lost for it."""
        return self._noting("strain", name)

    @contextlib.contextmanager
    def _noting(self, event, name):
        began = now()
        try:
            yield
        finally:
            self.ledger.write(event, began, name)

    @contextlib.contextmanager
    def outage(self):
        with self.server_lock, self.trouble(EVERYONE):
            yield
