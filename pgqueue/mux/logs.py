"""Stamps the log records that are made inside a job, and captures them if it asks."""

import logging
from collections.abc import Callable
from typing import Any

from pgqueue.mux.job import current_job, run_of
from pgqueue.mux.notes import Captured
from pgqueue.mux.run import Run


class _RecordFactory:
    """Stamps and captures records made inside a job.

    Not a handler on the root logger: that would silence ``basicConfig`` and the last resort.
    """

    def __init__(self, inner: Callable[..., logging.LogRecord]) -> None:
        self._inner = inner

    def __call__(self, *args: Any, **kwargs: Any) -> logging.LogRecord:
        record = self._inner(*args, **kwargs)
        if (job := current_job.get(None)) and not hasattr(record, "pgqueue_job_id"):
            record.__dict__.update(log_fields(run := run_of(job)))
            # A record with no name is a blank one, from logging.makeLogRecord.
            if run.binding.context.capture_logs and record.name not in ("pgqueue", None):
                _capture(run, record)
        return record


def log_fields(run: Run) -> dict[str, object]:
    return {
        "pgqueue_job_id": run.id,
        "pgqueue_kind": run.binding.kind,
        "pgqueue_queue": run.lane.queue,
        "pgqueue_attempt": run.attempt,
    }


def _capture(run: Run, record: logging.LogRecord) -> None:
    try:
        entry = Captured(record)
    except Exception:  # the application's own log handlers will report it
        return
    notes = run.open_notes()
    if notes.logs:
        notes.logs[-1].settle()
    notes.logs.append(entry)
    notes.unsaved = True


def watch_log_records() -> None:
    """Install the record factory, once. Outside a job it changes nothing."""
    factory = logging.getLogRecordFactory()
    if not isinstance(factory, _RecordFactory):
        logging.setLogRecordFactory(_RecordFactory(factory))
