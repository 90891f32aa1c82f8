"""A database file, and pgqueue's own connections to it."""

import os
import shutil
import sqlite3
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from pgqueue.drivers.pool import Pool
from pgqueue.drivers.sqlite.errors import is_busy, locked
from pgqueue.drivers.sqlite.session import read_text

#: Bytes. Left alone, the write-ahead log stays as large as it has ever been.
KEPT_LOG = 32 * 2**20


class File:
    """What all of a driver's connections share."""

    def __init__(self, path: str) -> None:
        self._folder = None
        if path == ":memory:":
            self._folder = os.path.join(tempfile.gettempdir(), f"pgqueue-{os.urandom(12).hex()}")
            path = os.path.join(self._folder, "jobs.db")
            weakref.finalize(self, _remove, self._folder, os.getpid())
        self.path = os.path.abspath(path)
        self._writing = threading.Lock()

    def pool(self, timeout: float) -> Pool[sqlite3.Connection]:
        # A handle that crosses a fork can lose committed data, even if the child never uses it.
        return Pool(
            partial(self._connect, timeout), size=8, timeout=timeout, close_before_fork=True
        )

    def _connect(self, timeout: float) -> sqlite3.Connection:
        if self._folder:
            os.makedirs(self._folder, 0o700, exist_ok=True)
        conn = sqlite3.connect(
            self.path,
            timeout=timeout,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=256,
        )
        conn.text_factory = read_text
        deadline = time.monotonic() + timeout
        while True:
            try:
                conn.execute("PRAGMA journal_mode = WAL").fetchall()
                conn.execute("PRAGMA synchronous = FULL")
                conn.execute(f"PRAGMA journal_size_limit = {KEPT_LOG}").fetchall()
                return conn
            except sqlite3.Error as error:
                # The switch to WAL does not wait for a writer, as other statements do.
                if not is_busy(error) or time.monotonic() > deadline:
                    conn.close()
                    raise
                time.sleep(0.005)

    def log_size(self) -> int:
        try:
            return os.path.getsize(f"{os.path.realpath(self.path)}-wal")
        except FileNotFoundError:
            return 0

    @contextmanager
    def turn_to_write(self, timeout: float) -> Iterator[None]:
        """Queue this process's writers here, since SQLite's own wait is a series of sleeps."""
        if not self._writing.acquire(timeout=timeout):
            raise locked()
        try:
            yield
        finally:
            self._writing.release()


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
