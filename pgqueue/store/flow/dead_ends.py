"""Finds what keeps pending jobs waiting until an operator acts: dead jobs, and cycles."""

from collections import defaultdict
from collections.abc import Collection
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from pgqueue.drivers.session import Mode, Session
from pgqueue.model.batches import batches
from pgqueue.store import Store
from pgqueue.store.flow.dependants import sequence_heads

#: How many pending jobs ``held_back`` looks at, so that it is quick however many there are.
EXAMINED = 100_000
#: Jobs that one statement asks about.
BATCH = 2_000
#: The most cycles that one search names. Each takes a pass over all that it has read.
MAX_CYCLES = 10


class Dependency(NamedTuple):
    """One job cannot go on until another has."""

    waiter: int
    awaited: int
    #: Whether the awaited job is dead, and so must be retried or cancelled.
    is_dead: bool


class DeadEnds(NamedTuple):
    #: The dead jobs that are waited for, each with a job that waits for it.
    dead: dict[int, int]
    #: In each, a job waits for the next, and the last for the first.
    cycles: list[list[int]]


def held_back(store: Store) -> list[int]:
    """The oldest jobs that wait for other jobs. A job that is stuck becomes one of them in time."""
    return store.column(Mode.REPORT, "held_back", examined=EXAMINED, limit=BATCH)


def jobs_ahead(store: Store, id: int, limit: int) -> list[int]:
    """Some of the jobs that this one waits for directly."""
    with store.session(Mode.READ) as session:
        return [each.awaited for each in _dependencies(session, [id], limit)]


def dead_ends(store: Store, ids: Collection[int], limit: int) -> DeadEnds:
    """What these jobs are stuck behind, found by following about ``limit`` dependencies."""
    graph: dict[int, list[int]] = defaultdict(list)
    dead: dict[int, int] = {}
    seen, generation = set(ids), sorted(ids)
    with store.session(Mode.READ) as session:
        while generation and limit > 0:
            parts, generation = batches(generation, BATCH), []
            for part in parts:
                for waiter, awaited, is_dead in _dependencies(session, part, max(limit, 0)):
                    limit -= 1
                    if is_dead:
                        dead.setdefault(awaited, waiter)
                        continue
                    graph[waiter].append(awaited)
                    if awaited not in seen:
                        seen.add(awaited)
                        generation.append(awaited)
    return DeadEnds(dead, _cycles(graph))


def _dependencies(session: Session, ids: list[int], limit: int) -> list[Dependency]:
    rows = session.run("jobs_ahead", ids=ids, limit=limit)
    sequences: dict[int, str] = dict(session.run("awaiting_turns", ids=ids))
    heads = {each.sequence: each for each in sequence_heads(session, set(sequences.values()))}
    rows += [(id, heads[name].current, heads[name].dead) for id, name in sequences.items()]
    return [Dependency(id, other, bool(dead)) for id, other, dead in rows if other and other != id]


def _cycles(graph: dict[int, list[int]]) -> list[list[int]]:
    cycles: list[list[int]] = []
    while len(cycles) < MAX_CYCLES:
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            cycle = error.args[1][:0:-1]
            start = cycle.index(min(cycle))
            cycles.append(cycle[start:] + cycle[:start])
            del graph[cycle[0]]
        else:
            break
    return cycles
