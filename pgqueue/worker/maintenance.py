"""The chores that jobs wait for. Every worker does them, so none needs a leader."""

import math
import time
from collections.abc import Callable, Sequence

import attrs

from pgqueue.client.rescue import rescue
from pgqueue.model import checks
from pgqueue.model.schedules import Schedule
from pgqueue.model.work import Pulse
from pgqueue.store import Store
from pgqueue.worker.heartbeat import Heartbeat
from pgqueue.worker.loop import Signal

BATCH = 2_000
SOON = 0.02
FAILED_RETRY = 0.5


@attrs.define
class Chore:
    """``run`` returns how long until it is due again. Other threads may bring that forward."""

    run: Callable[[], float]
    due: float = 0.0
    requested: bool = False


class Chores:
    """Runs each chore when it is due. One that keeps failing does not hold up the others."""

    def __init__(self, *chores: Chore) -> None:
        self._chores = chores
        self.signal = Signal()

    def request(self, chore: Chore) -> None:
        chore.requested = True
        self.signal.set()

    def step(self) -> float:
        failure = None
        for chore in self._chores:
            if chore.requested or time.monotonic() >= chore.due:
                chore.requested, chore.due = False, math.inf
                try:
                    delay = chore.run()
                except Exception as error:
                    failure, delay = error, FAILED_RETRY
                chore.due = min(chore.due, time.monotonic() + delay)
        if failure:
            raise failure
        return min(chore.due for chore in self._chores) - time.monotonic()


class Maintenance(Chores):
    def __init__(
        self,
        store: Store,
        heartbeat: Heartbeat,
        lease: float,
        schedules: Sequence[Schedule],
        on_work: Callable[[], None],
        give_back_strays: Callable[[], None],
    ) -> None:
        self._store, self._heartbeat, self._lease = store, heartbeat, lease
        self._on_work, self._give_back_strays = on_work, give_back_strays
        self._schedules = [(schedule, -math.inf) for schedule in schedules]
        self._sweep_at = 0.0
        self.jitter = min(1.0, lease / 4)
        self.promoting = Chore(self._promote, math.inf)
        self.settling = Chore(self._settle, math.inf)
        self._cancelling = Chore(self._sweep_cancellations, math.inf)
        chores = (self.promoting, self.settling, self._cancelling)
        super().__init__(Chore(self._rescue), *chores, Chore(self._fire_schedules))

    def hear(self, pulse: Pulse) -> None:
        now = time.monotonic()
        if pulse.next_due is not None:
            due = now + max((pulse.next_due - pulse.now) / 1e6, 0)
            if due < self.promoting.due - 0.001:
                self.promoting.due = due
                self.signal.set()
        if pulse.unsettled and self.settling.due == math.inf:
            self.request(self.settling)
        if pulse.cancelling and self._cancelling.due == math.inf:
            self._cancelling.due = now + 0.2
            self.signal.set()

    def catch_up_if_behind(self) -> None:
        """One read, where ``catch_up`` is several writes."""
        pulse = self._store.pulse()
        due = pulse.next_due is not None and pulse.next_due <= pulse.now
        if due or pulse.unsettled or pulse.cancelling:
            self.catch_up()

    def catch_up(self) -> bool:
        """Make available all that can be, and return whether that is all done."""
        self._store.sweep_cancellations()
        while all(settled := self._store.settle(BATCH)):
            pass
        while self._store.promote(BATCH) == BATCH:
            pass
        return not settled.more

    def _promote(self) -> float:
        promoted = self._store.promote(BATCH)
        if promoted:
            self._on_work()
        if promoted == BATCH:
            return 0
        if promoted:
            self._heartbeat.signal.set()  # its next pulse tells when more are due
        return math.inf

    def _settle(self) -> float:
        progressed, more = self._store.settle(BATCH)
        if progressed:
            self._on_work()
        return math.inf if not more else 0 if progressed else SOON

    def _sweep_cancellations(self) -> float:
        self._store.sweep_cancellations()
        return math.inf

    def _fire_schedules(self) -> float:
        if not self._schedules:
            return math.inf
        # The estimate of the database's clock only says when to ask. The store checks the tick.
        now = self._heartbeat.database_now()
        if any(now >= due for _, due in self._schedules):
            now = self._store.pulse().now
        moment = checks.to_datetime(now)
        for index, (schedule, due) in enumerate(self._schedules):
            if now >= due:
                tick = checks.moment(schedule.timing.latest_until(moment), "tick")
                if self._store.fire_schedule(schedule, tick):
                    self._on_work()
                upcoming = checks.moment(schedule.timing.next_after(moment), "tick")
                self._schedules[index] = schedule, upcoming
        soonest = min(due for _, due in self._schedules)
        return min(max((soonest - self._heartbeat.database_now()) / 1e6, 0.001), 1.0)

    def _rescue(self) -> float:
        began = time.monotonic()
        lost = self._store.declare_lost(sure=self._heartbeat.steady)
        # The sweep finds jobs that were claimed just as their worker's row was removed.
        if lost or began >= self._sweep_at:
            if rescue(self._store, jitter=self.jitter):
                self._on_work()
            self._sweep_at = began + max(self._lease / 2, 20 * (time.monotonic() - began))
        self._give_back_strays()
        return self._heartbeat.interval / 2
