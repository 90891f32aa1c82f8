"""A drain: an engine that works until nothing is left, and then stops by itself."""

import atexit
import math
import os
import time
from collections.abc import Callable, Collection
from datetime import datetime

import attrs

from pgqueue.model.checks import micros
from pgqueue.model.filters import Selection
from pgqueue.model.states import LIVE, JobState
from pgqueue.store import Store, fleet
from pgqueue.store.jobs import claim
from pgqueue.store.reading import counts, indexed, search
from pgqueue.worker.completer import Stored
from pgqueue.worker.engine import Engine
from pgqueue.worker.progress import Watch
from pgqueue.worker.reports import Summary
from pgqueue.worker.settings import Queues

#: Seconds between looks while a drain waits for something of which no notice will tell.
LOOK_AGAIN = 0.1
#: The least, so that it does not spin on a due job that someone's open transaction holds.
SOONEST_LOOK = 0.005
#: Seconds between a drain's reports of its progress, and its looks at the time left to stop.
WATCH_EVERY = 0.1
#: Seconds that handlers get to unwind after Ctrl-C, before the caller gets its prompt back.
CTRL_C_TIMEOUT = 5.0


def live_jobs(store: Store, queues: Queues, kinds: Collection[str | None]) -> Selection:
    """Those of a worker's queues and kinds. Among its kinds, ``None`` is a fallback."""
    names = queues.names
    if queues.has_patterns:
        names = list({cell.queue for cell in counts.backlog(store) if cell.queue in queues})
    handled = None if None in kinds else tuple(filter(None, kinds))
    return Selection(LIVE, handled, None if names is None else tuple(names))


class Drain:
    """Works an open engine until no job is running in it, or due within ``wait`` seconds."""

    def __init__(self, engine: Engine, wait: float) -> None:
        self._engine, self._store, self._wait = engine, engine.store, wait
        self._has_met_unreadable = False
        self._first_seen: dict[int, datetime] = {}
        engine.maintenance.rescue_without_jitter()
        engine.after_storing(self._on_stored)

    def run(self, watch: Watch, claim: Callable[[], float | None] | None = None) -> Summary:
        """Work with the engine's threads. ``claim`` may wrap ``self.claim`` to put off the end."""
        engine, endings = self._engine, self._engine.completer.endings

        def dispatch() -> float:
            if (delay := (claim or self.claim)()) is not None:
                return delay
            engine.begin_stop(math.inf)
            return math.inf

        try:
            watch({})
        except BaseException:  # it has no thread yet that could close it
            engine.close()
            raise
        try:
            engine.start_threads(dispatch)
            if engine.pool.owns_current_thread():
                engine.pool.work_here()
            while not engine.closed.wait(WATCH_EVERY) and time.monotonic() < engine.stop_by:
                watch(dict(endings))
        except BaseException:
            self._abandon()
            raise
        try:
            if engine.too_old:
                raise engine.too_old
            watch(dict(endings))
            pruning = engine.housekeeping.catch_up()
            while engine.stop_by == math.inf and next(pruning, False):
                watch(dict(endings))  # between batches, so that a stop keeps its deadline
            return self.summary()
        finally:
            self._store.close()

    def summary(self) -> Summary:
        remaining = search.count(self._store, self._selection())
        return Summary(**self._engine.completer.endings, remaining=remaining)

    def claim(self) -> float | None:
        """Claim once, and return how long to wait, or ``None`` when there is nothing left."""
        dispatcher, heartbeat = self._engine.dispatcher, self._engine.heartbeat
        delay = dispatcher.step()
        if dispatcher.only_gathering:
            return dispatcher.step(thorough=True)
        if dispatcher.in_hand:
            return delay
        if dispatcher.quiet:
            return None
        if self._engine.pool.busy:
            # An outcome can be stored before its thread is free. A claim with no free thread asks
            # for nothing, which would pass for an empty queue.
            return SOONEST_LOOK
        leased_until, looked_at = heartbeat.term.valid_until, heartbeat.clock.now()
        # Each look comes before the last claim, so that no job slips by as it changes state.
        doubted = not self._engine.in_transaction and self._doubts_a_worker()
        caught_up = self._engine.maintenance.catch_up()
        next_due = indexed.next_due(
            self._store,
            self._selection(),
            micros(self._wait),
            unreadable=not self._has_met_unreadable,
        )
        delay = dispatcher.step(thorough=True)
        if dispatcher.in_hand or self._engine.claimer.held_by_limits:
            return delay
        if next_due is not None:
            return min(max(next_due / 1e6, SOONEST_LOOK), LOOK_AGAIN)
        if self._awaits_a_hold(looked_at):
            return min(delay, LOOK_AGAIN)
        # Without a lease nothing is claimed, so an empty claim proves nothing.
        lapsed = time.monotonic() >= leased_until
        return LOOK_AGAIN if doubted or lapsed or not caught_up else None

    def _awaits_a_hold(self, now: int) -> bool:
        """Whether a hold that ends soon enough keeps back jobs of ours."""
        ours = attrs.evolve(self._selection(), states=(JobState.AVAILABLE,))
        aliases = self._engine.handlers.aliases()
        return any(
            search.find(self._store, ours.under(hold, aliases), None, 1)
            for holds in self._engine.claimer.rules.holds.values()
            for hold, until in holds.items()
            if now < until <= now + micros(self._wait)
        )

    def _doubts_a_worker(self) -> bool:
        """Whether jobs of ours are with a worker that has not beaten since we first looked."""
        selection = self._selection()
        holders = {
            job.token.worker
            for job in claim.running(self._store)
            if selection.admits(job.queue, job.kind)
        }
        if not holders:
            return False
        beats = {
            w.id: w.heartbeat_at for w in fleet.workers(self._store, with_jobs=False) if w.alive
        }
        proven = {id for id, at in beats.items() if at > self._first_seen.setdefault(id, at)}
        return bool(holders - proven)

    def _selection(self) -> Selection:
        return live_jobs(self._store, self._engine.settings.queues, self._engine.handlers.routes())

    def _on_stored(self, stored: Stored) -> None:
        # A job that this worker cannot read comes due again and again, so it is not waited for.
        if any(run.outcome and run.outcome.unreadable for run in stored.requeued):
            self._has_met_unreadable = True
        if not self._engine.dispatcher.in_hand:
            self._engine.dispatcher.wake()

    def _abandon(self) -> None:
        """Give the jobs back, after Ctrl-C or a handler's error."""
        engine = self._engine
        engine.begin_stop(0)
        try:
            engine.closed.wait(CTRL_C_TIMEOUT)
        finally:
            if not engine.closed.is_set():  # a handler goes on, but only until the process ends
                atexit.register(_close_at_exit, engine, os.getpid())


def _close_at_exit(engine: Engine, pid: int) -> None:
    if pid == os.getpid():
        engine.close()
