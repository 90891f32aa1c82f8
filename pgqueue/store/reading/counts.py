"""Counts of jobs by state, queue, kind, group and error. Their cost does not grow with the jobs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from pgqueue.drivers.session import Mode, Row, Session
from pgqueue.model.checks import to_datetime
from pgqueue.model.filters import Selection
from pgqueue.model.records import DeadLetters
from pgqueue.model.rules import Scope
from pgqueue.model.states import WAITING, JobState
from pgqueue.model.text import shape_of
from pgqueue.model.work import ActivityRow, Cell
from pgqueue.store import Store
from pgqueue.store.encryption.columns import HEADLINE, Reader

#: A backlog of up to this many jobs is counted whole, which takes a few milliseconds.
EXACT_BACKLOG = 10_000
#: In a larger one, a queue's jobs in one state are counted this far, and estimated beyond.
EXACT_QUEUE = 1_000
#: How many lanes of a large queue are probed for its rare kinds and its oldest job.
MAX_LANES = 1_000
#: The queues whose backlogs are charted one by one. Each takes a row a minute, for a day.
CHARTED_QUEUES = 200

_STATES = {state.value: state for state in JobState}
#: In a large backlog, a group's jobs are counted this far, and estimated beyond.
EXACT_GROUP = 500


def totals(store: Store) -> list[Cell]:
    """How many final jobs are kept."""
    with store.session(Mode.READ) as session:
        return read_totals(session, Selection())


def demand(store: Store, queues: Sequence[str], cap: int) -> int:
    """The jobs that run or could run now in the queues that match these names or patterns."""
    return int(store.column(Mode.READ, "demand", queues=list(queues), cap=cap)[0])


def some_queues(store: Store, limit: int) -> list[str]:
    """The first few that have available jobs, by name."""
    return store.column(Mode.READ, "queues", state=JobState.AVAILABLE, limit=limit)


def backlog(store: Store) -> list[Cell]:
    """How many jobs are not final. Large counts may be estimates, to bound the cost."""
    with store.session(Mode.READ) as session:
        if not session.run("backlog_exceeds", jobs=EXACT_BACKLOG):
            return _count(session, "count_backlog")
        sampled: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        for state, queue, kind, _, jobs in session.run("sample_backlog", by_group=False):
            sampled[state, queue][kind] = jobs
        cells = _count(session, "count_running")
        for state in WAITING:
            for queue, jobs, counted in _count_queues(session, state):
                if jobs > EXACT_QUEUE:
                    counted = _estimate(session, state, queue, counted, sampled[state, queue])
                cells += counted
        return cells


def activity(store: Store, since: int, step: int, queue: str | None) -> list[ActivityRow]:
    rows: dict[tuple[int, str], ActivityRow] = {}
    for minute, state, jobs, waited in store.once(
        Mode.REPORT, "activity", since=since, queue=queue
    ):
        at = minute // step * step
        if seen := rows.get((at, state)):
            jobs = max(jobs, seen.jobs) if state == JobState.AVAILABLE else jobs + seen.jobs
            waited += seen.waited
        rows[at, state] = ActivityRow(at, state, jobs, waited)
    return list(rows.values())


def record_backlog(store: Store, available: Mapping[str, int]) -> None:
    """Record a sample of the largest queues. The rest are added up under an empty name."""
    charted = dict(Counter(available).most_common(CHARTED_QUEUES))
    charted[""] = sum(available.values()) - sum(charted.values())
    rows = [
        {"queue": queue, "state": JobState.AVAILABLE, "jobs": jobs, "waited": 0}
        for queue, jobs in sorted(charted.items())
    ]
    with store.session(Mode.WRITE) as session:
        session.run_rows("add_activity", rows)


def read_totals(session: Session, selection: Selection) -> list[Cell]:
    """How many final jobs are kept of the selected queues and kinds."""
    return _count(session, "totals", **queues_and_kinds(selection))


def queues_and_kinds(selection: Selection) -> dict[str, object]:
    """The selected queues and kinds, as the parameters of a statement."""
    return {
        "any_queue": selection.queues is None,
        "queues": selection.queues or (),
        "any_kind": selection.kinds is None,
        "kinds": selection.kinds or (),
    }


def _count(session: Session, statement: str, **params: object) -> list[Cell]:
    return [Cell(_STATES[state], *rest) for state, *rest in session.run(statement, **params)]


def _count_queues(session: Session, state: JobState) -> Iterator[tuple[str, int, list[Cell]]]:
    """Each queue, with its number of jobs and its cells. A count may stop past ``EXACT_QUEUE``."""
    after, limit = "", 2 * (EXACT_QUEUE + 1)
    while True:
        page = _count(session, "count_queues", state=state, after=after, limit=limit)
        room = limit
        for queue, group in groupby(page, attrgetter("queue")):
            cells = list(group)
            room -= (jobs := sum([cell.jobs for cell in cells]))
            if room or jobs > EXACT_QUEUE:  # or else the next page begins with it
                yield queue, jobs, cells
                after = queue
        if room:
            return


def _estimate(
    session: Session, state: JobState, queue: str, counted: list[Cell], sampled: dict[str, int]
) -> list[Cell]:
    """Each kind of a large queue gets the greater of what was counted and what was sampled."""
    sizes = Counter(sampled) | Counter({cell.kind: cell.jobs for cell in counted})
    oldest = {cell.kind: cell.oldest for cell in counted if cell.oldest is not None}
    if state == JobState.AVAILABLE:
        # The lanes name the kinds too rare for the sample, and their heads are the oldest jobs.
        for _, _, kind, due in session.run("lane_heads", state=state, queue=queue, limit=MAX_LANES):
            sizes[kind] = sizes[kind] or 1
            oldest[kind] = min(oldest.setdefault(kind, due), due)
    return [Cell(state, queue, kind, jobs, oldest.get(kind), True) for kind, jobs in sizes.items()]


class GroupBacklog(NamedTuple):
    """A group's available jobs."""

    group: str
    jobs: int
    oldest: int | None
    estimated: bool = False


def largest_groups(store: Store, limit: int) -> list[GroupBacklog]:
    with store.session(Mode.READ) as session:
        if not session.run("backlog_exceeds", jobs=EXACT_BACKLOG):
            return [GroupBacklog(*row) for row in session.run("count_groups", limit=limit)]
        sampled: Counter[str] = Counter()
        for state, _, _, group, jobs in session.run("sample_backlog", by_group=True):
            if state == JobState.AVAILABLE and group:
                sampled[group] += jobs
        groups = [
            _count_group(session, group, about) for group, about in sampled.most_common(limit)
        ]
    return sorted((g for g in groups if g.jobs), key=lambda g: (-g.jobs, g.group))


def running_in_groups(store: Store) -> Counter[Scope]:
    """How many jobs each group runs, in each queue and of each kind."""
    running: Counter[Scope] = Counter()
    for queue, kind, group, jobs in store.once(Mode.READ, "running_in_groups"):
        running[Scope("queue", queue, group)] += jobs
        running[Scope("kind", kind, group)] += jobs
    return running


def _count_group(session: Session, group: str, about: int) -> GroupBacklog:
    [(read, jobs, oldest)] = session.run("count_group", group=group, limit=EXACT_GROUP)
    if read < EXACT_GROUP:
        return GroupBacklog(group, jobs, oldest)
    return GroupBacklog(group, max(jobs, about), oldest, estimated=True)


def dead_letters(store: Store, sample: int) -> list[DeadLetters]:
    """Group the newest ``sample`` dead jobs of each queue and kind."""
    groups: dict[tuple[str, str], list[Row]] = defaultdict(list)
    with store.session(Mode.READ) as session:
        cells = [
            {"queue": cell.queue, "kind": cell.kind}
            for cell in read_totals(session, Selection())
            if cell.state == JobState.DEAD
        ]
        rows = session.run_rows("dead_letters", cells, limit=sample)
    reader = Reader(store.keys)
    for kind, stored, jobs, ended_at, id in rows:
        error = reader.texts(HEADLINE, stored, id=id)
        groups[kind, shape_of(error)].append((ended_at, id, error, jobs))
    letters = [_dead_letters(kind, shape, each) for (kind, shape), each in groups.items()]
    return sorted(letters, key=lambda group: (-group.count, group.kind, group.error))


def _dead_letters(kind: str, shape: str, errors: list[Row]) -> DeadLetters:
    ended_at, id, error, _ = max(errors)
    return DeadLetters(
        kind=kind,
        error=error if all(other == error for _, _, other, _ in errors) else shape,
        shape=shape,
        count=sum(jobs for *_, jobs in errors),
        latest_id=id,
        latest_at=to_datetime(ended_at),
    )
