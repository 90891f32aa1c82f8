"""Logs the death of a job that no handler was running, as its own worker would have."""

import logging
from contextlib import suppress

from pgqueue.model.work import RunningJob
from pgqueue.store.jobs.finish import Locked

logger = logging.getLogger("pgqueue")


def log_death(job: Locked | RunningJob, reason: str | None) -> None:
    """So that an error tracker hears of every dead job."""
    stamp = {"job_id": job.id, "kind": job.kind, "queue": job.queue, "attempt": job.attempt}
    extra = {f"pgqueue_{name}": value for name, value in stamp.items()}
    with suppress(Exception):  # the application's log filters may raise
        logger.error("Job %d (%s) is dead: %r", job.id, job.kind, reason, extra=extra)
