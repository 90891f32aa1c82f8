"""Reads one job or workflow, a page of jobs, or the live workers."""

import time
from contextlib import suppress

from pgqueue.model import checks
from pgqueue.model.errors import InvalidInput, JobNotFound, NotFound
from pgqueue.model.filters import Filters, Selection, parse_filters
from pgqueue.model.records import JobRecord, SearchPage, WorkerRecord, WorkflowRecord
from pgqueue.model.states import JobState
from pgqueue.store import Store, fleet
from pgqueue.store.reading import read, search


def state_of(store: Store, id: int) -> tuple[JobState, str]:
    """A job's state and queue."""
    found = read.states(store, [id])
    if not found:
        raise _not_found(id)
    return found[id]


def record_of(
    store: Store, id: int, max_bytes: int | None = None, *, strict: bool = False
) -> JobRecord:
    found = read.records(store, [id], max_bytes, strict=strict)
    if not found:
        raise _not_found(id)
    return found[0]


def _not_found(id: int) -> JobNotFound:
    return JobNotFound(f"there is no job {id}: it was deleted or pruned, or never committed")


def workflow_of(store: Store, id: int) -> WorkflowRecord:
    above = min(id + 1, checks.MAX_ID)
    found = read.workflows(store, above, 1)
    if not found or found[0].id != id:
        raise NotFound(f"there is no workflow {id}: its jobs were pruned, or never committed")
    return found[0]


def live_workers(store: Store) -> list[WorkerRecord]:
    """Without the jobs that they hold."""
    return [worker for worker in fleet.workers(store, with_jobs=False) if worker.alive]


def page_of_jobs(
    store: Store, selection: Selection, before_id: int, limit: int, size: int | None
) -> list[JobRecord]:
    page: list[JobRecord] = []
    # A job may change state between the two reads. Its place is filled, because callers take a
    # short page for the last one.
    while len(page) < limit:
        wanted = limit - len(page)
        ids = search.find(store, selection, before_id, wanted)
        page += [job for job in read.records(store, ids, size) if job.state in selection.states]
        if len(ids) < wanted:
            break
        before_id = ids[-1]
    return page


def search_page(
    store: Store,
    text: str,
    filters: Filters,
    before: int | None,
    limit: int,
    size: int | None,
    deadline: float,
) -> SearchPage:
    selection = parse_filters({**filters, "search": text or ""})
    ids: list[int] = []
    if (named := _as_id(text)) and before is None:
        ids += search.find_among(store, parse_filters(filters), [named])
    for stretch in search.scan(store, selection, before):
        found = [id for id in stretch.ids if id != named]
        room = limit - len(ids)
        ids += found[:room]
        if len(ids) == limit or time.monotonic() >= deadline:
            jobs, back_to = read.records(store, ids, size), checks.to_datetime(stretch.back_to)
            if len(found) > room:
                return SearchPage(jobs, found[room] + 1, jobs[-1].created_at if jobs else back_to)
            return SearchPage(jobs, stretch.down_to, back_to)
    return SearchPage(read.records(store, ids, size), None, None)


def _as_id(text: str) -> int | None:
    with suppress(InvalidInput):
        return checks.identifier(text.removeprefix("#"))
    return None
