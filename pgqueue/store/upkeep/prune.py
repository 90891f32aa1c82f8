"""Removing jobs, and all that is kept about them.

A round of pruning walks the old jobs of each *cell*: a state, a queue and a kind. Those that it
must spare may stay for ever, so the cell's total records the last of them, and later rounds begin
beyond it. The more jobs are spared, the more rarely a round begins at the start again.
"""

from collections import Counter
from collections.abc import Generator, Mapping
from typing import NamedTuple

from pgqueue.drivers.session import Mode, Row, Session
from pgqueue.model.batches import batches
from pgqueue.model.checks import micros
from pgqueue.model.rules import FOREVER
from pgqueue.model.states import FINAL, JobState
from pgqueue.model.work import Cell
from pgqueue.store import Store
from pgqueue.store.durable.settling import forget_functions
from pgqueue.store.flow.settle import lose_members
from pgqueue.store.jobs.failure_hooks import unfinished_hooks
from pgqueue.store.jobs.finish import Tally
from pgqueue.store.jobs.unique import with_keys_locked
from pgqueue.store.reading import counts, read
from pgqueue.store.rules import retentions

#: Cells that one statement looks into, with an index probe each.
CELLS_AT_ONCE = 5_000
#: So few spared jobs cost next to nothing, and every round looks at them.
FEW_SPARED = 100
#: Seconds that each further one adds to the time until they are all looked at again.
REST_PER_SPARED = 0.5
#: Seconds. That time is at most this or the jobs' retention, whichever is longer.
LONGEST_REST = 3600


class Spared(NamedTuple):
    """The old jobs that pruning has left in a cell since it last began at the cell's start."""

    jobs: int = 0
    last_id: int = 0
    since: int = 0


class Pruned(NamedTuple):
    #: The ids of the batch's old jobs that stay.
    spared: list[int]
    #: The id after which the next batch begins, if there may be one.
    next_after: int | None


class Removed(NamedTuple):
    id: int
    state: str
    queue: str
    kind: str
    watched: bool
    workflow: int | None
    awaits: str | None
    sequence: str | None
    key: str | None
    parent: int | None

    @property
    def may_hold_others(self) -> bool:
        return self.state == JobState.DEAD or (self.watched and self.state not in FINAL)

    def for_inbox(self) -> dict[str, object]:
        if self.state in (JobState.COMPLETED, JobState.CANCELLED):
            return {"job": self.id}  # its workflow and its sequence heard when it ended
        member_of = None if self.awaits else self.workflow
        return {"job": self.id, "workflow": member_of, "sequence": self.sequence}


def prune_all(store: Store, limit: int) -> Generator[bool, None, float]:
    """One round, which pauses after each batch of ``limit`` jobs.

    Returns the shortest retention among the jobs that it leaves for later rounds.
    """
    rules, now = retentions(store), read.now(store)
    keeps = {cell: rules.retention(cell.state, cell.queue) for cell in counts.totals(store)}
    cutoffs = {cell: now - micros(keep) + 1 for cell, keep in keeps.items() if keep != FOREVER}
    recorded = {row[:3]: Spared(*row[3:]) for row in store.once(Mode.READ, "spared")}
    earlier = {cell: recorded.get(cell[:3], Spared()) for cell in cutoffs}
    rest = (sum(each.jobs for each in earlier.values()) - FEW_SPARED) * REST_PER_SPARED
    resting = {
        cell: each
        for cell, each in earlier.items()
        if 0 <= now - each.since < micros(max(0, min(rest, max(keeps[cell], LONGEST_REST))))
    }
    # Jobs that are spared together are often freed together, so the first of the most is a sample.
    if resting:
        most = max(resting, key=resting.__getitem__)
        if not prune(store, *most[:3], cutoffs[most], 0, 1).spared:
            del resting[most]

    starts = {cell: each.last_id for cell, each in resting.items()}
    due, shortest = set(prunable(store, cutoffs, starts)), FOREVER
    for cell, cutoff in cutoffs.items():
        jobs, last_id, since = resting.get(cell, Spared(since=now))
        after = last_id if cell in due else None
        while after is not None:
            spared, after = prune(store, *cell[:3], cutoff, after, limit)
            jobs, last_id = jobs + len(spared), max(spared, default=last_id)
            yield True
        if (jobs, last_id) != earlier[cell][:2] or (jobs and rest > 0 and cell not in resting):
            found = Spared(jobs, last_id, since if jobs else 0)._asdict()
            where = {"state": cell.state, "queue": cell.queue, "kind": cell.kind}
            store.once(Mode.WRITE, "record_spared", **where, **found)
        if cell.jobs > jobs:
            shortest = min(shortest, keeps[cell])
    return shortest


def prunable(store: Store, cutoffs: Mapping[Cell, int], starts: Mapping[Cell, int]) -> list[Cell]:
    """The cells that have a job, beyond their start, which was enqueued before their cut-off."""
    found = []
    for cells in batches(cutoffs, CELLS_AT_ONCE):
        rows = [
            {"place": n, "cutoff": cutoffs[cell], "start": starts.get(cell, 0), **cell._asdict()}
            for n, cell in enumerate(cells)
        ]
        with store.session(Mode.READ) as session:
            found += [cells[place] for (place,) in session.run_rows("prunable", rows)]
    return found


def prune(
    store: Store, state: JobState, queue: str, kind: str, before: int, after_id: int, limit: int
) -> Pruned:
    """Delete a batch of the jobs that ended before a time and that nothing needs."""
    cell = {"state": state, "queue": queue, "kind": kind}
    batch = {**cell, "before": before, "after_id": after_id}
    # A look at the first job spares an idle database a write.
    first = store.once(Mode.READ, "prune_candidates", **batch, limit=1)
    _, is_old, has_expired, is_plain = first[0] if first else (None, False, False, False)
    if not is_old:
        return Pruned([], None)
    if has_expired and is_plain and state != JobState.DEAD:
        with store.session(Mode.ATOMIC) as session:
            bare, tally = session.column("prune_plain_jobs", **batch, limit=limit), Tally()
            tally.add(state, queue, kind, -len(bare))
            tally.write(session)
        if len(bare) == limit:
            return Pruned([], max(bare))
        limit -= len(bare)
    rows = store.once(Mode.READ, "prune_candidates", **batch, limit=limit)
    if ids := [id for id, _, expired, _ in rows if expired]:
        with store.session(Mode.ATOMIC) as session:
            ids = session.column("lock_prunable", ids=ids, state=state, before=before)
            ids = sorted(set(ids) - unfinished_hooks(session, ids).keys())
            if state != JobState.COMPLETED:
                ids = with_keys_locked(session, ids)
            forget(session, session.run("remove_history", ids=ids), deleted=False)
    old = [id for id, is_old, *_ in rows if is_old]
    goes_on = len(rows) == limit and rows[-1][1]
    return Pruned(sorted(set(old).difference(ids)), old[-1] if goes_on else None)


def uncount(session: Session, rows: list[Row]) -> None:
    """Take removed jobs off the counts of final jobs."""
    tally = Tally()
    for (state, queue, kind), jobs in Counter(row[1:4] for row in rows).items():
        if state in FINAL:
            tally.add(state, queue, kind, -jobs)
    tally.write(session)


def forget(session: Session, rows: list[Row], *, deleted: bool) -> None:
    """Remove all else that is stored about removed jobs, and tell the jobs that waited for them.

    The jobs were either ``deleted`` by an operator, or pruned from one cell.
    """
    if not rows:
        return
    ids = [row[0] for row in rows]
    uncount(session, rows)
    session.run("remove_notes", ids=ids)
    session.run("remove_edges", ids=ids)
    # A hook has a copy of its job's args, where a purge could no longer find it.
    if hooks := list(set(session.column("remove_failures", ids=ids)).difference(ids)):
        forget(session, session.run("remove_history", ids=hooks), deleted=False)
    parents = set(session.column("mark_edges_checked", ids=ids) if deleted else ())
    # A plain job has nothing in the fields from `watched` on, and there may be very many of them.
    jobs = [Removed(*row) for row in rows if any(row[4:]) or row[0] in parents or row[1] == "dead"]
    if deleted:
        forget_functions(session, ids, [job.parent for job in jobs if job.parent])
        members = (job for job in jobs if not job.awaits and job.state != JobState.COMPLETED)
        lose_members(session, {job.workflow: job.id for job in members if job.workflow})

    # A unique key with a period stays taken after its completed job is pruned.
    keys = [{"stale": job.key, "id": job.id} for job in jobs if job.key]
    session.run_rows("free_keys", keys, always=deleted or rows[0][1] != JobState.COMPLETED)
    if workflows := {job.workflow for job in jobs if job.workflow}:
        session.run("remove_additions", ids=[job.id for job in jobs if job.workflow])
        idle = session.column("lock_idle_workflows", ids=list(workflows))
        session.run("remove_workflows", ids=idle)
    if inbox := [job.for_inbox() for job in jobs if job.id in parents or job.may_hold_others]:
        session.run_rows("post_to_inbox", inbox)
        session.announce()
