"""PostgreSQL's errors as ours."""

import psycopg

from pgqueue.model.errors import DatabaseError, DatabaseUnavailable, SchemaError

# No such table, schema or function.
_MISSING = ("42P01", "3F000", "42883")
# What may pass: the connection, a login, a deadlock, resources, a lock, a timeout or shutdown,
# the system, a standby, and a transaction that was idle for too long.
_PASSING = ("08", "28", "40", "53", "54", "55", "57", "58", "25006", "25P03")


def for_sqlstate(code: str, message: str) -> DatabaseError:
    """The error to raise for one that the server reported."""
    if code in _MISSING:
        return SchemaError(f"{message}: run `pgqueue migrate`, or call client.migrate()")
    kind = DatabaseUnavailable if code.startswith(_PASSING) else DatabaseError
    return kind(f"PostgreSQL: {message}")


def missing_schema(error: BaseException) -> DatabaseError | None:
    """For psycopg and psycopg2 alike."""
    code = getattr(getattr(error, "diag", None), "sqlstate", None)
    return for_sqlstate(code, str(error).partition("\n")[0]) if code in _MISSING else None


def translate(error: psycopg.Error) -> DatabaseError:
    # Not the detail of a server's error, which may quote a job's args.
    message = error.diag.message_primary or " ".join(str(error).split())
    lost = "08006" if isinstance(error, psycopg.OperationalError) else ""
    return for_sqlstate(error.sqlstate or lost, message)
