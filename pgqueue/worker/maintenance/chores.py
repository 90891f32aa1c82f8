"""The chores that jobs wait for. Any worker can do them, so none needs a leader.

One worker does each at once. The others wait a little, and then do what it has left undone.
"""

import math
from collections.abc import Callable

import attrs

from pgqueue.client.rescue import rescue
from pgqueue.model.work import Pulse
from pgqueue.store import Store, fleet
from pgqueue.store.flow import settle
from pgqueue.store.jobs import operate, timers
from pgqueue.store.jobs.timers import FIRST_KIND
from pgqueue.worker.lease.clock import LEAP
from pgqueue.worker.lease.heartbeat import Heartbeat
from pgqueue.worker.loop import Signal
from pgqueue.worker.maintenance.typos import LOOK_EVERY, QueueTypos
from pgqueue.worker.peers import Peers
from pgqueue.worker.settings import Settings

#: Seconds until the settler tries again what was locked. Most transactions are shorter.
SOON = 0.02
#: Seconds until a chore that failed is tried again, so that it cannot crowd out the others.
FAILED_RETRY = 0.5
#: Seconds from hearing of requests to cancel until those whose jobs no longer run are swept up.
SWEEP_AFTER = 0.2
#: Seconds that a worker leaves a due chore to each older worker, of whom it counts up to three.
STAGGER = 0.1


@attrs.define
class Chore:
    """``run`` returns how long until it is due again. Other threads may bring that forward."""

    run: Callable[[], float]
    due: float = 0.0
    requested: bool = False


class Chores:
    """Runs each chore when it is due, a bounded step at a time, so that none holds up another."""

    def __init__(self, monotonic: Callable[[], float], *chores: Chore) -> None:
        self._monotonic, self._chores = monotonic, chores
        self.signal = Signal()

    def request(self, chore: Chore) -> None:
        chore.requested = True
        self.signal.set()

    def step(self) -> float:
        failure = None
        for chore in self._chores:
            if chore.requested or self._monotonic() >= chore.due:
                chore.requested, chore.due = False, math.inf
                try:
                    delay = chore.run()
                except Exception as error:
                    failure, delay = error, FAILED_RETRY
                chore.due = min(chore.due, self._monotonic() + delay)
        if failure:
            raise failure
        return min(chore.due for chore in self._chores) - self._monotonic()


class Maintenance(Chores):
    """Rescues, promotes, settles and expires jobs. Each pulse says when those are next due."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        heartbeat: Heartbeat,
        peers: Peers,
        on_work: Callable[[], None],
        give_back_doubtful: Callable[[], None],
        typos: QueueTypos,
    ) -> None:
        self._store, self._heartbeat, self._lease = store, heartbeat, settings.lease
        self._batch, monotonic = settings.tunings.chore_batch, settings.tunings.monotonic
        self._on_work, self._give_back_doubtful = on_work, give_back_doubtful
        self._next_kind, self._leaps_back = FIRST_KIND, 0
        self._sweep_at, self._expects_more_posts = 0.0, False
        self._peers, self._acts_first_until = peers, -math.inf
        self._others_hear_in = settings.tunings.idle_pulse_every
        self._unsettled_since: int | None = None
        self._first_lease_end: int | None = 0
        self._next_timeout = math.inf
        self._jitter = min(1.0, settings.lease / 4)
        #: Whether the last pulse showed anything for ``catch_up``, which costs several writes.
        self.is_behind = False
        self._promoting = Chore(self._promote, math.inf)
        self._settling = Chore(self._settle, math.inf)
        self._cancelling = Chore(self._sweep_cancellations, math.inf)
        self._expiring = Chore(self._cancel_expired, math.inf)
        self._rewinding = Chore(self._rewind)
        super().__init__(
            monotonic,
            Chore(self._rescue),
            self._rewinding,
            self._promoting,
            self._settling,
            self._cancelling,
            self._expiring,
            Chore(typos.look, monotonic() + LOOK_EVERY),
        )

    def rescue_without_jitter(self) -> None:
        """For a drain, which would end before a job that was put off is due."""
        self._jitter = 0

    def hear(self, pulse: Pulse) -> None:
        self._first_lease_end = pulse.first_lease_end
        self._next_timeout = pulse.next_timeout or math.inf
        self._unsettled_since = (self._unsettled_since or pulse.now) if pulse.unsettled else None
        times = [
            (self._promoting, pulse.next_due),
            (self._expiring, pulse.next_expiry),
            (self._settling, min(self._unsettled_since or math.inf, self._next_timeout)),
        ]
        is_due = any(at is not None and at <= pulse.now for _, at in times)
        self.is_behind = is_due or pulse.unsettled or bool(pulse.cancelling)
        now = self._monotonic()
        wait = 0 if now < self._acts_first_until else STAGGER * min(self._peers.rank, 3)
        for chore, at in times:
            due = math.inf if at is None else now + max((at - pulse.now) / 1e6 + wait, 0)
            if due < chore.due - 0.001:
                chore.due = due
                self.signal.set()
            elif wait:  # another worker may have done it
                chore.due = due
        if pulse.cancelling and self._cancelling.due == math.inf:
            self._cancelling.due = now + SWEEP_AFTER
            self.signal.set()
        if self._heartbeat.clock.leaps_back != self._leaps_back:
            self._leaps_back = self._heartbeat.clock.leaps_back
            self.request(self._rewinding)

    def hear_of_posts(self, *, incomplete: bool = False) -> None:
        self._expects_more_posts |= incomplete
        self.request(self._settling)

    def hear_of_timers(self) -> None:
        """This worker has changed which timer is next. The others learn so at their next pulse."""
        self._acts_first_until = self._monotonic() + self._others_hear_in
        self._heartbeat.pulse_soon()

    def catch_up(self) -> bool:
        """Make available all that can be, and return whether that is all done."""
        operate.sweep_cancellations(self._store)
        while timers.cancel_expired(self._store, self._batch) == self._batch:
            pass
        while all(settled := settle.settle(self._store, self._batch)):
            pass
        while timers.promote(self._store, self._batch) == self._batch:
            pass
        return not settled.more

    def _promote(self) -> float:
        promoted = timers.promote(self._store, self._batch)
        if promoted == self._batch:
            self._next_kind = timers.promote_fairly(self._store, self._next_kind, self._batch)
            self._on_work()
            return 0
        if promoted:
            self._on_work()
            self.hear_of_timers()
        return math.inf

    def _settle(self) -> float:
        # A commit whose notice was left out may end just after this look, so look twice.
        look_again, self._expects_more_posts = self._expects_more_posts, False
        progressed, more = settle.settle(self._store, self._batch)
        # Under a flood, also settle the newest posts, so that they do not wait for all the rest.
        if progressed and more and (newest := settle.inbox_end(self._store) - self._batch) > 0:
            settle.settle(self._store, self._batch, newest)
        if progressed:
            self._on_work()
            if self._next_timeout <= self._heartbeat.clock.now():
                self.hear_of_timers()
        return 0 if more and progressed else SOON if more or look_again else math.inf

    def _sweep_cancellations(self) -> float:
        operate.sweep_cancellations(self._store)
        return math.inf

    def _cancel_expired(self) -> float:
        if self._heartbeat.clock.has_leapt_far:  # it would cancel jobs before their time
            return math.inf
        if cancelled := timers.cancel_expired(self._store, self._batch):
            self.request(self._settling)
        return 0 if cancelled == self._batch else math.inf

    def _rewind(self) -> float:
        """Mend stored times after a leap back, and at the start in case no worker saw that leap."""
        if self._leaps_back or timers.time_ahead(self._store) / 1e6 > LEAP:
            timers.rewind(self._store)
            self._on_work()
        # Once more later, for what was locked or had yet to commit.
        return math.inf if self._heartbeat.clock.is_steady else self._lease

    def _rescue(self) -> float:
        began = self._monotonic()
        cutoffs, first_end = self._heartbeat.detector.cutoffs(), self._first_lease_end
        is_overdue = first_end is not None and first_end <= self._heartbeat.clock.now()
        lost = is_overdue and fleet.declare_lost(self._store, **cutoffs._asdict())
        # The sweep finds jobs that were claimed just as their worker's row was removed.
        if lost or began >= self._sweep_at:
            if rescue(self._store, jitter=self._jitter):
                self._on_work()
            # With very many running jobs, sweeps take at most a twentieth of the time.
            self._sweep_at = began + max(self._lease / 2, 20 * (self._monotonic() - began))
        self._give_back_doubtful()
        return self._heartbeat.interval / 2
