"""SQLite's errors as pgqueue's."""

import sqlite3

from pgqueue.model import commands
from pgqueue.model.errors import (
    ENCRYPTION_REQUIRED,
    DatabaseError,
    DatabaseUnavailable,
    Error,
    MissingKey,
    SchemaError,
)


def _is_one_of(error: sqlite3.Error, *codes: str) -> bool:
    """An extended code, such as SQLITE_BUSY_SNAPSHOT, counts as its primary one."""
    name = getattr(error, "sqlite_errorname", "")
    return name.startswith(tuple(f"SQLITE_{code}" for code in codes))


def is_busy(error: sqlite3.Error) -> bool:
    return _is_one_of(error, "BUSY", "LOCKED")


def needs_migration(error: sqlite3.Error) -> bool:
    """SQLite has no code for a missing table or column, and never translates its messages."""
    text = str(error)
    return text.startswith(("no such table", "no such column")) or "has no column named" in text


def _is_distrusted(error: sqlite3.Error) -> bool:
    """Versions 1 and 2 of the tables call this function, which SQLite 3.40 takes for unsafe."""
    return "unsafe use of json_type" in str(error)


def is_about_our_tables(error: sqlite3.Error) -> bool:
    """Whether it is translated even on a caller's connection."""
    return needs_migration(error) or _is_distrusted(error) or str(error) == ENCRYPTION_REQUIRED


def locked() -> DatabaseUnavailable:
    return DatabaseUnavailable(
        "SQLite stayed locked by another connection. If that is your own open transaction,"
        " pass its connection as conn="
    )


def translate(error: sqlite3.Error, path: str) -> Error:
    if str(error) == ENCRYPTION_REQUIRED:  # our triggers can give no code of their own
        return MissingKey(ENCRYPTION_REQUIRED)
    if is_busy(error):
        return locked()
    if needs_migration(error):
        return SchemaError(f"{error}: {commands.how_to_migrate()}")
    if _is_distrusted(error):
        return SchemaError(
            "this SQLite cannot read or migrate pgqueue's earlier tables with trusted_schema off:"
            f" run `{commands.program} migrate`, or migrate once on a connection that has it on"
        )
    unavailable = _is_one_of(error, "CANTOPEN", "FULL", "IOERR", "PROTOCOL", "READONLY")
    return (DatabaseUnavailable if unavailable else DatabaseError)(f"SQLite: {error}: {path}")
