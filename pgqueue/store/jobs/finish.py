"""Applying outcomes to locked jobs. Results, cancels, rescues and the settler all use this."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import NamedTuple

from pgqueue.codec.plain import to_text
from pgqueue.drivers.session import Mode, Session
from pgqueue.model.states import FAILED, FINAL, JobState
from pgqueue.model.text import headline
from pgqueue.model.work import NO_TOKEN, Caller, Outcome, RunningJob
from pgqueue.store import Store
from pgqueue.store.durable.calls import CallChanges
from pgqueue.store.encryption.columns import ERRORS, Reader, error_class
from pgqueue.store.jobs.failure_hooks import enqueue_hooks

#: How many errors a job keeps: one for each of the default number of attempts.
MAX_ERRORS = 25
logger = logging.getLogger("pgqueue")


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


#: Where ``apply`` lists the jobs that fail, during a session of a ``ReportingStore``.
_failed: ContextVar[list[tuple[Locked, Outcome]]] = ContextVar("failed")


class ReportingStore(Store):
    """A store that reports each job that it makes dead or cancelled, once that is stored."""

    def __init__(self, store: Store, report: Callable[[Locked, Outcome], object]) -> None:
        super().__init__(store.driver, store.conn, store.keys)
        self._report = report

    @contextmanager
    def session(self, mode: Mode) -> Iterator[Session]:
        failed: list[tuple[Locked, Outcome]] = []
        outside = _failed.set(failed)
        try:
            with super().session(mode) as session:
                yield session
        finally:
            _failed.reset(outside)
        for job, outcome in failed:
            self._report(job, outcome)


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


def unreadable(store: Store, limit: int) -> list[tuple[int, str, str]]:
    """The id, kind and reason of the jobs that have waited longest for a worker to read them."""
    rows = store.once(Mode.READ, "unreadable", limit=limit)
    return [
        (id, kind, json.loads(Reader(store.keys).texts(ERRORS, errors, id=id))[-1][2])
        for id, kind, errors in rows
    ]


def lock(session: Session, ids: Sequence[int]) -> dict[int, Locked]:
    """Lock and return those of these live jobs that no other transaction has locked."""
    return {row[0]: Locked._make(row) for row in session.run("lock_jobs", ids=ids)} if ids else {}


def apply(
    session: Session, changes: Iterable[tuple[Locked, Outcome]], *, hooks: bool = True
) -> bool:
    """Write outcomes to locked jobs, and return whether other jobs may wait on any.

    Without ``hooks``, the jobs were never needed, so their ending is no failure.
    """
    failed: list[tuple[Locked, Outcome]] = []
    ended, requeued, inbox, cancels, tally = [], [], [], [], Tally()
    call_changes, functions = CallChanges(), set()
    for job, outcome in changes:
        row = _changes_of(job, outcome)
        if outcome.state in FINAL:
            ended.append(row)
            if outcome.state in FAILED and not job.erasing:
                failed.append((job, outcome))
            if job.parent_id:
                functions.add(job.parent_id)
            if job.wait and job.state == JobState.PENDING:
                call_changes.abandon(job.id)
            tally.add(outcome.state, job.queue, job.kind, 1, 1, max(0, job.waited or 0))
        else:
            requeued.append(row)
            if wait := outcome.wait:
                row["new_wait"] = wait.name
                due_at = call_changes.park(Caller(job.id, outcome.token), wait, job.now)
                if outcome.state == JobState.SCHEDULED:
                    row["wait_until"] = due_at
                else:  # what it waits for may have come already
                    functions.add(job.id)
            if not outcome.refund:
                tally.add(JobState.RETRYABLE, job.queue, job.kind, 0, 1)
        if outcome.calls or outcome.forgotten or outcome.uncaught:
            call_changes.add(outcome)
        if job.watched:
            inbox.append({"job": job.id, "workflow": job.member_of, "sequence": job.sequence})
        if job.cancelling:
            cancels.append(job.id)
    if ended:
        functions.update(id for id, unwinding in session.run_rows("archive", ended) if unwinding)
        session.run("drop_jobs", ids=[row["job_id"] for row in ended])
    if hooks:
        enqueue_hooks(session, {job.id: job.kind for job, _ in failed})
    _failed.get([]).extend(failed)
    if cancels:
        session.run("drop_cancellations", ids=cancels)
    session.announce_rows(session.run_rows("requeue", requeued))
    call_changes.write(session)
    inbox += [{"durable": id} for id in functions]
    session.run_rows("post_to_inbox", inbox)
    tally.write(session)
    return bool(inbox)


def cancel_locked(
    session: Session, jobs: Iterable[Locked], reason: str | None = None, *, hooks: bool = True
) -> None:
    """Cancel locked jobs that are not running."""
    cancelled = Outcome(0, NO_TOKEN, JobState.CANCELLED, message=reason)
    apply(session, [(job, cancelled._replace(id=job.id)) for job in jobs], hooks=hooks)


def _changes_of(job: Locked, outcome: Outcome) -> dict[str, object]:
    """A row for ``archive`` or ``requeue``. Most nulls are left out, to keep its JSON short."""
    row: dict[str, object] = {
        "job_id": job.id,
        "new_state": outcome.state,
        "refund": int(outcome.refund),
        "new_crashes": outcome.crashes,
    }
    if outcome.message is not None:
        row["new_errors"] = _with_error(job, outcome)
    if outcome.state in FINAL:
        if outcome.output is not None:
            row["output"] = outcome.output
        if outcome.message is not None:
            row["error"] = headline(outcome.message)
            row["error_class"] = error_class(outcome.message, outcome.traceback)
        return row
    row["delay"], row["started"] = outcome.delay, outcome.started
    if outcome.attempts:
        row["new_prior_attempts"], row["new_max_attempts"] = outcome.attempts
    if outcome.snoozed:
        row["snoozed"] = True
    if outcome.args is not None:
        row["kind"], row["new_args"] = job.kind, outcome.args
    if outcome.unreadable or job.unreadable_since:
        row["new_unreadable_since"] = unreadable_since(job, outcome)
        row["new_missing_key"] = outcome.missing_key if outcome.started else job.missing_key
    return row


def unreadable_since(job: Locked, outcome: Outcome) -> int | None:
    """Since when the job will have been unreadable, once this outcome is stored."""
    if not outcome.unreadable:
        return None if outcome.started else job.unreadable_since
    # A job may wait for ever for a key, but only until dead_after for any other reason. The time
    # starts again when the reason changes.
    if outcome.missing_key != job.missing_key or not (outcome.missing_key or outcome.dead_after):
        return job.now
    return job.unreadable_since or job.now


def _with_error(job: Locked, outcome: Outcome) -> str:
    errors = json.loads(job.errors) if job.errors else []
    # An unreadable job's error replaces its previous one, so that repeats do not push out the real
    # errors. A missing key records no error, so there is then none to replace.
    if outcome.unreadable and job.unreadable_since and not job.missing_key:
        errors = errors[:-1]
    errors.append([job.attempt, job.now, outcome.message, outcome.traceback])
    return to_text(errors[-MAX_ERRORS:])


def log_death(job: Locked | RunningJob, reason: str | None) -> None:
    """Log the death of a job that no handler was running, so that an error tracker hears of it."""
    stamp = {"job_id": job.id, "kind": job.kind, "queue": job.queue, "attempt": job.attempt}
    extra = {f"pgqueue_{name}": value for name, value in stamp.items()}
    with suppress(Exception):  # the application's log filters may raise
        logger.error("Job %d (%s) is dead: %r", job.id, job.kind, reason, extra=extra)
