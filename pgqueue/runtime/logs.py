"""Stamps the log records that are made inside a job, captures them if asked, and logs failures."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pgqueue.runtime.job import run_of, running_job
from pgqueue.runtime.notes import Captured
from pgqueue.runtime.redaction import handlers_of
from pgqueue.runtime.run import Run
from pgqueue.runtime.tracebacks import format_traceback

logger = logging.getLogger("pgqueue")


class _RecordFactory:
    """Not a handler on the root logger: that would silence ``basicConfig`` and the last resort."""

    def __init__(self, inner: Callable[..., logging.LogRecord]) -> None:
        self._inner = inner

    def make_record(self, *args: Any, **kwargs: Any) -> logging.LogRecord:
        record = self._inner(*args, **kwargs)
        if (job := running_job.get(None)) is not None and not hasattr(record, "pgqueue_job_id"):
            _stamp(record, run := run_of(job))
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


def log_failure(
    run: Run, level: int, text: str, detail: object, error: BaseException | None = None
) -> None:
    """Log a line about a run. ``text`` takes the job's id, its kind and ``detail``."""
    if not logger.isEnabledFor(level):
        return
    args = run.id, run.binding.kind, detail
    exc_info = None if error is None else (type(error), error, error.__traceback__)
    record = logger.makeRecord(logger.name, level, __file__, 0, text, args, exc_info, "log_failure")
    _stamp(record, run)
    # A formatter takes exc_text as it finds it, so set that only where it would write the same.
    if error is not None and not logger.filters and all(map(_is_standard, handlers_of(logger))):
        record.exc_text = format_traceback(error).removesuffix("\n")
    logger.handle(record)


def _is_standard(handler: logging.Handler) -> bool:
    formatter = handler.formatter
    return not handler.filters and (formatter is None or type(formatter) is logging.Formatter)


def _stamp(record: logging.LogRecord, run: Run) -> None:
    record.pgqueue_job_id = run.id
    record.pgqueue_kind = run.binding.kind
    record.pgqueue_queue = run.lane.queue
    record.pgqueue_attempt = run.attempt
