"""Finds the database library's own connection inside what a caller gives as ``conn=``.

Frameworks are recognised by the names of their classes, so none is imported unless it is in use.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from importlib import import_module
from inspect import iscoroutinefunction
from typing import Any, TypeAlias
from weakref import ref

from pgqueue.model.errors import InvalidInput

Opener: TypeAlias = Callable[[Any, bool], AbstractContextManager[Any]]

SQLALCHEMY_CONNECTION = "sqlalchemy.engine.base.Connection"
SQLALCHEMY_SESSION = "sqlalchemy.orm.session.Session"
SCOPED_SESSION = "sqlalchemy.orm.scoping.scoped_session"
#: The key, in a SQLAlchemy connection's ``info``, of the savepoint that must not be released.
OUTERMOST = "pgqueue_outermost_savepoint"


def raw_connection(conn: object, *, writes: bool = False) -> AbstractContextManager[Any]:
    """The DB-API connection, in the caller's transaction, for the length of one operation.

    A database error comes out as the framework's own statements would raise it.
    """
    cls: type = type(conn)
    return _opener(cls)(conn, writes)


def unsuitable(conn: object, database: str) -> InvalidInput:
    """The error for something that is no synchronous connection to this kind of database."""
    given = f"{type(conn).__module__}.{type(conn).__qualname__}"
    methods = [getattr(conn, name, None) for name in ("close", "commit")]
    if any(map(iscoroutinefunction, methods)) or getattr(conn, "async_", False):
        return InvalidInput(
            f"conn= got an async connection ({given}), and pgqueue is synchronous:"
            " give it a synchronous one, or with SQLAlchemy on psycopg, write"
            " `await session.run_sync(lambda s: client.enqueue(..., conn=s))`"
        )
    return InvalidInput(
        f"this queue is in {database}, so conn= must be a {database} connection, or a Django"
        f" connection or SQLAlchemy Session or Connection that leads to one, not a {given}"
    )


@contextmanager
def _django(wrapper: Any, writes: bool) -> Iterator[Any]:
    # What Django does before a statement, short of making a cursor that we would not use.
    if "cursor" in vars(wrapper):  # a test that may not use the database has replaced it
        wrapper.cursor().close()
    wrapper.validate_thread_sharing()
    wrapper.close_if_health_check_failed()
    wrapper.ensure_connection()
    wrapper.validate_no_broken_transaction()
    try:
        yield wrapper.connection
    except Exception as error:
        if isinstance(error.__cause__ or error, wrapper.Database.Error) and wrapper.in_atomic_block:
            # Otherwise a caller who catches the error would see atomic() succeed with no commit.
            wrapper.set_rollback(True)
        with wrapper.wrap_database_errors:
            raise


def _django_proxy(proxy: Any, writes: bool) -> AbstractContextManager[Any]:
    return _django(proxy.ops.connection, writes)


@contextmanager
def _sqlalchemy_connection(conn: Any, writes: bool) -> Iterator[Any]:
    if not conn.in_transaction():
        conn.begin()  # or its commit() would find nothing to commit
    raw, dialect = conn.connection.driver_connection, conn.dialect
    if dialect.is_async and dialect.driver == "psycopg":
        raw = conn.connection.dbapi_connection  # inside run_sync, this can wait for its coroutines
    sqlite = dialect.name == "sqlite"
    if writes and sqlite and conn.in_nested_transaction() and begins_implicitly(raw):
        _keep_outermost_savepoint(conn)
    try:
        yield raw
    except dialect.loaded_dbapi.Error as error:
        if lost := dialect.is_disconnect(error, raw, None):
            conn.invalidate(error)
        raise import_module("sqlalchemy.exc").DBAPIError.instance(
            None, None, error, dialect.loaded_dbapi.Error, connection_invalidated=lost
        ) from error


def _keep_outermost_savepoint(conn: Any) -> None:
    """sqlite3 sends no BEGIN before a SAVEPOINT, whose release would then be a commit.

    It is too late to send BEGIN now, and sqlite3 cannot tell whether one was sent. So the outermost
    savepoint is kept from being released, and lasts until the caller commits or rolls back.
    """
    transaction, savepoint = ref(conn.get_transaction()), conn.get_nested_transaction()
    if conn.info.get(OUTERMOST, (None,))[0] == transaction:
        return
    while savepoint._previous_nested:
        savepoint = savepoint._previous_nested
    conn.info[OUTERMOST] = transaction, savepoint._savepoint
    if _duplicate_savepoint not in conn.dispatch.release_savepoint:
        import_module("sqlalchemy.event").listen(conn, "release_savepoint", _duplicate_savepoint)


def _duplicate_savepoint(conn: Any, name: str, context: None) -> None:
    """Make a second savepoint of that name, which the RELEASE then ends in place of the first."""
    if conn.info.get(OUTERMOST) == (ref(conn.get_transaction()), name):
        conn.dialect.do_savepoint(conn, name)


def _sqlalchemy_session(session: Any, writes: bool) -> AbstractContextManager[Any]:
    return _sqlalchemy_connection(session.connection(), writes)


def begins_implicitly(conn: Any) -> bool:
    """Whether a write on this sqlite3 connection would begin a transaction."""
    return conn.isolation_level is not None and getattr(conn, "autocommit", None) is not True


def _scoped_session(registry: Any, writes: bool) -> AbstractContextManager[Any]:
    return _sqlalchemy_session(registry(), writes)


def _unwrapped(conn: Any, writes: bool) -> AbstractContextManager[Any]:
    return nullcontext(conn)


_OPENERS: dict[str, Opener] = {
    "django.db.backends.base.base.BaseDatabaseWrapper": _django,
    "django.utils.connection.ConnectionProxy": _django_proxy,
    SQLALCHEMY_CONNECTION: _sqlalchemy_connection,
    SQLALCHEMY_SESSION: _sqlalchemy_session,
    SCOPED_SESSION: _scoped_session,
}


def class_names(cls: type) -> list[str]:
    """The full names of a class and its bases, nearest first."""
    return [f"{base.__module__}.{base.__qualname__}" for base in cls.__mro__]


@lru_cache(maxsize=64)
def _opener(cls: type) -> Opener:
    return next((_OPENERS[name] for name in class_names(cls) if name in _OPENERS), _unwrapped)
