"""Keeps the lanes of held groups out of the way until their time or their slot comes."""

import heapq
import math
from collections import defaultdict

from pgqueue.worker.claiming.lanes import Lane, Track


class Aside:
    """Times are by the monotonic clock. A lane that comes back too soon is only put aside again."""

    def __init__(self) -> None:
        self._lanes: dict[str, set[tuple[Track, int]]] = defaultdict(set)
        self._wakes: list[tuple[float, str]] = []
        self._wake_of: dict[str, float] = {}

    @property
    def next_wake(self) -> float:
        return self._wakes[0][0] if self._wakes else math.inf

    def put(self, lane: Lane, until: float) -> None:
        priority, group = lane.key
        lane.track.put_aside(lane)
        self._lanes[group].add((lane.track, priority))
        self.wake_by(group, until)

    def wake_by(self, group: str, until: float) -> None:
        if group in self._lanes and until < self._wake_of.get(group, math.inf):
            self._wake_of[group] = until
            heapq.heappush(self._wakes, (until, group))

    def bring_back(self, group: str) -> None:
        self._wake_of.pop(group, None)
        for track, priority in self._lanes.pop(group, ()):
            track.bring_back((priority, group))

    def wake(self, now: float) -> None:
        while self._wakes and self._wakes[0][0] <= now:
            until, group = heapq.heappop(self._wakes)
            if self._wake_of.get(group) == until:
                self.bring_back(group)
