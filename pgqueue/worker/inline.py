"""Claims, runs and stores by turns on the calling thread: ``work_one``, and work under ``conn``."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter

import attrs

from pgqueue.model.records import JobRecord
from pgqueue.model.states import JobState
from pgqueue.runtime.run import Run
from pgqueue.store.reading import read
from pgqueue.worker.completer import Stored
from pgqueue.worker.draining import Drain
from pgqueue.worker.engine import Engine
from pgqueue.worker.pool import runs_of
from pgqueue.worker.reports import Summary

#: Seconds between looks at a claimed job that cannot start yet, while the caller waits.
LOOK_AGAIN = 0.01


def drain_in_transaction(engine: Engine, wait: float) -> Summary:
    with _closing(engine):
        drain = Drain(engine, wait)
        _take_turns(engine, drain.claim)
        return drain.summary()


def work_one(engine: Engine) -> JobRecord | None:
    with _closing(engine):
        one = _OneJob(engine)
        _take_turns(engine, one.claim)
        return one.record()


class _OneJob:
    """Claims until one job has reached the pool, or none is due."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._run: Run | None = None
        #: For a queue that keeps no completed jobs, the record from before its run.
        self._before: list[JobRecord] = []
        self._has_dependants = False
        engine.after_storing(self._on_stored)
        if engine.maintenance.is_behind:
            engine.maintenance.catch_up()

    def claim(self) -> float | None:
        engine, dispatcher = self._engine, self._engine.dispatcher
        if self._run or dispatcher.quiet:
            return None
        delay = dispatcher.step(thorough=dispatcher.in_hand > 0)  # that starts an unfilled chunk
        if not dispatcher.in_hand:
            engine.maintenance.catch_up()
            delay = dispatcher.step(thorough=True)
        if task := engine.pool.last_submitted:
            self._run = run = min(runs_of(task), key=attrgetter("id"))
            self._before = [] if run.binding.keep else read.records(engine.store, [run.id])
        # What it holds may be a chunk that fills, or a suspect that waits for its trial.
        return min(delay, LOOK_AGAIN) if dispatcher.in_hand else None

    def record(self) -> JobRecord | None:
        if self._run is None:
            return None
        if self._has_dependants:
            self._engine.maintenance.catch_up()
        completed = [attrs.evolve(job, state=JobState.COMPLETED) for job in self._before]
        return next(iter(read.records(self._engine.store, [self._run.id]) or completed), None)

    def _on_stored(self, stored: Stored) -> None:
        self._has_dependants |= stored.unsettled


def _take_turns(engine: Engine, claim: Callable[[], float | None]) -> None:
    """``claim`` returns how long to wait if it has brought nothing to run, or ``None`` to end."""
    settings = engine.settings
    # Threads cost more than most jobs do, so they start only if a job takes long.
    timer = threading.Timer(min(settings.tunings.quick_job, settings.lease / 10), engine.keep_alive)
    timer.name, timer.daemon = "pgqueue-deferred", True
    try:
        if engine.in_transaction:  # no other thread can use this connection to renew the lease
            engine.heartbeat.never_expire()
        else:
            timer.start()
        while (delay := claim()) is not None:
            if not (engine.pool.busy or engine.completer.backlog):
                time.sleep(max(0, delay))
            try:
                engine.pool.work_here(until_empty=True)
            except BaseException:
                with suppress(Exception):  # the handler may have failed the transaction
                    _store_outcomes(engine, timer)
                raise
            _store_outcomes(engine, timer)
    finally:
        _cancel(timer)


def _store_outcomes(engine: Engine, timer: threading.Timer) -> None:
    """Return once the outcome of every job that has ended is stored."""
    completer = engine.completer
    if completer.backlog and not engine.in_transaction:
        _cancel(timer)
        if not engine.loops.by_name:
            try:
                with suppress(Exception):  # the completer's thread will meet it, and report it
                    completer.step()
            finally:
                if completer.backlog:
                    engine.keep_alive()
    while completer.backlog:
        delay = completer.step() if engine.in_transaction else 0.001
        time.sleep(delay if completer.backlog else 0)


def _cancel(timer: threading.Timer) -> None:
    timer.cancel()
    if timer.is_alive():
        timer.join()


@contextmanager
def _closing(engine: Engine) -> Iterator[None]:
    try:
        yield
    except BaseException:
        with suppress(Exception):  # the transaction may have failed, and that error matters more
            engine.close()
        raise
    engine.close()
