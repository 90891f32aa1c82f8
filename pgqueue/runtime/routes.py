"""A handler with its options and its middleware."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import attrs

from pgqueue.model import checks
from pgqueue.model.backoff import Backoff
from pgqueue.model.errors import InvalidInput
from pgqueue.model.outputs import PLAIN_JSON, Returns
from pgqueue.model.requests import encode_untyped
from pgqueue.model.results import Result
from pgqueue.model.rules import Limit

if TYPE_CHECKING:
    from pgqueue.runtime.job import Job


class CallNext(Protocol):
    """Runs the rest of the middleware, and the handler."""

    def __call__(self, job: "Job[Any]" = ..., /) -> Result: ...


#: Wraps each run: ``(job, call_next) -> call_next(job)``. It sees the handler's exception.
Middleware: TypeAlias = Callable[["Job[Any]", CallNext], Result]
Handler: TypeAlias = Callable[["Job[Any]"], Any]


class _ForChunks(partial[Result]):
    """Marks a middleware without changing it, which a bound method would not allow."""


def for_chunks(middleware: Middleware) -> Middleware:
    """Declare that a middleware may also wrap chunk handlers.

    It is then called once for a whole chunk, with the first job, and ``job.chunk`` lists them all.
    They may be different tenants', so it must not act for one as if for all.
    """
    if not callable(middleware):
        raise checks.refuse("middleware", "a function", middleware)
    return _ForChunks(middleware)


class Chunking(NamedTuple):
    size: int
    wait: float


@attrs.frozen(kw_only=True)
class Route:
    handler: Callable[[Any], Any]
    decode: Callable[[str], Any]
    #: The type of ``job.args``, and what stores one, unless they are plain JSON.
    args_class: type | None = None
    encode: Callable[[Any], str] = encode_untyped
    returns: Returns = PLAIN_JSON
    timeout: float | None
    backoff: Backoff
    #: ``None`` means every exception.
    retry_on: tuple[type[BaseException], ...] | None = None
    middleware: tuple[Middleware, ...]
    limit: Limit | None
    chunking: Chunking | None = None
    capture_logs: bool | None = None
    #: The name that it was registered under, which its aliases lead to. A fallback has none.
    kind: str | None = None

    def __attrs_post_init__(self) -> None:
        for middleware in self.middleware if self.chunking else ():
            if not isinstance(middleware, _ForChunks):
                raise InvalidInput(
                    f"the middleware {_name(middleware)} would see only the first job of each chunk"
                    f" of {_name(self.handler)}: if it suits a whole chunk, declare that with"
                    " pgqueue.for_chunks(); if not, put the two on separate Muxes, and include both"
                )

    def inside(self, outer: list[Middleware]) -> "Route":
        return attrs.evolve(self, middleware=(*outer, *self.middleware)) if outer else self

    def wrap(self, innermost: Handler) -> Handler:
        for middleware in reversed(self.middleware):
            innermost = _wrap(middleware, innermost)
        return innermost


def _name(function: object) -> str:
    return getattr(function, "__qualname__", type(function).__qualname__)


def _wrap(middleware: Middleware, inner: Handler) -> Handler:
    def call(job: "Job[Any]") -> Any:
        passed_on = None

        def call_next(job: "Job[Any]" = job) -> Any:
            nonlocal passed_on
            passed_on = None  # an earlier call's result must not outlive a later call's error
            passed_on = inner(job)
            return passed_on

        # A forgotten `return` must not turn a retry into a completion.
        result = middleware(job, call_next)
        return passed_on if result is None else result

    return call
