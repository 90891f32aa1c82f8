"""What operators do to jobs: retry, cancel, delete and update."""

import json
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

from pgqueue.codec import canonical
from pgqueue.drivers.session import Mode, Session
from pgqueue.model.errors import InvalidInput, WrongState
from pgqueue.model.options import make_spec
from pgqueue.model.states import FAILED, FINAL, LIVE, WAITING, JobState
from pgqueue.store import Store
from pgqueue.store.durable.revival import (
    Revival,
    calls_from,
    forget_calls,
    forget_from,
    undeletable,
)
from pgqueue.store.encryption.columns import ARGS
from pgqueue.store.jobs import erase
from pgqueue.store.jobs.deadlocks import repeated_after_deadlock
from pgqueue.store.jobs.finish import Tally, cancel_locked, lock
from pgqueue.store.jobs.secrets import keeping_masked
from pgqueue.store.rules import shift_holds
from pgqueue.store.store import Transaction
from pgqueue.store.upkeep.prune import forget, uncount

#: The columns that ``shift_times`` moves, by table.
_TIMES = {
    "job": ("created_at", "run_at", "started_at", "first_due_at", "expires_at", "unreadable_since"),
    "history": ("created_at", "run_at", "started_at", "first_due_at", "finished_at"),
    "note": ("due_at", "began_at", "ended_at"),
    "signal": ("created_at",),
    "message": ("created_at", "taken_at"),
    "signal_wait": ("due_at",),
    "unique_key": ("expires_at",),
    "total": ("spared_at",),
    "rate_start": ("recorded_at", "expires_at"),
    "schedule": (
        "fired_until",
        "last_run_at",
        "last_skipped_at",
        "next_at",
        "gap_from",
        "gap_until",
        "start_at",
        "end_at",
    ),
    "workflow": ("created_at",),
}
#: The fields of a ``Spec`` that can be changed, beside the args.
UPDATABLE = ("queue", "priority", "delay", "run_at", "max_attempts", "tags", "meta")


@repeated_after_deadlock
def retry(store: Store, ids: Sequence[int], states: Sequence[JobState]) -> list[int]:
    with store.session(Mode.ATOMIC) as session:
        waiting = _lock_and_wait(session, "lock_jobs_and_wait", ids, states, WAITING)
        if waiting:
            session.run("end_timed_waits", ids=waiting)
            session.run("drop_signal_waits", ids=waiting)
            session.announce_rows(session.run("run_now", ids=waiting))
        failed = _lock_failed(session, ids, states)
        if failed:
            revived = Revival(session, failed).prepare()
            _revive(session, revived)
            failed = sorted(set(failed).intersection(revived))
    return waiting + failed


@repeated_after_deadlock
def retry_from(store: Store, id: int, name: str) -> None:
    """Run a failed or unreadable job again, without this call and those saved after it."""
    with store.session(Mode.ATOMIC) as session:
        masked = keeping_masked(Transaction(store, session), id)
        if _lock_failed(session, [id], FAILED):
            with masked:
                _revive(session, forget_from(session, id, name).prepare())
            return
        waiting = _lock_and_wait(session, "lock_jobs_and_wait", [id], WAITING, WAITING)
        if not (waiting and session.run("is_unreadable", id=id)):
            raise WrongState(
                f"job {id} is not dead or cancelled, nor stopped at a value that it cannot read,"
                " so its steps cannot be forgotten"
            )
        with masked:
            forget_calls(session, id, name, calls_from(session, id, name))
        session.announce_rows(session.run("run_now", ids=[id]))


@repeated_after_deadlock
def cancel(store: Store, ids: Sequence[int], states: Sequence[JobState]) -> list[int]:
    with store.session(Mode.ATOMIC) as session:
        done = _cancel(session, _lock_and_wait(session, "lock_jobs_and_wait", ids, states, WAITING))
        if JobState.RUNNING in states:
            # Ask every live job, since one may have just stopped running. sweep_cancellations then
            # cancels it.
            live = [state for state in states if state in LIVE]
            session.run("share_cancelling", ids=ids)
            done += session.column("request_cancellations", ids=ids, states=live)
        if JobState.DEAD in states:
            done += _cancel_dead(session, ids)
        if done:
            session.announce()
    return done


def sweep_cancellations(store: Store) -> None:
    """Carry out the requests to cancel jobs that stopped running without seeing them."""
    with store.session(Mode.READ) as session:
        asked = session.column("cancellations")
        states = {id: state for id, state, _ in session.run("states", ids=asked)}
    if missed := [id for id in asked if states.get(id) != JobState.RUNNING]:
        erase.sweep_erasures(store)
        with store.session(Mode.ATOMIC) as session:
            _cancel(session, [id for id in missed if states.get(id) in WAITING], asked=True)
            session.run("drop_cancellations", ids=[i for i in missed if states.get(i) not in LIVE])


@repeated_after_deadlock
def delete(store: Store, ids: Sequence[int], states: Sequence[JobState]) -> list[int]:
    with store.session(Mode.ATOMIC) as session:
        session.run("lock_keys_and_wait", ids=ids)
        waiting = _lock_and_wait(session, "lock_jobs_and_wait", ids, states, WAITING)
        final = _lock_and_wait(session, "lock_history_and_wait", ids, states, FINAL)
        if kept := undeletable(session, waiting + final):
            waiting, final = ([id for id in each if id not in kept] for each in (waiting, final))
        removed = session.run("remove_jobs", ids=waiting) if waiting else []
        removed += session.run("remove_history", ids=final) if final else []
        forget(session, removed, deleted=True)
    return waiting + final


def lock_job(session: Session, id: int) -> None:
    """Keep a job from changing until the transaction ends, unless it is running."""
    session.run("lock_keys_and_wait", ids=[id])
    if not session.run("lock_jobs_and_wait", ids=[id], states=WAITING):
        _lock_failed(session, [id], FAILED)


def shift_times(store: Store, by: int) -> None:
    """Move stored times back, as if this much time had passed. For tests."""
    with store.session(Mode.ATOMIC) as session:
        for table, columns in _TIMES.items():
            changes = ", ".join(f"{column} = {column} - :by" for column in columns)
            sql = store.driver.statements.compile(f"UPDATE pgqueue.{table} SET {changes}")
            session.execute(sql, {"by": by})
        shift_holds(session, by)


def _lock_and_wait(
    session: Session,
    statement: str,
    ids: Sequence[int],
    wanted: Sequence[JobState],
    possible: Sequence[JobState],
) -> list[int]:
    """Lock those of the jobs that are in a wanted state, waiting for whoever holds them."""
    states = [state for state in wanted if state in possible]
    return session.column(statement, ids=ids, states=states) if states else []


def _lock_failed(session: Session, ids: Sequence[int], wanted: Sequence[JobState]) -> list[int]:
    """Lock the failed jobs, and their parents before them, as a purge or a delete would."""
    if not set(wanted).intersection(FAILED):
        return []
    if parents := list({parent for _, parent, _ in session.run("children_among", ids=ids)}):
        session.run("fence", ids=parents)
        session.run("lock_history_and_wait", ids=parents, states=FAILED)
    return _lock_and_wait(session, "lock_history_and_wait", ids, wanted, FAILED)


def _cancel(session: Session, ids: Sequence[int], asked: bool = False) -> list[int]:
    """Cancel the jobs that are not running. With ``asked``, a job needs a request to cancel too."""
    jobs = [
        job
        for job in lock(session, ids).values()
        if job.state != JobState.RUNNING and (job.cancelling or not asked)
    ]
    cancel_locked(session, jobs)
    return [job.id for job in jobs]


def _cancel_dead(session: Session, ids: Sequence[int]) -> list[int]:
    """Cancel the dead jobs that hold other jobs back, and have the settler look at those others."""
    rows, tally = session.run("cancel_dead", ids=ids), Tally()
    inbox: list[dict[str, object]] = []
    for id, queue, kind, workflow, sequence, parent, unwinding in rows:
        tally.add(JobState.DEAD, queue, kind, -1)
        tally.add(JobState.CANCELLED, queue, kind, 1)
        inbox.append({"job": id, "workflow": workflow, "sequence": sequence, "durable": parent})
        if unwinding:
            inbox.append({"durable": id})
    tally.write(session)
    session.run_rows("post_to_inbox", inbox)
    return [row[0] for row in rows]


def _revive(session: Session, ids: list[int]) -> None:
    if not ids:
        return
    session.run("reopen_edges", ids=ids)
    session.run("drop_cancellations", ids=ids)
    revived = session.run("revive", ids=ids)
    uncount(session, session.run("remove_history", ids=ids))
    session.announce_rows(revived)
    if pending := [{"job": row[-1]} for row in revived if row[0] == JobState.PENDING]:
        session.run_rows("post_to_inbox", pending)
        session.announce()


class _JobToUpdate(NamedTuple):
    id: int
    state: str
    queue: str
    kind: str
    group: str
    attempt: int
    args: str
    has_steps: bool | None
    has_key: bool | None
    key_basis: str | None

    @property
    def key_source(self) -> "KeySource":
        if not self.has_key:
            return KeySource([], False)
        return KeySource(*json.loads(self.key_basis)) if self.key_basis else KeySource(None, False)


class KeySource(NamedTuple):
    """What a job's unique key was made from. An update may not change that."""

    #: The names of some of its args, or ``None`` for all of them.
    fields: list[str] | None
    queue: bool


def key_source(store: Store, id: int) -> KeySource:
    rows = store.once(Mode.READ, "job_to_update", id=id)
    return _JobToUpdate(*rows[0]).key_source if rows else KeySource([], False)


@repeated_after_deadlock
def update(
    store: Store,
    id: int,
    kind: str | None,
    args: str | None,
    fields: Mapping[str, Any],
    force: bool,
) -> bool:
    """Change a waiting or failed job, and return whether there was one.

    ``kind`` is the kind that the new args were made for, if that is known.
    """
    with store.session(Mode.ATOMIC) as session:
        waits = bool(session.run("lock_jobs_and_wait", ids=[id], states=WAITING))
        if not waits and not session.run("lock_history_and_wait", ids=[id], states=FAILED):
            return False
        job = _JobToUpdate(*session.run("job_to_update", id=id)[0])
        make_spec(job.kind, {"group": job.group, "queue": job.queue, **fields})
        _check_attempts(job, fields.get("max_attempts"), waits)
        if kind not in (None, job.kind):
            raise InvalidInput(f"job {id} is of kind {job.kind!r}, but the args are for {kind!r}")
        if args is not None and (job.has_key or (job.has_steps and not force)):
            job = job._replace(args=ARGS.open(store.keys, job.args, kind=job.kind))
        if args is not None and args != job.args and job.has_steps and not force:
            raise WrongState(
                f"job {id} has saved steps, which came from its old args and would not run again:"
                " pass force=True to change the args all the same"
            )
        if job.has_key:
            _check_key(job, args, fields.get("queue", job.queue))
        drops_values = args is not None or "meta" in fields
        with keeping_masked(Transaction(store, session), id) if drops_values else nullcontext():
            _write_update(session, job, args, fields, waits)
        if "tags" in fields and not store.dialect.indexes_json:
            session.run("unindex_tags", ids=[id])
            session.run("reindex_tags", id=id, tags=fields["tags"])
    return True


def _check_attempts(job: _JobToUpdate, max_attempts: int | None, waits: bool) -> None:
    if max_attempts is not None and max_attempts < (least := job.attempt + waits):
        raise InvalidInput(
            f"max_attempts must be at least {least}: job {job.id} has used {job.attempt} already"
        )


def _check_key(job: _JobToUpdate, args: str | None, queue: str) -> None:
    """Refuse a change that would leave the job holding the unique key of its old args or queue."""
    fields, per_queue = job.key_source
    if per_queue and queue != job.queue:
        decisive = "queue"
    elif args is not None and canonical(args, fields) != canonical(job.args, fields):
        decisive = "args" if fields is None else f"args {', '.join(fields)}"
    else:
        return
    raise WrongState(
        f"the unique key of job {job.id} comes from its {decisive}:"
        " delete it and enqueue a new job instead"
    )


def _write_update(
    session: Session, job: _JobToUpdate, args: str | None, fields: Mapping[str, Any], waits: bool
) -> None:
    # Tags and meta can be changed to nothing.
    given = {f"has_{name}": name in fields for name in ("tags", "meta")}
    changes = {**dict.fromkeys(UPDATABLE), **fields, **given}
    changes |= {"id": job.id, "kind": job.kind, "args": args}
    if waits:
        session.announce_rows(rows := session.run("update_job", **changes))
        if rows[0][0] != JobState.AVAILABLE:
            session.announce()  # its timer may now be the first
        return
    session.run("update_history", **changes)
    if args is not None:
        session.run("unmark_args_erased", id=job.id)
    if (queue := fields.get("queue", job.queue)) != job.queue:
        tally = Tally()
        tally.add(job.state, job.queue, job.kind, -1)
        tally.add(job.state, queue, job.kind, 1)
        tally.write(session)
