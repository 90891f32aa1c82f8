"""The options of handlers and tasks, and the route that they make."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypedDict, TypeVar

from pgqueue.codec import decode_json
from pgqueue.model import checks
from pgqueue.model.backoff import Backoff, default_backoff
from pgqueue.model.checks import Duration
from pgqueue.model.errors import InvalidInput
from pgqueue.model.options import Options
from pgqueue.model.rules import Limit
from pgqueue.runtime.routes import Middleware, Route

F = TypeVar("F", bound=Callable[..., Any])


class HandlerOptions(TypedDict, total=False):
    """Keyword options for a handler."""

    #: After this long, ``job.check()`` and ``job.sleep()`` raise, and the attempt has failed.
    timeout: Duration | None
    #: The delay after a failed attempt: a duration, or a function of the attempt's number.
    backoff: Backoff | Duration | None
    #: The exceptions that are worth another attempt. Any other makes the job dead at once.
    retry_on: type[BaseException] | Iterable[type[BaseException]] | None
    #: Other kinds that it handles, such as a former name.
    aliases: Iterable[str]
    #: Middleware for this handler alone, inside the Mux's.
    middleware: Iterable[Middleware]
    #: A limit on this kind across the fleet.
    limit: Limit | None
    #: Whether its log records are stored with its jobs. The default is the worker's setting.
    capture_logs: bool | None


class TaskOptions(Options, HandlerOptions, total=False):
    """Keyword options for a task: those of an enqueue, those of a handler, and these."""

    #: Its kind. The default is ``module.function``.
    name: str | None
    #: Parameters that it no longer has, whose stored values are ignored.
    retired: Iterable[str]


def make_route(handler: Any, options: HandlerOptions, **fields: Any) -> Route:
    """Check a handler and its options. ``fields`` are the rest of the ``Route``."""
    for option in options.keys() - HandlerOptions.__annotations__.keys():
        raise checks.unknown("handler option", option, HandlerOptions.__annotations__)
    timeout, backoff, limit = options.get("timeout"), options.get("backoff"), options.get("limit")
    if limit is not None and not isinstance(limit, Limit):
        raise checks.refuse("limit", "a pgqueue.Limit", limit)
    if not isinstance(middleware := options.get("middleware", ()), Iterable):
        raise checks.refuse("middleware", "a list of functions", middleware)
    if backoff is not None and not callable(backoff):
        delay = checks.seconds(backoff, "backoff")
        backoff = lambda _: delay  # noqa: E731
    return Route(
        handler=synchronous(handler, "handler"),
        timeout=None if timeout is None else checks.seconds(timeout, "timeout", positive=True),
        backoff=backoff or default_backoff,
        retry_on=_exception_classes(options.get("retry_on")),
        middleware=tuple(synchronous(m, "middleware") for m in middleware),
        limit=limit,
        capture_logs=options.get("capture_logs"),
        **{"decode": decode_json, **fields},
    )


def synchronous(function: F, what: str) -> F:
    if not callable(function):
        raise checks.refuse(what, "a function", function)
    lazy = (inspect.iscoroutinefunction, inspect.isasyncgenfunction, inspect.isgeneratorfunction)
    if any(test(f) for test in lazy for f in (function, type(function).__call__)):
        raise InvalidInput(
            f"a {what} must be a plain function, not an async def or a generator:"
            " write a def that calls asyncio.run()"
        )
    return function


def _exception_classes(given: Any) -> tuple[type[BaseException], ...] | None:
    if given is None:
        return None
    classes = checks.listed(given, "retry_on") if isinstance(given, Iterable) else [given]
    if not all(isinstance(each, type) and issubclass(each, BaseException) for each in classes):
        raise checks.refuse("retry_on", "an exception class, or several", given)
    return tuple(classes)
