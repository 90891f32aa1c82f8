"""Keeps jobs from dying for want of a connection from Django's pool.

A job holds its connection until it ends, and ``"pool": True`` gives four: fewer than a worker has
threads. The other jobs would fail after the pool's timeout, which was chosen for short requests.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

#: Seconds that a job waits for its turn at a full pool. A day stands for "as long as it takes".
TURN_TIMEOUT = 86_400.0


class Pools:
    def __init__(self) -> None:
        self._jobs = 0
        #: The timeouts to put back, of the pools that are too small for the running jobs.
        self._timeouts: dict[Any, float] = {}
        self._lock = threading.Lock()

    @contextmanager
    def serving_a_job(self, pooled: list[Any]) -> Iterator[None]:
        """``pooled`` are this thread's connections that come from a pool."""
        try:
            self._count(+1, pooled)
            yield
        finally:
            self._count(-1, pooled)

    def _count(self, change: int, pooled: list[Any]) -> None:
        with self._lock:
            self._jobs += change
            for connection in pooled:
                options = connection.settings_dict["OPTIONS"]["pool"]
                if options is True or options.get("max_size") is None:
                    self._grow(connection.pool)
                else:
                    self._take_turns(connection.pool)

    def _grow(self, pool: Any) -> None:
        """Allow one more for each job. The pool opens them on demand, and closes idle ones."""
        if (size := pool.min_size + self._jobs) > pool.max_size:
            pool.resize(pool.min_size, size)

    def _take_turns(self, pool: Any) -> None:
        """The project has set a limit, so jobs beyond it wait."""
        if self._jobs > pool.max_size:
            self._timeouts.setdefault(pool, pool.timeout)
            pool.timeout = TURN_TIMEOUT
        elif pool in self._timeouts:
            pool.timeout = self._timeouts.pop(pool)
