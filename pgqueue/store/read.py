"""Reading jobs, rules and workflows."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from pgqueue.drivers.session import Mode, Row
from pgqueue.model.checks import to_datetime
from pgqueue.model.records import (
    JobError,
    JobRecord,
    LogLine,
    Progress,
    WorkflowRecord,
)
from pgqueue.model.states import JobState
from pgqueue.store.sealed import Reader

if TYPE_CHECKING:
    from pgqueue.store import Store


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
        rows = {row[0]: row for row in session.run("records", ids=ids, **reader.sizes)}
        for note in session.run("notes", ids=ids, **reader.sizes):
            notes[note[0]].append(note[1:])
        for child, parent in session.run("parents", ids=ids):
            parents[child].add(parent)
    return [_record(reader, rows[id], notes[id], parents[id]) for id in ids if id in rows]


def now(store: Store) -> int:
    return int(store.once(Mode.READ, "now")[0][0])


def states(store: Store, ids: Sequence[int]) -> dict[int, tuple[JobState, str]]:
    """The state and queue of those of the jobs that exist."""
    rows = store.once(Mode.READ, "states", ids=ids)
    return {id: (JobState(state), queue) for id, state, queue in rows}


def workflows(store: Store, before_id: int, limit: int) -> list[WorkflowRecord]:
    counts: dict[int, dict[JobState, int]] = defaultdict(lambda: dict.fromkeys(JobState, 0))
    callbacks: dict[int, dict[str, JobState]] = defaultdict(dict)
    with store.session(Mode.READ) as session:
        rows = session.run("workflows", before_id=before_id, limit=limit)
        for id, state, awaits, jobs in session.run("workflow_counts", ids=[r[0] for r in rows]):
            if awaits:
                callbacks[id][f"on_{awaits}"] = JobState(state)
            else:
                counts[id][JobState(state)] = jobs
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
    return [(parent, name, store.keys.open(output)) for parent, name, output in rows]


def _time(stored: int | None) -> datetime | None:
    return None if stored is None else to_datetime(stored)


def _record(reader: Reader, row: Row, notes: list[Row], parents: set[int]) -> JobRecord:
    id, kind, queue, state, priority, attempt, max_attempts, crashes, errors, tags, meta = row[:11]
    group, sequence, workflow_id, name, awaits, worker_id = row[11:17]
    created_at, scheduled_at, run_at, started_at, finished_at = row[17:22]
    progress, steps = None, {}
    logs: list[LogLine] = []
    for topic, title, body, size in notes:
        if topic == "step":
            steps[title] = reader.value(body, size)
        elif topic == "progress":
            done, total, note = json.loads(body)
            progress = Progress(done, total, reader.text(note))
        else:
            logs += [
                LogLine(n, to_datetime(at), level, logger, reader.text(message))
                for n, at, level, logger, message in json.loads(body)
            ]
    return JobRecord(
        id=id,
        kind=kind,
        args=reader.value(*row[22:24]),
        queue=queue,
        state=JobState(state),
        priority=priority,
        attempt=attempt,
        max_attempts=max_attempts,
        crashes=crashes,
        snoozes=row[28] or 0,
        errors=[
            JobError(n, to_datetime(at), reader.text(message), reader.text(traceback))
            for n, at, message, traceback in json.loads(errors or "[]")
        ],
        output=reader.value(*row[24:26]),
        progress=progress,
        logs=sorted(logs, key=lambda line: line.attempt),
        steps=steps,
        tags=json.loads(tags) if tags else [],
        meta=json.loads(meta) if meta else {},
        group=group or None,
        sequence=sequence,
        after=sorted(parents),
        workflow_id=workflow_id,
        parent_id=row[29],
        name=name,
        awaits=awaits,
        worker_id=worker_id,
        cancel_requested=bool(row[26]),
        created_at=to_datetime(created_at),
        scheduled_at=to_datetime(scheduled_at),
        run_at=to_datetime(run_at),
        expires_at=_time(row[27]),
        started_at=_time(started_at),
        finished_at=_time(finished_at),
    )
