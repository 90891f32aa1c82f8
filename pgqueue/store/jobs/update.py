"""Changing a job that is neither running nor completed."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from pgqueue.codec import canonical
from pgqueue.drivers.session import Mode, Session
from pgqueue.model.errors import InvalidInput, WrongState
from pgqueue.model.options import make_spec
from pgqueue.model.states import FAILED, WAITING, JobState
from pgqueue.store import Store
from pgqueue.store.jobs.deadlocks import repeated_after_deadlock
from pgqueue.store.jobs.finish import Tally

#: The fields of a ``Spec`` that can be changed, beside the args.
FIELDS = ("queue", "priority", "delay", "run_at", "max_attempts", "tags", "meta")


class _Job(NamedTuple):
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


@repeated_after_deadlock
def update(
    store: Store,
    id: int,
    kind: str | None,
    args: str | None,
    fields: Mapping[str, Any],
    force: bool,
) -> bool:
    """Returns whether the job was there to be changed. New args may say which ``kind`` they fit."""
    with store.session(Mode.ATOMIC) as session:
        waits = bool(session.run("lock_jobs_and_wait", ids=[id], states=WAITING))
        if not waits and not session.run("lock_history_and_wait", ids=[id], states=FAILED):
            return False
        job = _Job(*session.run("job_to_update", id=id)[0])
        make_spec(job.kind, {"group": job.group, "queue": job.queue, **fields})
        _check_attempts(job, fields.get("max_attempts"), waits)
        if kind not in (None, job.kind):
            raise InvalidInput(f"job {id} is of kind {job.kind!r}, but the args are for {kind!r}")
        if args is not None and (job.has_key or (job.has_steps and not force)):
            job = job._replace(args=store.keys.open(job.args))  # to compare them
        if args is not None and args != job.args and job.has_steps and not force:
            raise WrongState(
                f"job {id} has saved steps, which came from its old args and would not run again:"
                " pass force=True to change the args all the same"
            )
        if job.has_key:
            _check_key(job, args, fields.get("queue", job.queue))
        _write(session, job, store.keys.seal(args), fields, waits)
        if "tags" in fields and not store.dialect.indexes_json:
            session.run("unindex_tags", ids=[id])
            session.run("reindex_tags", id=id, tags=fields["tags"])
    return True


def _check_attempts(job: _Job, max_attempts: int | None, waits: bool) -> None:
    if max_attempts is not None and max_attempts < (least := job.attempt + waits):
        raise InvalidInput(
            f"max_attempts must be at least {least}: job {job.id} has used {job.attempt} already"
        )


def _check_key(job: _Job, args: str | None, queue: str) -> None:
    """The job would go on holding the key of what it used to be."""
    fields, per_queue = json.loads(job.key_basis) if job.key_basis else (None, False)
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


def _write(
    session: Session, job: _Job, args: str | None, fields: Mapping[str, Any], waits: bool
) -> None:
    # Tags and meta can be changed to nothing.
    given = {f"has_{name}": name in fields for name in ("tags", "meta")}
    changes = {**dict.fromkeys(FIELDS), **fields, **given, "id": job.id, "args": args}
    if waits:
        session.announce_rows(rows := session.run("update_job", **changes))
        if rows[0][0] != JobState.AVAILABLE:
            session.announce()  # its timer may now be the first
        return
    session.run("update_history", **changes)
    if (queue := fields.get("queue", job.queue)) != job.queue:
        tally = Tally()
        tally.add(job.state, job.queue, job.kind, -1)
        tally.add(job.state, queue, job.kind, 1)
        tally.write(session)
