"""Adds the job's id to the log records that are made inside a job, and captures them if asked."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pgqueue.runtime.failure_log import stamp
from pgqueue.runtime.job import run_of, running_job
from pgqueue.runtime.notes import Captured

logger = logging.getLogger("pgqueue")


class _RecordFactory:
    """A factory, since a root handler would disable ``basicConfig`` and ``lastResort``."""

    def __init__(self, inner: Callable[..., logging.LogRecord]) -> None:
        self._inner = inner

    def make_record(self, *args: Any, **kwargs: Any) -> logging.LogRecord:
        record = self._inner(*args, **kwargs)
        if (job := running_job.get(None)) is not None and not hasattr(record, "pgqueue_job_id"):
            stamp(record, run := run_of(job))
            # A record with no name is a blank one, from logging.makeLogRecord.
            if run.binding.capture_logs and record.name not in (logger.name, None):
                with suppress(Exception):  # the application's own log handlers will report it
                    run.open_notes().log(Captured(record, run.binding.context.redact))
        return record


def watch_log_records() -> None:
    """Install the record factory, once. Outside a job it changes nothing."""
    factory = logging.getLogRecordFactory()
    if not isinstance(getattr(factory, "__self__", None), _RecordFactory):
        logging.setLogRecordFactory(_RecordFactory(factory).make_record)
