"""What follows the failure of a job that has children or undos.

As such a job is archived, its ``unwinding`` is set: to "undo" if it recorded any, or else to
"call" or "map". The settler cancels the children of a cancelled one, and waits for them to end.
Then it enqueues the undos, sets "undoing", and gives them their turns. At the end it clears it.
"""

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from pgqueue.drivers.session import Mode, Session
from pgqueue.model.options import Spec
from pgqueue.model.states import JobState
from pgqueue.model.work import NO_TOKEN, Outcome
from pgqueue.store import Store
from pgqueue.store.jobs.finish import apply, lock

ORPHANED = "Job {}, its parent, was cancelled or deleted"


class ChildrenSummary(NamedTuple):
    """How far a failed job's children have got. They include its undos."""

    id: int
    first_live: int | None
    any_unwinding: bool | None
    dead_undo: int | None


class Recorded(NamedTuple):
    """An undo that is not enqueued yet. ``spec`` is its ``Spec``, as JSON."""

    job: int
    place: int
    name: str
    spec: str
    args: str


class Unwinding:
    """One round of the settler. It never waits for a row, but lists that job in ``again``."""

    def __init__(self, session: Session, limit: int) -> None:
        self._session, self._limit = session, limit
        #: The jobs to post to the inbox once more.
        self.again: set[int] = set()
        self.changed = False

    def run(self, failed: Collection[int], deleted: Collection[int]) -> None:
        # The lock keeps a retry from bringing a job back while its children are being cancelled.
        rows = self._session.run("lock_unwinding", ids=list(failed)) if failed else []
        stages = {id: stage for id, _, stage in rows}
        self.again.update(id for id in failed if id not in stages)
        cancelled = [
            id for id, state, stage in rows if state == JobState.CANCELLED and stage != "undoing"
        ]
        self._cancel_children([*cancelled, *deleted])

        to_start: list[int] = []
        ended: list[int] = []
        turns: dict[int, int] = {}
        for id, first_live, any_unwinding, dead_undo in _summaries(self._session, stages):
            if any_unwinding or dead_undo:
                continue
            if first_live is None:
                (to_start if stages[id] == "undo" else ended).append(id)
            elif stages[id] == "undoing":
                turns[first_live] = id
        self._give_turns(turns | self._enqueue_undos(to_start))
        self._end(ended)

    def _cancel_children(self, parents: list[int]) -> None:
        session = self._session
        rows = session.run("children_to_cancel", ids=parents, limit=self._limit) if parents else []
        if len(rows) == self._limit:
            self.again.update(parents)
        children = [id for id, _ in rows]
        outcomes = [
            (job, Outcome(id, NO_TOKEN, JobState.CANCELLED, message=ORPHANED.format(job.parent_id)))
            for id, job in lock(session, children).items()
            if job.state != JobState.RUNNING
        ]
        apply(session, outcomes)
        self.changed |= bool(outcomes)
        # The rest are running, or held by someone's transaction.
        if not (rest := set(children).difference(job.id for job, _ in outcomes)):
            return
        if session.run("lock_cancelling"):
            session.run("ask_children_to_stop", ids=list(rest))
            session.announce()
            self.changed = True
        else:
            self.again.update(parent for id, parent in rows if id in rest)

    def _enqueue_undos(self, ids: list[int]) -> dict[int, int]:
        """Enqueue undos newest first, each held by an edge. Map each first undo to its job."""
        if not ids:
            return {}
        session = self._session
        recorded = map(Recorded._make, session.run("undos", ids=ids))
        undos = sorted(recorded, key=lambda undo: (undo.job, -undo.place))
        specs = [
            Spec(**json.loads(spec))._replace(parent_id=id, name=name, after=(id,))
            for id, _, name, spec, _ in undos
        ]
        # Sealed args are copied as they are, so this needs no key.
        args = [undo.args for undo in undos]
        jobs = session.insert_jobs(specs, args, None) if undos else ()
        parents = {job: undo.job for job, undo in zip(jobs, undos, strict=True)}
        edges = [{"parent": id, "child": job, "state": "ordered"} for job, id in parents.items()]
        session.run_rows("insert_edges", edges)
        session.run("set_unwinding", ids=ids, stage="undoing")
        firsts = {id: job for job, id in reversed(parents.items())}
        self.again.update(id for id in ids if id not in firsts)
        self.changed = True
        return {job: id for id, job in firsts.items()}

    def _give_turns(self, undos: dict[int, int]) -> None:
        """Satisfy the edge that holds back each of these undos, which map to their parents."""
        session = self._session
        if not (held := session.column("pending_among", ids=list(undos)) if undos else []):
            return
        locked = lock(session, held)
        self.again.update(undos[id] for id in held if id not in locked)
        freed = session.column("give_turns", ids=list(locked))
        session.run_rows("post_to_inbox", [{"job": id} for id in freed])
        self.changed |= bool(freed)

    def _end(self, ids: list[int]) -> None:
        """End these jobs' unwinding, which releases their sequences and their parents' undos."""
        rows = self._session.run("set_unwinding", ids=ids, stage=None) if ids else []
        posts = [{"sequence": sequence} for sequence, _ in rows if sequence]
        posts += [{"durable": parent} for _, parent in rows if parent]
        self._session.run_rows("post_to_inbox", posts)
        self.changed |= bool(rows)


def halted_undos(store: Store, limit: int) -> list[tuple[int, int]]:
    """Pairs of a job and its dead undo, among the first ``limit`` jobs that are being undone."""
    with store.session(Mode.READ) as session:
        summaries = _summaries(session, session.column("undoing", limit=limit))
    return [(summary.id, summary.dead_undo) for summary in summaries if summary.dead_undo]


def undo_ahead(store: Store, parent: int) -> int | None:
    """The undo that a job's other undos wait for."""
    with store.session(Mode.READ) as session:
        [summary] = _summaries(session, [parent])
    return summary.dead_undo or summary.first_live


def undos_among(store: Store, ids: Sequence[int]) -> set[int]:
    """Those that are undos of a job that is still being undone."""
    with store.session(Mode.READ) as session:
        if not session.run("undoing", limit=1):
            return set()
        return set(session.column("undos_among", ids=ids))


def _summaries(session: Session, ids: Collection[int]) -> list[ChildrenSummary]:
    return list(
        map(ChildrenSummary._make, session.run_rows("families", [{"job": id} for id in ids]))
    )
