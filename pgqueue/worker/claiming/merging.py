"""Puts a group's jobs in order when they are in several tracks, by looking into each lane."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from pgqueue.model.work import Position
from pgqueue.worker.claiming.lanes import Lane
from pgqueue.worker.claiming.plan import Level, Offer, Slot

#: How many times its even share of a turn a lane is read, since kinds are seldom equally common.
#: One that has more than this ends the claim early, and the next claim goes on from there.
DEPTH = 3


class Look(NamedTuple):
    """Where a turn is in its level, and how far to look into which of its lanes."""

    level: Level
    place: int
    lanes: list[Lane]
    depth: int
    #: The first job of the lanes that are not looked into.
    horizon: Position | None


def merge_kinds(
    offers: Sequence[Offer],
    tasks: int,
    peek: Callable[[list[tuple[Lane, int]]], list[tuple[int, int, int]]],
) -> list[Lane]:
    """Replace each list of lanes by the lane of each of its jobs. Returns those that are empty.

    ``peek`` gives the position of the first so many jobs of each lane, and the lane's index.
    """
    looks = list(_looks(offers, tasks))
    wanted = [(lane, look.depth) for look in looks for lane in look.lanes]
    if not wanted:
        return []
    found: dict[Lane, list[Position]] = defaultdict(list)
    for run_at, id, index in sorted(peek(wanted)):
        found[wanted[index][0]].append((run_at, id))
    for lane, positions in found.items():
        lane.position = positions[0]
    for look in looks:
        look.level.turns[look.place] = _earliest_first(look, found)
    return [lane for lane, _ in wanted if not found[lane]]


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
            yield Look(level, place, near, depth, far[0].position if far else None)


def _earliest_first(look: Look, found: dict[Lane, list[Position]]) -> list[Slot]:
    ends = [found[lane][-1] for lane in look.lanes if len(found[lane]) == look.depth]
    horizon = min([*ends, look.horizon] if look.horizon else ends, default=None)
    jobs = sorted((at, index) for index, lane in enumerate(look.lanes) for at in found[lane])
    slots: list[Slot] = [look.lanes[index] for at, index in jobs if not horizon or at <= horizon]
    return [*slots, None] if horizon else slots
