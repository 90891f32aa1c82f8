"""psycopg's errors as ours."""

import psycopg
from psycopg import errors

from pgqueue.model.errors import DatabaseError, DatabaseUnavailable, SchemaError


def missing_schema(error: BaseException) -> SchemaError | None:
    """For psycopg and psycopg2 alike."""
    code = getattr(getattr(error, "diag", None), "sqlstate", None)
    if code not in ("42P01", "3F000", "42883"):  # no such table, schema or function
        return None
    cause = str(error).partition("\n")[0]
    return SchemaError(f"{cause}: run `pgqueue migrate`, or call client.migrate()")


def translate(error: psycopg.Error) -> DatabaseError:
    passing = psycopg.OperationalError | errors.ReadOnlySqlTransaction
    passing |= errors.IdleInTransactionSessionTimeout
    kind = DatabaseUnavailable if isinstance(error, passing) else DatabaseError
    # Not the detail of a server's error, which may quote a job's args.
    message = error.diag.message_primary or " ".join(str(error).split())
    return missing_schema(error) or kind(f"PostgreSQL: {message}")
