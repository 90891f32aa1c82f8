"""Logs a line about a run that has failed, with the job's fields on the record."""

import logging
from contextlib import suppress

from pgqueue.runtime.redaction import handlers_of
from pgqueue.runtime.run import Run
from pgqueue.runtime.tracebacks import format_traceback

logger = logging.getLogger("pgqueue")


def log_failure(
    run: Run, level: int, text: str, detail: object, error: BaseException | None = None
) -> None:
    """Log a line about a run. ``text`` takes the job's id, its kind and ``detail``."""
    if not logger.isEnabledFor(level):
        return
    args = run.id, run.binding.kind, detail
    exc_info = None if error is None else (type(error), error, error.__traceback__)
    record = logger.makeRecord(logger.name, level, __file__, 0, text, args, exc_info, "log_failure")
    stamp(record, run)
    # A formatter reuses exc_text, so the cached traceback is set only for standard formatters.
    if error is not None and not logger.filters and all(map(_is_standard, handlers_of(logger))):
        record.exc_text = format_traceback(error).removesuffix("\n")
    with suppress(Exception):  # the application's log filters may raise
        logger.handle(record)


def _is_standard(handler: logging.Handler) -> bool:
    formatter = handler.formatter
    return not handler.filters and (formatter is None or type(formatter) is logging.Formatter)


def stamp(record: logging.LogRecord, run: Run) -> None:
    record.pgqueue_job_id = run.id
    record.pgqueue_kind = run.binding.kind
    record.pgqueue_queue = run.lane.queue
    record.pgqueue_attempt = run.attempt
