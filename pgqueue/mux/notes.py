"""What a run leaves beside its job: progress, logs and steps."""

import json
import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol

from pgqueue.model.checks import micros
from pgqueue.model.text import MAX_MESSAGE, storable
from pgqueue.mux.redaction import as_logged, is_filtered

if TYPE_CHECKING:
    from pgqueue.mux.job import Job

MAX_LOG_LINES = 200
MAX_LOGGED_ATTEMPTS = 10

Line = tuple[int, str, str, str]


class Captured:
    """A log record. It is caught as it is made, before the application's handlers have seen it."""

    def __init__(self, record: logging.LogRecord) -> None:
        self._record: logging.LogRecord | None = record
        # A filter may yet remove a secret from it, so then take only what a handler went on to log.
        self._message = None if is_filtered(record.name) else record.getMessage()
        self._line: Line | None = None

    def line(self) -> Line | None:
        """What may be stored of it so far."""
        return self._render(record) if (record := self._record) else self._line

    def settle(self) -> None:
        """Its handlers are done, so let go of the record and the frames that it may hold."""
        record, self._record = self._record, None  # first, since a formatter may log
        self._line = self._render(record) if record else self._line
        if self._line is None:  # dropped, or still on its way through a filter that logs
            self._record = record

    def _render(self, record: logging.LogRecord) -> Line | None:
        message = getattr(record, "message", None) if self._message is None else self._message
        with suppress(Exception):  # the application's own log handlers will report it
            if message is not None:
                text = storable(as_logged(record, message), MAX_MESSAGE)
                return micros(record.created), record.levelname, str(record.name), text
        return None


class Notes:
    """Written by the handler's thread, and stored now and then by the worker's."""

    def __init__(self) -> None:
        self.progress: str | None = None
        self.logs: deque[Captured] = deque(maxlen=MAX_LOG_LINES)
        self.unsaved = False
        self.saved_steps: dict[str, str] | None = None
        self.used_steps: set[str] = set()
        self.completed_in = False

    def bodies(self, attempt: int) -> list[tuple[str, str, str]]:
        """Topic, name and body of each note. A later attempt's log overwrites an old one's."""
        notes = [("progress", "", self.progress)] if self.progress else []
        lines = [(attempt, *line) for entry in list(self.logs) if (line := entry.line())]
        if lines:
            notes.append(("log", str(attempt % MAX_LOGGED_ATTEMPTS), json.dumps(lines)))
        return notes


class Seat(Protocol):
    """The place where a thread runs one job after another."""

    job: "Job[Any] | None"
    capture_logs: bool


seat: ContextVar[Seat] = ContextVar("pgqueue_seat")


class _RecordFactory:
    """Stamps and captures records made inside a job.

    Not a handler on the root logger: that would silence ``basicConfig`` and the last resort.
    """

    def __init__(self, inner: Callable[..., logging.LogRecord]) -> None:
        self._inner = inner

    def __call__(self, *args: Any, **kwargs: Any) -> logging.LogRecord:
        record = self._inner(*args, **kwargs)
        here = seat.get(None)
        if here and (job := here.job) and not hasattr(record, "pgqueue_job_id"):
            record.__dict__.update(log_fields(job))
            # A record with no name is a blank one, from logging.makeLogRecord.
            if here.capture_logs and record.name not in ("pgqueue", None):
                _capture(job, record)
        return record


def log_fields(job: "Job[Any]") -> dict[str, object]:
    return {
        "pgqueue_job_id": job.id,
        "pgqueue_kind": job.kind,
        "pgqueue_queue": job.queue,
        "pgqueue_attempt": job.attempt,
    }


def _capture(job: "Job[Any]", record: logging.LogRecord) -> None:
    try:
        entry = Captured(record)
    except Exception:  # the application's own log handlers will report it
        return
    notes = job._open_notes()
    if notes.logs:
        notes.logs[-1].settle()
    notes.logs.append(entry)
    notes.unsaved = True


def watch_log_records() -> None:
    """Install the record factory, once. Outside a job it changes nothing."""
    factory = logging.getLogRecordFactory()
    if not isinstance(factory, _RecordFactory):
        logging.setLogRecordFactory(_RecordFactory(factory))
