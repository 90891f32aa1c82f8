"""Finds the secrets that a job's errors and logs may quote, wherever in the job they are."""

from contextlib import suppress
from typing import Any

import attrs

from pgqueue import Client, JobNotFound, JobRecord
from pgqueue.model.checks import MAX_INT
from pgqueue.web import masking

#: How many of a job's latest calls are looked in, and the most bytes of each. Every row of a list
#: that shows an error pays for this.
MAX_CALLS, MAX_BYTES = 200, 64 * 1024


def secrets_around(client: Client, job: JobRecord) -> list[str] | None:
    """Those of the record, and of the signals, children and undos that it does not include."""
    calls = []
    with suppress(JobNotFound):
        calls = client.timeline(job.id, limit=MAX_CALLS, max_bytes=MAX_BYTES)
    return masking.secrets_of(job, {call.name: call.value for call in calls})


def all_secrets(client: Client, job: JobRecord, **changes: Any) -> list[str] | None:
    """The same, even if that takes reading values which were too large for this record.

    ``changes`` are fields that an edit is about to replace.
    """
    if (secrets := secrets_around(client, attrs.evolve(job, **changes))) is None:
        return secrets_around(client, attrs.evolve(whole(client, job), **changes))
    return secrets


def whole(client: Client, job: JobRecord) -> JobRecord:
    """Any ``max_bytes`` makes a value that cannot be decrypted a marker, rather than an error."""
    return client.get(job.id, max_bytes=MAX_INT)
