"""What a worker has read of one queue's lanes.

A *lane* is the available jobs of one queue, priority and group, earliest first. A *track* is all
the lanes of one queue, either for one kind or, if it is *mixed*, for all ordinary kinds at once.
A track may have millions of lanes, so they are read a page at a time, as their turns come.
"""

import sys
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

import attrs

from pgqueue.model.rules import Scope
from pgqueue.model.work import FEW_IN_A_LANE, LaneHead, Position, Take
from pgqueue.runtime.run import Binding
from pgqueue.worker.tunings import Tunings

#: A lane's priority and group. Lanes are read, and take their turns, in descending order.
Key: TypeAlias = tuple[int, str]
TOP: Key = (2**63 - 1, "")
BOTTOM: Key = (-(2**63), "")
#: The kinds and the queue whose limits apply to some jobs.
Scopes: TypeAlias = tuple[Scope, ...]
#: The lanes of one group, one from each track that has it.
Turn: TypeAlias = tuple["Lane", ...]

#: The size of a lane that was not counted to its end.
MANY = sys.maxsize
#: Lanes that are looked up at once, so that a small claim does not copy a long list.
STRIDE = 128
#: How far lanes are counted in a track of many priorities. A claim cannot go past a lane that was
#: not counted to its end, so this is the least that one brings.
FEW_IN_A_STEEP_TRACK = 128


@attrs.define(eq=False)
class Lane:
    track: "Track"
    key: Key
    #: No due job is before this.
    position: Position
    size: int
    #: How many jobs its last turn brought.
    taken: int = 0

    @property
    def queue(self) -> str:
        return self.track.queue

    @property
    def priority(self) -> int:
        return self.key[0]

    @property
    def group(self) -> str:
        return self.key[1]

    def take(self, jobs: int) -> Take:
        return (self.track.queue, self.track.kind or "", *self.key, *self.position, jobs)


class Track:
    def __init__(
        self,
        queue: str,
        binding: Binding | None,
        scopes: Scopes,
        read_page: Callable[["Track", Key], None],
        tunings: Tunings,
    ) -> None:
        """A mixed track has no ``binding``. ``read_page`` has it ``learn`` the page below a key."""
        self.queue, self._binding, self._read_page = queue, binding, read_page
        self.scopes, self._tunings = scopes, tunings
        self.kind = binding.kind if binding else None
        #: How many jobs make a chunk, or 0 if they are handled one by one.
        self.chunk_size = binding.route.chunking.size if binding and binding.route.chunking else 0
        #: Where the next survey goes on reading it again.
        self.reread_from = TOP
        #: The highest priority that the last survey found.
        self.top_priority: int | None = None
        #: How far its lanes are worth counting.
        self.count_to = FEW_IN_A_LANE
        self._lanes: dict[Key, Lane] = {}
        #: The keys of the lanes that may run, and of those that are put aside. Both are sorted.
        self._ready: list[Key] = []
        self.aside: list[Key] = []
        #: The bounds of the ranges that have been read: low, high, low, high and so on.
        self._read: list[Key] = []
        #: Whether it has had to drop lanes that were put aside, so that they may seem new.
        self._overflowed = False

    def __contains__(self, key: Key) -> bool:
        return key in self._lanes

    @property
    def needs_a_thread(self) -> bool:
        """Whether its jobs are claimed only for a thread that is free."""
        if (binding := self._binding) is None:
            return False
        return bool(self.chunk_size or binding.pace.slow or binding.route.at_most_once)

    @property
    def may_have_jobs(self) -> bool:
        return bool(self._ready) or self._read != [BOTTOM, TOP]

    def in_turn(self, last_served: Mapping[int, str]) -> Iterator[Lane]:
        """Its lanes by priority. Each priority goes round from the group that was served last."""
        below = TOP
        while first := next(self._between(BOTTOM, below, stride=1), None):
            priority = first.key[0]
            floor, ceiling = (priority, ""), (priority + 1, "")
            cursor = (priority, last_served[priority]) if priority in last_served else floor
            yield from self._between(floor, cursor)
            yield from self._between(cursor, ceiling)
            below = floor

    def ready(self, key: Key) -> Lane | None:
        return self._lanes[key] if _holds(self._ready, key) else None

    def learn(
        self, low: Key, high: Key, heads: Sequence[LaneHead], counted_to: int = FEW_IN_A_LANE
    ) -> None:
        """These are all the lanes from ``low`` up to, but not including, ``high``."""
        priorities = len({priority for (priority, _), _, _ in heads})
        steep = priorities > FEW_IN_A_LANE and len(heads) < FEW_IN_A_LANE * priorities
        self.count_to = FEW_IN_A_STEEP_TRACK if steep else FEW_IN_A_LANE
        heads = sorted(heads)
        unknown = [head.key not in self._lanes for head in heads]
        if len(self._ready) > self._tunings.most_ready:
            self._forget(self._ready, BOTTOM, TOP)
            self._read = []
        if len(self.aside) > self._tunings.most_held:
            self._forget(self.aside, BOTTOM, TOP)
            self._overflowed = True
        elif (low, high) == (BOTTOM, TOP):
            self._overflowed = False
        was_ready = self._forget(self._ready, low, high)
        was_aside = self._forget(self.aside, low, high)
        ready: list[Key] = []
        aside: list[Key] = []
        for key, position, size in heads:
            taken = was_ready[key].taken if key in was_ready else 0
            self._lanes[key] = Lane(self, key, position, size if size < counted_to else MANY, taken)
            (aside if key in was_aside else ready).append(key)
        for keys, new in ((self._ready, ready), (self.aside, aside)):
            place = bisect_left(keys, low)
            keys[place:place] = new
        self._mark(low, high, read=True)
        # A page that ends among new lanes may be the start of a flood of them. What was read just
        # below it is then out of date, and lower priorities must not go ahead of the rest.
        flood = unknown and (unknown[0] or 2 * sum(unknown) > len(unknown))
        if flood and self._has_read(low) and not self._overflowed:
            self._mark(max(_below(self._ready, low), _below(self.aside, low)), low, read=False)

    def read_below(self, key: Key) -> Key:
        """Where the next range that has been read begins, going down from here and then round."""
        place = bisect_left(self._read, key)
        return key if place % 2 else self._read[place - 1] if place else TOP

    def add(self, key: Key, position: Position) -> None:
        """There may be jobs in this lane, from this position on."""
        if lane := self._lanes.get(key):
            lane.position, lane.size = min(lane.position, position), MANY
        else:
            self._lanes[key] = Lane(self, key, position, MANY)
            insort(self._ready, key)

    def remove(self, key: Key) -> None:
        if _discard(self._ready, key):
            del self._lanes[key]

    def put_aside(self, lane: Lane) -> None:
        """Also one forgotten since it was lined up, or it would be lined up for ever."""
        if _discard(self._ready, lane.key) or lane.key not in self._lanes:
            self._lanes[lane.key] = lane
            insort(self.aside, lane.key)

    def bring_back(self, key: Key) -> None:
        if _discard(self.aside, key):
            insort(self._ready, key)

    def _between(self, low: Key, high: Key, stride: int = STRIDE) -> Iterator[Lane]:
        """The ready lanes from just below ``high`` down to ``low``. It reads any that it lacks."""
        while high > low:
            if not self._has_read(high):
                self._read_page(self, high)
            read_to = max(low, self._read[bisect_left(self._read, high) - 1])
            stop = bisect_left(self._ready, high)
            keys = self._ready[max(bisect_left(self._ready, read_to), stop - stride) : stop]
            high = keys[0] if len(keys) == stride else read_to
            yield from [self._lanes[key] for key in reversed(keys)]

    def _has_read(self, below: Key) -> bool:
        return bisect_left(self._read, below) % 2 == 1

    def _mark(self, low: Key, high: Key, *, read: bool) -> None:
        """An end of the range becomes a bound only where it meets a range of the other sort."""
        start, stop = bisect_left(self._read, low), bisect_right(self._read, high)
        self._read[start:stop] = [low] * (start % 2 != read) + [high] * (stop % 2 != read)

    def _forget(self, keys: list[Key], low: Key, high: Key) -> dict[Key, Lane]:
        span = slice(bisect_left(keys, low), bisect_left(keys, high))
        forgotten = {key: self._lanes.pop(key) for key in keys[span]}
        del keys[span]
        return forgotten


def _below(keys: list[Key], key: Key) -> Key:
    place = bisect_left(keys, key)
    return keys[place - 1] if place else BOTTOM


def _holds(keys: list[Key], key: Key) -> bool:
    place = bisect_left(keys, key)
    return place < len(keys) and keys[place] == key


def _discard(keys: list[Key], key: Key) -> bool:
    start, stop = bisect_left(keys, key), bisect_right(keys, key)
    del keys[start:stop]
    return start < stop
