"""A pool of SQLite connections that stays safe when the process forks or the file is replaced.

SQLite keeps a record of the file locks that its process holds. A child inherits the record but not
the locks, so even its new connections would run unlocked, and could lose committed data. The record
is cleared only when the child's last inherited connection is closed.
"""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import closing, suppress
from queue import Empty

from pgqueue.drivers.pool import Pool, close_all, inherited
from pgqueue.model.errors import DatabaseError, DatabaseUnavailable

#: Seconds that a fork waits for connections that are being closed. The last one empties the log.
LONGEST_CLOSE = 20.0


class FileConnection(sqlite3.Connection):
    """Remembers which files it opened, since their names may later lead to others."""

    _open: "set[FileConnection] | None" = None

    def register(self, path: str, uri: str, open_connections: "set[FileConnection]") -> None:
        self.execute("PRAGMA schema_version").fetchall()  # the first read opens the log
        self.path, self.uri, self._log_path = path, uri, f"{os.path.realpath(path)}-wal"
        self._file, self._log = _inode(path), _inode(self._log_path)
        self._open = open_connections
        open_connections.add(self)
        _unclosed.add(weakref.ref(self, _unclosed.discard))

    def close(self) -> None:
        if self._open:
            self._open.discard(self)
        super().close()
        _unclosed.discard(weakref.ref(self))

    def is_current(self) -> bool:
        """Whether the path still leads to its file. Raises if it is unsafe to connect again."""
        if (file := _inode(self.path)) == self._file:
            return True
        if file is None:
            raise DatabaseUnavailable(
                f"{self.path} was deleted or moved while in use: put it back, or close the client"
                " to begin with a new file"
            )
        if self._log and self._log == _inode(self._log_path):
            raise DatabaseUnavailable(
                f"{self.path} was replaced while in use, and the old file's log would corrupt it:"
                " delete the files beside it that end in -shm and -wal before anything opens it"
            )
        return False


class FilePool(Pool[FileConnection]):
    def __init__(self, connect: Callable[[], FileConnection], *, size: int, timeout: float) -> None:
        super().__init__(connect, size=size, timeout=timeout)
        with _forking:  # a fork that has begun would not wait for this pool
            _pools.add(weakref.ref(self, _pools.discard))

    def _reuse(self) -> FileConnection | None:
        while conn := super()._reuse():
            try:
                if conn.is_current():
                    return conn
            except BaseException:
                self._idle.append(conn)  # so that the next call is refused too
                raise
            conn.close()
        return None

    @staticmethod
    def _disown(idle: list[FileConnection]) -> None:
        """Close the parent's idle connections, after a fork that ran no hook.

        The last connection to close may delete the log, with what another process has committed
        to it. So the last one is read-only, and cannot take the lock that this needs.
        """
        if not idle:
            return
        try:
            with closing(sqlite3.connect(f"{idle[0].uri}&mode=ro", uri=True)) as last:
                last.execute("PRAGMA schema_version").fetchall()
                close_all(idle)
        except sqlite3.Error:
            inherited.extend(idle)

    def _close_before_fork(self) -> int:
        """Wait until no connection is in use, close them all, and return the permits taken."""
        self._check_fork()
        taken = 0
        with suppress(Empty):  # one that is never given back must not block the fork for ever
            while taken < self._size:
                self._permits.get(timeout=2 * self._timeout)
                taken += 1
        close_all(self._idle)
        return taken


def close_inherited(path: str) -> None:
    """Close the connections that came from a parent process, or raise if one was in use there."""
    for pool in _live_pools():
        pool._check_fork()
    if any(isinstance(conn, FileConnection) and conn.path == path for conn in inherited):
        raise DatabaseError(
            f"this process was forked while its parent was using {path}, so SQLite cannot lock"
            " the file here: start workers and threads after the fork (in uWSGI, --lazy-apps)"
        )


def _inode(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


_pools: set[weakref.ref[FilePool]] = set()  # unlike a WeakSet, it is copied atomically
_unclosed: set[weakref.ref[FileConnection]] = set()
_forking = threading.RLock()  # another fork hook may make a client
_paused: list[tuple[FilePool, int]] = []


def _live_pools() -> list[FilePool]:
    return [pool for ref in list(_pools) if (pool := ref())]


def _before_fork() -> None:
    _forking.acquire()
    _paused.extend((pool, pool._close_before_fork()) for pool in _live_pools())
    if all(permits == pool._size for pool, permits in _paused):
        _wait_for_closes()


def _wait_for_closes() -> None:
    """A pool that is closed or collected needs no permit to close its idle connections."""
    deadline = time.monotonic() + LONGEST_CLOSE
    while any(ref() not in inherited for ref in list(_unclosed)) and time.monotonic() < deadline:
        time.sleep(0.001)


def _resume() -> None:
    for pool, permits in _paused:
        for _ in range(permits):
            pool._permits.put(None)
    _paused.clear()
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_resume, after_in_child=_resume)
