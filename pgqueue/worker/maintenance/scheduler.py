"""Fires schedules, on a thread of its own: a unique job's enqueue may wait for a transaction."""

import heapq
import math
from collections.abc import Callable, Sequence

from pgqueue.model.errors import InvalidInput
from pgqueue.model.schedules import Schedule
from pgqueue.model.work import Pulse
from pgqueue.store import Store
from pgqueue.store.schedules import (
    Firing,
    absent_schedules,
    declare_schedules,
    fire_declared,
    fire_stored,
)
from pgqueue.worker.lease.heartbeat import Heartbeat
from pgqueue.worker.loop import Signal
from pgqueue.worker.tunings import Tunings

#: Schedules in one transaction, which then lasts about a tenth of a second.
BATCH = 1_000
#: Seconds between looks at the Mux, for schedules that were added while the worker runs.
LOOK_EVERY = 1.0
#: Microseconds until a schedule that another transaction holds is tried again.
HELD_RETRY = 200_000
#: Seconds. A schedule that is due, but could not be fired, must not make it spin.
SHORTEST_WAIT = 0.001
#: The most seconds that it may stall with schedules locked, after firings that were slow.
MOST_PATIENCE = 30.0


class Scheduler:
    """The estimate of the database's clock only says when to ask. The store decides each tick."""

    def __init__(
        self,
        store: Store,
        tunings: Tunings,
        heartbeat: Heartbeat,
        declared: Callable[[], Sequence[Schedule]],
        on_work: Callable[[], None],
    ) -> None:
        self._store, self._heartbeat = store, heartbeat
        self._monotonic, self._least_patience = tunings.monotonic, tunings.scheduler_patience
        self._declared, self._on_work = declared, on_work
        self.signal = Signal()
        self._schedules: dict[str, Schedule] = {}
        #: A heap of when each declared schedule is due, and its name.
        self._due: list[tuple[int, str]] = []
        self._stored_due = math.inf
        self._deletions_heard = self._deletions_undone = 0
        self._leaps_back = 0
        self._look_at = 0.0
        self._patience = self._least_patience

    def declare(self) -> None:
        """Record the Mux's new schedules. Raises if a stored one has the name of any."""
        new = [schedule for schedule in self._declared() if schedule.name not in self._schedules]
        if not new:
            return
        taken = declare_schedules(self._store, new)
        for schedule in new:
            self._schedules[schedule.name] = schedule
            if schedule.name not in taken:
                heapq.heappush(self._due, (0, schedule.name))
        self._heartbeat.tell(schedules=list(self._schedules))
        if taken:
            raise InvalidInput(
                f"schedule {taken[0]!r} was made by set_schedule, so a Mux cannot declare it:"
                " delete it, or give the Mux's another name="
            )

    def hear(self, pulse: Pulse) -> None:
        due = math.inf if pulse.next_schedule is None else pulse.next_schedule
        wake = due < self._stored_due or pulse.deleted_schedules != self._deletions_heard
        self._stored_due, self._deletions_heard = due, pulse.deleted_schedules
        if wake:
            self.signal.set()

    def step(self) -> float:
        if self._monotonic() >= self._look_at:
            self._look_at = self._monotonic() + LOOK_EVERY
            self.declare()
        if (deletions := self._deletions_heard) != self._deletions_undone:
            self._bring_back(list(self._schedules))
            self._deletions_undone = deletions
        if (leaps := self._heartbeat.clock.leaps_back) != self._leaps_back:
            self._leaps_back, self._due = leaps, [(0, name) for name in sorted(self._schedules)]
        self._fire()
        soonest = min(self._stored_due, self._due[0][0] if self._due else math.inf)
        wait = (soonest - self._heartbeat.clock.now()) / 1e6
        return min(max(wait, SHORTEST_WAIT), LOOK_EVERY)

    def _fire(self) -> None:
        began = self._monotonic()
        try:
            self._fire_stored()
            self._fire_declared()
        finally:
            # A worker that is merely slow gets further at each try.
            took = self._monotonic() - began
            self._patience = min(max(2 * took, self._least_patience), MOST_PATIENCE)

    def _fire_stored(self) -> None:
        if self._stored_due > self._heartbeat.clock.now():
            return
        firing = fire_stored(self._store, BATCH, self._patience)
        self._fired(firing)
        if len(firing.next_ticks) < BATCH:
            # The next pulse tells of the others, and of any that a transaction holds.
            self._stored_due = min(firing.next_ticks.values(), default=math.inf)

    def _fire_declared(self) -> None:
        now = self._heartbeat.clock.now()
        names: list[str] = []
        while self._due and self._due[0][0] <= now and len(names) < BATCH:
            names.append(heapq.heappop(self._due)[1])
        if not names:
            return
        next_ticks: dict[str, int] = {}
        try:
            schedules = [self._schedules[name] for name in names]
            firing = fire_declared(self._store, schedules, self._patience)
            next_ticks |= firing.next_ticks
        finally:
            for name in names:
                heapq.heappush(self._due, (next_ticks.get(name, now + HELD_RETRY), name))
        self._fired(firing)
        self._bring_back([name for name in names if name not in next_ticks])

    def _fired(self, firing: Firing) -> None:
        if firing.jobs:
            self._on_work()
        if self._heartbeat.clock.is_leap_ahead(firing.now):
            # The clock may come back before any pulse has seen it ahead.
            self._heartbeat.clock.saw(firing.now, self._monotonic())

    def _bring_back(self, names: Sequence[str]) -> None:
        if names and (absent := absent_schedules(self._store, names)):
            declare_schedules(self._store, [self._schedules[name] for name in absent])
