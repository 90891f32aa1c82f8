"""A pool for a server whose connections are scarce."""

import math
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

from pgqueue.drivers.pool import C, Pool
from pgqueue.model.errors import DatabaseUnavailable

#: Seconds between trims: long enough that a steady load does not reconnect to any real extent.
PERIOD = 5.0
#: A pool keeps a spare connection for each tenth of one that it used, on average, in a period.
LOAD_PER_SPARE = 0.1
#: Seconds in each period for which callers wait rather than connect. That is enough for an idle
#: worker's timers to share one connection, and too little to slow a busy one.
WAIT_BUDGET = 0.1
#: Seconds before each new try of a pool that has no connection, while the others make room.
RETRY_AFTER = (0.05, 0.2, 1.0)
#: Seconds between looks for a connection that has come back: about one short statement.
LOOK_EVERY = 0.001


class PoolGroup:
    """The pools of one client and of its workers, which share the server's limit."""

    def __init__(self) -> None:
        self._pools: list[weakref.ref[ElasticPool[Any]]] = []
        self._trimmed_at = time.monotonic()
        self._crowded_until = 0.0

    @property
    def crowded(self) -> bool:
        """Whether a connection was refused lately, so that each pool makes do with one."""
        return time.monotonic() < self._crowded_until

    @property
    def opened(self) -> int:
        return sum(pool.opened for pool in self._members())

    def add(self, pool: "ElasticPool[Any]") -> None:
        self._pools = [weakref.ref(member) for member in (*self._members(), pool)]

    def trim_if_due(self, now: float) -> None:
        """There is no thread for this, so a pool that is in use trims those that are not."""
        if (elapsed := now - self._trimmed_at) >= PERIOD:
            self._trimmed_at = now
            for pool in self._members():
                pool.trim(elapsed)

    def make_room(self) -> None:
        """libpq does not say why a connection was refused, so any refusal may be the limit."""
        self._crowded_until = time.monotonic() + PERIOD
        for pool in self._members():
            pool.close_idle(keep=1)

    def _members(self) -> "list[ElasticPool[Any]]":
        return [pool for ref in self._pools if (pool := ref())]


class ElasticPool(Pool[C]):
    """Grows under load, shrinks after it, and makes do with less when the server refuses more."""

    def __init__(
        self,
        connect: Callable[[], C],
        group: PoolGroup,
        *,
        size: int,
        timeout: float,
        alive: Callable[[C], bool],
    ) -> None:
        super().__init__(connect, size=size, timeout=timeout, alive=alive)
        self._group = group
        self._busy, self._wait_left = 0.0, WAIT_BUDGET
        self._refusal = -math.inf, ""
        group.add(self)

    def _reset(self) -> None:
        super()._reset()
        self._connecting = threading.Lock()

    @property
    def opened(self) -> int:
        self._check_fork()
        return len(self._idle) + len(self._lent)

    def give_back(self, conn: C, *, sound: bool = True) -> None:
        now = time.monotonic()
        self._busy += now - self._lent.get(conn, now)
        spare = self._group.crowded and self.opened > 1
        super().give_back(conn, sound=sound and not spare)
        self._group.trim_if_due(now)

    def trim(self, elapsed: float) -> None:
        load, self._busy, self._wait_left = self._busy / elapsed, 0.0, WAIT_BUDGET
        self.close_idle(keep=1 + int(load / LOAD_PER_SPARE) if load else 0)

    def _reuse_or_connect(self) -> C:
        began = time.monotonic()
        while (conn := self._reuse()) is None:
            # While the server is full, or waiting has cost little, callers share a connection.
            if self._group.crowded or self._wait_left > 0:
                if not self._lent and self._connecting.acquire(blocking=False):
                    try:
                        if conn := self._connect_first():
                            return conn
                    finally:
                        self._connecting.release()
                self._wait(began)
                continue
            try:
                return self._connect()
            except DatabaseUnavailable:
                self._group.make_room()
        return conn

    def _wait(self, began: float) -> None:
        refused_at, reason = self._refusal
        if refused_at > began:  # another thread has just been refused
            raise DatabaseUnavailable(reason)
        if (now := time.monotonic()) > began + self._timeout:
            raise self._exhausted(self.opened)
        time.sleep(LOOK_EVERY)
        self._wait_left -= time.monotonic() - now

    def _connect_first(self) -> C | None:
        """With no connection to share, it has the first claim on the other pools' spare ones."""
        pauses = list(RETRY_AFTER)
        deadline = time.monotonic() + min(sum(pauses), self._timeout)
        while not self.opened:  # another thread may have given one back meanwhile
            try:
                return self._connect()
            except DatabaseUnavailable as error:
                self._group.make_room()
                if not (pauses and self._group.opened and time.monotonic() < deadline):
                    self._refusal = time.monotonic(), str(error)
                    raise
            time.sleep(max(0, min(pauses.pop(0), deadline - time.monotonic())))
        return None
