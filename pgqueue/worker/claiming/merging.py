"""Puts a group's jobs in order when they are in several tracks, by looking into each lane."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from pgqueue.model.work import Position
from pgqueue.worker.claiming.lanes import Lane
from pgqueue.worker.claiming.plan import Level, Offer, Slot

#: How many times its even share of a turn a lane is read, since kinds are seldom equally common.
#: One that has more than this ends the claim early, and the next claim goes on from there.
DEPTH = 3

Peek: TypeAlias = Callable[[list[tuple[Lane, int]]], list[tuple[int, int, int]]]


class Look(NamedTuple):
    """Where a turn is in its level, and how far to look into which of its lanes."""

    level: Level
    place: int
    lanes: list[Lane]
    #: How many jobs the turn may come to.
    share: int
    depth: int
    #: The first job of the lanes that are not looked into.
    horizon: Position | None


def merge_kinds(offers: Sequence[Offer], tasks: int, peek: Peek) -> list[Lane]:
    """Replace each list of lanes by the lane of each of its jobs. Returns those that are empty.

    ``peek`` gives the position of the first so many jobs of each lane, and the lane's index.
    """
    if not (looks := list(_looks(offers, tasks))):
        return []
    depths = {lane: look.depth for look in looks for lane in look.lanes}
    found = _find(depths, peek)
    # Among a dozen lanes, one that has nearly all the jobs would keep every claim tiny.
    deeper = {}
    for look in looks:
        slots = _earliest_first(look, found, depths)
        if len(slots) <= look.share // 2 and (lane := _cut_short(look, found, depths)):
            deeper[lane] = look.share + 1
        look.level.turns[look.place] = slots
    found, depths = found | _find(deeper, peek), depths | deeper
    for look in looks if deeper else ():
        look.level.turns[look.place] = _earliest_first(look, found, depths)
    return [lane for lane in depths if not found[lane]]


def _find(depths: Mapping[Lane, int], peek: Peek) -> dict[Lane, list[Position]]:
    wanted = list(depths.items())
    found: dict[Lane, list[Position]] = {lane: [] for lane in depths}
    for run_at, id, index in sorted(peek(wanted)) if wanted else ():
        found[wanted[index][0]].append((run_at, id))
    for lane, positions in found.items():
        lane.position = positions[0] if positions else lane.position
    return found


def _looks(offers: Sequence[Offer], tasks: int) -> Iterator[Look]:
    for level in (level for offer in offers for level in offer.levels):
        share = level.rounds or tasks // len(level.turns) + 1
        for place, turn in enumerate(level.turns):
            if isinstance(turn, Lane):
                continue
            lanes = sorted(filter(None, turn), key=attrgetter("position"))
            # A position may be too early, if the lane has had a turn since it was read.
            near, far = lanes[: 2 * share], lanes[2 * share :]
            depth = min(DEPTH * share // len(near), share) + 1
            yield Look(level, place, near, share, depth, far[0].position if far else None)


def _cut_short(
    look: Look, found: Mapping[Lane, list[Position]], depths: Mapping[Lane, int]
) -> Lane | None:
    """Of the lanes that may have more than was read, the one whose reading ended earliest."""
    full = (lane for lane in look.lanes if len(found[lane]) == depths[lane])
    return min(full, key=lambda lane: found[lane][-1], default=None)


def _earliest_first(
    look: Look, found: Mapping[Lane, list[Position]], depths: Mapping[Lane, int]
) -> list[Slot]:
    ends = [found[lane][-1]] if (lane := _cut_short(look, found, depths)) else []
    horizon = min([*ends, look.horizon] if look.horizon else ends, default=None)
    jobs = sorted((at, index) for index, lane in enumerate(look.lanes) for at in found[lane])
    slots: list[Slot] = [look.lanes[index] for at, index in jobs if not horizon or at <= horizon]
    return [*slots, None] if horizon else slots
