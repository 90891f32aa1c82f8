"""Makes a rate hold for the moment at which each handler starts, not just for its claim.

A job counts against its rate from its claim until one window after its start. The claim records
that for a start within a short *lag*. A job that is later has the record extended before it starts.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterable

from pgqueue.model.checks import micros
from pgqueue.model.work import Start
from pgqueue.store import Store
from pgqueue.store.jobs.claim import LimitedClaim, extend_starts, take_back_starts
from pgqueue.worker.claiming.lanes import Lane
from pgqueue.worker.claiming.room import Room

#: Seconds from a claim to the start of a job that has a free thread, on a worker that is not busy.
USUAL_LAG = 0.025
#: Seconds that are allowed at most, so that one very late job does not slow every rate for long.
LONGEST_LAG = 1.0
#: Seconds of the lag that are kept for the way from the last check to the handler's first line.
MARGIN = 0.01
#: Starts within this part of a window share a stored row.
SLOTS_IN_A_WINDOW = 1_000


class Lag:
    """How late jobs have been starting. CPU-bound neighbours or large args make it longer."""

    def __init__(self) -> None:
        self._seconds = USUAL_LAG

    def expect(self) -> float:
        self._seconds = max(USUAL_LAG, 0.9 * self._seconds)
        return self._seconds

    def exceeded(self, seconds: float) -> float:
        self._seconds = min(max(self._seconds, 2 * seconds), LONGEST_LAG)
        return self._seconds


class Permit:
    """The starts that one claim has recorded."""

    def __init__(self, store: Store, lag: Lag, room: Room, database_now: int) -> None:
        self._store, self._lag, self._room, self._database_now = store, lag, room, database_now
        self._recorded: Counter[Start] = Counter()
        self._recorded_at = self._start_by = 0.0
        self._extending = threading.Lock()

    @property
    def window(self) -> float:
        """Seconds by which a job can be late before its record lapses."""
        return min(start.window for start in self._recorded) / 1e6

    def record(self, claim: LimitedClaim, lanes: Iterable[Lane], waits: float) -> None:
        """Count a job of each of these lanes, which may have to wait so many seconds."""
        self._recorded = self._count(lanes)
        self._recorded_at, lag = time.monotonic(), self._lag.expect() + waits
        self._start_by = self._recorded_at + lag - MARGIN
        claim.record_starts(self._recorded, micros(lag))

    def admit(self) -> bool:
        """Whether a job may start now. Not if its record has lapsed: others may have the room."""
        while time.monotonic() > self._start_by:
            with self._extending:
                if (now := time.monotonic()) > self._start_by and not self._extend(now):
                    return False
        return True

    def take_back(self, lanes: Iterable[Lane]) -> None:
        """A job of each of these lanes will not start after all."""
        take_back_starts(self._store, self._count(lanes))

    def _extend(self, now: float) -> bool:
        lag = self._lag.exceeded(now - self._recorded_at + MARGIN)
        lapses_at = self._start_by + self.window
        if now < lapses_at:
            extend_starts(self._store, self._recorded, micros(lag))
        if time.monotonic() >= lapses_at:
            return False
        self._recorded_at, self._start_by = now, now + lag - MARGIN
        return True

    def _count(self, lanes: Iterable[Lane]) -> Counter[Start]:
        used, starts = self._room.count(lanes), Counter[Start]()
        for bucket in filter(used.__contains__, self._room.rates):
            window = micros(self._room.rates[bucket].window)
            slot = self._database_now // (window // SLOTS_IN_A_WINDOW + 1)
            starts[Start(bucket, slot, window)] = used[bucket]
        return starts
