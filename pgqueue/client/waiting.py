"""Waits for jobs to end, with one query for all the threads that wait."""

import logging
import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import takewhile

from pgqueue.client import blocking
from pgqueue.client.lookup import live_workers, record_of, state_of
from pgqueue.model import checks
from pgqueue.model.batches import batches
from pgqueue.model.errors import InvalidInput, WaitTimeout
from pgqueue.model.records import Encrypted, Enqueued, JobRecord, Omitted
from pgqueue.store import Store, rules
from pgqueue.store.reading import read

logger = logging.getLogger("pgqueue")

#: Seconds between looks at first, so that the wait for a quick job is hardly longer than the job.
SHORTEST_PAUSE = 0.005
#: Later the pause is this share of the time waited so far, which it lengthens by no more.
PAUSE_SHARE = 0.1
#: Seconds. A long wait makes five queries a second, and returns at most this late.
LONGEST_PAUSE = 0.2
#: Seconds until a handler that waits first checks for a deadlock, and the most between checks.
FIRST_CHECK = 0.25
MAX_BETWEEN_CHECKS = 8.0
#: Seconds after which a wait warns if no worker could run its job. One may just be starting.
WARN_AFTER = 5.0
#: Jobs that are read at once: enough to make the round trips cheap beside building the records.
PAGE = 500
#: A job with a value of more bytes is read alone, so that a page's values take tens of megabytes.
LARGE = 32 * 1024


class Waiters:
    """The threads that wait for jobs. The first to find a poll due makes it for them all.

    It holds no lock, so a fork or a stalled query cannot leave the others stuck.
    """

    def __init__(self) -> None:
        self._waiting: dict[object, int] = {}
        self._ended: Collection[int] = ()
        self._looked_at = 0.0

    def wait(
        self, id: int, deadline: float, ended_among: Callable[[Sequence[int]], Collection[int]]
    ) -> None:
        """Return when the job seems to have ended, or at the deadline."""
        ticket, began = object(), time.monotonic()
        self._waiting[ticket] = id
        try:
            while (now := time.monotonic()) < deadline:
                pause = min(max((now - began) * PAUSE_SHARE, SHORTEST_PAUSE), LONGEST_PAUSE)
                looked_at = self._looked_at
                time.sleep(max(min(max(looked_at, began) + pause, deadline) - now, 0))
                if self._looked_at == looked_at:
                    self._looked_at = time.monotonic()
                    self._ended = ended_among(list(self._waiting.copy().values()))
                if id in self._ended:
                    return
        finally:
            del self._waiting[ticket]


def wait(waiters: Waiters, store: Store, joined: Store, id: int, patience: float) -> JobRecord:
    """Look once with ``joined``, on the caller's connection, and from then on with ``store``."""
    began = time.monotonic()
    state, queue = state_of(joined, id)
    if state.is_final:
        return record_of(joined, id, strict=True)
    advice = f". {blocking.ADVICE}" if blocking.running_job.get(None) else ""
    if not rules.retentions(joined, [queue]).keeps_completed(queue):
        raise InvalidInput(
            f"queue {queue!r} keeps no completed jobs, so there is no result to wait for:"
            " give it a retention with set_retention()"
        )
    if joined is not store and not read.states(store, [id]):
        raise InvalidInput(f"no worker can see job {id} yet: commit before you wait for it{advice}")

    def ended_among(ids: Sequence[int]) -> set[int]:
        states = read.states(store, ids)
        return {id for id in ids if id not in states or states[id][0].is_final}

    next_check = began + WARN_AFTER

    def wait_until(moment: float) -> JobRecord:
        nonlocal next_check
        while True:
            waiters.wait(id, min(moment, next_check), ended_among)
            job = record_of(store, id, strict=True)
            if job.state.is_final or (now := time.monotonic()) >= moment:
                return job
            if now >= next_check:  # ever more rarely, since each waiting thread checks for itself
                next_check = math.inf if _warn_if_unhandled(store, job) else now + (now - began)

    if advice and patience == math.inf:  # a wait with a timeout is no deadlock, since it ends
        if (job := wait_until(time.monotonic() + FIRST_CHECK)).state.is_final:
            return job
        if run := blocking.calling_run(store):
            return _wait_unless_deadlocked(run, id, wait_until)
    if not (job := wait_until(began + patience)).state.is_final:
        raise WaitTimeout(f"job {id} is still {job.state} after {patience:g} s{advice}")
    return job


def _warn_if_unhandled(store: Store, job: JobRecord) -> bool:
    """A job in any live state needs a worker, so without one the wait may never end."""
    if any(worker.handles(job.queue, job.kind) for worker in live_workers(store)):
        return False
    logger.warning(
        "Still waiting for job %d, which is %s: no live worker handles %s in queue %s",
        *(job.id, job.state, job.kind, job.queue),
    )
    return True


def _wait_unless_deadlocked(
    run: blocking.CallingRun, id: int, wait_until: Callable[[float], JobRecord]
) -> JobRecord:
    pause = FIRST_CHECK
    with blocking.blocked(run, id):
        while not blocking.is_deadlocked(run.store, id):
            pause = min(2 * pause, MAX_BETWEEN_CHECKS)
            if (job := wait_until(time.monotonic() + pause)).state.is_final:
                return job
    raise InvalidInput(
        f"this wait would never end: job {id} needs a thread, a limit's slot or a turn that is held"
        f" by handlers which wait as this one does. {blocking.ADVICE}"
    )


def results(
    store: Store, ids: Iterator[object], patience: float, wait: Callable[..., JobRecord]
) -> Iterator[JobRecord]:
    """Yield the jobs in order as they end. ``wait`` is ``Client.wait``, for one that has not."""
    deadline = time.monotonic() + patience
    for page in batches(map(_id_of, ids), PAGE):
        while page:
            ended = _ended_prefix(store, page)
            found = {job.id: job for job in read.records(store, ended, LARGE)}
            for id in ended or page[:1]:
                job = found.get(id)
                if job is None or not job.state.is_final or _has_omissions(job):
                    left = None if deadline == math.inf else max(0, deadline - time.monotonic())
                    job = wait(id, timeout=left)
                yield job
            del page[: len(ended) or 1]


def _id_of(job: object) -> int:
    return job.id if isinstance(job, Enqueued) else checks.identifier(job)


def _ended_prefix(store: Store, ids: list[int]) -> list[int]:
    states = read.states(store, ids)
    return list(takewhile(lambda id: id in states and states[id][0].is_final, ids))


def _has_omissions(job: JobRecord) -> bool:
    """Whether a value was too large for the page, or was altered, for which ``wait`` raises."""
    values = (job.args, job.output, *job.steps.values(), *job.published.values())
    return any(isinstance(value, Omitted) or value == Encrypted(None) for value in values)
