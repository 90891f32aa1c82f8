"""The options of a task, their defaults, and what to say about one that does not exist."""

import pkgutil
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pgqueue.model import checks
from pgqueue.model.errors import InvalidInput
from pgqueue.model.options import Options, parse_options
from pgqueue.runtime.routes import HandlerOptions, Route

#: The options that users of Celery and RQ try first, and what to use instead.
_CELERY_OPTIONS = {
    "bind": "pgqueue.current_job() in place of self",
    "autoretry_for": "retry_on=",
    "max_retries": "max_attempts=, which counts the first attempt too",
    "default_retry_delay": "backoff=",
    "retry_backoff": "backoff=, or nothing: retries back off by default",
    "time_limit": "timeout=, with isolate=True",
    "soft_time_limit": "timeout=, with isolate=True",
    "job_timeout": "timeout= on @mux.task",
    "rate_limit": "limit=pgqueue.Limit(rate=..., per=...)",
    "acks_late": "nothing: a job always stays stored until it has ended",
    "ignore_result": "nothing: return None to store no output",
    "countdown": "delay=",
    "eta": "run_at=",
    "ttl": "expires=",
    "depends_on": "after=",
    "task_id": "unique=pgqueue.Unique(key=...), since ids come from the database",
}


class TaskOptions(Options, HandlerOptions, total=False):
    """Keyword options for a task: those of an enqueue, those of a handler, and these."""

    #: Its kind. The default is ``module.function``.
    name: str | None
    #: Parameters that it no longer has, whose stored values are ignored.
    retired: Iterable[str]
    #: Parameters that a decorator supplies, which are neither checked nor stored.
    provided: Iterable[str]


def check_defaults(given: object) -> dict[str, Any]:
    """Check the ``defaults`` of a Mux, and return a copy."""
    if not isinstance(given, Mapping):
        raise checks.refuse("defaults", 'a dict of options, such as {"max_attempts": 1}', given)
    # Each task reads them again, which would find an iterator empty.
    defaults = {k: list(v) if isinstance(v, Iterator) else v for k, v in given.items()}
    for option in defaults.keys() & {"name", "aliases", "retired", "provided"}:
        raise InvalidInput(f"{option} describes one task, so give it to that task")
    for option in defaults.keys() - TaskOptions.__annotations__.keys():
        raise unknown_option(str(option), TaskOptions.__annotations__)
    parse_options(only(defaults, Options))
    Route.of(print, only(defaults, HandlerOptions))
    return defaults


def defaults_from_settings(given: Any) -> dict[str, Any]:
    """Check a framework's setting, in which a dotted path may stand for a function or a class."""
    if isinstance(given, Mapping):
        code = given.keys() & {"on_failure", "backoff", "retry_on", "middleware"}
        given = {**given, **{option: _imported(option, given[option]) for option in code}}
    return check_defaults(given)


def _imported(option: str, value: object) -> object:
    if isinstance(value, list | tuple):
        return [_imported(option, each) for each in value]
    try:
        return pkgutil.resolve_name(value) if isinstance(value, str) else value
    except (ImportError, AttributeError, ValueError) as error:
        raise InvalidInput(f"cannot import {value!r}, given as {option}: {error}") from error


def only(options: Mapping[str, Any], declared: type) -> Any:
    """Those of the options that this TypedDict declares."""
    return {name: options[name] for name in declared.__annotations__ if name in options}


def unknown_option(name: str, known: Iterable[str]) -> InvalidInput:
    if name in _CELERY_OPTIONS:
        return InvalidInput(f"unknown option {name!r}: use {_CELERY_OPTIONS[name]}")
    if name in HandlerOptions.__annotations__:
        return InvalidInput(f"{name} belongs to the handler, not to one job: give it to @mux.task")
    return checks.unknown("option", name, known)
