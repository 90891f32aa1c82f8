"""Puts a group's jobs in order when they are in several tracks, by looking into each lane."""

from collections import Counter
from collections.abc import Callable, Mapping
from itertools import chain
from operator import attrgetter, itemgetter

from pgqueue.model.work import Position
from pgqueue.worker.claiming.lanes import Lane, Turn

#: How many times its even share of a group's jobs a lane is read, since kinds are seldom equally
#: common. One that has more ends the line early, and is read deeper for the next.
DEPTH = 3

Positions = Mapping[Lane, list[Position]]


def merge_kinds(line: list[Turn], peek: Callable[[dict[Lane, int]], Positions]) -> list[Lane]:
    """The lane that has the job for each turn. ``peek`` finds the first so many jobs of lanes."""
    if len(lanes := list(chain.from_iterable(line))) == len(line):
        return lanes
    shared = {turn: jobs for turn, jobs in Counter(line).items() if len(turn) > 1}
    depths = dict(chain.from_iterable(_depths(*each) for each in shared.items()))
    found = peek(depths)
    left = {turn: _latest_first(turn, depths, found) for turn in shared}
    lanes = []
    for turn in line:
        if len(turn) == 1:
            lanes.append(turn[0])
        elif jobs := left[turn]:
            if (lane := jobs.pop()) is None:
                break
            lanes.append(lane)
    return lanes


def _depths(turn: Turn, jobs: int) -> list[tuple[Lane, int]]:
    """How far to look into which of a group's lanes, for its first so many jobs."""
    # A position may be too early, if the lane has had a turn since it was read.
    near = sorted(turn, key=attrgetter("position"))[: 2 * jobs]
    share = DEPTH * jobs // (sum(lane.size > jobs for lane in near) or 1) + 1
    return [(lane, min(share + 2 * lane.taken, jobs)) for lane in near]


def _latest_first(turn: Turn, depths: Mapping[Lane, int], found: Positions) -> list[Lane | None]:
    """The lane of each job that was found, and ``None`` where a lane may have one that was not."""
    jobs: list[tuple[Position, Lane | None]] = [
        (position, lane) for lane in turn for position in found.get(lane, ())
    ]
    for lane in turn:
        if lane not in depths:
            jobs.append((lane.position, None))
        elif len(found[lane]) == depths[lane]:
            jobs.append((found[lane][-1], None))
    jobs.sort(key=itemgetter(0))
    return [lane for _, lane in reversed(jobs)]
