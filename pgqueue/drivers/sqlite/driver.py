"""The SQLite driver."""

import copy
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from typing import Self

from pgqueue.drivers.dialects import SQLITE
from pgqueue.drivers.session import Mode, Row
from pgqueue.drivers.sqlite import callers
from pgqueue.drivers.sqlite.errors import is_busy, translate
from pgqueue.drivers.sqlite.file import File, begin_eagerly
from pgqueue.drivers.sqlite.pool import FilePool
from pgqueue.drivers.sqlite.session import SqliteSession
from pgqueue.drivers.statements import Statements
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.errors import DatabaseError, DatabaseUnavailable
from pgqueue.model.work import Notice

#: Seconds to wait for another writer: twice what Python's sqlite3 does.
DEFAULT_TIMEOUT = 10.0
#: Seconds between looks for a commit, each of which costs a few microseconds.
WATCH_EVERY = 0.01


class SqliteDriver:
    """SQLite, with durable commits. A file that it creates is in WAL mode; any other keeps its own.

    :param path: a path, or a ``file:`` URI with options such as ``vfs=``. ``":memory:"`` is a
        private temporary file.
    :param schema: the prefix of the tables.
    :param timeout: how long a write waits for another writer.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        schema: str = "pgqueue",
        timeout: Duration | None = None,
    ) -> None:
        if sqlite3.sqlite_version_info < (3, 35):
            raise DatabaseError(f"pgqueue needs SQLite 3.35 or later, not {sqlite3.sqlite_version}")
        self.schema, self.statements = schema, Statements(SQLITE, schema)
        self._file = File(os.fspath(path))
        limit = DEFAULT_TIMEOUT if timeout is None else timeout
        self._timeout = checks.seconds(limit, "timeout", positive=True)
        self._pool = self._file.pool(self._timeout)
        #: Whether its last write gave up waiting for the lock.
        self._starved = False

    @property
    def path(self) -> str:
        return self._file.path

    def session(self, mode: Mode, conn: object = None) -> AbstractContextManager[SqliteSession]:
        return self._own_session(mode) if conn is None else self._callers_session(mode, conn)

    def in_transaction(self, conn: object) -> bool:
        return conn is not None and callers.in_transaction(conn)

    def run_alone(self, sql: str, go_on: Callable[[], bool]) -> list[Row] | None:
        try:
            with self._pool.connection() as conn, self._file.turn_to_write(self._timeout):
                return conn.execute(sql).fetchall()
        except sqlite3.Error as error:
            if is_busy(error):
                return None
            raise translate(error, self.path) from None

    def separate(self, timeout: float) -> Self:
        twin = copy.copy(self)
        twin._pool, twin._timeout = self._file.pool(timeout), timeout
        return twin

    def listener(self) -> "SqliteListener":
        return SqliteListener(self._file.pool(self._timeout))

    def close(self) -> None:
        self._pool.close()

    @contextmanager
    def _own_session(self, mode: Mode) -> Iterator[SqliteSession]:
        try:
            with self._pool.connection() as conn, self._session_on(conn) as session:
                if not mode.writes:
                    yield session
                    return
                # A heartbeat must get through writers that follow each other closely.
                eager, self._starved = self._starved, False
                with ExitStack() as turn:
                    try:
                        if eager:
                            begin_eagerly(conn, self._timeout)
                        else:
                            turn.enter_context(self._file.turn_to_write(self._timeout))
                            conn.execute("BEGIN IMMEDIATE")
                    except (sqlite3.OperationalError, DatabaseUnavailable):
                        self._starved = True
                        raise
                    with conn:
                        yield session
        except sqlite3.Error as error:
            raise translate(error, self.path) from None

    @contextmanager
    def _callers_session(self, mode: Mode, given: object) -> Iterator[SqliteSession]:
        with callers.connection_of(given, mode) as conn, self._session_on(conn) as session:
            yield session

    def _session_on(self, conn: sqlite3.Connection) -> AbstractContextManager[SqliteSession]:
        return closing(SqliteSession(conn, self.statements))


class SqliteListener:
    """Watches ``PRAGMA data_version``, which changes at any other connection's commit."""

    def __init__(self, pool: FilePool) -> None:
        self._pool = pool
        self._seen: object = None

    def wait(self, timeout: float) -> list[Notice]:
        deadline = time.monotonic() + timeout
        while True:
            time.sleep(min(timeout, WATCH_EVERY))
            try:
                with self._pool.connection() as conn:
                    version = conn, conn.execute("PRAGMA data_version").fetchall()
            except sqlite3.Error as error:
                raise translate(error, "the database") from None
            if version != self._seen:
                self._seen = version
                return [Notice()]
            if time.monotonic() >= deadline:
                return []

    def close(self) -> None:
        self._pool.close()
