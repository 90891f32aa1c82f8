"""Returns the memory that jobs have freed to the operating system.

glibc keeps freed memory for the thread that used it. Without a trim, a worker would grow to the
peak of its largest job times the number of its threads.
"""

import ctypes
import sys
import time

from pgqueue.worker.pool import ThreadPool

#: After a trim, the next waits for this many times as long as that one took. A busy worker waits
#: longer, because its next jobs pay several times as much to get the same pages back.
IDLE_REST, BUSY_REST = 10, 200
#: The fewest seconds between trims while most threads are busy, since they reuse their memory.
SATURATED_REST = 10.0

# Only glibc has this function.
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


class MemoryTrimmer:
    def __init__(self, pool: ThreadPool) -> None:
        self._pool = pool
        #: How many tasks had ended at the last step, and at the last trim.
        self._ended_at_step = self._ended_at_trim = 0
        self._trimmed_at, self._cost = time.monotonic(), 0.0

    def step(self) -> None:
        """Trim, unless the last trim was too recent."""
        ended, _ = self._pool.work_done()
        # Threads that have worked since the last step may only be waiting for the next claim.
        busy, self._ended_at_step = self._pool.busy + ended - self._ended_at_step, ended
        rest = self._cost * (BUSY_REST if busy else IDLE_REST)
        if 2 * busy > self._pool.size:
            rest = max(rest, SATURATED_REST)
        if time.monotonic() >= self._trimmed_at + rest:
            self.trim()

    def trim(self) -> None:
        """Trim, if any job has ended since the last time."""
        ended_tasks, _ = self._pool.work_done()
        if _malloc_trim and ended_tasks != self._ended_at_trim:
            began = time.thread_time()  # the wall clock would count the wait for the GIL too
            _malloc_trim(ctypes.c_size_t(0))
            self._cost, self._trimmed_at = time.thread_time() - began, time.monotonic()
            self._ended_at_trim = ended_tasks
