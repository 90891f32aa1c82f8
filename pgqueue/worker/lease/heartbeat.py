"""Proves that the worker is alive, and brings news that must not wait for a notice."""

import logging
import math
import os
import socket
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pgqueue.events import LeaderGained, LeaderLost, WorkerOrdered
from pgqueue.model.checks import micros
from pgqueue.model.releases import check_release
from pgqueue.model.work import Pulse
from pgqueue.runtime.run import Term, WorkerContext
from pgqueue.store import Store, fleet
from pgqueue.worker.lease.clock import DatabaseClock
from pgqueue.worker.lease.detector import FailureDetector
from pgqueue.worker.loop import Signal
from pgqueue.worker.settings import Queues, Settings
from pgqueue.worker.subscribers import Subscribers

logger = logging.getLogger("pgqueue")


class WorkerRow(NamedTuple):
    """What the fleet knows of a worker. A change is stored at once, not at the next beat."""

    queues: Queues
    info: Mapping[str, Any]
    state: str = "running"
    stuck: tuple[int, ...] = ()
    may_lead: bool = False
    listens: bool = False


class Heartbeat:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        info: Mapping[str, Any],
        context: WorkerContext,
        subscribers: Subscribers,
        on_pulse: Callable[[Pulse], None],
        has_jobs: Callable[[], bool],
    ) -> None:
        #: For every statement on its thread. One that waited for the other threads' connections
        #: could cost the lease.
        self.store = store
        self._settings, self._info = settings, info
        self._context, self._subscribers, self._on_pulse = context, subscribers, on_pulse
        self._lease, self._monotonic = settings.lease, settings.tunings.monotonic
        # Several beats may fail within a lease.
        self.interval = min(settings.lease / 5, settings.tunings.beat_every)
        self.signal = Signal()
        self.term = Term(0, -math.inf)
        self.clock = DatabaseClock(self._lease, self._monotonic)
        self.detector = FailureDetector(self.clock, self._lease, self.interval, settings.tunings)
        self.state, self.may_lead = "running", False
        self.stuck: Sequence[int] = ()
        self._told = WorkerRow(settings.queues, info)
        self._has_jobs, self._listens, self._revision = has_jobs, False, 0
        self._beat_at = self._pulsed_at = -math.inf
        self._pulse_wanted = False
        self._leader: int | None = None
        self._last_order: str | None = None
        self._leading_until: float | None = None

    @property
    def has_lease(self) -> bool:
        return self._monotonic() < self.term.valid_until

    @property
    def leads(self) -> bool:
        return self._leading_until is not None and self._monotonic() < self._leading_until

    def tell(self, **info: object) -> None:
        """Change what the worker's row says about it."""
        self._info = {**self._info, **info}
        self.signal.set()

    def report_state(self, state: str) -> None:
        self.state = state
        self.signal.set()

    def report_stuck(self, ids: Sequence[int]) -> None:
        self.stuck = ids
        self.signal.set()

    def report_listening(self, listens: bool) -> None:
        if listens != self._listens:
            self._listens = listens
            self.signal.set()

    def pulse_soon(self) -> None:
        self._pulse_wanted = True
        self.signal.set()

    def stand_for_leader(self) -> None:
        self.may_lead = True
        self.signal.set()

    def never_expire(self) -> None:
        """For a worker inside one transaction, whose row no other worker can see."""
        self.term.valid_until = math.inf

    def move_to(self, store: Store) -> float:
        """Beat on this store from now on. Returns how long the first step can wait."""
        self.store = store
        return min(self._settings.tunings.pulse_every, self.interval)

    def register(self) -> None:
        began, host, pid = self._monotonic(), socket.gethostname(), os.getpid()
        name = self._settings.name or f"{host}:{pid}"
        self._told = WorkerRow(self._settings.queues, self._info)
        worker = fleet.register(self.store, name, self._describe(), micros(self._lease))
        self.term = Term(worker, began + self._lease)
        self._succeeded(began)

    def step(self) -> float:
        if self.term.lost:
            self.register()
        if self._monotonic() >= self._beat_at + self.interval or self._told != self._row():
            self._beat()
        if self._pulse_wanted or self._monotonic() >= self._next_pulse(self._has_jobs()):
            self.pulse()
        # An idle worker wakes as early as a busy one, in case it has claimed a job meanwhile.
        now = self._monotonic()
        wake_at = self._next_pulse(busy=self._next_pulse(busy=True) > now)
        return min(wake_at, self._beat_at + self.interval) - now

    def _next_pulse(self, busy: bool) -> float:
        tunings = self._settings.tunings
        every = tunings.pulse_every if busy else tunings.idle_pulse_every
        return self._pulsed_at + min(every, self._lease / 5)

    def pulse(self) -> None:
        began, self._pulse_wanted = self._monotonic(), False
        pulse = fleet.pulse(self.store)
        self._pulsed_at, self._leader = began, pulse.leader
        self.clock.saw(pulse.now, began)
        self._on_pulse(pulse)

    def _campaign(self) -> None:
        began, leader = self._monotonic(), self._leader
        if self._leading_until is None and leader not in (None, self.term.worker):
            return
        if leader == self.term.worker and began + 0.8 * self._lease < (self._leading_until or 0):
            return  # most of its term is left
        term = (
            fleet.lead(self.store, self.term.worker, micros(self._lease)) if self.may_lead else None
        )
        if term is None:
            self.step_down()
            return
        was_leading, self._leading_until = self._leading_until is not None, began + self._lease
        if not was_leading:
            self._subscribers.emit(LeaderGained(term))

    def step_down(self) -> None:
        if self._leading_until is not None:
            self._leading_until = None
            self._subscribers.emit(LeaderLost())

    def _row(self) -> WorkerRow:
        return WorkerRow(
            self._settings.queues,
            self._info,
            self.state,
            tuple(self.stuck),
            self.may_lead,
            self._listens,
        )

    def _describe(self) -> dict[str, Any]:
        here = {"host": socket.gethostname(), "pid": os.getpid()}
        queues = self._settings.queues
        return {**self._info, **here, "queues": queues.names, "dropped": sorted(queues.dropped)}

    def _beat(self) -> None:
        began, row, term = self._monotonic(), self._row(), self.term
        same = row.queues is self._told.queues and row.info is self._told.info
        info = None if same else self._describe()
        self._revision += not same
        listening = self._revision + 1 if row.listens else None
        if not self.leads:
            self.step_down()
        try:
            kept = fleet.heartbeat(
                self.store, term.worker, micros(self._lease), row.state, row.stuck, info, listening
            )
        except BaseException:
            self.detector.saw_beat_fail()
            raise
        if kept:
            term.valid_until, self._told = began + self._lease, row
            self._succeeded(began)
            if kept.order and kept.order != self._last_order:
                self._last_order = kept.order
                self._subscribers.emit(WorkerOrdered(kept.order))
            self._campaign()
            check_release(kept.oldest_release)
        else:
            logger.error("This worker's lease ran out, and its jobs have gone to other workers")
            term.valid_until, term.lost = -math.inf, True
            self._context.sound_alarm()
            self.step_down()
            self.register()

    def _succeeded(self, began: float) -> None:
        self.detector.saw_beat(began)
        self._beat_at = began
