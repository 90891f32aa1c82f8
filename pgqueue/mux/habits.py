"""What users of Celery and RQ try first on a task, and what to write instead."""

from collections.abc import Iterable

from pgqueue.model import checks
from pgqueue.model.errors import InvalidInput
from pgqueue.mux.options import HandlerOptions

_CALLS = {
    "delay": "{0}.enqueue(...)",
    "apply_async": "{0}.using(delay=60, queue=...).enqueue(...)",
    "delay_on_commit": "{0}.enqueue(...), which is a part of the transaction that it joins",
    "apply": "{0}(...), or mux.dispatch({0}.request(...))",
    "s": "{0}.request(...)",
    "si": "{0}.request(...)",
    "signature": "{0}.request(...)",
    "retry": "raise pgqueue.Retry()",
    "AsyncResult": "{0}.result(id), or client.get(id)",
}
_OPTIONS = {
    "bind": "pgqueue.current_job() in place of self",
    "autoretry_for": "retry_on=",
    "max_retries": "max_attempts=, which counts the first attempt too",
    "default_retry_delay": "backoff=",
    "retry_backoff": "backoff=, or nothing: retries back off by default",
    "time_limit": "timeout=",
    "soft_time_limit": "timeout=",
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


def unknown_attribute(name: str, task: str) -> AttributeError:
    advice = f": write {_CALLS[name].format(task)}" if name in _CALLS else ""
    return AttributeError(f"a pgqueue task has no attribute {name!r}{advice}")


def unknown_option(name: str, known: Iterable[str]) -> InvalidInput:
    if name in _OPTIONS:
        return InvalidInput(f"unknown option {name!r}: use {_OPTIONS[name]}")
    if name in HandlerOptions.__annotations__:
        return InvalidInput(f"{name} belongs to the handler, not to one job: give it to @mux.task")
    return checks.unknown("option", name, known)
