"""A driver's own connections.

Unlike psycopg_pool it has no threads, so it survives a fork and reports why a connection failed.
"""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, Generic, Protocol, TypeVar

from pgqueue.model.errors import DatabaseUnavailable


class Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closable)


class Pool(Generic[C]):
    """Opens connections on demand, up to ``size``, and reuses the one that was used last."""

    def __init__(
        self,
        connect: Callable[[], C],
        *,
        size: int,
        timeout: float,
        alive: Callable[[C], bool] = lambda _: True,
        close_before_fork: bool = False,
    ) -> None:
        self._connect, self._alive, self._size, self._timeout = connect, alive, size, timeout
        self._close_before_fork = close_before_fork
        self._idle: list[C] = []
        self._lent: dict[C, float] = {}  # each with the time at which it was taken
        self._start_afresh()
        weakref.finalize(self, _close_all, self._idle)
        _pools.add(self)

    def _start_afresh(self) -> None:
        # After a fork the connections are the parent's: closing them would cut it off.
        _inherited.extend([*self._idle, *self._lent])
        self._idle.clear()
        self._lent.clear()
        self._permits: SimpleQueue[None] = SimpleQueue()
        for _ in range(self._size):
            self._permits.put(None)

    @contextmanager
    def connection(self) -> Iterator[C]:
        conn = self.take()
        try:
            yield conn
        except BaseException:
            self.give_back(conn, sound=False)
            raise
        self.give_back(conn)

    def take(self) -> C:
        try:
            self._permits.get(timeout=self._timeout)
        except Empty:
            raise self._exhausted(self._size) from None
        try:
            conn = self._reuse_or_connect()
        except BaseException:
            self._permits.put(None)
            raise
        self._lent[conn] = time.monotonic()
        return conn

    def give_back(self, conn: C, *, sound: bool = True) -> None:
        """After an error its state is in doubt, so it is not ``sound``, and is closed."""
        try:
            if self._lent.pop(conn, None) is not None and sound:
                self._idle.append(conn)
            else:
                conn.close()
        finally:
            self._permits.put(None)

    def _exhausted(self, count: int) -> DatabaseUnavailable:
        return DatabaseUnavailable(
            f"all {count} of pgqueue's connections stayed busy for {self._timeout:g} s"
        )

    def _reuse_or_connect(self) -> C:
        return self._reuse() or self._connect()

    def _reuse(self) -> C | None:
        try:
            conn = self._idle.pop()
        except IndexError:
            return None
        if self._alive(conn):
            return conn
        conn.close()
        _close_all(self._idle)  # they have been idle for longer
        return None

    def close_idle(self, keep: int) -> None:
        """Close those that have been idle for longest, until no more than ``keep`` are open."""
        with suppress(IndexError):
            while len(self._idle) + len(self._lent) > keep:
                self._idle.pop(0).close()

    def close(self) -> None:
        """Close idle connections now, and busy ones when they come back."""
        self._lent.clear()
        _close_all(self._idle)

    def _freeze(self) -> int:
        """Wait until no connection is in use, close them all, and return the permits taken."""
        if not self._close_before_fork:
            return 0
        taken = 0
        with suppress(Empty):  # one that is never given back must not block the fork for ever
            while taken < self._size:
                self._permits.get(timeout=2 * self._timeout)
                taken += 1
        _close_all(self._idle)
        return taken


def _close_all(idle: list[C]) -> None:
    """Other threads may be taking from the list too."""
    with suppress(IndexError):
        while True:
            idle.pop().close()


_pools: "weakref.WeakSet[Pool[Any]]" = weakref.WeakSet()
_inherited: list[Closable] = []
_forking = threading.Lock()
_frozen: list[tuple[Pool[Any], int]] = []


def _before_fork() -> None:
    _forking.acquire()
    _frozen.extend((pool, pool._freeze()) for pool in list(_pools))


def _after_fork_in_parent() -> None:
    for pool, permits in _frozen:
        for _ in range(permits):
            pool._permits.put(None)
    _frozen.clear()
    _forking.release()


def _after_fork_in_child() -> None:
    for pool in _pools:
        pool._start_afresh()
    _frozen.clear()
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
