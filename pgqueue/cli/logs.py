"""The log lines of ``work``."""

import io
import json
import logging
import sys
from datetime import UTC, datetime
from functools import partial
from typing import Any

from pgqueue.cli.text import printable
from pgqueue.worker.logger import keep_logger_enabled

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        extra = vars(record)
        job = ""
        if "pgqueue_job_id" in extra:
            job = f" [job {extra['pgqueue_job_id']} {extra.get('pgqueue_kind')}]"
        head = f"{self.formatTime(record)} {record.levelname} {record.name}[{record.process}]{job}"
        # Further lines are indented, so that a job's text cannot pass for a record.
        return printable(f"{head} {super().format(record)}", keep="\n").replace("\n", "\n  ")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(),
            "level": record.levelname,
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        for name, value in vars(record).items():
            if name not in _STANDARD:
                line.setdefault(name, _plain(value))
        return json.dumps(line)


def _plain(value: object) -> object:
    """An ``extra`` that JSON cannot hold must not cost the whole line."""
    try:
        return json.loads(json.dumps(value, default=str, allow_nan=False))
    except (TypeError, ValueError):
        return repr(value)


def _filter_as(handlers: list[logging.Handler], record: logging.LogRecord) -> Any:
    """Pass what any of these would, changed as all of them would: they may be hiding secrets."""
    passed = False
    for handler in handlers:
        if verdict := handler.filter(record):
            passed, record = True, verdict if isinstance(verdict, logging.LogRecord) else record
    return passed and record


def flush_each_line() -> None:
    """Python holds back what is printed to a pipe, and a process that is killed would lose it.

    Whole lines, not each write, so that the lines of several processes do not run together.
    """
    for stream in (sys.__stdout__, sys.__stderr__):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(line_buffering=True, write_through=False)


def set_up_logging(level: str | None, style: str | None) -> None:
    """What the application has set up stays, unless an option says otherwise."""
    keep_logger_enabled()
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if style == "json" else TextFormatter())
    if replaced := logging.getLogger().handlers.copy():
        handler.addFilter(partial(_filter_as, replaced))
    logging.basicConfig(handlers=[handler], level=logging.INFO, force=style is not None)
    logging.captureWarnings(style == "json")
    if level:
        logging.getLogger().setLevel(level.upper())
