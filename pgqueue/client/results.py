"""The records of many jobs, in order, as they end."""

import math
import time
from collections.abc import Callable, Iterator
from itertools import takewhile

from pgqueue.model import checks
from pgqueue.model.batches import batches
from pgqueue.model.records import Encrypted, Enqueued, JobRecord, Omitted
from pgqueue.store import Store
from pgqueue.store.reading import read

#: Jobs that are read at once: enough to make the round trips cheap beside building the records.
PAGE = 500
#: A job with a value of more bytes is read alone, so that a page's values take tens of megabytes.
LARGE = 32 * 1024


def results(
    store: Store, ids: Iterator[object], patience: float, wait: Callable[..., JobRecord]
) -> Iterator[JobRecord]:
    """``wait`` is ``Client.wait``, which also explains a job that is missing."""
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
    """Or an altered value, for which ``wait`` raises."""
    values = (job.args, job.output, *job.steps.values())
    return any(isinstance(value, Omitted) or value == Encrypted(None) for value in values)
