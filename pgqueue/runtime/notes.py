"""What a run leaves beside its job: progress, logs, published values and named calls."""

import json
import logging
import threading
from collections import deque
from contextlib import suppress
from typing import Any, NamedTuple

import attrs

from pgqueue.model.checks import micros
from pgqueue.model.durable import MAX_PUBLISHED, Call
from pgqueue.model.errors import InvalidInput, Unreadable
from pgqueue.model.text import MAX_MESSAGE
from pgqueue.runtime.redaction import Redact, filtered, filters_of, redacted
from pgqueue.runtime.tracebacks import format_traceback

#: The last lines of a run, and the last attempts, that are kept: enough to explain a failure.
MAX_LOG_LINES = 200
MAX_LOGGED_ATTEMPTS = 10

#: Its time, level, logger and text.
Line = tuple[int, str, str, str]


class Captured:
    """A log record. It is caught as it is made, before the application's handlers have seen it."""

    def __init__(self, record: logging.LogRecord, redact: Redact | None) -> None:
        self._record: logging.LogRecord | None = record
        self._redact = redact
        self._filters = filters_of(logging.getLogger(record.name))
        self._message = record.getMessage()  # now, since its args may change
        self._line: Line | None = None

    def line(self) -> Line | None:
        """The line to store, or ``None`` if a filter has dropped the record or may yet do so."""
        return self._render(record) if (record := self._record) else self._line

    def release(self) -> None:
        """Render the line, and drop the record with the frames that it may hold."""
        record, self._record = self._record, None  # first, since a filter may log
        self._line = self._render(record) if record else self._line
        if self._line is None:  # dropped, or still on its way through a filter that logs
            self._record = record

    def _render(self, record: logging.LogRecord) -> Line | None:
        # Formatting sets `message`. Without it, a filter has dropped the record, or may yet.
        if self._filters and not hasattr(record, "message"):
            return None
        with suppress(Exception):  # the application's own log handlers will report it
            error = record.exc_info[1] if record.exc_info else None
            message, trace = self._message, format_traceback(error) if error else ""
            if self._filters:
                message, trace = filtered(self._filters, record, trace or record.exc_text or "")
            text = redacted(f"{message}\n{trace}" if trace else message, self._redact, MAX_MESSAGE)
            return micros(record.created), record.levelname, str(record.name), text
        return None


class OpenStep(NamedTuple):
    """A step whose function is running."""

    thread: int
    name: str
    #: The name under which its failure would be saved.
    failure_name: str


@attrs.define
class Journal:
    """What a run knows of its job's named calls."""

    #: Those that earlier runs have saved, in the order of their places.
    saved: dict[str, Call]
    #: The place of the newest call, and of the newest that is not a step.
    last_place: int
    last_non_step: int
    #: The highest place that this run has come to. Until that is the last, the run is a replay.
    reached: int = 0
    #: The names whose outcomes this run has been given.
    used: set[str] = attrs.Factory(set)
    open_steps: list[OpenStep] = attrs.Factory(list)
    #: The failures that steps have raised in this run, saved or new, and how many each step has.
    raised: list[tuple[Call, BaseException]] = attrs.Factory(list)
    failure_counts: dict[str, int] = attrs.Factory(dict)
    #: What a step has raised that is never saved, such as ``Retry``. The next run calls that step
    #: again, so this one must not go on to another branch.
    escaping: Exception | None = None
    #: New failures, which the next named call saves before it begins.
    unsaved: list[Call] = attrs.Factory(list)
    #: Calls that must outlast the handler's transaction in which they were saved. They are saved
    #: again by the next named call, or with the run's outcome.
    uncommitted: list[Call] = attrs.Factory(list)
    #: Whether a value was published inside a step, where a replay would not come by it again.
    published_in_step: bool = False
    saving: threading.Lock = attrs.Factory(threading.Lock)
    #: The handler's connection on which a call was last saved, and that call's name.
    joined: tuple[object, str] | None = None


class Published(NamedTuple):
    body: str
    #: The place of the call before it, and how many values its key has had since that call.
    place: int
    number: int
    replayed: bool


class Notes:
    """Written by the handler's thread, and stored now and then by the completer's."""

    # Defaults on the class, since most runs use only one of these.
    progress: tuple[float, float | None, str | None] | None = None
    logs: deque[Captured] | None = None
    published: dict[str, Published] | None = None
    #: Goes up with each report, line and value. The completer notes how far it has stored.
    version = saved_version = 0
    journal: Journal | None = None
    completed_in = False
    #: A saved outcome could not be read, so whatever the handler does next, the job goes back.
    unreadable: Unreadable | None = None
    #: The store could not finish a named call, so each later one raises this again.
    store_error: Exception | None = None

    def report(self, done: float, total: float | None, note: str | None) -> None:
        self.progress = done, total, note
        self.version += 1

    def log(self, entry: Captured) -> None:
        if self.logs is None:
            self.logs = deque(maxlen=MAX_LOG_LINES)
        else:
            self.logs[-1].release()
        self.logs.append(entry)
        self.version += 1

    def publish(self, key: str, body: str, journal: Journal) -> None:
        if self.published is None:
            self.published = {}
        earlier, place = self.published.get(key), journal.reached
        if not earlier and len(self.published) >= MAX_PUBLISHED:
            raise InvalidInput(
                f"a job publishes at most {MAX_PUBLISHED} keys, and {key!r} would be one more:"
                " put several values under one key"
            )
        number = earlier.number + 1 if earlier and earlier.place == place else 0
        self.published[key] = Published(body, place, number, place < journal.last_place)
        if journal.open_steps:
            journal.published_in_step = True
        self.version += 1

    def published_bodies(self) -> list[tuple[Any, ...]]:
        return [
            ("published", key, body, (place << 32) + number, replayed)
            for key, (body, place, number, replayed) in list((self.published or {}).items())
        ]

    def bodies(self, attempt: int) -> list[tuple[Any, ...]]:
        """Each ``Note`` from its topic on. A later attempt's log overwrites an old one's."""
        notes = self.published_bodies() if self.published else []
        if self.progress:
            notes.append(("progress", "", json.dumps(self.progress)))
        entries = list(self.logs) if self.logs else ()
        if lines := [(attempt, *line) for entry in entries if (line := entry.line())]:
            notes.append(("log", str(attempt % MAX_LOGGED_ATTEMPTS), json.dumps(lines)))
        return notes
