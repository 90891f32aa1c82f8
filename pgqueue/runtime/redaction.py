"""What is stored of an error or a log line.

It passes through the filters that its own log record meets, and then the worker's ``redact``.
"""

import copy
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from logging import LogRecord
from logging.handlers import MemoryHandler, QueueHandler
from typing import Any, TypeAlias

from pgqueue.model.errors import Error
from pgqueue.model.text import MAX_MESSAGE, MAX_TRACEBACK, storable
from pgqueue.runtime.tracebacks import format_traceback, text_of

logger = logging.getLogger("pgqueue")

Redact: TypeAlias = Callable[[str], str]

_REDACT_FAILED = "[not stored: redact failed with {}]"


def describe(reason: object, redact: Redact | None) -> tuple[str, str | None]:
    """The message and traceback to store for an exception, or for any other reason."""
    message, trace, exc_info = text_of(reason), "", None
    if isinstance(reason, BaseException):
        message = f"{type(reason).__name__}: {message}" if message else type(reason).__name__
        trace, exc_info = format_traceback(reason), (type(reason), reason, reason.__traceback__)
    if filters := filters_of(logger):  # the worker logs errors there
        record = LogRecord(logger.name, logging.ERROR, "", 0, message, None, exc_info)
        message, trace = filtered(filters, record, trace)
    message = redacted(message, redact, MAX_MESSAGE)
    return message, redacted(trace, redact, MAX_TRACEBACK) if trace else None


def without_secrets(text: str, redact: Redact | None) -> str:
    """The whole text after the filters and ``redact``, neither cut nor escaped."""
    if filters := filters_of(logger):
        text, _ = filtered(
            filters, LogRecord(logger.name, logging.ERROR, "", 0, text, None, None), ""
        )
    try:
        return redact(text) if redact else text
    except Exception as error:
        return _REDACT_FAILED.format(type(error).__name__)


def encoding_problem(error: Exception) -> str:
    """Why a value could not be encoded. The message of an application's error may quote it."""
    return str(error) if isinstance(error, Error) else type(error).__name__


def redacted(text: str, redact: Redact | None, limit: int) -> str:
    """The text is cut only after redaction, since half of a secret would not be recognised."""
    try:
        return storable(redact(text) if redact else text, limit)
    except Exception as error:
        return _REDACT_FAILED.format(type(error).__name__)


def handlers_of(source: logging.Logger) -> list[logging.Handler]:
    """The handlers that a logger's records reach, also those that another says it forwards to."""
    handlers = source.handlers[:]
    while source.propagate and source.parent:
        source = source.parent
        handlers += source.handlers
    for handler in handlers:
        if isinstance(handler, MemoryHandler) and handler.target:
            handlers.append(handler.target)
        elif isinstance(handler, QueueHandler) and (listener := getattr(handler, "listener", None)):
            handlers += listener.handlers
    return handlers


def filters_of(source: logging.Logger) -> list[Any]:
    return source.filters + [each for handler in handlers_of(source) for each in handler.filters]


def filtered(filters: Sequence[Any], record: LogRecord, trace: str) -> tuple[str, str]:
    """A record's message and this traceback, without what the filters take out of them."""
    probe = copy.copy(record)
    probe.exc_text = trace
    probe = _apply_filters(filters, probe)
    message = _if_redacted(record.getMessage(), probe.getMessage())
    if trace := probe.exc_text or trace:  # most filters look only at a message, so make it one
        probe = copy.copy(record)
        probe.msg, probe.args = trace, None
        trace = _if_redacted(trace, _apply_filters(filters, probe).getMessage())
    return message, trace


def _apply_filters(filters: Sequence[Any], record: LogRecord) -> LogRecord:
    """Each filter gets its turn, even after one that would drop the record."""
    for each in filters:
        with suppress(Exception):
            result = getattr(each, "filter", each)(record)
            record = result if isinstance(result, LogRecord) else record
    return record


def _if_redacted(text: str, output: str) -> str:
    """The filters' output if it hides a part of the text. One that only adds to it is ignored."""
    return text if text in output else output
