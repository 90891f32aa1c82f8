"""Wraps each job as Django wraps a request."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

from asgiref.sync import SyncToAsync, async_to_sync, sync_to_async
from django.db import Error, connections
from django.db.transaction import TransactionManagementError

from pgqueue import CallNext, InvalidInput, Job, Mux, Result, for_chunks
from pgqueue.django.pools import Pools
from pgqueue.runtime.coroutines import loop_caller
from pgqueue.runtime.durable.journal import in_transaction

T = TypeVar("T")

#: libpq's PQTRANS_INTRANS and PQTRANS_INERROR, which psycopg 2 and 3 both pass on.
OPEN_TRANSACTION = (2, 3)


def _close(all: list[Any], owner: tuple[int, int]) -> None:
    # A forked child drops the other threads too, and must leave their connections to the parent.
    if (os.getpid(), threading.get_ident()) == owner:
        for connection in all:
            connection.close()


class ThreadConnections(threading.local):
    """Each thread's connections, which are closed when that thread ends."""

    def __init__(self) -> None:
        self._all: list[Any] = []
        # Nothing else may refer to this: it has to be freed with the thread's locals.
        self._lifetime = threading.Event()
        owner = os.getpid(), threading.get_ident()
        weakref.finalize(self._lifetime, _close, self._all, owner).atexit = False

    def all(self) -> list[Any]:
        known = self._all
        # Asking Django costs as much as a short job does, so ask only if an alias was added.
        if len(known) != len(connections.settings):
            known[:] = connections.all()
        return known


_connections, _pools = ThreadConnections(), Pools()


def hosting_mux(**options: Any) -> Mux:
    """A Mux that treats each job and hook, and those of any that it includes, like a request."""
    mux = Mux(**options)
    mux.use(_wrap_job)
    mux.call_hook, mux.before_fork = like_a_request, _close_before_fork
    return mux


@for_chunks
def _wrap_job(job: Job[Any], call_next: CallNext) -> Result:
    return like_a_request(partial(call_next, job))


def _close_before_fork() -> None:
    """Two processes must never share a connection."""
    for connection in connections.all(initialized_only=True):
        if connection.in_atomic_block:
            raise InvalidInput("a worker cannot fork inside atomic(): start it outside")
        connection.close()
        if connection.settings_dict["OPTIONS"].get("pool"):
            connection.close_pool()


def like_a_request(call: Callable[[], T]) -> T:
    """Close stale connections around a call, reset the query log, and leave no transaction open."""
    mine = _connections.all()
    # A transaction that is already open belongs to a caller who works jobs inline.
    callers = {each: len(each.atomic_blocks) for each in mine if each.in_atomic_block}
    pooled = [each for each in mine if each.settings_dict["OPTIONS"].get("pool")]
    if not callers and not pooled:  # an ExitStack costs as much as a short job
        return _call_and_tidy(call, callers)
    with ExitStack() as stack:
        stack.enter_context(_pools.serving_a_job(pooled))
        for connection in callers:
            stack.enter_context(_kept_usable(connection))
        return _call_and_tidy(call, callers)


def _call_and_tidy(call: Callable[[], T], callers: Mapping[Any, int]) -> T:
    """``callers`` gives the depth of ``atomic()`` on each connection that the caller is using."""
    _tidy(_connections.all(), callers)
    in_transaction.set(partial(_any_open, callers))
    loop_caller.set(_serving_the_orm)
    try:
        result = call()
    finally:
        mine = _connections.all()
        left_open = [each.alias for each in mine if _roll_back(each, callers.get(each, 0))]
        _tidy(mine, callers)
    if left_open:
        raise TransactionManagementError(
            f"the handler left a transaction open on the database {left_open[0]!r}, so its writes"
            " were rolled back: use `with transaction.atomic():`"
        )
    return result


def _serving_the_orm(drive_loop: Callable[[], T]) -> T:
    """Drive a job's event loop from another thread, so that its ``sync_to_async`` runs on this one.

    Its queries then use this thread's connections, which are tidied, and may be a test's.
    """
    outer_loop = getattr(SyncToAsync.threadlocal, "main_event_loop", None)
    try:
        return async_to_sync(sync_to_async(drive_loop, thread_sensitive=False))()
    finally:
        # A later async_to_sync on this thread would wait for the job's loop, which stands still.
        SyncToAsync.threadlocal.main_event_loop = outer_loop


def _any_open(callers: Mapping[Any, int]) -> bool:
    return any(_is_open(each, callers.get(each, 0)) for each in _connections.all())


def _is_open(connection: Any, depth: int) -> bool:
    """Whether it has a transaction beyond this depth of ``atomic()``."""
    if len(connection.atomic_blocks) > depth:
        return True
    if depth or connection.connection is None:
        return False
    # After set_autocommit(False) or a raw BEGIN. Without AUTOCOMMIT, a mere read leaves one open.
    return bool(connection.settings_dict["AUTOCOMMIT"]) and _in_transaction(connection)


def _roll_back(connection: Any, depth: int) -> bool:
    """Undo what is open beyond this depth of ``atomic()``, and return whether anything was."""
    if not _is_open(connection, depth):
        return False
    if blocks := connection.atomic_blocks[depth:]:
        for block in reversed(blocks):
            block.__exit__(TransactionManagementError, None, None)
    else:
        connection.rollback()
    return True


def _in_transaction(connection: Any) -> bool:
    raw = connection.connection
    if connection.vendor == "postgresql":
        return raw.info.transaction_status in OPEN_TRANSACTION
    return bool(connection.vendor == "sqlite" and raw.in_transaction)


def _tidy(all: list[Any], callers: Mapping[Any, int]) -> None:
    for connection in all:
        if connection.connection is not None and connection not in callers:
            connection.close_if_unusable_or_obsolete()
            # Check a kept connection before its next use: a task has one attempt by default.
            connection.health_check_enabled = True
        # assertNumQueries forces the debug cursor, and needs the log.
        if connection.queries_log and not connection.force_debug_cursor:
            connection.queries_log.clear()


@contextmanager
def _kept_usable(connection: Any) -> Iterator[None]:
    """Undo a handler that breaks the caller's transaction. Other failures keep their writes."""
    savepoint, broken = connection.savepoint(), False
    try:
        yield
    except Error:
        broken = True
        raise
    finally:
        if broken or connection.get_rollback():
            connection.set_rollback(False)
            connection.savepoint_rollback(savepoint)
        connection.savepoint_commit(savepoint)
