"""Decides when pending jobs may run: after their parents, in sequence, or as callbacks.

Whatever changes a job that others may wait on only posts it to the inbox, in its own transaction.
One settler at a time reads the inbox. It never waits for a row: what it cannot lock it posts again.
"""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from pgqueue.drivers.session import Mode, Row, Session
from pgqueue.model.errors import DatabaseUnavailable, MissingKey
from pgqueue.model.states import JobState
from pgqueue.model.work import NO_TOKEN, Outcome, Settled
from pgqueue.store import Store
from pgqueue.store.durable.settling import settle_functions
from pgqueue.store.flow.dependants import sequence_heads, stalled_among
from pgqueue.store.jobs.finish import Locked, apply, lock, log_death

#: What a parent's state makes of its edges. A deleted parent has none; a dead one may be retried.
_EDGE_STATES = {JobState.COMPLETED: "satisfied", JobState.CANCELLED: "broken", None: "broken"}
#: What an edge that can never be satisfied makes of its child.
_FATES = {
    "broken": (JobState.CANCELLED, "Job {}, which it waited for, was cancelled or deleted"),
    "missing": (JobState.DEAD, "after= names job {}, which does not exist"),
}


def settle(store: Store, limit: int, after: int = 0) -> Settled:
    """Release or end the pending jobs whose parents, sequence or workflow have changed.

    It reads the inbox from beyond the place ``after``.
    """
    return _settle(store, limit, after, ())[0]


def inbox_end(store: Store) -> int:
    """The id of the inbox's last row. Whatever is posted from now on has a higher one."""
    return int(store.column(Mode.READ, "inbox_end")[0])


def settle_after(store: Store, ids: Collection[int], place: int, limit: int) -> None:
    """Settle what follows from a change to these jobs, made when the inbox ended at ``place``.

    The rest of the inbox is left to the workers, however long it is. So is what fails here: the
    change has committed, and its caller must not be told otherwise.
    """
    with suppress(DatabaseUnavailable, MissingKey):
        while True:
            settled, ids = _settle(store, limit, place, ids)
            if not all(settled):
                return


def _settle(
    store: Store, limit: int, after: int, changed: Collection[int]
) -> tuple[Settled, Collection[int]]:
    """One round, and the jobs that it ended."""
    with store.session(Mode.ATOMIC) as session:
        if not (locked := session.run("lock_settling", own=store.conn is None)):
            return Settled(progressed=False, more=True), ()
        if changed:
            session.run("post_new_children", ids=list(changed))
        inbox = session.run("take_inbox", after=after, limit=limit)
        has_overdue = locked[0][0] and not (after or changed)
        overdue = session.column("overdue_waits", limit=limit) if has_overdue else []
        functions = {row[3] for row in inbox if row[3]}
        signals = {row[4] for row in inbox if row[4]}
        rounds = [Settled(progressed=False, more=limit in (len(inbox), len(overdue)))]
        if functions or signals or overdue:
            rounds.append(settle_functions(session, functions, signals, overdue, limit))
        batch = _Round(session, [row[:3] for row in inbox if any(row[:3])], limit)
        if batch.inbox:
            rounds.append(batch.run())
    for job, outcome in batch.ended:
        if outcome.state == JobState.DEAD:
            log_death(job, outcome.message)
    return Settled(*map(any, zip(*rounds, strict=True))), batch.doomed.keys()


def sequence_head(store: Store, sequence: str) -> int | None:
    with store.session(Mode.READ) as session:
        return sequence_heads(session, [sequence])[0].current


def lose_members(session: Session, members: Mapping[int, int]) -> None:
    """Tell the callbacks of these workflows that a member was deleted.

    The deletion must do this itself, since it leaves no row for the settler to find.
    """
    session.run_rows("break_callbacks", _members(members))
    session.run_rows("note_lost_members", _members(members))


class _Round:
    """One batch of the inbox, whose rows each name a job, a workflow, a sequence or several."""

    def __init__(self, session: Session, inbox: list[Row], limit: int) -> None:
        self.session, self.inbox, self.limit = session, inbox, limit
        # More edges than rows, so that one job with many edges does not use up the round.
        self.edge_limit = 3 * limit
        self.workflows = {workflow for _, workflow, _ in inbox if workflow}
        self.sequences = {sequence for _, _, sequence in inbox if sequence}
        self.doomed: dict[int, Outcome] = {}
        self.ended: list[tuple[Locked, Outcome]] = []
        self.released: list[int] = []
        self.again: set[int] = set()
        self.sequences_again: set[str] = set()
        self.changed = False

    def run(self) -> Settled:
        children = self._check_new_edges() | self._close_edges()
        for id, sequence, callback_of in self._release(children, in_turn=False):
            if sequence:
                self.sequences.add(sequence)
            elif callback_of:
                self.workflows.add(callback_of)
            else:
                self.again.add(id)
        # Callbacks come last, since a workflow in which a job has been released is not stalled.
        for next_in_turn in self._heads, self._callbacks:
            self.again.update(id for id, _, _ in self._release(set(next_in_turn()), in_turn=True))
        self._end_doomed()

        again = _jobs(self.again) + _sequences(self.sequences_again)
        self.session.run_rows("post_to_inbox", again)
        return Settled(
            progressed=self.changed or len(self.inbox) > len(again),
            more=bool(again or self.doomed),
        )

    def _check_new_edges(self) -> set[int]:
        """Look at the parents of new and retried jobs, and return those jobs."""
        # A pending job is posted with no workflow or sequence, so other rows can be skipped.
        alone = [id for id, workflow, sequence in self.inbox if not (workflow or sequence)]
        children = self.session.column("pending_among", ids=alone) if alone else []
        if children:
            self.session.run("watch_parents", children=children, limit=self.edge_limit)
            states = self.session.column("check_edges", children=children, limit=self.edge_limit)
            self.changed |= any(state != "new" for state in states)
            self.again.update(
                id for (id,) in self.session.run_rows("with_unchecked_edges", _jobs(children))
            )
        return set(children)

    def _close_edges(self) -> set[int]:
        """Tell the children of the jobs that have ended, and return those children."""
        ended: dict[str, set[int]] = {}
        posted = _jobs(sorted({id for id, _, _ in self.inbox if id}))
        may_hinder = {id for id, _, sequence in self.inbox if id and sequence}
        for id, state, several in self.session.run_rows(
            "with_dependants", posted, limit=self.limit
        ):
            if state == JobState.DEAD:
                may_hinder.add(id)
            elif state in _EDGE_STATES:
                ended.setdefault(_EDGE_STATES[state], set()).add(id)
                if several:  # some of its edges may be locked, or beyond the limit
                    self.again.add(id)
        if may_hinder:  # a dead job can stall workflows other than its own
            self.workflows.update(
                self.session.column(
                    "workflows_waiting_for_dead", ids=list(may_hinder), limit=self.limit
                )
            )
        children: set[int] = set()
        for state, parents in ended.items():
            edges = self.session.run(
                "close_edges", parents=list(parents), state=state, limit=self.edge_limit
            )
            self.again |= parents.difference(parent for parent, _ in edges)
            children.update(child for _, child in edges)
        self.changed |= bool(children)
        return children

    def _release(self, ids: set[int], *, in_turn: bool) -> list[Row]:
        """Release the jobs that may run, and note those that never can.

        Returns the id, sequence and workflow of the others that wait for no parent. Each of these
        is locked, or must wait for its turn.
        """
        released = self.session.run("release", ids=list(ids), in_turn=in_turn) if ids else []
        self.session.announce_rows(released)
        self.changed |= bool(released)
        self.released += [row[-1] for row in released]
        rest = list(ids.difference(row[-1] for row in released))
        unblocked = []
        for *job, fatal, blocked in self.session.run("examine_pending", ids=rest) if rest else ():
            if fatal:
                edge, parent = fatal.split()
                state, reason = _FATES[edge]
                self.doomed[job[0]] = Outcome(
                    job[0], NO_TOKEN, state, message=reason.format(parent)
                )
            elif not blocked:
                unblocked.append(tuple(job))
        return unblocked

    def _callbacks(self) -> list[int]:
        """The callbacks that are due, and those whose workflow can no longer succeed."""
        if not self.workflows:
            return []
        rows = self.session.run("callbacks", workflows=list(self.workflows))
        going_on = {flow for _, flow, awaits, live, *_ in rows if live and awaits != "success"}
        if going_on and self.released:
            going_on.difference_update(self.session.column("workflows_of", ids=self.released))
        due, lost, stalled = [], {}, stalled_among(self.session, going_on)
        for id, workflow, awaits, live, dead, cancelled, broken, vanished in rows:
            if awaits == "success":
                if cancelled:
                    lost[workflow] = cancelled
                if cancelled or broken or not (live or dead):
                    due.append(id)
                continue
            if live and workflow not in stalled:
                continue
            if awaits == "finish" or live or dead or cancelled or vanished:
                due.append(id)
            else:
                self.doomed[id] = Outcome(id, NO_TOKEN, JobState.CANCELLED)
        self.session.run_rows("break_callbacks", _members(lost))
        return due

    def _heads(self) -> list[int]:
        """The first job of each sequence that no other job halts or occupies."""
        heads, overtaken = [], {}
        for name, dead, keeper, active, first in sequence_heads(self.session, self.sequences):
            if first and not (dead or keeper):
                if not active:
                    heads.append(first)
                elif first < active:
                    overtaken[active] = name, first
        if overtaken:
            for id in self.session.column("return_to_pending", ids=list(overtaken)):
                heads.append(overtaken.pop(id)[1])
        # A running job posts its sequence when it ends. One that was only locked will not, so its
        # sequence is posted again here.
        for id, state, _ in self.session.run("states", ids=list(overtaken)) if overtaken else ():
            if state != JobState.RUNNING:
                self.sequences_again.add(overtaken[id][0])
        return heads

    def _end_doomed(self) -> None:
        locked = lock(self.session, list(self.doomed))
        self.ended = [(job, self.doomed[id]) for id, job in locked.items()]
        # Only a callback that was not needed ends without a reason.
        apply(self.session, [each for each in self.ended if each[1].message])
        apply(self.session, [each for each in self.ended if not each[1].message], hooks=False)
        self.again |= self.doomed.keys() - locked.keys()
        self.changed |= bool(locked)


def _jobs(ids: Iterable[int]) -> list[dict[str, object]]:
    return [{"job": id} for id in ids]


def _members(of_workflows: Mapping[int, int]) -> list[dict[str, object]]:
    return [{"workflow": workflow, "job": id} for workflow, id in of_workflows.items()]


def _sequences(names: Iterable[str]) -> list[dict[str, object]]:
    return [{"sequence": name} for name in names]
