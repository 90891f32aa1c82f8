"""Notices handlers that do not stop when they are told to. Nothing is injected into a thread."""

import logging
import time
from collections.abc import Callable

from pgqueue.events import JobStuck
from pgqueue.mux.run import Run, StopReason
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
        now = time.monotonic()
        # The rest of a chunk is still wanted when one of its jobs is cancelled.
        tasks = [
            task
            for task in self._pool.running()
            if all(self._is_overdue(run, now) for run in runs_of(task))
        ]
        for task in tasks:  # spare threads take their place, up to as many again
            if self._pool.size < 2 * self._settings.threads:
                self._pool.replace(task)
        self.stuck_threads = len(tasks)
        self._report([run for task in tasks for run in runs_of(task)])

    def _is_overdue(self, run: Run, now: float) -> bool:
        stop = run.due_to_stop(now)
        return (
            stop is not None
            and stop.reason in (StopReason.TIMEOUT, StopReason.CANCEL)
            and now - stop.since >= self._settings.stuck_after
        )

    def _report(self, stuck: list[Run]) -> None:
        known, self._stuck = self._stuck, {run.id for run in stuck}
        if known != self._stuck:
            self._on_change(sorted(self._stuck))
        for run in stuck:
            if run.id not in known:
                kind = run.binding.kind
                logger.error("Job %d (%s) is stuck: it was told to stop, and has not", run.id, kind)
                self._subscribers.emit(JobStuck(run.id, kind, run.lane.queue, run.attempt))
