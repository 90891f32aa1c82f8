"""Decides the batches, and hands them to producer processes."""

import contextlib
import itertools
import json
import random
import subprocess
import threading

from tests.faults.producer import Batch, Producer
from tests.faults.terms import DURABLE
from tests.support.waiting import eventually

PRODUCERS = ("producer-1", "producer-2")
# One round of batches, by kind and size. A short run makes them smaller, and keeps every kind.
BULK_BATCHES = [("mixed", 300), *[("plain", 300)] * 4]
OTHER_BATCHES = [
    *[("paying", 100), ("failing", 100), ("doomed", 10), ("snoozing", 100), ("delayed", 50)],
    *[("unique", 25), ("unique", 25), ("once", 25), ("once", 25)],
    *[("sequenced", 50), ("step", 50), ("slow", 10), ("chunked", 50), ("invoice", 20)],
    *[("limited", 30), ("rated", 30), ("wide", 300), ("capped", 30)],
    *[("exclusive", 60), ("metered", 60), ("throttled", 10), ("durable", 16), ("undone", 10)],
    *[("hooked", 30), ("fragile", 30), ("isolated", 30), ("awaiting", 30)],
]
FULL_SIZE_FROM = 60_000


class Load:
    def __init__(self, run, seed, jobs):
        self._run = run
        self._numbers = itertools.count(1)
        self._batches = self._plan(random.Random(f"load {seed}"), min(1, jobs / FULL_SIZE_FROM))
        self._lock = threading.Lock()
        self._routes = {name: run.route(name) for name in PRODUCERS}
        self._started_with = {}
        #: The size of each batch of durable functions.
        self._waiting = {}
        self._busy = set()
        self.processes = {}
        self.committed = 0
        #: Producers rest while this many jobs have committed.
        self.quota = 0

    def _plan(self, chance, scale):
        batches = [*itertools.islice(itertools.cycle(BULK_BATCHES), self._run.plan.plain)]
        batches += OTHER_BATCHES
        while True:
            late = []
            for kind, size in chance.sample(batches, len(batches)):
                size = max(10, int(size * scale))
                if chance.random() < 0.15:
                    yield Batch(next(self._numbers), kind, size, "rollback")
                direct = kind == "plain" and chance.random() < 0.2
                batch = Batch(next(self._numbers), kind, size, "direct" if direct else "commit")
                if kind in DURABLE:
                    yield from self._among_signals(batch, late, chance)
                else:
                    yield batch
            yield from late

    def _among_signals(self, batch, late, chance):
        """They come before it, as it starts, or late. Some come twice, and some are rolled back."""
        self._waiting[batch.number] = batch.size
        before, after = [], []
        for manner in chance.choice([["commit"], ["commit"] * 2, ["rollback", "commit"]]):
            signals = Batch(next(self._numbers), "signal", batch.size, manner, batch.number)
            chance.choice([before, after, after, late]).append(signals)
        return [*before, batch, *after]

    def feed(self, name):
        """Have one producer enqueue one batch, if the quota allows. Returns how long to rest."""
        process = self.processes.get(name)
        if process and self._started_with[name] != self._run.settings and process.poll() is None:
            self._run.ledger.write("signalled", process.pid, 0)
            process.communicate()  # a deployment: at the end of its input it exits
        if process is None or process.poll() is not None:
            if process:
                self._run.ledger.write("exited", name, process.pid, process.returncode)
            process = self.processes[name] = self._start(name)
        with self._lock:
            if self.committed >= self.quota:
                return 0.02
            batch = next(self._batches)
            self._busy.add(name)
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(json.dumps(batch).encode() + b"\n")
        made = int(process.stdout.readline() or 0)
        with self._lock:
            self.committed += made
            self._busy.remove(name)
        return 0 if made or batch.manner == "rollback" or batch.about else 0.05

    def is_deployed(self):
        """Whether every producer has been started with the run's present settings."""
        return all(self._started_with.get(name) == self._run.settings for name in PRODUCERS)

    def rest(self):
        with self._lock:
            self.quota = 0
        eventually(lambda: not self._busy, timeout=120)

    def _start(self, name):
        settings = self._run.settings
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        own = settings._replace(**self._routes[name])
        process = self._run.python(own, "tests.faults.producer", **pipes)
        self._started_with[name] = settings
        return process

    def send_lost_signals(self):
        """Only those that never committed, since a second one might make up for a lost wake-up."""

        def all_are_sent():
            sent = {about for (about,) in self._run.store.query("SELECT about FROM signals")}
            for number in (lost := self._waiting.keys() - sent):
                self._produce("signal", self._waiting[number], about=number)
            return not lost

        eventually(all_are_sent, timeout=120)

    def add(self, kind, size=1):
        """Enqueue the jobs that a fault needs, and return their batch's number."""
        return eventually(lambda: self._produce(kind, size), timeout=120)

    def _produce(self, kind, size, about=None):
        batch = Batch(next(self._numbers), kind, size, about=about)
        settings = self._run.settings._replace(url=self._run.store.url)
        with contextlib.closing(Producer(settings, self._run.ledger)) as producer:
            return producer.produce(batch) and batch.number
