"""The ways to run an engine that end by themselves: for scripts and tests."""

import atexit
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import attrs

from pgqueue.model.records import JobRecord
from pgqueue.model.states import JobState
from pgqueue.worker.engine import Engine
from pgqueue.worker.reports import Summary

CTRL_C_TIMEOUT = 5.0
HOUSEKEEPING_BUDGET = 1.0


def drain(engine: Engine, wait: float, *, threads: int) -> Summary:
    """Work until nothing is left. With no ``threads``, handlers run on the calling thread."""
    pool, draining = engine.pool, engine.draining(wait)

    def dispatch() -> float:
        if (delay := draining.step()) is not None:
            return delay
        engine.begin_stop(math.inf)
        return math.inf

    try:
        for _ in range(threads):
            pool.add_thread()
        engine.start(dispatch, lead=False)
        if not threads:
            pool.work_here()
        while not engine.closed.wait(0.1) and time.monotonic() < engine.stop_by:
            pass
    except BaseException:
        _abandon(engine)
        raise
    try:
        if engine.stop_by == math.inf:  # a stop has a deadline to keep
            engine.housekeeping.once(budget=HOUSEKEEPING_BUDGET)
        return _summary(engine)
    finally:
        engine.store.close()


def drain_in_transaction(engine: Engine, wait: float) -> Summary:
    with _in_step(engine):
        draining = engine.draining(wait)
        while (delay := draining.step()) is not None:
            time.sleep(0 if engine.pool.busy or engine.completer.backlog else max(0, delay))
            _run_claimed(engine)
        return _summary(engine)


def work_one(engine: Engine) -> JobRecord | None:
    dispatcher, store = engine.dispatcher, engine.store
    with _in_step(engine):
        engine.maintenance.catch_up_if_behind()
        dispatcher.step(thorough=True)
        if not dispatcher.in_hand:
            engine.maintenance.catch_up()
            dispatcher.step(thorough=True)
        while dispatcher.in_hand and not (engine.pool.busy or dispatcher.quiet):
            time.sleep(min(dispatcher.step(thorough=True), 0.01))  # a chunk, or a suspect
        if not engine.pool.busy:
            return None
        worker = engine.heartbeat.term.worker
        ids = sorted(job.id for job in store.running() if job.token.worker == worker)[:1]
        before = store.records(ids)
        _run_claimed(engine)
        engine.maintenance.catch_up_if_behind()
        if engine.completer.endings["completed"]:  # its queue may keep no completed jobs
            before = [attrs.evolve(job, state=JobState.COMPLETED) for job in before]
        return next(iter(store.records(ids) or before), None)


@contextmanager
def _in_step(engine: Engine) -> Iterator[None]:
    """Open the way for the calling thread to claim jobs and run them, and close down after it."""
    try:
        engine.keep_alive()
        yield
    except BaseException:
        with suppress(Exception):  # the transaction may have failed; that error is the news
            engine.close()
        raise
    engine.close()


def _run_claimed(engine: Engine) -> None:
    try:
        engine.pool.work_here(until_empty=True)
    except BaseException:
        with suppress(Exception):  # the handler may have failed the transaction, as above
            engine.store_results()
        raise
    engine.store_results()


def _abandon(engine: Engine) -> None:
    """Give the jobs back, after Ctrl-C or a handler's error."""
    engine.begin_stop(0)
    try:
        engine.closed.wait(CTRL_C_TIMEOUT)
    finally:
        if not engine.closed.is_set():  # a handler goes on, but only until the process ends
            atexit.register(_close_at_exit, engine, os.getpid())


def _close_at_exit(engine: Engine, pid: int) -> None:
    if pid == os.getpid():
        engine.close()


def _summary(engine: Engine) -> Summary:
    return Summary(**engine.completer.endings, remaining=engine.store.count(engine.selection()))
