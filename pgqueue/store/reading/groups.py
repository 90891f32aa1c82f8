"""The groups with the largest backlogs, at a cost that grows with neither jobs nor groups."""

from collections import Counter
from typing import NamedTuple

from pgqueue.drivers.session import Mode, Session
from pgqueue.model.rules import Scope
from pgqueue.model.states import JobState
from pgqueue.store import Store
from pgqueue.store.reading.counts import EXACT_BACKLOG

#: In a large backlog, a group's jobs are counted this far, and estimated beyond.
EXACT_GROUP = 500


class Backlog(NamedTuple):
    """A group's available jobs."""

    group: str
    jobs: int
    oldest: int | None
    estimated: bool = False


def largest_groups(store: Store, limit: int) -> list[Backlog]:
    with store.session(Mode.READ) as session:
        if not session.run("backlog_exceeds", jobs=EXACT_BACKLOG):
            return [Backlog(*row) for row in session.run("count_groups", limit=limit)]
        sampled: Counter[str] = Counter()
        for state, _, _, group, jobs in session.run("sample_backlog", by_group=True):
            if state == JobState.AVAILABLE and group:
                sampled[group] += jobs
        groups = [_count(session, group, about) for group, about in sampled.most_common(limit)]
    return sorted((g for g in groups if g.jobs), key=lambda g: (-g.jobs, g.group))


def running_in_groups(store: Store) -> Counter[Scope]:
    """How many jobs each group runs, in each queue and of each kind."""
    running: Counter[Scope] = Counter()
    for queue, kind, group, jobs in store.once(Mode.READ, "running_in_groups"):
        running[Scope("queue", queue, group)] += jobs
        running[Scope("kind", kind, group)] += jobs
    return running


def _count(session: Session, group: str, about: int) -> Backlog:
    [(read, jobs, oldest)] = session.run("count_group", group=group, limit=EXACT_GROUP)
    if read < EXACT_GROUP:
        return Backlog(group, jobs, oldest)
    return Backlog(group, max(jobs, about), oldest, estimated=True)
