"""The SQLite driver."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pgqueue.drivers.pool import Pool
from pgqueue.drivers.session import Mode
from pgqueue.drivers.sqlite import callers
from pgqueue.drivers.sqlite.dialect import statements_for
from pgqueue.drivers.sqlite.errors import translate
from pgqueue.drivers.sqlite.file import File
from pgqueue.drivers.sqlite.session import SqliteSession
from pgqueue.drivers.sqlite.upkeep import Upkeep
from pgqueue.drivers.statements import check_schema_name
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.errors import DatabaseError
from pgqueue.model.work import Notice

DEFAULT_TIMEOUT = 10.0
WATCH_EVERY = 0.01


class SqliteDriver(Upkeep):
    """SQLite, in WAL mode with durable commits. ``":memory:"`` is a private temporary file.

    :param schema: the prefix of the tables.
    :param timeout: how long a write waits for another writer.
    """

    has_tags = """tags IS NOT NULL AND NOT EXISTS (
        SELECT value FROM json_each(:tags) EXCEPT SELECT value FROM json_each(tags)
    )"""
    indexes_json = False
    _pool: Pool[sqlite3.Connection]

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        schema: str = "pgqueue",
        timeout: Duration | None = None,
    ) -> None:
        if sqlite3.sqlite_version_info < (3, 35):
            raise DatabaseError(f"pgqueue needs SQLite 3.35 or later, not {sqlite3.sqlite_version}")
        self.schema = check_schema_name(schema)
        self.statements = statements_for(schema)
        self._file = File(os.fspath(path))
        limit = DEFAULT_TIMEOUT if timeout is None else timeout
        self._timeout = checks.seconds(limit, "timeout", positive=True)
        self._pool = self._new_pool(self._timeout)

    @property
    def path(self) -> str:
        return self._file.path

    def _new_pool(self, timeout: float) -> Pool[sqlite3.Connection]:
        return self._file.pool(timeout)

    def listener(self) -> "SqliteListener":
        return SqliteListener(self._new_pool(self._timeout))

    def in_transaction(self) -> bool:
        return self._conn is not None and callers.in_transaction(self._conn)

    @contextmanager
    def _own_session(self, mode: Mode) -> Iterator[SqliteSession]:
        try:
            with self._pool.connection() as conn:
                if not mode.writes:
                    yield SqliteSession(conn, self.statements)
                    return
                with self._file.turn_to_write(self._timeout):
                    conn.execute("BEGIN IMMEDIATE")
                    with conn:
                        yield SqliteSession(conn, self.statements)
        except sqlite3.Error as error:
            raise translate(error, self.path) from None

    @contextmanager
    def _callers_session(self, mode: Mode) -> Iterator[SqliteSession]:
        with callers.connection_of(self._conn, mode) as conn:
            yield SqliteSession(conn, self.statements)


class SqliteListener:
    """Watches ``PRAGMA data_version``, which changes at any other connection's commit."""

    def __init__(self, pool: Pool[sqlite3.Connection]) -> None:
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
