"""A job's named calls, for people to read."""

import json
from collections import defaultdict
from typing import Any, Literal

from pgqueue.drivers.session import Mode, Row, Session
from pgqueue.model.checks import to_datetime_or_none
from pgqueue.model.durable import SEPARATOR, CallRecord, Children, step_name
from pgqueue.model.records import Omitted
from pgqueue.model.states import JobState
from pgqueue.model.text import MAX_MESSAGE, storable
from pgqueue.store import Store
from pgqueue.store.durable.revival import calls_from
from pgqueue.store.encryption.columns import CALL, OUTPUT, Reader

_SHOWN_STATES: dict[str, Literal["waiting", "done", "failed"]] = {
    "waiting": "waiting",
    "reopened": "waiting",
    "done": "done",
    "erased": "done",
    "unstorable": "done",
}


def timeline(
    store: Store, id: int, before: int, limit: int, max_bytes: int | None
) -> list[CallRecord]:
    """The last ``limit`` calls before a place, oldest first."""
    with store.session(Mode.READ) as session:
        places = [(place, name) for name, place in session.run("call_places", id=id)]
        names = [name for place, name in sorted(places) if place < before]
        return _records(session, id, names[-limit:], max_bytes)


def forgotten_by(store: Store, id: int, name: str, max_bytes: int | None) -> list[CallRecord]:
    with store.session(Mode.READ) as session:
        return _records(session, id, calls_from(session, id, name), max_bytes)


def current_wait(store: Store, id: int) -> CallRecord | None:
    with store.session(Mode.READ) as session:
        found = _records(session, id, session.column("current_wait", id=id), 0)
    return found[0] if found and found[0].state == "waiting" else None


def _records(
    session: Session, id: int, names: list[str], max_bytes: int | None
) -> list[CallRecord]:
    if not names:
        return []
    reader = Reader(session.keys, max_bytes)
    rows = session.run("call_records", id=id, names=names, **reader.sizes)
    jobs: dict[str, dict[JobState, int]] = defaultdict(dict)
    job_ids: dict[str, int] = {}
    for name, state, count, job_id in session.run("children_counts", id=id, names=names):
        jobs[name][JobState(state)], job_ids[name] = count, job_id
    records = [_record(reader, id, row, jobs[row[0]], job_ids.get(row[0])) for row in rows]
    return sorted(records, key=lambda record: record.place)


def _record(
    reader: Reader, id: int, row: Row, jobs: dict[JobState, int], job_id: int | None
) -> CallRecord:
    name, sort, stored_state, place, body, size, detail, key, *times = row
    due_at, began_at, ended_at = map(to_datetime_or_none, times)
    state = "failed" if SEPARATOR in name else _SHOWN_STATES.get(stored_state, "failed")
    is_done = state == "done" and stored_state != "unstorable"
    has_value = sort != "wait" and (is_done or (state, sort) == ("failed", "map"))
    has_error = sort == "step" and not is_done
    note = {"job_id": id, "name": name, "sort": sort, "detail": detail, "signal": key}
    value = reader.value(CALL, body, size, **note) if has_value else None
    return CallRecord(
        name=step_name(name),
        sort=sort,
        state=state,
        place=place,
        value=_outputs(reader, value, sort) if sort in ("call", "map") else value,
        keys=_keys(sort, detail),
        key=key,
        due_at=due_at,
        kind=json.loads(detail)["kind"] if sort == "undo" else None,
        jobs={state: jobs[state] for state in JobState if state in jobs},
        job_id=None if sort == "map" else job_id,
        began_at=began_at,
        ended_at=ended_at,
        error=_error(reader.value(CALL, body, size, **note)) if has_error else None,
    )


def _keys(sort: str, detail: str) -> list[str]:
    if sort == "message":
        return [json.loads(detail)["key"]]
    return list(json.loads(detail)) if sort == "signal" else []


def _error(body: Any) -> str | None:
    """From a saved exception, a cause in words, or the marker of one that was not read."""
    if isinstance(body, dict):
        name, message = body.get("class", "").rpartition(".")[2], body.get("message")
        body = f"{name}: {message}" if message else name
    return None if isinstance(body, Omitted) else storable(str(body), MAX_MESSAGE)


def _outputs(reader: Reader, body: Any, sort: str) -> Any:
    if not isinstance(body, list):  # it has none yet, or it was not read
        return body
    outputs = [reader.value(OUTPUT, output) for output in Children(*body).outputs]
    return outputs if sort == "map" else outputs[0]
