"""PostgreSQL's errors as ours."""

import psycopg

from pgqueue.model.commands import how_to_migrate
from pgqueue.model.errors import (
    DatabaseError,
    DatabaseUnavailable,
    Deadlock,
    Error,
    MissingKey,
    SchemaError,
)

# No such table, schema, function or column.
_MISSING = ("42P01", "3F000", "42883", "42703")
# Our own, from the triggers that require encryption.
_NOT_ENCRYPTED = "23Q01"
_DEADLOCK = "40P01"
# What may pass: the connection, a login, a deadlock, resources, a lock, a timeout or shutdown,
# the system, a standby, and a transaction that was idle for too long.
_PASSING = ("08", "28", "40", "53", "54", "55", "57", "58", "25006", "25P03")


def for_sqlstate(code: str, message: str) -> Error:
    """The error to raise for one that the server reported."""
    if code in _MISSING:
        return SchemaError(f"{message}: {how_to_migrate()}")
    if code == _NOT_ENCRYPTED:
        return MissingKey(message)
    if code == _DEADLOCK:
        return Deadlock(f"PostgreSQL: {message}")
    kind = DatabaseUnavailable if code.startswith(_PASSING) else DatabaseError
    return kind(f"PostgreSQL: {message}")


def about_our_tables(error: BaseException) -> Error | None:
    """The few that are translated even on a caller's connection, of psycopg or psycopg2."""
    code = getattr(getattr(error, "diag", None), "sqlstate", None)
    if code is None or code not in (*_MISSING, _NOT_ENCRYPTED):
        return None
    return for_sqlstate(code, str(error).partition("\n")[0])


def translate(error: psycopg.Error) -> Error:
    # Not the detail of a server's error, which may quote a job's args.
    message = error.diag.message_primary or " ".join(str(error).split())
    lost = "08006" if isinstance(error, psycopg.OperationalError) else ""
    return for_sqlstate(error.sqlstate or lost, message)
