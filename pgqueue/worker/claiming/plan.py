"""Decides which jobs to claim, and in what order they start. It reads no clock and no database.

Queues share by weight, or go in order. Within a queue the highest priority goes first, its groups
take turns, and within a group the earliest job goes first. That makes one line of *slots*, each
for a job or a chunk of some lane. The plan is the start of that line.
"""

import heapq
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress, count, islice, repeat, takewhile
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

from pgqueue.worker.claiming.lanes import Lane

#: ``None`` stands where the line has not been read any further, so that nothing may go past it.
Slot: TypeAlias = Lane | None
#: One group's jobs: all from one lane, or else listed, earliest first.
Turn: TypeAlias = Lane | Sequence[Slot]

_ENDED = object()


class Demand(NamedTuple):
    """What the pool can take. It is counted in tasks: a job, or a whole chunk."""

    tasks: int
    #: How many of them would start at once.
    free: int
    #: What is left of each queue's thread cap.
    caps: Mapping[str, int] = {}
    #: How many jobs the next chunk of a queue and kind has already.
    gathered: Mapping[tuple[str, str | None], int] = {}


class Level(NamedTuple):
    """The groups of one priority, in the order of their turns."""

    turns: list[Turn]
    #: If other groups follow that were not read, how many turns these get before them.
    rounds: int | None = None


class Offer(NamedTuple):
    """The front of one queue."""

    queue: str
    levels: list[Level]
    #: Whether the queue has nothing beyond these levels.
    whole: bool = True
    #: How many jobs it has had, over its weight. The queue that has had least goes first.
    served: float = 0.0
    #: Under strict order there is none, and a queue is emptied before the next one starts.
    weight: float | None = None


class Room(NamedTuple):
    """How many more jobs the limits allow."""

    #: For each lane under a limit, the buckets that count its jobs.
    buckets: Mapping[Lane, Sequence[Hashable]] = {}
    left: Mapping[Hashable, int] = {}


class Plan(NamedTuple):
    #: The lane of each task, in running order.
    order: list[Lane]
    #: How many jobs to take from each lane.
    jobs: Mapping[Lane, int]
    #: Whether it ended at a job that needs a free thread.
    waits_for_a_thread: bool = False


def plan(offers: Sequence[Offer], demand: Demand, room: Room) -> Plan:
    allowed = {
        lane: min(map(room.left.__getitem__, buckets)) for lane, buckets in room.buckets.items()
    }
    line = takewhile(bool, _among_queues(offers, demand, allowed))
    order: list[Lane] = list(islice(line, demand.tasks))  # type: ignore[arg-type]
    jobs = Counter(order)
    if allowed or any(track.needs_a_thread for track in {lane.track for lane in jobs}):
        return _admit(order, demand, room)
    return Plan(order, jobs)


def _among_queues(
    offers: Sequence[Offer], demand: Demand, allowed: Mapping[Lane, int]
) -> Iterator[Slot]:
    lines = [
        islice(_of_queue(offer, demand.tasks, allowed), demand.caps.get(offer.queue))
        for offer in offers
    ]
    if len(offers) < 2 or offers[0].weight is None:
        return chain.from_iterable(lines)
    timed = (
        zip(count(offer.served, 1 / (offer.weight or 1)), repeat(rank), line)
        for rank, (offer, line) in enumerate(zip(offers, lines, strict=True))
    )
    return map(itemgetter(2), heapq.merge(*timed))


def _of_queue(offer: Offer, tasks: int, allowed: Mapping[Lane, int]) -> Iterator[Slot]:
    rounds = (
        round
        for level in offer.levels
        for round in _in_rounds([_of_turn(t, tasks, allowed) for t in level.turns], level.rounds)
    )
    return chain(chain.from_iterable(rounds), () if offer.whole else [None])


def _of_turn(turn: Turn, tasks: int, allowed: Mapping[Lane, int]) -> Iterator[Slot]:
    if isinstance(turn, Lane):
        return repeat(turn, min(turn.size, allowed.get(turn, tasks)))
    return (lane for lane in turn if lane is None or allowed.get(lane, 1))


def _in_rounds(turns: list[Iterator[Slot]], rounds: int | None) -> Iterator[Iterable[Slot]]:
    """One slot of each turn, again and again."""
    for _ in islice(count(), rounds):
        if len(turns) == 1 and rounds is None:
            yield turns[0]
            return
        slots: list[Any] = list(map(next, turns, repeat(_ENDED)))
        going_on = [slot is not _ENDED for slot in slots]
        if not (turns := list(compress(turns, going_on))):
            return
        yield compress(slots, going_on)


def _admit(slots: list[Lane], demand: Demand, room: Room) -> Plan:
    """Cut the line at the first job that lacks room or a thread, so that it keeps its place."""
    order: list[Lane] = []
    jobs: dict[Lane, int] = {}
    left, gathered = dict(room.left), dict(demand.gathered)
    for lane in slots:
        track, taken, wanted = lane.track, jobs.get(lane, 0), 1
        if len(order) >= demand.free and track.needs_a_thread:
            return Plan(order, jobs, waits_for_a_thread=True)
        if track.chunk_size:
            missing = track.chunk_size - gathered.pop((track.queue, track.kind), 0)
            if (wanted := min(max(missing, 1), lane.size - taken)) <= 0:
                continue
        if buckets := room.buckets.get(lane):
            if not (wanted := min(wanted, *map(left.__getitem__, buckets))):
                break
            for bucket in buckets:
                left[bucket] -= wanted
        order.append(lane)
        jobs[lane] = taken + wanted
    return Plan(order, jobs)
