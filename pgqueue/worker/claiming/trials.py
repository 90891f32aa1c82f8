"""Finds the job that kills its process, without blaming those beside it.

A job that was in three crashes runs alone, with its id stored on the worker's row first. Only a
crash there makes it dead. One worker at a time does this, and between two trials it works as usual
for as long as the first took, so that other jobs go on.
"""

import time
from collections import deque
from collections.abc import Callable

from pgqueue.runtime.run import Run
from pgqueue.store import Store, fleet
from pgqueue.worker.pool import Task, ThreadPool, runs_of

#: Crashes in a row. Two may well be a bad deployment or a busy host, which no job is to blame for.
SUSPECT_AFTER = 3
#: Seconds from a running job's start for which a trial waits for it to end.
PATIENCE = 10.0
#: Seconds between two requests for the fleet's turn.
ASK_EVERY = 0.2
RESERVED = 0  # stands for "about to try a job"


class Trials:
    def __init__(
        self, store: Store, pool: ThreadPool, submit: Callable[[list[Task]], None]
    ) -> None:
        self._store, self._pool, self._submit = store, pool, submit
        self.suspects: deque[Run] = deque()
        self._worker: int | None = None  # set while this worker may hold the fleet's turn
        self._granted = self._trying = False
        self._ask_at = self._began = 0.0

    @property
    def next_step(self) -> float:
        """Seconds until there may be more to do."""
        left = self._ask_at - time.monotonic()
        return min(left, ASK_EVERY) if left > 0 else ASK_EVERY

    def step(self) -> bool:
        """Move the trials on, and return whether other claims must wait."""
        if self._trying and self._pool.busy:
            return True
        if self._trying:
            fleet.set_trial(self._store, self._worker or 0, None)
            self._trying = self._granted = False
            self._ask_at = 2 * time.monotonic() - self._began
        while self.suspects and self.suspects[0].claim.term.lost:  # its turn would never come
            self._pool.give_back(self.suspects.popleft())
        if not self.suspects:
            if self._worker is not None:
                fleet.set_trial(self._store, self._worker, None)
            self._worker, self._granted = None, False
            return False
        job, now = self.suspects[0], time.monotonic()
        self._worker = job.claim.token.worker
        if not self._granted and now >= self._ask_at:
            self._granted = fleet.set_trial(self._store, self._worker, RESERVED)
            self._ask_at = 0 if self._granted else now + ASK_EVERY
        if not self._granted:
            return False
        alone = not self._pool.busy
        ages = [now - runs_of(task)[0].started_at for task in self._pool.running()]
        if not alone and max(ages, default=0) < PATIENCE:
            return True
        if not alone and self._pool.busy >= self._pool.size:
            return True
        if any(run.binding.route.at_most_once for run in self._pool.runs()):
            return False  # a crash would end that job for good, and it may run for hours
        if fleet.set_trial(self._store, self._worker, job.id if alone else RESERVED):
            self._trying, self._began = alone, now
            self.suspects.popleft()
            self._submit([[job] if job.binding.route.chunking else job])
        else:
            self._granted = False
        return True
