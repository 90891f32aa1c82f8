"""What a worker's own heartbeats say about the silence of others.

An overdue lease proves a death only if its worker could have renewed it. An outage, a leap of the
database's clock or a writer that hogs SQLite makes every lease overdue at once.
"""

import math
import time
from collections import deque
from typing import NamedTuple

from pgqueue.model.checks import MAX_ID, micros

#: Seconds. Clocks drift by far less between two pulses, so a larger change is a leap.
LEAP = 0.25
#: Seconds. A beat is slow once it takes this long and a twentieth of the lease: less may be the
#: fault of this process alone.
SLOW_BEAT = 0.5
#: A beat that got through at once counts for this many that had to fight for their turn.
QUICK_BEAT_WEIGHT = 8


class Testimony(NamedTuple):
    """The arguments of ``Store.declare_lost``."""

    silent_since: int
    sure_until: int


class Witness:
    """The heartbeat's thread tells it what happens. Times are the monotonic clock's."""

    def __init__(self, lease: float, interval: float) -> None:
        self._lease, self._interval = lease, interval
        self._slow = max(SLOW_BEAT, lease / 20)
        #: What to add to the monotonic clock to get the database's, at most and at least.
        self.clock_offset, self._least_offset = 0.0, math.inf
        self.leaps_back = 0
        self._leapt_at = self._stalled_at = self._beat_at = self._steady_since = -math.inf
        #: The latest chances that others had to beat: as many as most of a calm lease gives.
        self._chances: deque[float] = deque(maxlen=QUICK_BEAT_WEIGHT * int(0.8 * lease / interval))

    @property
    def trusts_clock(self) -> bool:
        """Whether the database's clock has kept pace with ours for a lease."""
        return time.monotonic() - self._leapt_at >= self._lease

    def saw_clock(self, began: float, database_now: int) -> None:
        """The database read its clock at some moment since ``began``."""
        now = time.monotonic()
        most, least = database_now / 1e6 - began, database_now / 1e6 - now
        seen_before = self._least_offset < math.inf
        back = seen_before and most < self._least_offset - LEAP
        if back or (seen_before and least > self.clock_offset + LEAP):
            self._leapt_at = now  # before the offset, which ``testify`` reads first
        self.clock_offset, self._least_offset = most, least
        self.leaps_back += back

    def saw_beat(self, began: float) -> None:
        now = time.monotonic()
        if now - self._beat_at > self._lease / 2 or self._steady_since == math.inf:
            self._steady_since = now
        if slow := now - began >= self._slow:
            self._stalled_at = now
        self._chances.extend([now] * (1 if slow else QUICK_BEAT_WEIGHT))
        self._beat_at = now

    def saw_beat_fail(self) -> None:
        self._steady_since, self._stalled_at = math.inf, time.monotonic()

    def testify(self) -> Testimony:
        offset, now, chances = self.clock_offset, time.monotonic(), self._chances
        first_chance = chances[0] if len(chances) == chances.maxlen else -math.inf
        waiting = now - self._beat_at > self._interval + self._slow
        if not waiting and self._stalled_at <= first_chance:
            silent_since = MAX_ID
        else:
            silent_since = micros(max(first_chance + offset, 0))
        steady = now - self._beat_at < self._lease / 2 and now - self._steady_since >= self._lease
        return Testimony(silent_since, micros(now + offset) if steady and self.trusts_clock else 0)
