"""Working on a SQLite connection that belongs to the caller."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pgqueue.drivers.connections import begins_implicitly, raw_connection, unsuitable
from pgqueue.drivers.session import Mode
from pgqueue.drivers.sqlite.errors import is_about_our_tables, is_busy, translate
from pgqueue.model.errors import InvalidInput


def in_transaction(given: object) -> bool:
    with raw_connection(given) as conn:
        return _checked(conn).in_transaction or begins_implicitly(conn)


@contextmanager
def connection_of(given: object, mode: Mode) -> Iterator[sqlite3.Connection]:
    with raw_connection(given, writes=mode.writes) as conn:
        execute = sqlite3.Cursor(_checked(conn)).execute
        begin, end, undo = [], [], []
        if mode.writes and not conn.in_transaction:
            begin = ["BEGIN IMMEDIATE"]
        if mode.writes and (conn.in_transaction or begins_implicitly(conn)):
            # A failed statement does not end SQLite's transaction, so undo the earlier ones.
            begin, end = [*begin, "SAVEPOINT pgqueue"], ["RELEASE pgqueue"]
            undo = ["ROLLBACK TO pgqueue", *end]
        elif mode.writes:
            end, undo = ["COMMIT"], ["ROLLBACK"]
        try:
            for statement in begin:
                execute(statement)
        except sqlite3.OperationalError as error:
            # With a transaction open, only an unfinished write makes a savepoint busy.
            if not (conn.in_transaction and is_busy(error)):
                raise
            raise InvalidInput(
                "this connection is still in the middle of a write:"
                " call fetchall() on its RETURNING cursor first"
            ) from None
        try:
            yield conn
            for statement in end:
                execute(statement)
        except BaseException as error:
            for statement in undo if conn.in_transaction else ():
                execute(statement)
            if isinstance(error, sqlite3.Error) and is_about_our_tables(error):
                raise translate(error, "the database") from error
            raise


def _checked(conn: Any) -> sqlite3.Connection:
    if not isinstance(conn, sqlite3.Connection):
        raise unsuitable(conn, "SQLite")
    return conn
