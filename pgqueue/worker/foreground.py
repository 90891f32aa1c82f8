"""The ways to run an engine that end by themselves: for scripts and tests."""

import atexit
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter, call

import attrs

from pgqueue.model.records import JobRecord
from pgqueue.model.states import JobState
from pgqueue.runtime.run import Run
from pgqueue.store.reading import read, search
from pgqueue.worker.engine import Engine
from pgqueue.worker.pool import runs_of
from pgqueue.worker.progress import Watch, unwatched
from pgqueue.worker.reports import Summary

#: Seconds that handlers get to unwind after Ctrl-C, before the caller gets its prompt back.
CTRL_C_TIMEOUT = 5.0
#: Seconds that a drain spends on pruning at its end, since a script has no leader to do it.
HOUSEKEEPING_BUDGET = 1.0
#: Seconds between looks at a claimed job that cannot start yet, while the caller waits.
LOOK_AGAIN = 0.01
#: Seconds between a drain's reports of its progress, and its looks at the time left to stop.
WATCH_EVERY = 0.1


def drain(
    engine: Engine,
    wait: float,
    *,
    threads: int,
    watch: Watch = unwatched,
    around: Callable[[Callable[[], float | None]], float | None] = call,
) -> Summary:
    """Work until nothing is left. With no ``threads``, handlers run on the calling thread.

    ``around`` takes each step of the claiming, and may put off the end.
    """
    pool, draining, endings = engine.pool, engine.draining(wait), engine.completer.endings

    def dispatch() -> float:
        if (delay := around(draining.step)) is not None:
            return delay
        engine.begin_stop(math.inf)
        return math.inf

    try:
        watch({})
    except BaseException:  # it has no thread yet that could close it
        engine.close()
        raise
    try:
        for _ in range(threads):
            pool.add_thread()
        engine.start(dispatch, lead=False)
        if not threads:
            pool.work_here()
        while not engine.closed.wait(WATCH_EVERY) and time.monotonic() < engine.stop_by:
            watch(dict(endings))
    except BaseException:
        _abandon(engine)
        raise
    try:
        watch(dict(endings))
        if engine.stop_by == math.inf:  # a stop has a deadline to keep
            engine.housekeeping.once(budget=HOUSEKEEPING_BUDGET)
        return _summary(engine)
    finally:
        engine.store.close()


def drain_in_transaction(engine: Engine, wait: float) -> Summary:
    with _closing(engine):
        _work_in_step(engine, engine.draining(wait).step)
        return _summary(engine)


def work_one(engine: Engine) -> JobRecord | None:
    with _closing(engine):
        one = _OneJob(engine)
        _work_in_step(engine, one.step)
        return one.record()


def _work_in_step(engine: Engine, claim: Callable[[], float | None]) -> None:
    """Claim, run and store by turns on the calling thread, until ``claim`` returns ``None``.

    Otherwise that returns how long to wait if it has brought nothing to run.
    """
    engine.keep_alive(only_if_slow=True)
    while (delay := claim()) is not None:
        if not (engine.pool.busy or engine.completer.backlog):
            time.sleep(max(0, delay))
        try:
            engine.pool.work_here(until_empty=True)
        except BaseException:
            with suppress(Exception):  # the handler may have failed the transaction
                engine.store_results()
            raise
        engine.store_results()


class _OneJob:
    """Claims until one job has reached the pool, or none is due."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._run: Run | None = None
        #: For a queue that keeps no completed jobs, the record from before its run.
        self._before: list[JobRecord] = []
        engine.maintenance.catch_up_if_behind(engine.last_pulse)

    def step(self) -> float | None:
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
        if self._engine.left_unsettled:
            self._engine.maintenance.catch_up()
        completed = [attrs.evolve(job, state=JobState.COMPLETED) for job in self._before]
        return next(iter(read.records(self._engine.store, [self._run.id]) or completed), None)


@contextmanager
def _closing(engine: Engine) -> Iterator[None]:
    try:
        yield
    except BaseException:
        with suppress(Exception):  # the transaction may have failed; that error is the news
            engine.close()
        raise
    engine.close()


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
    return Summary(
        **engine.completer.endings, remaining=search.count(engine.store, engine.selection())
    )
