"""Middleware: functions that wrap each run of a handler."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

from pgqueue.model import checks
from pgqueue.model.results import Result
from pgqueue.runtime.job import Job
from pgqueue.runtime.routes import ChunkMiddleware


class CallNext(Protocol):
    """Runs the rest of the middleware, and the handler."""

    def __call__(self, job: Job[Any] = ..., /) -> Result: ...


#: Wraps each run: ``(job, call_next) -> call_next(job)``. It sees the handler's exception.
Middleware: TypeAlias = Callable[[Job[Any], CallNext], Result]
Handler: TypeAlias = Callable[[Job[Any]], Any]


def for_chunks(middleware: Middleware) -> Middleware:
    """Declare that a middleware may also wrap chunk handlers.

    It is then called once for a whole chunk, with the first job, and ``job.chunk`` lists them all.
    They may belong to different tenants, so it must not assume that the first stands for all.
    """
    if not callable(middleware):
        raise checks.refuse("middleware", "a function", middleware)
    return ChunkMiddleware(middleware)


def wrap(middleware: Sequence[Middleware], handler: Handler) -> Handler:
    """The handler inside the middleware, of which the first is outermost."""
    for each in reversed(middleware):
        handler = _wrap_in(each, handler)
    return handler


def _wrap_in(middleware: Middleware, inner: Handler) -> Handler:
    def call(job: Job[Any]) -> Any:
        inner_result = None

        def call_next(job: Job[Any] = job) -> Any:
            nonlocal inner_result
            inner_result = None  # an earlier call's result must not outlive a later call's error
            inner_result = inner(job)
            return inner_result

        # A forgotten `return` must not turn a retry into a completion.
        result = middleware(job, call_next)
        return inner_result if result is None else result

    return call
