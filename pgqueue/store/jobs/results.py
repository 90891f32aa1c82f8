"""Storing what a worker's runs have produced: outcomes, outputs, progress and logs."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from pgqueue.drivers.session import Mode, Session
from pgqueue.model.rules import Hold
from pgqueue.model.states import JobState
from pgqueue.model.work import Caller, Finished, Note, Outcome
from pgqueue.store import Store
from pgqueue.store.durable.calls import owners, owns
from pgqueue.store.jobs import erase
from pgqueue.store.jobs.finish import Locked, apply, lock, unreadable_since
from pgqueue.store.reading.statistics import Timed, write_timings
from pgqueue.store.rules import extend_holds, lock_rules

#: An unreadable job is put off by a tenth of the time for which it has been unreadable, within
#: these microseconds. It thus soon finds an upgraded worker, and a backlog that no worker can read
#: costs little.
UNREADABLE_DELAYS = 2_000_000, 300_000_000


def complete(
    store: Store,
    worker: int,
    claims: Mapping[int, Sequence[int]],
    outputs: Mapping[int, str],
    keep: bool,
    notes: Sequence[Note] = (),
    timed: Timed | None = None,
) -> tuple[Collection[int], bool]:
    """Complete jobs in few statements. ``claims`` has the ids of each claim number.

    Without ``keep``, it may leave no history. Returns the ids that are left for ``finish``, and
    whether other jobs wait on any.
    """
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
            erase.erase_ended(session, erased)
            unsettled = True
    return Finished(stored, frozenset(earlier), frozenset(busy), unsettled or bool(earlier))


def _not_kept_waiting(session: Session, outcomes: Sequence[Outcome]) -> list[int]:
    """The jobs to lock. Those that ask for a hold are left for later if the rules are locked."""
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
    """Store the notes whose run still owns its job, and return how many those are."""
    ids = list({note.id for note in notes})
    with store.session(Mode.ATOMIC) as session:
        fenced = set(session.column("try_fence", ids=ids))
        runs = owners(session, ids)
        # The transaction of a complete_in holds the job's published values, as it does its row.
        notes = [note for note in notes if note.id in fenced or note.topic != "published"]
        return _write_notes(session, [note for note in notes if (note.id, note.token) in runs])


def save_published(store: Store, caller: Caller, notes: Sequence[Note]) -> None:
    """Store a run's values if it still has its job. It waits for whoever holds the job's row."""
    with store.session(Mode.ATOMIC) as session:
        if owns(session, caller):
            _write_notes(session, notes)


def _write_notes(session: Session, notes: Sequence[Note]) -> int:
    rows = {
        (id, topic, name): {"job_id": id, "topic": topic, "name": name, "body": body}
        | {"version": version, "replayed": replayed or None}
        for id, _, topic, name, body, version, replayed in notes
    }
    session.run_rows("save_notes", list(rows.values()))
    return len(rows)


def _honouring_cancel(job: Locked, outcome: Outcome) -> Outcome:
    """A job that was asked to stop is cancelled, unless it has completed."""
    if job.cancelling and outcome.state != JobState.COMPLETED:
        return outcome._replace(state=JobState.CANCELLED)
    return outcome


def _put_off(job: Locked, outcome: Outcome) -> Outcome:
    """An unreadable job waits for another worker, until that has gone on for too long."""
    lasted = job.now - (unreadable_since(job, outcome) or job.now)
    if outcome.dead_after is not None and lasted >= outcome.dead_after:
        return outcome._replace(state=JobState.DEAD, refund=False)
    shortest, longest = UNREADABLE_DELAYS
    return outcome._replace(delay=outcome.delay or min(max(lasted // 10, shortest), longest))
