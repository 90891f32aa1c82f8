"""Reading jobs and workflows."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Unpack

from pgqueue.client.base import ClientBase
from pgqueue.client.results import results
from pgqueue.client.waiting import Waiters
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.errors import InvalidInput, JobNotFound, NotFound, WaitTimeout
from pgqueue.model.filters import Filters, parse_filters
from pgqueue.model.records import DeadLetters, Enqueued, JobRecord, WorkflowRecord
from pgqueue.model.states import JobState
from pgqueue.store import Store
from pgqueue.store.reading import dead_letters, read, search
from pgqueue.store.rules import retentions

#: The most records that one call returns, which bounds its memory.
MAX_PAGE = 10_000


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


class Reading(ClientBase):
    _waiters: Waiters

    def get(self, id: int | str, *, conn: object = None, max_bytes: int | None = None) -> JobRecord:
        """One job, or ``JobNotFound``. Values larger than ``max_bytes`` come as ``Omitted``.

        One whose key this client lacks comes as ``Encrypted``. So does one that has been altered,
        given ``max_bytes``: without it, that raises ``DecryptError``.
        """
        size = size_limit(max_bytes)
        return record_of(self._on(conn), checks.identifier(id), size, strict=size is None)

    def jobs(
        self,
        *,
        limit: int = 100,
        before_id: int | None = None,
        max_bytes: int | None = None,
        conn: object = None,
        **filters: Unpack[Filters],
    ) -> list[JobRecord]:
        """A page of jobs, newest first. Pass the last id as ``before_id`` for the next page."""
        selection, size = parse_filters(filters), size_limit(max_bytes)
        limit, before_id = page_size(limit), page_start(before_id)
        store = self._on(conn)
        page: list[JobRecord] = []
        # A job may leave its state between the two reads; a short page must mean "no more".
        while len(page) < limit:
            wanted = limit - len(page)
            ids = search.find(store, selection, before_id, wanted)
            page += [job for job in read.records(store, ids, size) if job.state in selection.states]
            if len(ids) < wanted:
                break
            before_id = ids[-1]
        return page

    def count(self, *, conn: object = None, **filters: Unpack[Filters]) -> int:
        """Exactly how many jobs match."""
        return search.count(self._on(conn), parse_filters(filters))

    def wait(
        self, id: int | str, *, timeout: Duration | None = None, conn: object = None
    ) -> JobRecord:
        """Block until the job is final, and return it, or else raise ``TimeoutError``.

        Only the first look uses ``conn``, whose snapshot might never show the result.
        """
        patience = math.inf if timeout is None else checks.seconds(timeout, "timeout")
        deadline = time.monotonic() + patience
        id, joined, store = checks.identifier(id), self._on(conn), self.store
        state, queue = state_of(joined, id)
        if state.is_final:
            return record_of(joined, id, strict=True)
        if not retentions(joined, [queue]).keeps_completed(queue):
            raise InvalidInput(
                f"queue {queue!r} keeps no completed jobs, so there is no result to wait for:"
                " give it a retention with set_retention()"
            )
        if joined is not store and not read.states(store, [id]):
            raise InvalidInput(f"no worker can see job {id} yet: commit before you wait for it")

        def ended_among(ids: Sequence[int]) -> set[int]:
            states = read.states(store, ids)
            return {id for id in ids if id not in states or states[id][0].is_final}

        while True:
            self._waiters.wait(id, deadline, ended_among)
            if (job := record_of(store, id, strict=True)).state.is_final:
                return job
            if time.monotonic() >= deadline:
                raise WaitTimeout(f"job {id} is still {job.state} after {patience:g} s")

    def results(
        self,
        ids: Iterable[int | str | Enqueued],
        *,
        timeout: Duration | None = None,
        conn: object = None,
    ) -> Iterator[JobRecord]:
        """Yield these jobs in the order given, waiting for each as ``wait`` does.

        It holds a few hundred at a time. ``timeout`` is for them all.
        """
        if not isinstance(ids, Iterable) or isinstance(ids, str | bytes | Enqueued):
            raise checks.refuse("ids", "a list of job ids", ids)
        patience = math.inf if timeout is None else checks.seconds(timeout, "timeout")
        return results(self._on(conn), iter(ids), patience, partial(self.wait, conn=conn))

    def dead_letters(self, *, sample: int = 10_000, conn: object = None) -> list[DeadLetters]:
        """Dead jobs by kind and error, among the newest ``sample`` of each queue and kind."""
        return dead_letters.dead_letters(self._on(conn), checks.integer(sample, "sample"))

    def workflow(self, id: int | str, *, conn: object = None) -> WorkflowRecord:
        """One workflow or batch, or ``NotFound``. ``jobs(workflow=id)`` lists its jobs."""
        id = checks.identifier(id)
        above = min(id + 1, checks.MAX_ID)
        found = read.workflows(self._on(conn), above, 1)
        if not found or found[0].id != id:
            raise NotFound(f"there is no workflow {id}: its jobs were pruned, or never committed")
        return found[0]

    def workflows(
        self, *, limit: int = 50, before_id: int | None = None, conn: object = None
    ) -> list[WorkflowRecord]:
        """A page of workflows and batches, newest first."""
        return read.workflows(self._on(conn), page_start(before_id), page_size(limit))


def page_size(limit: int) -> int:
    return checks.integer(limit, "limit", 1, MAX_PAGE)


def page_start(before_id: int | None) -> int:
    return checks.MAX_ID if before_id is None else checks.identifier(before_id, "before_id")


def size_limit(max_bytes: int | None) -> int | None:
    return None if max_bytes is None else checks.integer(max_bytes, "max_bytes", 0)
