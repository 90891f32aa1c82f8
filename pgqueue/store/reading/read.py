"""Reading jobs and workflows."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from pgqueue.drivers.session import Mode, Row
from pgqueue.model.checks import to_datetime, to_datetime_or_none
from pgqueue.model.durable import SEPARATOR, Unstorable
from pgqueue.model.options import OPTION_COLUMNS
from pgqueue.model.records import (
    JobError,
    JobRecord,
    LogLine,
    Progress,
    WorkflowRecord,
)
from pgqueue.model.states import JobState
from pgqueue.store import Store
from pgqueue.store.encryption.columns import (
    ARGS,
    CALL,
    ERRORS,
    LOG,
    OUTPUT,
    PROGRESS,
    PUBLISHED,
    Reader,
)


class _Stored(NamedTuple):
    """A row of the statement ``records``."""

    id: int
    state: str
    attempt: int
    max_attempts: int
    crashes: int
    errors: str | None
    group: str
    workflow_id: int | None
    worker_id: int | None
    created_at: int
    scheduled_at: int
    run_at: int
    started_at: int | None
    finished_at: int | None
    args: str
    args_size: int
    output: str | None
    output_size: int
    cancel_requested: bool
    expires_at: int | None
    snoozes: int | None
    unreadable: bool
    has_output_error: bool
    #: The remaining columns, by their names in ``OPTION_COLUMNS``.
    options: dict[str, Any]

    @classmethod
    def of(cls, row: Row) -> "_Stored":
        start = -len(OPTION_COLUMNS)
        return cls._make((*row[:start], dict(zip(OPTION_COLUMNS, row[start:], strict=True))))


def records(
    store: Store, ids: Sequence[int], max_bytes: int | None = None, *, strict: bool = False
) -> list[JobRecord]:
    """Those of the jobs that exist, in the order given. With ``strict``, an altered one raises."""
    if not ids:
        return []
    notes: dict[int, list[Row]] = defaultdict(list)
    parents: dict[int, set[int]] = defaultdict(set)
    reader = Reader(store.keys, max_bytes, strict)
    with store.session(Mode.READ) as session:
        rows = {row[0]: _Stored.of(row) for row in session.run("records", ids=ids, **reader.sizes)}
        for note in session.run("notes", ids=ids, **reader.sizes):
            notes[note[0]].append(note[1:])
        for child, parent in session.run("parents", ids=ids):
            parents[child].add(parent)
    return [_record(reader, rows[id], notes[id], parents[id]) for id in ids if id in rows]


def published(store: Store, id: int) -> dict[str, Any]:
    reader, rows = Reader(store.keys, strict=True), store.once(Mode.READ, "published", id=id)
    return {key: reader.value(PUBLISHED, body, job_id=id, name=key) for key, body in rows}


def now(store: Store) -> int:
    return int(store.column(Mode.READ, "now")[0])


def states(store: Store, ids: Sequence[int]) -> dict[int, tuple[JobState, str]]:
    """The state and queue of those of the jobs that exist."""
    rows = store.once(Mode.READ, "states", ids=ids)
    return {id: (JobState(state), queue) for id, state, queue in rows}


def workflows(
    store: Store, before_id: int, limit: int, *, state: str = "", name: str = ""
) -> list[WorkflowRecord]:
    """The newest that are in this state, and have this in their name. Empty means any."""
    counts: dict[int, dict[JobState, int]] = defaultdict(lambda: dict.fromkeys(JobState, 0))
    callbacks: dict[int, dict[str, JobState]] = defaultdict(dict)
    with store.session(Mode.REPORT) as session:
        rows = session.run("workflows", before_id=before_id, limit=limit, state=state, name=name)
        for id, stored, awaits, jobs in session.run("workflow_counts", ids=[r[0] for r in rows]):
            if awaits:
                callbacks[id][f"on_{awaits}"] = JobState(stored)
            else:
                counts[id][JobState(stored)] = jobs
    return [
        WorkflowRecord(
            id=id,
            name=name,
            created_at=to_datetime(at),
            counts=counts[id],
            callbacks=callbacks[id],
        )
        for id, name, at in rows
    ]


def workflow_jobs(store: Store, workflow: int, names: Collection[str]) -> dict[str, int]:
    if not names:
        return {}
    rows = store.once(Mode.READ, "workflow_jobs", workflow=workflow, names=list(names))
    return dict(rows)


def parent_outputs(store: Store, id: int) -> list[tuple[int, str | None, str | None]]:
    """The id, name and output of a job's completed parents; for a callback, of its workflow."""
    rows = store.once(Mode.READ, "parent_outputs", id=id)
    if unstored := [parent for parent, *_, has_error in rows if has_error]:
        raise Unstorable(f"it needs the output of job {unstored[0]}, which could not be stored", id)
    return [
        (parent, name, OUTPUT.open(store.keys, output, id=parent))
        for parent, name, output, _ in rows
    ]


def _record(reader: Reader, job: _Stored, notes: list[Row], parents: set[int]) -> JobRecord:
    progress, steps, shown = None, {}, {}
    logs: list[LogLine] = []
    for topic, title, body, size in notes:
        if topic == "step":
            if SEPARATOR not in title:  # a failure has no value
                steps[title] = reader.value(CALL, body, size, job_id=job.id, name=title)
        elif topic == "published":
            shown[title] = reader.value(PUBLISHED, body, size, job_id=job.id, name=title)
        elif topic == "progress":
            progress = Progress(*json.loads(reader.texts(PROGRESS, body, job_id=job.id)))
        else:
            lines = json.loads(reader.texts(LOG, body, job_id=job.id))
            logs += [LogLine(n, to_datetime(at), *rest) for n, at, *rest in lines]
    options = job.options
    options["tags"] = json.loads(options["tags"]) if options["tags"] else []
    options["meta"] = json.loads(options["meta"]) if options["meta"] else {}
    errors = json.loads(reader.texts(ERRORS, job.errors, id=job.id)) if job.errors else []
    return JobRecord(
        **options,
        id=job.id,
        args=reader.value(ARGS, job.args, job.args_size, kind=options["kind"]),
        state=JobState(job.state),
        attempt=job.attempt,
        max_attempts=job.max_attempts,
        crashes=job.crashes,
        snoozes=job.snoozes or 0,
        errors=[
            JobError(n, to_datetime(at), message, traceback) for n, at, message, traceback in errors
        ],
        output=reader.value(OUTPUT, job.output, job.output_size, id=job.id),
        output_error=errors[-1][2] if job.has_output_error else None,
        progress=progress,
        logs=sorted(logs, key=lambda line: line.attempt),
        steps=steps,
        published=shown,
        group=job.group or None,
        after=sorted(parents),
        workflow_id=job.workflow_id,
        worker_id=job.worker_id,
        unreadable=bool(job.unreadable),
        cancel_requested=bool(job.cancel_requested),
        created_at=to_datetime(job.created_at),
        scheduled_at=to_datetime(job.scheduled_at),
        run_at=to_datetime(job.run_at),
        expires_at=to_datetime_or_none(job.expires_at),
        started_at=to_datetime_or_none(job.started_at),
        finished_at=to_datetime_or_none(job.finished_at),
    )
