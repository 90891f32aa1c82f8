"""Keeps jobs that cannot run out of the line, until their time or their slot comes."""

import heapq
import math
from collections import defaultdict
from itertools import count

from pgqueue.worker.claiming.lanes import Lane, Scopes, Track

#: A group that is held back, or limits that are full.
Cause = str | Scopes


class Aside:
    """Times are by the monotonic clock. What comes back too soon is only put aside again."""

    def __init__(self) -> None:
        #: The tracks under these limits have no room.
        self.full: set[Scopes] = set()
        self._lanes: dict[Cause, set[tuple[Track, int]]] = defaultdict(set)
        self._until: dict[Cause, float] = {}
        self._wakes: list[tuple[float, int, Cause]] = []
        self._numbers = count()

    @property
    def next_wake(self) -> float:
        return self._wakes[0][0] if self._wakes else math.inf

    def put(self, lane: Lane, until: float) -> None:
        lane.track.put_aside(lane)
        self._lanes[lane.group].add((lane.track, lane.priority))
        self.wake_by(lane.group, until)

    def put_limits(self, scopes: Scopes, until: float) -> None:
        self.full.add(scopes)
        self.wake_by(scopes, until)

    def wake_by(self, cause: Cause, until: float) -> None:
        is_aside = cause in self._lanes or cause in self.full
        if is_aside and until < self._until.get(cause, math.inf):
            self._until[cause] = until
            heapq.heappush(self._wakes, (until, next(self._numbers), cause))

    def bring_back(self, *causes: Cause) -> None:
        for cause in causes:
            self._until.pop(cause, None)
            if isinstance(cause, str):
                for track, priority in self._lanes.pop(cause, ()):
                    track.bring_back((priority, cause))
            else:
                self.full.discard(cause)

    def wake(self, now: float) -> None:
        while self._wakes:
            until, _, cause = self._wakes[0]
            if self._until.get(cause) == until:
                if until > now:
                    return
                self.bring_back(cause)
            heapq.heappop(self._wakes)
