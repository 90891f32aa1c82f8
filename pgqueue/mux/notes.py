"""What a run leaves beside its job: progress, logs and steps."""

import json
import logging
from collections import deque
from contextlib import suppress

from pgqueue.model.checks import micros
from pgqueue.model.text import MAX_MESSAGE, storable
from pgqueue.mux.redaction import as_logged, is_filtered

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
