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
from typing import Generic, Protocol, TypeVar

from pgqueue.model.errors import DatabaseUnavailable


class Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closable)

#: Connections that came from the parent process. They are kept so that no finalizer closes them.
inherited: list[Closable] = []
#: A lock for each process id, since a lock that a child inherits may be held for ever.
_fork_locks: dict[int, threading.Lock] = {}


class Pool(Generic[C]):
    """Opens connections on demand, up to ``size``, and reuses the one that was used last."""

    def __init__(
        self,
        connect: Callable[[], C],
        *,
        size: int,
        timeout: float,
        alive: Callable[[C], bool] = lambda _: True,
    ) -> None:
        self._connect, self._alive, self._size, self._timeout = connect, alive, size, timeout
        self._reset()
        self._pid = os.getpid()

    def _reset(self) -> None:
        self._idle: list[C] = []
        self._lent: dict[C, float] = {}  # each with the time at which it was taken
        self._permits: SimpleQueue[None] = SimpleQueue()
        for _ in range(self._size):
            self._permits.put(None)
        self._finalizer = weakref.finalize(self, _finalize, self._idle, os.getpid(), self._disown)

    def _check_fork(self) -> None:
        """Compare process ids, since uWSGI forks in C and runs none of Python's fork hooks."""
        if (pid := os.getpid()) != self._pid:
            with _fork_locks.setdefault(pid, threading.Lock()):
                if pid != self._pid:
                    inherited.extend(self._lent)
                    self._finalizer()
                    self._reset()
                    self._pid = pid

    @staticmethod
    def _disown(idle: list[C]) -> None:
        """Give up the parent's idle connections. To close them would cut the parent off."""
        inherited.extend(idle)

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
        self._check_fork()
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
        self._check_fork()
        if conn not in self._lent and conn in inherited:
            return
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
        close_all(self._idle)  # they have been idle for longer
        return None

    def close_idle(self, keep: int) -> None:
        """Close those that have been idle for longest, until no more than ``keep`` are open."""
        self._check_fork()
        with suppress(IndexError):
            while len(self._idle) + len(self._lent) > keep:
                self._idle.pop(0).close()

    def close(self) -> None:
        """Close idle connections now, and busy ones when they come back."""
        self._check_fork()
        self._lent.clear()
        close_all(self._idle)


def close_all(idle: list[C]) -> None:
    """Other threads may be taking from the list too."""
    with suppress(IndexError):
        while True:
            idle.pop().close()


def _finalize(idle: list[C], owner: int, disown: Callable[[list[C]], None]) -> None:
    (close_all if os.getpid() == owner else disown)(idle)
