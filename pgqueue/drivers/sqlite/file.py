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
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from pgqueue.drivers.sqlite.errors import is_busy, locked
from pgqueue.drivers.sqlite.pool import FileConnection, FilePool, close_inherited
from pgqueue.drivers.sqlite.session import read_text

#: Bytes. Left alone, the write-ahead log stays as large as it has ever been.
KEPT_LOG = 32 * 2**20
#: There is one writer, so only readers gain from more connections.
CONNECTIONS = 8
#: Milliseconds for which an eager writer lets SQLite sleep. Left alone, its sleeps grow to 100.
EAGER_SLEEP = 1


class File:
    """Opens connections to one file, and makes this process's writers take turns."""

    def __init__(self, path: str) -> None:
        self._folder, options = None, ""
        if path.startswith("file:"):
            uri = urlsplit(path)
            path, options = url2pathname(uri.path), uri.query
        if path == ":memory:":
            self._folder = os.path.join(tempfile.gettempdir(), f"pgqueue-{os.urandom(12).hex()}")
            path = os.path.join(self._folder, "jobs.db")
            weakref.finalize(self, _remove, self._folder, os.getpid())
        self.path = os.path.abspath(path)
        self._uri = f"{Path(self.path).as_uri()}?{options}"
        self._writing = threading.Lock()
        self._connections: set[FileConnection] = set()

    def pool(self, timeout: float) -> FilePool:
        return FilePool(partial(self._connect, timeout), size=CONNECTIONS, timeout=timeout)

    def _connect(self, timeout: float) -> FileConnection:
        close_inherited(self.path)
        for other in list(self._connections):
            other.is_current()  # it raises if the file has gone, or has another file's log
        if self._folder:
            os.makedirs(self._folder, 0o700, exist_ok=True)
        # WAL mode stays with a file, and loses data where processes share the file but not its
        # folder. So pgqueue turns it on only in a file that it creates.
        ours = not os.path.exists(self.path)
        conn = sqlite3.connect(
            self._uri,
            uri=True,
            timeout=timeout,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=256,
            factory=FileConnection,
        )
        conn.text_factory = read_text
        deadline = time.monotonic() + timeout
        while True:
            try:
                if ours:
                    conn.execute("PRAGMA journal_mode = WAL").fetchall()
                # FULL, and also a flush of the folder where a commit deletes the journal.
                conn.execute("PRAGMA synchronous = EXTRA")
                conn.execute(f"PRAGMA journal_size_limit = {KEPT_LOG}").fetchall()
                conn.register(self.path, self._uri, self._connections)
                return conn
            except sqlite3.Error as error:
                # The switch to WAL does not wait for a writer, as other statements do.
                if not is_busy(error) or time.monotonic() > deadline:
                    conn.close()
                    raise
                time.sleep(0.005)

    @contextmanager
    def turn_to_write(self, timeout: float) -> Iterator[None]:
        """Queue this process's writers here, since SQLite's own wait is a series of sleeps."""
        if not self._writing.acquire(timeout=timeout):
            raise locked()
        try:
            yield
        finally:
            self._writing.release()


def begin_eagerly(conn: sqlite3.Connection, timeout: float) -> None:
    """Take the write lock in the first gap between other writers.

    SQLite retries less often the longer a writer has waited, so newer writers can overtake it for
    ever. Only a writer whose last wait timed out does this, or it would starve the application.
    """
    deadline = time.monotonic() + timeout
    [(usual,)] = conn.execute("PRAGMA busy_timeout").fetchall()
    conn.execute(f"PRAGMA busy_timeout = {EAGER_SLEEP}").fetchall()
    try:
        while not conn.in_transaction:
            try:
                conn.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError as error:
                if not is_busy(error) or time.monotonic() > deadline:
                    raise
    finally:
        conn.execute(f"PRAGMA busy_timeout = {usual}").fetchall()


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
