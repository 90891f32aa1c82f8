"""A handler with its options and its middleware."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import attrs

from pgqueue.model.backoff import Backoff
from pgqueue.model.results import Result
from pgqueue.model.rules import Limit

if TYPE_CHECKING:
    from pgqueue.mux.job import Job


class CallNext(Protocol):
    """Runs the rest of the middleware, and the handler."""

    def __call__(self, job: "Job[Any]" = ..., /) -> Result: ...


#: Wraps each run: ``(job, call_next) -> call_next(job)``. It sees the handler's exception.
Middleware: TypeAlias = Callable[["Job[Any]", CallNext], Result]
Handler: TypeAlias = Callable[["Job[Any]"], Any]


class Chunking(NamedTuple):
    size: int
    wait: float


@attrs.frozen(kw_only=True)
class Route:
    handler: Callable[[Any], Any]
    decode: Callable[[str], Any]
    args_class: type | None
    timeout: float | None
    backoff: Backoff
    middleware: tuple[Middleware, ...]
    limit: Limit | None
    chunking: Chunking | None = None
    #: The name that it was registered under, which its aliases lead to. A fallback has none.
    kind: str | None = None

    def inside(self, outer: list[Middleware]) -> "Route":
        return attrs.evolve(self, middleware=(*outer, *self.middleware)) if outer else self

    def wrap(self, innermost: Handler) -> Handler:
        for middleware in reversed(self.middleware):
            innermost = _wrap(middleware, innermost)
        return innermost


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
