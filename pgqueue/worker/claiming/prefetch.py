"""How far to claim ahead: what the pool can start in the next few tens of milliseconds."""

import time

from pgqueue.runtime.run import SLOW_AFTER
from pgqueue.worker.pool import ThreadPool, runs_of

#: Seconds of work that are claimed ahead: many round trips, yet little for an urgent job to wait.
HORIZON = 0.03
#: How many times larger than the last a claim may be.
GROWTH = 4
#: The weight that earlier jobs keep at each measuring of the pace.
MEMORY = 0.8


class Prefetch:
    def __init__(self, pool: ThreadPool, most: int) -> None:
        self._pool, self._most = pool, most
        self._finished, self._seconds = 0, 0.0
        self._duration = HORIZON * most  # until it is measured, nothing is claimed ahead
        self._recent_jobs = self._recent_seconds = 0.0
        self._ceiling = 0
        self._rate = self._claim_time = 0.0

    @property
    def during_a_claim(self) -> int:
        """How many waiting jobs will have started by the time that the next claim returns."""
        return int(self._rate * self._claim_time)

    def ahead(self, threads: int) -> int:
        finished, seconds = self._pool.work_done()
        # A few jobs say little: those that were waiting for the interpreter end together.
        if finished - self._finished > self._ceiling // (2 * GROWTH * GROWTH):
            self._measure(finished - self._finished, seconds - self._seconds)
            self._finished, self._seconds = finished, seconds
        long_ago = time.monotonic() - SLOW_AFTER
        tied_up = sum(runs_of(task)[0].started_at < long_ago for task in self._pool.running())
        self._rate = max(0, threads - tied_up) / max(self._duration, 1e-6)
        return min(int(self._rate * HORIZON), self._ceiling, self._most)

    def claimed(self, jobs: int, seconds: float) -> None:
        """Grow by steps, so that one quick job does not bring on thousands of slow ones."""
        self._ceiling = max(GROWTH * jobs, self._ceiling * 3 // 4)
        self._claim_time = min(seconds, HORIZON)

    def start_over(self) -> None:
        self._ceiling = 0

    def _measure(self, jobs: int, seconds: float) -> None:
        """Slower jobs count at once. Quicker ones may only have had the GIL to themselves."""
        self._recent_jobs = MEMORY * self._recent_jobs + jobs
        self._recent_seconds = MEMORY * self._recent_seconds + seconds
        self._duration = max(seconds / jobs, self._recent_seconds / self._recent_jobs)
