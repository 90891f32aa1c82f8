"""What the workers of one process do.

The library's own histogram takes two locks for each value, which costs about as much as a short
job. So a job pays only for an append, runs are counted in bulk, and this is a custom collector.
"""

import logging
import os
import threading
import time
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from uuid import uuid4

from prometheus_client import REGISTRY, CollectorRegistry, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from pgqueue import Health, Worker, events
from pgqueue.metrics import processes
from pgqueue.metrics.labels import MAX_LABELS, OTHER
from pgqueue.worker.completer import ENDINGS

logger = logging.getLogger("pgqueue")

#: Seconds, from a short job to an hour. Each one adds two series for every queue and kind.
BUCKETS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60, 300, 900, 3600)
#: Seconds between counts. It bounds how many events wait in memory.
COUNT_EVERY = 0.1
#: Seconds between writes to the shared folder. It bounds what is lost if the process is killed.
SHARE_EVERY = 0.5
#: The same for ``Info`` and ``Enum``. Reading them runs every collector, so it is no more frequent
#: than a keen scrape.
SHARE_STATES_EVERY = 5.0


class _Histogram:
    def __init__(self) -> None:
        self.sum, self._count = 0.0, 0
        self._within = dict.fromkeys(BUCKETS, 0)

    def add(self, seconds: list[float]) -> None:
        seconds.sort()
        self.sum += sum(seconds)
        self._count += len(seconds)
        for bound in BUCKETS:
            self._within[bound] += bisect_right(seconds, bound)

    def buckets(self) -> list[tuple[str, float]]:
        finite = [(str(float(bound)), count) for bound, count in self._within.items()]
        return [*finite, ("+Inf", self._count)]


class _RunMetrics:
    """The outcomes and times of one queue and kind."""

    def __init__(self) -> None:
        self.outcomes: Counter[type[events.JobEnded]] = Counter()
        self.wait, self.run = _Histogram(), _Histogram()

    def add(self, runs: list[events.JobEnded]) -> None:
        self.outcomes.update(map(type, runs))
        runs = [run for run in runs if run.run_time]  # some jobs end without running
        self.wait.add([run.wait_time for run in runs])
        self.run.add([run.run_time for run in runs])


class WorkerMetrics(Collector):
    """What the workers of this process do. A registry can hold one of these."""

    def __init__(self, registry: CollectorRegistry = REGISTRY) -> None:
        self._uncounted: list[events.JobEnded] = []
        self._runs: defaultdict[tuple[str, str], _RunMetrics] = defaultdict(_RunMetrics)
        self._problem_counts: Counter[type[events.Event]] = Counter()
        #: Each worker that is running, and what ends its counting thread.
        self._working: dict[Worker, threading.Event] = {}
        self._folder, self._name = os.environ.get(processes.FOLDER), uuid4().hex
        self._lock = threading.RLock()
        self._registry = registry
        registry.register(self)

    def watch(self, worker: Worker) -> None:
        """Count this worker's jobs too. Call it before the worker starts."""
        worker.subscribe(self._uncounted.append, events.JobEnded)
        worker.subscribe(self._count_problem, events.JobStuck, events.InternalError)
        worker.subscribe(lambda _: self._start(worker), events.WorkerStarted)
        worker.subscribe(lambda _: self._stop(worker), events.WorkerStopped)

    def watch_supervisor(self, worker: Worker, folder: str) -> Callable[[], None]:
        """Count the jobs that end with a worker's process. Call the result to share the counts.

        :meta private:
        """
        self._folder = folder
        worker.subscribe(self._uncounted.append, events.JobEnded)
        return self._share

    def describe(self) -> list[Metric]:
        return self.collect()

    def collect(self) -> list[Metric]:
        health = [worker.health() for worker in list(self._working)]
        with self._lock:
            self._count()
            return [*self._counters(), *_gauges(health)]

    def _count_problem(self, event: events.Event) -> None:
        with self._lock:
            self._problem_counts[type(event)] += 1
        if isinstance(event, events.JobStuck):  # its process may be about to be killed
            self._share()

    def _start(self, worker: Worker) -> None:
        stopped = self._working[worker] = threading.Event()
        threading.Thread(
            target=self._count_until, args=[stopped], name="pgqueue-metrics", daemon=True
        ).start()

    def _stop(self, worker: Worker) -> None:
        if stopped := self._working.pop(worker, None):
            stopped.set()
        self._count()
        self._share()

    def _count_until(self, stopped: threading.Event) -> None:
        share_at = share_states_at = 0.0
        while not stopped.wait(COUNT_EVERY):
            self._count()
            if time.monotonic() >= share_at:
                share_at = time.monotonic() + SHARE_EVERY
                self._share()
            if self._folder and time.monotonic() >= share_states_at:
                share_states_at = time.monotonic() + SHARE_STATES_EVERY
                try:
                    processes.share_states(self._folder, self._name, self._registry)
                except Exception as error:  # from any of the application's collectors
                    logger.warning("Info and Enum metrics cannot be shared: %s", error)

    def _count(self) -> None:
        with self._lock:
            ended = self._uncounted.copy()
            del self._uncounted[: len(ended)]
            groups = defaultdict(list)
            for run in ended:
                groups[run.queue, run.kind].append(run)
            for labels, runs in groups.items():
                has_room = labels in self._runs or len(self._runs) < MAX_LABELS
                self._runs[labels if has_room else (OTHER, OTHER)].add(runs)

    def _share(self) -> None:
        if self._folder:
            try:
                with self._lock:  # or older counts could replace newer ones
                    processes.share(self._folder, self._name, self.collect())
            except OSError as error:
                logger.warning("The metrics of this process cannot be shared: %s", error)

    def _counters(self) -> Iterator[Metric]:
        by = ("queue", "kind")
        ended = CounterMetricFamily(
            "pgqueue_runs", "Runs whose outcome is stored.", labels=(*by, "outcome")
        )
        waited = HistogramMetricFamily(
            "pgqueue_wait_seconds", "From when a job was due until it started.", labels=by
        )
        ran = HistogramMetricFamily("pgqueue_run_seconds", "How long handlers ran.", labels=by)
        for labels, runs in self._runs.items():
            # Zeros too: Prometheus sees no increase in a series that starts with its first failure.
            for outcome, ending in ENDINGS.items():
                ended.add_metric((*labels, outcome), runs.outcomes[ending])
            waited.add_metric(labels, runs.wait.buckets(), runs.wait.sum)
            ran.add_metric(labels, runs.run.buckets(), runs.run.sum)
        yield from (ended, waited, ran)
        for name, text, event_type in (
            ("stuck_runs", "Runs that ignored their timeout.", events.JobStuck),
            ("internal_errors", "Errors in a worker's own threads.", events.InternalError),
        ):
            yield CounterMetricFamily(f"pgqueue_{name}", text, self._problem_counts[event_type])


def _gauges(health: list[Health]) -> Iterator[Metric]:
    for name, text, field in (
        ("running_handlers", "Handlers that are running now.", "running"),
        ("stuck_handlers", "Handlers that ignore their timeout now.", "stuck"),
        ("leader", "1 if a worker here is the leader.", "leader"),
    ):
        yield GaugeMetricFamily(f"pgqueue_{name}", text, sum(getattr(h, field) for h in health))


def instrument(worker: Worker, *, registry: CollectorRegistry = REGISTRY) -> WorkerMetrics:
    """Count a worker's jobs in a registry. For a second worker, call the result's ``watch``."""
    metrics = WorkerMetrics(registry)
    metrics.watch(worker)
    return metrics
