"""What a worker knows of the database's clock between two readings of it."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from pgqueue.model.checks import micros

#: Seconds. Clocks drift by far less between two pulses, so a larger change is a leap.
LEAP = 0.25


class _Leap(NamedTuple):
    seen_at: float
    offset_before: float


class DatabaseClock:
    """An offset is what to add to the monotonic clock to get the database's, in seconds.

    A reading is taken at some moment during a round trip, so it gives only bounds on the offset.
    """

    def __init__(self, lease: float, monotonic: Callable[[], float]) -> None:
        self._lease, self._monotonic = lease, monotonic
        self.most_offset = self._least_offset = 0.0
        self.leaps_back = self.leaps_ahead = 0
        self._leaps: tuple[_Leap, ...] = ()
        self._was_read, self._reading = False, threading.Lock()

    @property
    def is_steady(self) -> bool:
        """Whether it has kept pace with ours for a lease."""
        return not self._recent_leaps()

    @property
    def has_leapt_far(self) -> bool:
        """Whether it has just gained more than a lease. Some clocks take small steps all day."""
        gains = (self.most_offset - leap.offset_before for leap in self._recent_leaps())
        return any(gain > self._lease for gain in gains)

    def now(self) -> int:
        """Never ahead of the database, so that nothing is thought due before it is."""
        return micros(self._monotonic() + self._least_offset)

    def now_without_leaps(self) -> int:
        """The time, less any leap ahead within the last lease, and any that is yet to be seen."""
        offset = self.most_offset
        before = [leap.offset_before for leap in self._recent_leaps()]
        return micros(self._monotonic() + min([offset, *before]))

    def monotonic_at(self, database_time: float) -> float:
        """When ``now`` will reach this time."""
        return database_time / 1e6 - self._least_offset

    def is_leap_ahead(self, reading: int) -> bool:
        return reading / 1e6 - self._monotonic() > self.most_offset + LEAP

    def saw(self, reading: int, began: float) -> None:
        """The database read its clock at some moment since ``began``."""
        with self._reading:
            now, ahead = self._monotonic(), False
            most, least = reading / 1e6 - began, reading / 1e6 - now
            if self._was_read:
                back, ahead = most < self._least_offset - LEAP, self.is_leap_ahead(reading)
                if back or ahead:
                    # Before the offset, which ``now_without_leaps`` reads first.
                    self._leaps = (*self._recent_leaps(), _Leap(now, self.most_offset))
                self.leaps_back += back
                if self._least_offset <= most:  # a slow round trip does not turn ``now`` back
                    least = max(least, self._least_offset)
            self.most_offset, self._least_offset, self._was_read = most, least, True
            self.leaps_ahead += ahead  # last, so that whoever sees it has the new offset

    def _recent_leaps(self) -> list[_Leap]:
        since = self._monotonic() - self._lease
        return [leap for leap in self._leaps if leap.seen_at > since]
