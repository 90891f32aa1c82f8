"""Tells whether the application has a transaction open, without beginning one."""

import sqlite3
from contextlib import suppress
from typing import Any

from pgqueue.drivers.connections import (
    SCOPED_SESSION,
    SQLALCHEMY_CONNECTION,
    SQLALCHEMY_SESSION,
    class_names,
    raw_connection,
)

#: libpq's PQTRANS_INTRANS, which psycopg 2 and 3 both pass on.
IN_TRANSACTION = 2


def is_open(conn: Any) -> bool:
    """Whether a raw connection is in a transaction. It sends nothing, so any thread may ask."""
    if isinstance(conn, sqlite3.Connection):
        with suppress(sqlite3.ProgrammingError):  # it is closed
            return conn.in_transaction
    return getattr(getattr(conn, "info", None), "transaction_status", None) == IN_TRANSACTION


def holds_writes(conn: Any) -> bool:
    """Whether a SQLAlchemy Session or Connection has writes that are not yet committed.

    An open transaction does not show this, since even a read begins one.
    """
    classes = class_names(type(conn))
    if SCOPED_SESSION in classes:
        return conn.registry.has() and holds_writes(conn())
    if SQLALCHEMY_SESSION in classes:
        if conn.new or conn.deleted or any(map(conn.is_modified, conn.dirty)):
            return True
        return conn.in_transaction() and conn.is_active and holds_writes(conn.connection())
    if SQLALCHEMY_CONNECTION not in classes or not conn.in_transaction():
        return False
    if not is_open(raw := conn.connection.driver_connection):
        return False
    if isinstance(raw, sqlite3.Connection):
        return _began_with_a_write(raw)
    return bool(conn.exec_driver_sql("SELECT pg_current_xact_id_if_assigned()").scalar())


def may_hold_write_lock(conn: object) -> bool:
    """Whether a write on another connection might wait for this one, as it can on SQLite."""
    with raw_connection(conn) as raw:
        return isinstance(raw, sqlite3.Connection) and raw.in_transaction


def _began_with_a_write(conn: Any) -> bool:
    """Only in its legacy mode does sqlite3 put off BEGIN until the first write."""
    return conn.isolation_level is not None and getattr(conn, "autocommit", None) is not False
