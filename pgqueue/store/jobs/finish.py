"""Applying outcomes: for the completer, ``complete_in``, cancels, rescues and children alike."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from pgqueue.codec.keys import Keyring
from pgqueue.codec.plain import to_text
from pgqueue.drivers.session import Mode, Session
from pgqueue.model.rules import Hold
from pgqueue.model.states import FINAL, JobState
from pgqueue.model.text import headline
from pgqueue.model.work import Caller, Finished, Note, Outcome
from pgqueue.store import Store
from pgqueue.store.durable.calls import Parking, owners
from pgqueue.store.encryption.sealed import HEADLINE, class_of, seal_note, seal_text, show_text
from pgqueue.store.holds import extend_holds, lock_rules
from pgqueue.store.jobs import erase
from pgqueue.store.reading.statistics import Timed, write_timings

#: How many errors a job keeps: one for each of the default number of attempts.
MAX_ERRORS = 25
#: An unreadable job waits for a tenth of the time that it has been so, within these microseconds.
#: So it soon finds an upgraded worker, and a backlog that none can read costs little.
UNREADABLE_DELAYS = 2_000_000, 300_000_000


class Locked(NamedTuple):
    """A live job whose row this transaction holds."""

    id: int
    worker: int | None
    claim: int | None
    state: str
    queue: str
    kind: str
    attempt: int
    errors: str | None
    watched: bool
    member_of: int | None
    sequence: str | None
    waited: int | None
    cancelling: bool | None
    now: int
    unreadable_since: int | None
    missing_key: str | None
    parent_id: int | None
    wait: str | None
    erasing: bool | None


class Tally:
    """Changes to the counters, written once for a whole batch."""

    def __init__(self) -> None:
        self._cells: dict[tuple[str, str, str], list[int]] = defaultdict(lambda: [0, 0, 0])

    def add(
        self, state: str, queue: str, kind: str, kept: int, ended: int = 0, waited: int = 0
    ) -> None:
        cell = self._cells[state, queue, kind]
        cell[0] += kept
        cell[1] += ended
        cell[2] += waited

    def write(self, session: Session) -> None:
        columns = ("state", "queue", "kind", "kept", "ended", "waited")
        cells = [(*key, *counts) for key, counts in self._cells.items()]
        session.run_rows("tally", [dict(zip(columns, cell, strict=True)) for cell in cells])


def complete(
    store: Store,
    worker: int,
    claims: Mapping[int, Sequence[int]],
    outputs: Mapping[int, str],
    keep: bool,
    notes: Sequence[Note] = (),
    timed: Timed | None = None,
) -> tuple[Collection[int], bool]:
    """The short way to complete jobs, given as the ids of each claim number.

    Without ``keep``, it may leave no history. Returns the ids that are left for ``finish``,
    and whether other jobs wait on any.
    """
    if store.keys:
        outputs = {id: store.keys.seal(output) for id, output in outputs.items()}
    with store.session(Mode.ATOMIC if notes or timed else Mode.WRITE) as session:
        missed, unsettled = session.complete(worker, claims, outputs, keep)
        _write_notes(session, [note for note in notes if note.id not in missed])
        if timed:
            write_timings(session, timed)
    return missed, unsettled


def finish(store: Store, outcomes: Sequence[Outcome], notes: Sequence[Note] = ()) -> Finished:
    """Apply each outcome whose token still owns its job, honouring requests to cancel."""
    with store.session(Mode.ATOMIC) as session:
        locked = lock(session, _not_kept_waiting(session, outcomes))
        owned, others = [], {}
        for outcome in outcomes:
            job = locked.get(outcome.id)
            if job and (job.worker, job.claim) == outcome.token:
                del locked[job.id]
                if outcome.unreadable:
                    outcome = _put_off(job, outcome)
                owned.append((job, _honouring_cancel(job, outcome)))
            else:
                others[outcome.id] = outcome.token
        _store_holds(session, owned)
        unsettled = apply(session, [(job, outcome) for job, outcome in owned if not job.erasing])
        stored = {job.id: outcome.state for job, outcome in owned}
        earlier, busy = {}, set()
        for id, worker, claim, state in session.run("tokens", ids=list(others)) if others else ():
            if others[id] != (worker, claim) or id in stored:
                continue
            if state == JobState.RUNNING:
                busy.add(id)
            else:
                earlier[id] = JobState(state)
        # After complete_in, the notes are still to be stored. After a rescue, they are too late.
        noted = {*stored, *(id for id, state in earlier.items() if state == JobState.COMPLETED)}
        _write_notes(session, [note for note in notes if note.id in noted])
        stored |= earlier
        if erased := [job.id for job, _ in owned if job.erasing]:
            erase.erase_ended(store, session, erased)
            unsettled = True
    return Finished(stored, frozenset(earlier), frozenset(busy), unsettled or bool(earlier))


def _not_kept_waiting(session: Session, outcomes: Sequence[Outcome]) -> list[int]:
    """While another transaction has the rules, the jobs that ask for holds count as busy."""
    ids = [outcome.id for outcome in outcomes if outcome.hold is None]
    if len(ids) < len(outcomes) and lock_rules(session):
        return [outcome.id for outcome in outcomes]
    return ids


def _store_holds(session: Session, changes: Iterable[tuple[Locked, Outcome]]) -> None:
    ends: dict[Hold, int] = {}
    for job, outcome in changes:
        if outcome.hold:
            hold, lasting = outcome.hold
            ends[hold] = max(ends.get(hold, 0), job.now + lasting)
    if ends:
        extend_holds(session, ends)


def save_notes(store: Store, notes: Sequence[Note]) -> int:
    """Store those whose run still has its job; return how many."""
    ids = list({note.id for note in notes})
    with store.session(Mode.ATOMIC) as session:
        session.run("try_fence", ids=ids)
        runs = owners(session, ids)
        return _write_notes(session, [note for note in notes if (note.id, note.token) in runs])


def _write_notes(session: Session, notes: Sequence[Note]) -> int:
    rows = {
        (id, topic, name): {"job_id": id, "topic": topic, "name": name, "body": stored}
        for id, _, topic, name, body in notes
        for stored in [seal_note(session.keys, topic, body)]
    }
    session.run_rows("save_notes", list(rows.values()))
    return len(rows)


def unreadable(store: Store, limit: int) -> list[tuple[int, str, str]]:
    """The id, kind and reason of the jobs that have waited longest for a worker to read them."""
    rows = store.once(Mode.READ, "unreadable", limit=limit)
    return [
        (id, kind, show_text(store.keys, json.loads(errors)[-1][2])) for id, kind, errors in rows
    ]


def lock(session: Session, ids: Sequence[int]) -> dict[int, Locked]:
    """Those of the live jobs that no other transaction holds."""
    return {row[0]: Locked._make(row) for row in session.run("lock_jobs", ids=ids)} if ids else {}


def apply(session: Session, changes: Iterable[tuple[Locked, Outcome]]) -> bool:
    """Write outcomes to locked jobs, and return whether other jobs may wait on any."""
    ended, requeued, inbox, cancels, tally = [], [], [], [], Tally()
    parking, functions = Parking(), set()
    for job, outcome in changes:
        row = _changes_of(job, outcome, session.keys)
        if outcome.state in FINAL:
            ended.append(row)
            if job.parent_id:
                functions.add(job.parent_id)
            if job.wait and job.state == JobState.PENDING:
                parking.abandon(job.id)
            if outcome.uncaught:
                parking.blame(job.id, outcome.uncaught)
            tally.add(outcome.state, job.queue, job.kind, 1, 1, max(0, job.waited or 0))
        else:
            requeued.append(row)
            if wait := outcome.wait:
                row["new_wait"] = wait.name
                due_at = parking.park(Caller(job.id, outcome.token), wait, job.now)
                if outcome.state == JobState.SCHEDULED:
                    row["wait_until"] = due_at
                else:  # what it waits for may have come already
                    functions.add(job.id)
            if not outcome.refund:
                tally.add(JobState.RETRYABLE, job.queue, job.kind, 0, 1)
        if job.watched:
            inbox.append({"job": job.id, "workflow": job.member_of, "sequence": job.sequence})
        if job.cancelling:
            cancels.append(job.id)
    if ended:
        functions.update(id for id, unwinding in session.run_rows("archive", ended) if unwinding)
        session.run("drop_jobs", ids=[row["job_id"] for row in ended])
    if cancels:
        session.run("drop_cancellations", ids=cancels)
    session.announce_rows(session.run_rows("requeue", requeued))
    parking.write(session)
    inbox += [{"durable": id} for id in functions]
    session.run_rows("post_to_inbox", inbox)
    tally.write(session)
    return bool(inbox)


def _changes_of(job: Locked, outcome: Outcome, keys: Keyring) -> dict[str, object]:
    """A row for ``archive`` or ``requeue``. Most nulls are left out, to keep its JSON short."""
    row: dict[str, object] = {
        "job_id": job.id,
        "new_state": outcome.state,
        "refund": int(outcome.refund),
        "new_crashes": outcome.crashes,
    }
    if outcome.message is not None:
        label = class_of(outcome.message, outcome.traceback)
        error = seal_text(keys, outcome.message, label), seal_text(keys, outcome.traceback)
        row["new_errors"] = _with_error(job, outcome, error)
    if outcome.state in FINAL:
        if outcome.output is not None:
            row["output"] = keys.seal(outcome.output)
        if outcome.message is not None:
            row["error"] = HEADLINE.seal(keys, headline(outcome.message), label)
        return row
    row["delay"], row["started"] = outcome.delay, outcome.started
    if outcome.snoozed:
        row["snoozed"] = True
    if outcome.args is not None:
        row["new_args"] = keys.seal(outcome.args)
    if outcome.unreadable or job.unreadable_since:
        row["new_unreadable_since"] = _unreadable_since(job, outcome)
        row["new_missing_key"] = outcome.missing_key if outcome.started else job.missing_key
    return row


def _honouring_cancel(job: Locked, outcome: Outcome) -> Outcome:
    """Work that was done counts as done. Any other end gives way to a request to cancel."""
    if job.cancelling and outcome.state != JobState.COMPLETED:
        return outcome._replace(state=JobState.CANCELLED)
    return outcome


def _put_off(job: Locked, outcome: Outcome) -> Outcome:
    """An unreadable job waits for another worker, until that has gone on for too long."""
    lasted = job.now - (_unreadable_since(job, outcome) or job.now)
    if outcome.dead_after is not None and lasted >= outcome.dead_after:
        return outcome._replace(state=JobState.DEAD, refund=False)
    shortest, longest = UNREADABLE_DELAYS
    return outcome._replace(delay=min(max(lasted // 10, shortest), longest))


def _unreadable_since(job: Locked, outcome: Outcome) -> int | None:
    if not outcome.unreadable:
        return None if outcome.started else job.unreadable_since
    # A wait that may last for ever does not count towards one that may not.
    if outcome.missing_key != job.missing_key or not (outcome.missing_key or outcome.dead_after):
        return job.now
    return job.unreadable_since or job.now


def _with_error(job: Locked, outcome: Outcome, error: tuple[object, object]) -> str:
    errors = json.loads(job.errors) if job.errors else []
    # Repeats must not push out the real errors. A missing key has left no entry.
    if outcome.unreadable and job.unreadable_since and not job.missing_key:
        errors = errors[:-1]
    errors.append([job.attempt, job.now, *error])
    return to_text(errors[-MAX_ERRORS:])
