"""Decides when a drain is over."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime

import attrs

from pgqueue.model.checks import micros
from pgqueue.model.filters import Selection
from pgqueue.model.states import LIVE, JobState
from pgqueue.runtime.run import Run
from pgqueue.store import Store, fleet
from pgqueue.store.jobs import claim
from pgqueue.store.reading import counts, indexed, search
from pgqueue.worker.claiming import Dispatcher
from pgqueue.worker.lease.heartbeat import Heartbeat
from pgqueue.worker.maintenance.chores import Maintenance
from pgqueue.worker.settings import Queues

#: Seconds between looks while a drain waits for something of which no notice will tell.
LOOK_AGAIN = 0.1
#: The least, so that it does not spin on a due job that someone's open transaction holds.
SOONEST_LOOK = 0.005


def live_jobs(store: Store, queues: Queues, kinds: Collection[str | None]) -> Selection:
    """Those of a worker's queues and kinds. Among its kinds, ``None`` is a fallback."""
    names = queues.names
    if queues.has_patterns:
        names = list({cell.queue for cell in counts.backlog(store) if cell.queue in queues})
    handled = None if None in kinds else tuple(filter(None, kinds))
    return Selection(LIVE, handled, None if names is None else tuple(names))


class Draining:
    def __init__(
        self,
        store: Store,
        dispatcher: Dispatcher,
        maintenance: Maintenance,
        heartbeat: Heartbeat,
        selection: Callable[[], Selection],
        aliases: Callable[[], Mapping[str, str]],
        *,
        wait: float,
        rescues: bool,
    ) -> None:
        self._store, self._dispatcher, self._maintenance = store, dispatcher, maintenance
        self._selection, self._wait, self._rescues = selection, wait, rescues
        self._heartbeat, self._aliases = heartbeat, aliases
        self._reads_all = True
        self._first_seen: dict[int, datetime] = {}

    def hear_of_requeued(self, runs: Iterable[Run]) -> None:
        """A job that it cannot read comes due again and again, so that is not waited for."""
        if any(run.outcome and run.outcome.unreadable for run in runs):
            self._reads_all = False

    def step(self) -> float | None:
        """Claim once, and return how long to wait, or ``None`` when there is nothing left."""
        dispatcher = self._dispatcher
        delay = dispatcher.step()
        if dispatcher.only_gathering:
            return dispatcher.step(thorough=True)
        if dispatcher.in_hand:
            return delay
        if dispatcher.quiet:
            return None
        leased_until, looked_at = self._heartbeat.term.valid_until, self._heartbeat.database_now()
        # Each look comes before the last claim, so that no job slips by as it changes state.
        doubted = self._rescues and self._doubts_a_worker()
        caught_up = self._maintenance.catch_up()
        next_due = indexed.next_due(
            self._store, self._selection(), micros(self._wait), unreadable=self._reads_all
        )
        delay = dispatcher.step(thorough=True)
        if dispatcher.in_hand or dispatcher.held_by_limits:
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
        aliases = self._aliases()
        return any(
            search.find(self._store, ours.under(hold, aliases), None, 1)
            for holds in self._dispatcher.rules.holds.values()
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
