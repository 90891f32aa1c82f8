"""Finds the earliest jobs among the lanes of several kinds."""

from bisect import bisect
from collections import Counter
from collections.abc import Callable
from operator import attrgetter, itemgetter

import attrs

from pgqueue.model.work import Position, Take
from pgqueue.store import Store
from pgqueue.worker.lanes import Lane

END: Position = (2**63, 0)
LEAST_LOOK = 64  # jobs, over all the lanes of a turn


@attrs.define(eq=False)
class Turn:
    """A group's part of a claim, and the most jobs that each of its lanes may give."""

    tasks: int = 0
    room: dict[Lane, int] = attrs.Factory(dict)


class Merger:
    def __init__(self, store: Store, on_empty: Callable[[Lane], None]) -> None:
        self._store, self._on_empty = store, on_empty
        #: Whether the last look found a lane other than it was remembered.
        self.learned = False

    def merge(self, turns: list[Turn]) -> dict[Turn, list[Lane]]:
        """For each turn, the lane of each of its jobs, earliest first."""
        self.learned = False
        if not turns:
            return {}
        horizons = dict.fromkeys(turns, END)  # past these, the order is unknown
        looks = [look for turn in turns for look in _looks(turn, horizons)]
        rows = sorted(self._store.peek([Take(lane.key, lane.position, n) for _, lane, n in looks]))
        indexes = list(map(itemgetter(2), rows))
        seen, last = Counter(indexes), dict(zip(indexes, rows, strict=True))
        first = dict(zip(reversed(indexes), reversed(rows), strict=True))
        for index, (turn, lane, depth) in enumerate(looks):
            if index not in first:
                self.learned = True
                self._on_empty(lane)
                continue
            if (head := first[index][:2]) != lane.position:
                self.learned, lane.position = True, head
            if seen[index] == depth and depth < turn.tasks and depth < turn.room[lane]:
                horizons[turn] = min(horizons[turn], last[index][:2])

        found = {turns[0]: rows}
        if len(turns) > 1:
            found = {turn: [] for turn in turns}
            for row in rows:
                found[looks[row[2]][0]].append(row)
        lanes, merged = [lane for _, lane, _ in looks], {}
        for turn, rows in found.items():
            known = bisect(rows, (*horizons[turn], len(looks)))
            order = list(map(itemgetter(2), rows[: min(known, turn.tasks)]))
            for index, taken in Counter(order).items():
                depth = looks[index][2]
                lanes[index].depth = 4 * depth if taken == depth else taken + taken // 4 + 2
            merged[turn] = list(map(lanes.__getitem__, order))
        return merged


def _looks(turn: Turn, horizons: dict[Turn, Position]) -> list[tuple[Turn, Lane, int]]:
    """Which of a turn's lanes to look into, and how deep."""
    tasks, room = turn.tasks, turn.room
    lanes = sorted(room, key=attrgetter("position"))
    near = lanes[: 2 * tasks + 8]
    if len(near) < len(lanes):
        horizons[turn] = lanes[len(near)].position
    least = max(tasks // len(near) + 2, LEAST_LOOK // len(near))
    return [(turn, lane, min(max(lane.depth, least), tasks, room[lane])) for lane in near]
