"""Erasing jobs with their descendants, without starting their undos, callbacks or hooks.

A job that cannot be removed now, such as a running one, gets a request to cancel that is marked
``erase``. It is then removed in the transaction that would have stored its result, or by a sweep.
"""

from collections.abc import Collection, Sequence

from pgqueue.drivers.session import Mode, Session
from pgqueue.model.batches import batches
from pgqueue.model.checks import MAX_INT
from pgqueue.model.states import FINAL, WAITING, JobState
from pgqueue.store import Store
from pgqueue.store.flow.dependants import read_dependants, stalled_among
from pgqueue.store.jobs.copies import CheckHolders, erase_copies
from pgqueue.store.jobs.deadlocks import repeated_after_deadlock
from pgqueue.store.jobs.finish import cancel_locked, lock
from pgqueue.store.upkeep.prune import Removed, forget

#: Jobs in one statement, and in one transaction unless a single job has more descendants.
BATCH = 2_000


def erase(store: Store, ids: Sequence[int], check: CheckHolders) -> int:
    """Erase these jobs and their descendants, and return how many jobs that is.

    A family goes in one transaction, or a parent could wake to find its children gone.
    """
    if (count := _erase_at_once(store, ids, check)) is not None:
        return count
    half = len(ids) // 2
    return erase(store, ids[:half], check) + erase(store, ids[half:], check)


@repeated_after_deadlock
def _erase_at_once(store: Store, ids: Sequence[int], check: CheckHolders) -> int | None:
    """Returns ``None`` if there are several jobs, and too many descendants for one transaction."""
    most = BATCH if len(ids) > 1 else MAX_INT
    with store.session(Mode.ATOMIC) as session:
        if len(family := _family(session, ids, most)) > len(ids) + most:
            return None
        for part in batches(family, BATCH):
            session.run("lock_keys_and_wait", ids=part)
            session.run("lock_jobs_and_wait", ids=part, states=WAITING)
            session.run("lock_history_and_wait", ids=part, states=FINAL)
        family = _family(session, family)  # some may have added children before they were locked
        erase_copies(store, session, family, check)
        return _erase(session, family)


def erase_ended(session: Session, ids: Sequence[int]) -> None:
    """Erase these running jobs, which the session has locked, in place of storing their results."""
    _erase(session, _family(session, ids), set(ids))


def sweep_erasures(store: Store) -> None:
    """Erase the marked jobs that were locked at the time, or that ended just then."""
    if ids := store.column(Mode.READ, "erasures", limit=BATCH):
        with store.session(Mode.ATOMIC) as session:
            _erase(session, _family(session, ids))


def _family(session: Session, ids: Sequence[int], most: int = MAX_INT) -> list[int]:
    """These jobs and their descendants. It stops once the descendants are more than ``most``."""
    family, generation = set(ids), list(ids)
    while generation and len(family) <= len(ids) + most:
        limit = min(len(family) + most + 1, MAX_INT)
        found: set[int] = set()
        for part in batches(generation, BATCH):
            found.update(session.column("offspring", ids=part, limit=limit))
        generation = list(found - family)
        family |= found
    return sorted(family)


def _erase(session: Session, ids: list[int], ended: Collection[int] = ()) -> int:
    """Remove each job, or else mark it. Returns how many, apart from those marked earlier.

    It waits for no job's row. ``ended`` are running jobs whose handlers have returned.
    """
    count = 0
    members: list[Removed] = []
    dependants: set[int] = set()
    for part in batches(ids, BATCH):
        dependants.update(read_dependants(session, part, MAX_INT))
        marked = set(session.column("erasures_among", ids=part))
        removed = _remove(session, part, ended)
        members += [job for job in removed if job.workflow and not job.awaits]
        gone = {job.id for job in removed}
        left = list(set(part) - gone)
        remaining = set(session.column("states", ids=left)) if left else set()
        if unmarked := sorted(remaining - marked):
            session.run("share_cancelling", ids=unmarked)
            session.run_rows("request_erasures", [{"job": id} for id in unmarked])
            session.announce()
        if done := list(marked - remaining):
            session.run("drop_erasures", ids=done)
        count += len(gone - marked) + len(unmarked)
    unfinished = {job.workflow for job in members if job.state != JobState.COMPLETED}
    if unfinished or dependants:
        _cancel_callbacks(session, list(unfinished), dependants)
    workflows = list({job.workflow for job in members})
    if workflows and (callbacks := session.column("lone_callbacks", workflows=workflows)):
        count += _erase(session, _family(session, callbacks), ended)
    return count


def _remove(session: Session, ids: list[int], ended: Collection[int]) -> list[Removed]:
    jobs = lock(session, ids).values()
    live = [job.id for job in jobs if job.state != JobState.RUNNING or job.id in ended]
    rows = session.run("remove_jobs", ids=live) if live else []
    if final := session.column("try_lock_history", ids=ids):
        rows += session.run("remove_history", ids=final)
    forget(session, rows, deleted=True)
    if gone := live + final:
        session.run("drop_cancellations", ids=gone)
        session.run("remove_rescues", ids=gone)
        if not session.statements.dialect.indexes_json:
            session.run("unindex_tags", ids=gone)
    return [Removed(*row) for row in rows]


def _cancel_callbacks(session: Session, workflows: list[int | None], dependants: set[int]) -> None:
    """Cancel the callbacks that would start once the erased jobs' dependants are cancelled."""
    rows = session.run("affected_callbacks", workflows=workflows, dependants=list(dependants))
    stalled = stalled_among(session, {workflow for _, workflow, waits in rows if waits}, dependants)
    ids = [id for id, workflow, waits in rows if not waits or workflow in stalled]
    cancel_locked(session, lock(session, ids).values(), hooks=False)
