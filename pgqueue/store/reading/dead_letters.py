"""Dead jobs, grouped and selected by the shape of their errors."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

import attrs

from pgqueue.drivers.session import Mode, Row
from pgqueue.model.checks import MAX_ID, to_datetime
from pgqueue.model.errorshapes import WILDCARD, shape_of
from pgqueue.model.filters import Selection
from pgqueue.model.records import DeadLetters
from pgqueue.model.states import FAILED, JobState
from pgqueue.store import Store
from pgqueue.store.encryption import requirement
from pgqueue.store.encryption.sealed import HEADLINE
from pgqueue.store.reading import counts, search

#: How many errors are read at once in search of a shape: a megabyte at most.
PAGE = 2_000

# Errors repeat, and a dashboard asks about the same ones every few seconds.
_shape_of = lru_cache(maxsize=4 * PAGE)(shape_of)


def dead_letters(store: Store, sample: int) -> list[DeadLetters]:
    """Group the newest ``sample`` dead jobs of each queue and kind."""
    groups: dict[tuple[str, str], list[Row]] = defaultdict(list)
    cells = [cell for cell in counts.totals(store) if cell.state == JobState.DEAD]
    with store.session(Mode.READ) as session:
        for cell in cells:
            newest = {"queue": cell.queue, "kind": cell.kind, "before_id": MAX_ID, "limit": sample}
            for stored, ended_at, id in session.run("dead_letters", **newest):
                error = HEADLINE.show(store.keys, stored)
                groups[cell.kind, _shape_of(error)].append((ended_at, id, error))
    letters = [_group(kind, shape, jobs) for (kind, shape), jobs in groups.items()]
    return sorted(letters, key=lambda group: (-group.count, group.kind, group.error))


def _group(kind: str, shape: str, jobs: list[Row]) -> DeadLetters:
    ended_at, id, error = max(jobs)
    return DeadLetters(
        kind=kind,
        error=error if all(other == error for *_, other in jobs) else shape,
        shape=shape,
        count=len(jobs),
        latest_id=id,
        latest_at=to_datetime(ended_at),
    )


def is_judged_here(store: Store, error: str | None) -> bool:
    """Whether this filter is beyond SQL, since it is a shape or errors may be encrypted."""
    return error is not None and bool(
        WILDCARD in error or store.keys or requirement.encryption_facts(store)
    )


def of_shape(store: Store, selection: Selection, before_id: int | None) -> Iterator[int]:
    """The ids of the matches, highest first, by reading the errors of all the other matches."""
    failed = tuple(s for s in selection.states if s in FAILED)
    others = attrs.evolve(selection, states=failed, error=None)
    while ids := search.find(store, others, before_id, PAGE):
        yield from with_shape(store, selection.error, ids)
        before_id = ids[-1]


def with_shape(store: Store, shape: str | None, ids: list[int]) -> Iterator[int]:
    """Those of these jobs whose error has this shape, highest first."""
    for id, stored in store.once(Mode.READ, "headlines", ids=ids)[::-1]:
        error = stored and HEADLINE.open(store.keys, stored)
        if error is not None and shape in (error, _shape_of(error)):
            yield id
