"""The options of a task, and what to say about one that does not exist."""

from collections.abc import Iterable

from pgqueue.model import checks
from pgqueue.model.errors import InvalidInput
from pgqueue.model.options import Options
from pgqueue.runtime.routes import HandlerOptions

__all__ = ["HandlerOptions", "TaskOptions", "unknown_option"]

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


def unknown_option(name: str, known: Iterable[str]) -> InvalidInput:
    if name in _CELERY_OPTIONS:
        return InvalidInput(f"unknown option {name!r}: use {_CELERY_OPTIONS[name]}")
    if name in HandlerOptions.__annotations__:
        return InvalidInput(f"{name} belongs to the handler, not to one job: give it to @mux.task")
    return checks.unknown("option", name, known)
