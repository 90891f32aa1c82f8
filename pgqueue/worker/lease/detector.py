"""Decides when another worker's silence means that it has died, by this worker's own heartbeats.

An overdue lease proves a death only if its worker could have renewed it. An outage, a leap of the
database's clock or a writer that hogs SQLite makes every lease overdue at once.
"""

import math
from collections import deque
from typing import NamedTuple

from pgqueue.model.checks import MAX_ID, micros
from pgqueue.worker.lease.clock import DatabaseClock
from pgqueue.worker.tunings import Tunings

#: A beat that got through at once counts for this many that had to fight for their turn.
QUICK_BEAT_WEIGHT = 8


class Cutoffs(NamedTuple):
    """The arguments of ``fleet.declare_lost``, by the database's clock."""

    #: A lease that ended before this is overdue.
    now: int
    #: Only a worker whose last heartbeat came before this can be lost.
    silent_since: int
    #: A worker whose lease ended after this is lost at once. Any other gets time to beat again.
    sure_since: int


class FailureDetector:
    """The heartbeat's thread tells it what happens. Times are the monotonic clock's."""

    def __init__(
        self, clock: DatabaseClock, lease: float, interval: float, tunings: Tunings
    ) -> None:
        self._clock, self._lease, self._interval = clock, lease, interval
        self._monotonic, self._slow = tunings.monotonic, max(tunings.slow_beat, lease / 20)
        self._stalled_at = self._beat_at = self._steady_since = -math.inf
        #: When our latest beats got through, as others' could have. It spans most of a lease.
        self._chances: deque[float] = deque(maxlen=QUICK_BEAT_WEIGHT * int(0.8 * lease / interval))
        #: By the database's clock: it has already judged the leases that ran out before this.
        self._judged_until = 0

    def saw_beat(self, began: float) -> None:
        now = self._monotonic()
        if now - self._beat_at > self._lease / 2 or self._steady_since == math.inf:
            self._steady_since = now
        if slow := now - began >= self._slow:
            self._stalled_at = now
        self._chances.extend([now] * (1 if slow else QUICK_BEAT_WEIGHT))
        self._beat_at = now

    def saw_beat_fail(self) -> None:
        self._steady_since, self._stalled_at = math.inf, self._monotonic()

    def cutoffs(self) -> Cutoffs:
        """Which overdue workers may be declared lost now."""
        now, silent_since = self._clock.now_without_leaps(), self._silent_since()
        if not self._has_beaten_for_a_lease():
            return Cutoffs(now, silent_since, sure_since=MAX_ID)
        # A lease that turns up long overdue was renewed while the clock was briefly behind.
        sure_since = self._judged_until
        if silent_since == MAX_ID:
            self._judged_until = now - micros(self._slow)  # a slow pulse puts ``now`` ahead
        return Cutoffs(now, silent_since, sure_since)

    def _has_beaten_for_a_lease(self) -> bool:
        now = self._monotonic()
        return now - self._beat_at < self._lease / 2 and now - self._steady_since >= self._lease

    def _silent_since(self) -> int:
        """If its own beats have stalled lately, only a worker that missed every chance counts."""
        chances = self._chances
        first_chance = chances[0] if len(chances) == chances.maxlen else -math.inf
        waiting = self._monotonic() - self._beat_at > self._interval + self._slow
        if not waiting and self._stalled_at <= first_chance:
            return MAX_ID
        return micros(max(first_chance + self._clock.most_offset, 0))
