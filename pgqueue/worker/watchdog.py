"""Notices handlers that go on past their timeout. Nothing is injected into a thread."""

import logging
import time
from collections.abc import Callable

from pgqueue.events import JobStuck
from pgqueue.runtime.run import Run
from pgqueue.worker.pool import Pool, runs_of
from pgqueue.worker.settings import Settings
from pgqueue.worker.subscribers import Subscribers

logger = logging.getLogger("pgqueue")


class Watchdog:
    def __init__(
        self,
        settings: Settings,
        pool: Pool,
        subscribers: Subscribers,
        on_change: Callable[[list[int]], None],
    ) -> None:
        """``on_change`` gets the ids of all the stuck jobs."""
        self._settings, self._pool = settings, pool
        self._subscribers, self._on_change = subscribers, on_change
        self._stuck: set[int] = set()
        self.stuck_threads = 0

    def step(self) -> None:
        # Not a cancel: the cure for a stuck job is a new process, which would cost its neighbours.
        overdue = time.monotonic() - self._settings.stuck_after
        tasks = [task for task in self._pool.running() if runs_of(task)[0].deadline <= overdue]
        for task in tasks:  # spare threads take their place, up to as many again
            if self._pool.size < 2 * self._settings.threads:
                self._pool.replace(task)
        self.stuck_threads = len(tasks)
        self._report([run for task in tasks for run in runs_of(task)])

    def _report(self, stuck: list[Run]) -> None:
        known, self._stuck = self._stuck, {run.id for run in stuck}
        if known != self._stuck:
            self._on_change(sorted(self._stuck))
        for run in stuck:
            if run.id not in known:
                kind = run.binding.kind
                logger.error("Job %d (%s) is stuck: it ignores its timeout", run.id, kind)
                self._subscribers.emit(JobStuck(run.id, kind, run.lane.queue, run.attempt))
