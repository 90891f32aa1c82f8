"""Removing jobs, and all that is kept about them."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from pgqueue.drivers.session import Mode, Row, Session
from pgqueue.model.batches import batches
from pgqueue.model.states import FINAL, JobState
from pgqueue.model.work import Cell
from pgqueue.store import Store
from pgqueue.store.durable.settling import forget_functions
from pgqueue.store.flow.settle import lose_members
from pgqueue.store.jobs.failure_hooks import unfinished_hooks
from pgqueue.store.jobs.finish import Tally
from pgqueue.store.jobs.unique import with_keys_locked

#: Cells that one statement looks into, with an index probe each.
CELLS_AT_ONCE = 5_000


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


def prunable(store: Store, cutoffs: Mapping[Cell, int]) -> list[Cell]:
    """The cells that have a job which was enqueued before their cut-off. Most have none."""
    found = []
    for cells in batches(cutoffs, CELLS_AT_ONCE):
        rows = [
            {"place": place, "cutoff": cutoffs[cell], **cell._asdict()}
            for place, cell in enumerate(cells)
        ]
        with store.session(Mode.READ) as session:
            found += [cells[place] for (place,) in session.run_rows("prunable", rows)]
    return found


def prune(
    store: Store, state: JobState, queue: str, kind: str, before: int, after_id: int, limit: int
) -> int | None:
    """Delete a batch that ended before a time and that nothing needs; return where to go on."""
    cell = {"state": state, "queue": queue, "kind": kind}
    batch = {**cell, "before": before, "after_id": after_id}
    # A look at the first job spares an idle database a write.
    first = store.once(Mode.READ, "prune_candidates", **batch, limit=1)
    _, is_old, has_expired = first[0] if first else (None, False, False)
    if not is_old:
        return None
    if has_expired and state != JobState.DEAD:
        with store.session(Mode.ATOMIC) as session:
            bare, tally = session.column("prune_plain_jobs", **batch, limit=limit), Tally()
            tally.add(state, queue, kind, -len(bare))
            tally.write(session)
        if len(bare) == limit:
            return int(max(bare))
        limit -= len(bare)
    rows = store.once(Mode.READ, "prune_candidates", **batch, limit=limit)
    if ids := [id for id, _, expired in rows if expired]:
        with store.session(Mode.ATOMIC) as session:
            ids = session.column("lock_prunable", ids=ids, state=state, before=before)
            ids = sorted(set(ids) - unfinished_hooks(session, ids).keys())
            if state != JobState.COMPLETED:
                ids = with_keys_locked(session, ids)
            forget(session, session.run("remove_history", ids=ids), deleted=False)
    if len(rows) < limit:
        return None
    last_id, is_old, _ = rows[-1]
    return int(last_id) if is_old else None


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
