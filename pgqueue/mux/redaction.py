"""Keeps out of the database whatever the application keeps out of its logs.

Applications hide secrets in log filters and formatters, so stored text goes through those too.
"""

import copy
import json
import logging
import re
import traceback
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from logging import Formatter, Handler, LogRecord
from logging.handlers import MemoryHandler, QueueHandler

from pgqueue.model.text import MAX_MESSAGE, MAX_TRACEBACK, storable

HIDDEN = "[hidden by a log formatter]"
MAX_MASKED = 200  # lines at each end of a text: each one is searched for in all of it
_HIDE_NOTHING = ("logging", "pgqueue")
_PLACE = "pgqueue.message"
_FRAME = re.compile(r'Traceback \(|  File "')


def describe(error: object) -> tuple[str, str | None]:
    """The message and traceback to store for an exception, or for any other reason."""
    try:
        message = str(error)
    except Exception:
        message = "<its __str__ failed>"
    exc_info, trace = None, ""
    if isinstance(error, BaseException):
        message = f"{type(error).__name__}: {message}" if message else type(error).__name__
        exc_info = (type(error), error, error.__traceback__)
        trace = "".join(traceback.format_exception(error))
    # An error belongs to no logger, so every handler has a say. None can make it be dropped.
    everyone = (logging.getLogger("pgqueue"), logging.root, *_every_handler())
    if hiders := [each for each in everyone if each.filters or _own_formatter(each)]:
        record = LogRecord("pgqueue", logging.ERROR, "", 0, message, None, exc_info)
        for filterer in hiders:
            with suppress(Exception):
                message, trace = _through(filterer, record, message, trace, filters=True)
    return storable(message, MAX_MESSAGE), storable(trace, MAX_TRACEBACK) or None


def as_logged(record: LogRecord, message: str) -> str:
    """A record's message and traceback. It raises if one of its own handlers cannot format it."""
    own, trace = _handlers_of(record.name), _traceback(record)
    for handler in own:
        message, trace = _through(handler, record, message, trace, filters=False)
    if any(map(_forwards, own)):  # to handlers that cannot be found from it, and that get a copy
        for handler in _every_handler():
            with suppress(Exception):
                if handler not in own:
                    message, trace = _through(handler, record, message, trace, filters=True)
    return f"{message}\n{trace}" if trace else message


def is_filtered(name: str) -> bool:
    """Whether a filter may yet change or drop a record of this logger."""
    return any(filterer.filters for filterer in (*_loggers(name), *_handlers_of(name)))


def _loggers(name: str) -> Iterator[logging.Logger]:
    logger: logging.Logger | None = logging.getLogger(name)
    while logger:
        yield logger
        logger = logger.parent if logger.propagate else None


def _handlers_of(name: str) -> list[Handler]:
    return [handler for logger in _loggers(name) for handler in logger.handlers]


def _every_handler() -> list[Handler]:
    # Private, but the only way to those behind a queue. It is what logging.shutdown() walks.
    references = logging._handlerList[:]  # type: ignore[attr-defined]
    return [handler for reference in references if (handler := reference())]


def _forwards(handler: Handler) -> bool:
    return isinstance(handler, QueueHandler | MemoryHandler)


def _traceback(record: LogRecord) -> str:
    error = record.exc_info[1] if record.exc_info else None
    return record.exc_text or ("".join(traceback.format_exception(error)) if error else "")


def _through(
    filterer: logging.Filterer, record: LogRecord, message: str, trace: str, *, filters: bool
) -> tuple[str, str]:
    """A message and a traceback, without what this logger or handler hides."""
    if filters and filterer.filters:
        probe = _saying(record, message)
        probe.exc_info, probe.exc_text = record.exc_info, trace
        probe = _filtered(filterer, probe)
        message, trace = _lesser(message, probe.getMessage()), probe.exc_text or trace
        trace = _lesser(trace, _filtered(filterer, _saying(record, trace)).getMessage())
    if (formatter := _own_formatter(filterer)) is None:
        return message, trace
    message = _formatted(formatter, record, message)
    trace = trace and _formatted(formatter, record, trace)
    overrides = type(formatter).formatException is not Formatter.formatException
    if overrides and record.exc_info and (shown := formatter.formatException(record.exc_info)):
        plain = Formatter().formatException(record.exc_info)
        return _masked(message, plain, shown), _masked(trace, plain, shown)
    return message, trace


def _own_formatter(filterer: logging.Filterer) -> Formatter | None:
    """Its formatter, if that is the application's and so may hide something."""
    formatter: Formatter | None = getattr(filterer, "formatter", None)
    return None if type(formatter).__module__.partition(".")[0] in _HIDE_NOTHING else formatter


def _lesser(text: str, output: str) -> str:
    """The output only if it hides something: what is merely added is of no use."""
    return text if _shows(output, text) else output


def _masked(text: str, plain: str, shown: str) -> str:
    """Without the lines of a plain traceback that a formatter's own does not show.

    Its own is not stored, since that may add the values of local variables.
    """
    lines = text.split("\n")
    if (cut := len(lines) - 2 * MAX_MASKED) > 0:
        lines[MAX_MASKED:-MAX_MASKED] = [f"[{cut} lines cut]"]
    return "\n".join(
        HIDDEN if line in plain and not _FRAME.match(line) and not _shows(shown, line) else line
        for line in lines
    )


def _filtered(filterer: logging.Filterer, record: LogRecord) -> LogRecord:
    """Each filter gets its turn, even after one that would drop the record."""
    for each in filterer.filters:
        with suppress(Exception):
            result = getattr(each, "filter", each)(record)  # type: ignore[operator]
            record = result if isinstance(result, LogRecord) else record
    return record


def _formatted(formatter: Formatter, record: LogRecord, text: str) -> str:
    """The text as the formatter shows it, without the time and the like that it puts around it."""
    output = formatter.format(_saying(record, text))
    if _shows(output, text):
        return text
    with suppress(Exception):
        before, found, after = formatter.format(_saying(record, _PLACE)).partition(_PLACE)
        # One that shows no message at all tells nothing about secrets.
        output = output.removeprefix(before).removesuffix(after) if found else text
    return output


def _saying(record: LogRecord, text: str) -> LogRecord:
    """A copy with this message and no traceback. A field that it lacks is formatted as empty."""
    probe = copy.copy(record)
    probe.__dict__ = defaultdict(str, vars(record), exc_info=None, exc_text=None, stack_info=None)
    if probe.getMessage() != text:  # or it keeps its args, which may be what is redacted
        probe.msg, probe.args = text, ()
    return probe


def _shows(output: str, text: str) -> bool:
    """Whether all of the text is there, even if indented, or quoted as in JSON."""
    if text in output:
        return True
    lines = list(map(str.strip, text.splitlines()))
    return (
        _in_order(output, lines)
        or _in_order(output, (json.dumps(line)[1:-1] for line in lines))
        or _in_order(output, (json.dumps(line, ensure_ascii=False)[1:-1] for line in lines))
    )


def _in_order(output: str, lines: Iterable[str]) -> bool:
    """It reads the output once, since an error may quote a response of many megabytes."""
    end = 0
    for line in lines:
        if (start := output.find(line, end)) < 0:
            return False
        end = start + len(line)
    return True
