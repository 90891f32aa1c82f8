"""A pool for a server whose connections are scarce."""

import time
import weakref
from collections.abc import Callable
from typing import Any

from pgqueue.drivers.pool import C, Pool

#: Seconds between trims: long enough that a steady load does not reconnect to any real extent.
PERIOD = 5.0
#: A pool keeps a spare connection for each tenth of one that it used, on average, in a period.
LOAD_PER_SPARE = 0.1
#: Seconds in each period for which callers wait rather than connect. That is enough for an idle
#: worker's timers to share one connection, and too little to slow a busy one.
PATIENCE = 0.1
#: Seconds that a pool with no connection gives its relatives to close their spare ones.
ROOM_WITHIN = 2.0
#: Seconds for the server to notice that a connection was closed.
SERVER_NOTICES = 0.05
LOOK_EVERY = 0.001


class Family:
    """The pools of one client and of its workers, which share the server's limit."""

    def __init__(self) -> None:
        self._pools: list[weakref.ref[ElasticPool[Any]]] = []
        self._trimmed_at = time.monotonic()
        self._crowded_until = 0.0

    @property
    def crowded(self) -> bool:
        """Whether a connection was refused lately, so that each pool makes do with one."""
        return time.monotonic() < self._crowded_until

    def add(self, pool: "ElasticPool[Any]") -> None:
        self._pools = [weakref.ref(member) for member in (*self._members(), pool)]

    def trim_if_due(self, now: float) -> None:
        """There is no thread for this, so a pool that is in use trims those that are not."""
        if (elapsed := now - self._trimmed_at) >= PERIOD:
            self._trimmed_at = now
            for pool in self._members():
                pool.trim(elapsed)

    def make_room(self, wait: float) -> bool:
        """Close spare connections, and return whether there were any.

        libpq does not say why a connection was refused, so any refusal may be the limit.
        """
        self._crowded_until = time.monotonic() + PERIOD
        deadline = time.monotonic() + wait
        spare = [pool for pool in self._members() if pool.opened > 1]
        for pool in spare:
            pool.close_idle(keep=1)
        while any(pool.opened > 1 for pool in spare) and time.monotonic() < deadline:
            time.sleep(LOOK_EVERY)
        return bool(spare)

    def _members(self) -> "list[ElasticPool[Any]]":
        return [pool for ref in self._pools if (pool := ref())]


class ElasticPool(Pool[C]):
    """Grows under load, shrinks after it, and makes do with less when the server refuses more."""

    def __init__(
        self,
        connect: Callable[[], C],
        family: Family,
        *,
        size: int,
        timeout: float,
        alive: Callable[[C], bool],
    ) -> None:
        super().__init__(connect, size=size, timeout=timeout, alive=alive)
        self._family = family
        self._busy, self._patience = 0.0, PATIENCE
        family.add(self)

    @property
    def opened(self) -> int:
        return len(self._idle) + len(self._lent)

    def give_back(self, conn: C, *, sound: bool = True) -> None:
        now = time.monotonic()
        self._busy += now - self._lent.get(conn, now)
        spare = self._family.crowded and self.opened > 1
        super().give_back(conn, sound=sound and not spare)
        self._family.trim_if_due(now)

    def trim(self, elapsed: float) -> None:
        load, self._busy, self._patience = self._busy / elapsed, 0.0, PATIENCE
        self.close_idle(keep=1 + int(load / LOAD_PER_SPARE) if load else 0)

    def _reuse_or_connect(self) -> C:
        deadline = time.monotonic() + self._timeout
        while (conn := self._reuse()) is None:
            if self._lent and (self._patience > 0 or self._family.crowded):
                if time.monotonic() > deadline:
                    raise self._exhausted(self.opened)
                self._patience -= LOOK_EVERY
                time.sleep(LOOK_EVERY)
                continue
            try:
                return self._connect()
            except Exception:
                if self.opened:  # share what it has
                    self._family.make_room(0)
                    continue
                if not self._family.make_room(min(ROOM_WITHIN, self._timeout)):
                    raise
            time.sleep(SERVER_NOTICES)
            return self._connect()
        return conn
