"""Working on a PostgreSQL connection that belongs to the caller."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from pgqueue.drivers.connections import raw_connection, unsuitable
from pgqueue.drivers.postgres.connection import is_direct
from pgqueue.drivers.postgres.errors import about_our_tables
from pgqueue.drivers.postgres.session import PostgresSession
from pgqueue.drivers.postgres.settings import BEGIN
from pgqueue.drivers.session import Mode, Row, as_text
from pgqueue.drivers.statements import Statements


def in_transaction(given: object) -> bool:
    with raw_connection(given) as conn, plain_cursor(conn) as cursor:
        return not _commits_at_once(conn, cursor)


class CallersSessions:
    """Sessions in the transactions of a driver's callers."""

    def __init__(self, statements: Statements, notify: bool) -> None:
        self._statements, self._notify = statements, notify
        self._direct: WeakKeyDictionary[psycopg.Connection[Any], bool] = WeakKeyDictionary()

    @contextmanager
    def on(self, given: object, mode: Mode) -> Iterator[PostgresSession]:
        with raw_connection(given) as conn, plain_cursor(conn) as cursor:
            # With no transaction to join, several statements need one of their own.
            own_transaction = mode is Mode.ATOMIC and _commits_at_once(conn, cursor)
            try:
                if own_transaction:
                    fetch(cursor, False, BEGIN)
                # Only an enqueue is prepared here: its plan cannot go stale.
                prepare = mode is Mode.ENQUEUE and self._can_prepare(conn, cursor)
                run = partial(fetch, cursor, prepare)
                yield PostgresSession(run, self._statements, self._notify)
                if own_transaction:
                    fetch(cursor, False, "COMMIT")
            except BaseException as error:
                if own_transaction and not conn.closed:
                    fetch(cursor, False, "ROLLBACK")
                if ours := about_our_tables(error):
                    raise ours from error
                raise

    def _can_prepare(self, conn: Any, cursor: Any) -> bool:
        """Whether the connection prepares statements, and is not behind a pooler."""
        if not isinstance(conn, psycopg.Connection) or conn.prepare_threshold is None:
            return False
        if (direct := self._direct.get(conn)) is None:
            direct = self._direct[conn] = is_direct(conn, partial(fetch, cursor, False))
        return direct


def fetch(cursor: Any, prepare: bool, sql: str, params: dict[str, Any] | None = None) -> list[Row]:
    """``cursor`` is what ``plain_cursor`` gives."""
    if isinstance(cursor, psycopg.Cursor):
        # psycopg would prepare it at its sixth use, and a pooler may then pick another server.
        cursor.execute(sql, params, prepare=None if prepare else False)
    else:
        cursor.execute(sql, params)
    returns_rows = "RETURNING" in sql or sql.startswith(("SELECT", "WITH"))
    return cursor.fetchall() if returns_rows and params is not None else []


def plain_cursor(conn: Any) -> Any:
    """A cursor that ignores the row and cursor factories of the caller's connection."""
    if isinstance(conn, psycopg.Connection):
        cursor = psycopg.Cursor(conn, row_factory=tuple_row)
        # Under SQL_ASCII psycopg leaves text as bytes, but we know how ours was encoded.
        if not conn.closed and conn.pgconn.parameter_status(b"client_encoding") == b"SQL_ASCII":
            cursor.row_factory = lambda _: as_text
        return cursor
    psycopg2 = sys.modules.get("psycopg2.extensions")
    if psycopg2 and isinstance(conn, psycopg2.connection) and not conn.async_:
        return conn.cursor(cursor_factory=psycopg2.cursor)
    if isinstance(getattr(conn, "driver_connection", None), psycopg.AsyncConnection):
        return nullcontext(_AwaitingCursor(conn))
    raise unsuitable(conn, "PostgreSQL")


class _AwaitingCursor:
    """A cursor on SQLAlchemy's adapter of an async connection, for use inside ``run_sync``."""

    def __init__(self, adapter: Any) -> None:
        self._run_async = adapter.run_async
        self._cursor = psycopg.AsyncCursor(adapter.driver_connection, row_factory=tuple_row)

    def execute(self, sql: str, params: dict[str, Any] | None = None) -> None:
        self._run_async(lambda _: self._cursor.execute(sql, params, prepare=False))

    def fetchall(self) -> Any:
        return self._run_async(lambda _: self._cursor.fetchall())


def _commits_at_once(conn: Any, cursor: Any) -> bool:
    if not conn.autocommit:
        return False
    if not isinstance(conn, psycopg.Connection):
        # psycopg2's `with conn:` overrides autocommit, which shows only after a statement.
        cursor.execute("SELECT 1")
    return bool(conn.info.transaction_status == TransactionStatus.IDLE)
