"""The secrets that a job's errors and logs may quote, also once the job no longer holds them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import uuid4

from pgqueue.drivers.session import Mode
from pgqueue.model import masking
from pgqueue.model.checks import MAX_INT
from pgqueue.model.durable import CallRecord
from pgqueue.model.filters import strings_in
from pgqueue.model.records import JobRecord
from pgqueue.store.durable.timeline import timeline
from pgqueue.store.encryption.columns import FORMER_SECRETS, Reader
from pgqueue.store.reading.read import records
from pgqueue.store.store import Store, Transaction

#: How many of a job's latest calls are looked in, and the most bytes of each. Every row of a list
#: that shows an error pays for this.
MAX_CALLS, MAX_BYTES = 200, 64 * 1024


def secrets_around(store: Store, job: JobRecord) -> list[str] | None:
    """The secrets in the record, in the job's signals, children and undos, and its former ones."""
    former = [
        Reader(store.keys).value(FORMER_SECRETS, body, job_id=job.id)
        for body in store.column(Mode.READ, "former_secrets", id=job.id)
    ]
    calls = {call.name: call.value for call in _calls(store, job.id)}
    return masking.secrets_of(job, calls, {"secret": former})


@contextmanager
def keeping_masked(transaction: Transaction, id: int) -> Iterator[None]:
    """Remember the secrets that the block removes from a job, if the job still quotes them."""
    before, _ = _secrets_and_texts(transaction, id)
    yield
    if not before:
        return
    after, texts = _secrets_and_texts(transaction, id)
    if quoted := [s for s in before - after if any(masking.quotes(text, s) for text in texts)]:
        note = {"job_id": id, "topic": FORMER_SECRETS.topic, "name": uuid4().hex}
        transaction.once(Mode.WRITE, "keep_former_secrets", **note, body=json.dumps(quoted))


def _calls(store: Store, id: int) -> list[CallRecord]:
    return timeline(store, id, MAX_INT, MAX_CALLS, MAX_BYTES)


def _secrets_and_texts(store: Store, id: int) -> tuple[set[str], set[str]]:
    [job], calls = records(store, [id]), _calls(store, id)
    values = [*masking.values_of(job), {call.name: call.value for call in calls}]
    texts = [
        *(text for error in job.errors for text in (error.message, error.traceback)),
        *(line.message for line in job.logs),
        *(call.error for call in calls),
        job.progress and job.progress.note,
    ]
    return masking.spellings(values), strings_in([values, texts])
