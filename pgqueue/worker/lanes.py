"""The worker's map of where the due jobs are.

A survey reads every lane from its start. On a healthy table that is cheap, and comes before every
claim, unless claims come milliseconds apart. With thousands of lanes, or a held snapshot that keeps
dead index entries, it is not; then it gets a small share of the time, and claims go on from the
positions remembered here.
"""

import sys
import time
from collections.abc import Callable, Iterable

import attrs

from pgqueue.model.work import MANY, ClaimedRow, LaneKey, Notice, Position
from pgqueue.mux.run import Binding
from pgqueue.store import Store

CHEAP = 0.002
COST_PER_LANE = 0.000_1
REST = 20  # times its own cost, between two surveys that can wait
MAX_LANES = 20_000  # per queue and survey
FLOOD = 200  # jobs from one lane in one claim
REMEMBERED = 64
TRAIL = 200_000  # microseconds to look back, for transactions that commit out of order
UNKNOWN = sys.maxsize


@attrs.define(eq=False)
class Lane:
    key: LaneKey
    handling: Binding
    #: No due job is before this.
    position: Position
    size: int
    #: How far to look into it when it is merged with other kinds.
    depth: int = 0


#: The groups of one queue and priority, in the order of their turns, each with its lanes by kind.
Level = dict[str, dict[str, Lane]]


class Lanes:
    def __init__(self, store: Store, handling_of: Callable[[LaneKey], Binding | None]) -> None:
        """``handling_of`` gives nothing for a lane that this worker is to leave alone."""
        self._store, self._handling_of = store, handling_of
        self.queues: dict[str, dict[int, Level]] = {}
        self._lanes: dict[LaneKey, Lane] = {}
        self._emptied: dict[LaneKey, Position] = {}
        self._last_turn: dict[str, tuple[int, str]] = {}
        self._resume: dict[str, LaneKey] = {}
        self._cost = self._rested_at = 0.0
        self._healthy, self._used, self._flooded = True, False, False

    def __bool__(self) -> bool:
        return bool(self._lanes)

    @property
    def partial(self) -> bool:
        """Whether some queue has more lanes than the last survey covered."""
        return bool(self._resume)

    def refresh(self, queues: list[str] | None, *, force: bool, busy: bool) -> None:
        """``busy`` means that jobs are running, and that nothing hints at a new lane."""
        if self._cost < CHEAP:
            # In a flood, even a cheap survey walks all that was claimed since the last vacuum.
            worthwhile = not (self._flooded or (busy and self._lanes))
        else:
            worthwhile = not self._lanes and self._used and self._healthy
        if force or worthwhile or time.monotonic() >= self._rested_at:
            self._survey(queues)
        elif not self._lanes:
            for key, position in list(self._emptied.items()):
                self._add(key, position, UNKNOWN)

    def hear(self, notice: Notice) -> None:
        if (key := notice.lane) is not None:
            known = self._lanes.get(key)
            since = (notice.since, 0)
            earlier = known.position if known else self._emptied.get(key, (notice.since - TRAIL, 0))
            self._add(key, min(since, earlier), UNKNOWN)

    def advance(self, lane: Lane, last: ClaimedRow, jobs: int) -> None:
        """Move past the jobs that were claimed, and end their group's turn."""
        lane.position, lane.size = (last[0], last[1] + 1), lane.size - jobs
        self._used, self._flooded = True, jobs >= FLOOD
        queue, priority, group, _ = lane.key
        level = self.queues[queue][priority]
        level[group] = level.pop(group)
        self._last_turn[queue] = priority, group

    def empty(self, lane: Lane, now: int) -> None:
        self._remove(lane)
        self._emptied[lane.key] = min(lane.position, (now - TRAIL, 0))
        if len(self._emptied) > REMEMBERED:
            del self._emptied[next(iter(self._emptied))]

    def drop(self, keys: Iterable[LaneKey]) -> None:
        for key in keys:
            if lane := self._lanes.get(key):
                self._remove(lane)

    def clear(self) -> None:
        self.queues, self._lanes, self._rested_at = {}, {}, 0.0

    def _survey(self, queues: list[str] | None) -> None:
        began = time.monotonic()
        heads = self._store.lanes(queues, self._resume, MAX_LANES)
        resumed, self._resume = self._resume, {}
        found: dict[str, list[LaneKey]] = {}
        for key, position, size in heads:
            found.setdefault(key.queue, []).append(key)
            self._add(key, position, size if size < MANY else UNKNOWN)
        for key in self._lanes.keys() - {head.key for head in heads}:
            self._remove(self._lanes[key])
        for queue, keys in found.items():
            # Go on from here next time, unless that would reach below work that is still there.
            top = max(self.queues.get(queue, {keys[-1].priority: {}}))
            if len(keys) == MAX_LANES and top == keys[-1].priority:
                self._resume[queue] = keys[-1]
        ended = time.monotonic()
        # One slow reading may be a busy interpreter, so the estimate rises by steps.
        self._cost = min(ended - began, 4 * self._cost + CHEAP / 2)
        self._healthy = self._cost < CHEAP + COST_PER_LANE * len(heads)
        self._rested_at, self._flooded = ended + REST * self._cost, False
        self._used = bool(resumed) and not self._lanes
        if resumed.keys() - found.keys():  # it had reached the end, so begin again
            self._survey(queues)

    def _add(self, key: LaneKey, position: Position, size: int) -> None:
        if lane := self._lanes.get(key):
            lane.position, lane.size = position, size
        elif handling := self._handling_of(key):
            self._emptied.pop(key, None)
            lane = self._lanes[key] = Lane(key, handling, position, size)
            level = self.queues.setdefault(key.queue, {}).setdefault(key.priority, {})
            if key.group not in level and level:
                # A newcomer goes last, but before the group that has just had its turn.
                last = next(reversed(level))
                if self._last_turn.get(key.queue) == (key.priority, last):
                    level[key.group], level[last] = {}, level.pop(last)
            level.setdefault(key.group, {})[key.kind] = lane

    def _remove(self, lane: Lane) -> None:
        queue, priority, group, kind = lane.key
        levels = self.queues[queue]
        del self._lanes[lane.key], levels[priority][group][kind]
        if not levels[priority][group]:
            del levels[priority][group]
            if not levels[priority]:
                del levels[priority]
                if not levels:
                    del self.queues[queue]
                    self._last_turn.pop(queue, None)
