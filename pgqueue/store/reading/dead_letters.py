"""Dead jobs, grouped by the shape of their errors."""

from collections import defaultdict

from pgqueue.drivers.session import Mode, Row
from pgqueue.model.checks import MAX_ID, to_datetime
from pgqueue.model.errorshapes import shape_of
from pgqueue.model.records import DeadLetters
from pgqueue.model.states import JobState
from pgqueue.store import Store
from pgqueue.store.encryption.sealed import HEADLINE
from pgqueue.store.reading import counts


def dead_letters(store: Store, sample: int) -> list[DeadLetters]:
    """Group the newest ``sample`` dead jobs of each queue and kind."""
    groups: dict[tuple[str, str], list[Row]] = defaultdict(list)
    cells = [cell for cell in counts.totals(store) if cell.state == JobState.DEAD]
    with store.session(Mode.READ) as session:
        for cell in cells:
            newest = {"queue": cell.queue, "kind": cell.kind, "before_id": MAX_ID, "limit": sample}
            for stored, ended_at, id in session.run("dead_letters", **newest):
                error = HEADLINE.show(store.keys, stored)
                groups[cell.kind, shape_of(error)].append((ended_at, id, error))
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
