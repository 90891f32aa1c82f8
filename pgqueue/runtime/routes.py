"""A handler and its options.

``HandlerOptions`` gives each option's keyword, and the field of ``Route`` with the same name checks
its value. Tasks, handlers, fallbacks and Django's tasks all take their options from here.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple, TypedDict, TypeVar

import attrs

from pgqueue.codec import decode_json
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.errors import InvalidInput
from pgqueue.model.options import DEFAULT_ATTEMPTS
from pgqueue.model.records import JobRecord
from pgqueue.model.requests import encode_untyped
from pgqueue.model.results import Backoff, Result, default_backoff
from pgqueue.model.rules import Limit
from pgqueue.model.signatures import PLAIN_JSON, Returns

F = TypeVar("F", bound=Callable[..., Any])


@attrs.frozen(kw_only=True)
class Isolate:
    """Runs a handler in a child process, where a timeout or a cancel can stop any code.

    :param max_jobs: how many jobs a child runs before it is replaced.
    :param max_memory: the bytes that a child may use. Passing them fails the job's attempt.
    """

    max_jobs: int | None = None
    max_memory: int | None = None

    def __attrs_post_init__(self) -> None:
        if self.max_jobs is not None:
            checks.integer(self.max_jobs, "max_jobs")
        if self.max_memory is not None:  # a smaller number was surely not meant as bytes
            checks.integer(self.max_memory, "max_memory, in bytes,", 2**20, checks.MAX_ID)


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
    middleware: Iterable[Callable[[Any, Any], Result]]
    #: A limit on this kind across the fleet.
    limit: Limit | None
    #: Whether its log records are stored with its jobs. The default is the worker's setting.
    capture_logs: bool | None
    #: Whether it runs in a child process, so that its timeout is exact and its crash is its own.
    isolate: bool | Isolate | None
    #: Called with the ``JobRecord``, in a job of its own, whenever a job becomes dead or cancelled.
    on_failure: Callable[[JobRecord], object] | None
    #: Whether a run that fails, or whose end is unknown, makes the job dead and is not repeated.
    at_most_once: bool | None
    #: For the jobs whose enqueuer gives none.
    max_attempts: int | None


class Chunking(NamedTuple):
    size: int
    wait: float


class ChunkMiddleware(partial[Result]):
    """What ``for_chunks`` returns. It is a wrapper, since a bound method takes no attribute."""


def synchronous(function: F, what: str) -> F:
    if _is(inspect.iscoroutinefunction, runnable(function, what)):
        raise InvalidInput(
            f"a {what} must be a plain function, not an async def:"
            " write a def that calls asyncio.run()"
        )
    return function


def runnable(function: F, what: str) -> F:
    if not callable(function):
        raise checks.refuse(what, "a function", function)
    if _is(inspect.isgeneratorfunction, function) or _is(inspect.isasyncgenfunction, function):
        raise InvalidInput(f"a {what} cannot be a generator, whose body a call does not run")
    return function


def _is(test: Callable[[Any], bool], function: object) -> bool:
    return test(function) or test(type(function).__call__)


def _timeout(given: Any) -> float | None:
    return None if given is None else checks.seconds(given, "timeout", positive=True)


@attrs.frozen
class _FixedBackoff:
    delay: float

    def __call__(self, attempt: int) -> float:
        return self.delay


def _backoff(given: Any) -> Backoff:
    if given is None or callable(given):
        return given or default_backoff
    return _FixedBackoff(checks.seconds(given, "backoff"))


def _retry_on(given: Any) -> tuple[type[BaseException], ...] | None:
    if given is None:
        return None
    classes = checks.listed(given, "retry_on") if isinstance(given, Iterable) else [given]
    if not all(isinstance(each, type) and issubclass(each, BaseException) for each in classes):
        raise checks.refuse("retry_on", "an exception class, or several", given)
    return tuple(classes)


def _aliases(given: Any) -> tuple[str, ...]:
    return checks.names(given, "aliases")


def _middleware(given: Any) -> tuple[Callable[[Any, Any], Result], ...]:
    if not isinstance(given, Iterable):
        raise checks.refuse("middleware", "a list of functions", given)
    return tuple(synchronous(each, "middleware") for each in given)


def _limit(given: Any) -> Limit | None:
    if given is None or isinstance(given, Limit):
        return given
    raise checks.refuse("limit", "a pgqueue.Limit", given)


def _isolate(given: Any) -> Isolate | None:
    if given is None or isinstance(given, Isolate):
        return given
    if isinstance(given, bool):
        return Isolate() if given else None
    raise checks.refuse("isolate", "True, False or a pgqueue.Isolate", given)


def _on_failure(given: Any) -> Callable[[JobRecord], object] | None:
    if given is None:
        return None
    hook: Callable[[JobRecord], object] = runnable(given, "failure hook")
    try:
        inspect.signature(hook, follow_wrapped=False).bind(None)
    except TypeError:  # it would otherwise show only once a job has failed
        raise InvalidInput(
            f"on_failure is called with one JobRecord, which {_name(hook)} does not take"
        ) from None
    except ValueError:  # some built-in functions have no signature
        pass
    return hook


def _at_most_once(given: Any) -> bool:
    return given is not None and checks.flag(given, "at_most_once")


def _max_attempts(given: Any) -> int:
    return DEFAULT_ATTEMPTS if given is None else checks.integer(given, "max_attempts")


@attrs.frozen(kw_only=True)
class Route:
    """All that a worker needs to run one kind of job."""

    handler: Callable[[Any], Any]
    #: The name that it was registered under, which its aliases lead to. A fallback has none.
    kind: str | None = None
    #: The type of ``job.args``, unless they are plain JSON.
    args_class: type | None = None
    decode: Callable[[str], Any] = decode_json
    encode: Callable[[Any], str] = encode_untyped
    returns: Returns = PLAIN_JSON
    chunking: Chunking | None = None
    #: The options that it has been given, which no default replaces.
    given: frozenset[str] = frozenset()
    #: The first part of ``middleware``, which comes from Muxes.
    mux_middleware: tuple[Callable[[Any, Any], Result], ...] = ()

    timeout: float | None = attrs.field(default=None, converter=_timeout)
    backoff: Backoff = attrs.field(default=None, converter=_backoff)
    #: ``None`` means every exception.
    retry_on: tuple[type[BaseException], ...] | None = attrs.field(
        default=None, converter=_retry_on
    )
    aliases: tuple[str, ...] = attrs.field(default=(), converter=_aliases)
    middleware: tuple[Callable[[Any, Any], Result], ...] = attrs.field(
        default=(), converter=_middleware
    )
    limit: Limit | None = attrs.field(default=None, converter=_limit)
    capture_logs: bool | None = None
    isolate: Isolate | None = attrs.field(default=None, converter=_isolate)
    on_failure: Callable[[JobRecord], object] | None = attrs.field(
        default=None, converter=_on_failure
    )
    at_most_once: bool = attrs.field(default=False, converter=_at_most_once)
    max_attempts: int = attrs.field(default=None, converter=_max_attempts)

    @classmethod
    def of(cls, handler: Any, options: HandlerOptions, **fields: Any) -> "Route":
        """Check a handler and its options. ``fields`` are the fields that are not options."""
        for option in options.keys() - HandlerOptions.__annotations__.keys():
            raise checks.unknown("handler option", option, HandlerOptions.__annotations__)
        handler = runnable(handler, "handler")
        return cls(handler=handler, given=frozenset(options), **options, **fields)

    def __attrs_post_init__(self) -> None:
        for middleware in self.middleware if self.chunking else ():
            if not isinstance(middleware, ChunkMiddleware):
                raise InvalidInput(
                    f"the middleware {_name(middleware)} would see only the first job of each chunk"
                    f" of {_name(self.handler)}: if it suits a whole chunk, declare that with"
                    " pgqueue.for_chunks(); if not, put the two on separate Muxes, and include both"
                )

    @property
    def kinds(self) -> list[str | None]:
        """Its name, then its aliases."""
        return [self.kind, *self.aliases]

    def with_defaults(self, defaults: Mapping[str, Any]) -> "Route":
        """This route with those of a Mux's defaults that are for handlers, and that it lacks."""
        names = (defaults.keys() & HandlerOptions.__annotations__.keys()) - self.given
        if self.kind is None:  # a fallback has no kind to limit
            names.discard("limit")
        lacking = {name: defaults[name] for name in names}
        return attrs.evolve(self, given=self.given | names, **lacking) if names else self

    def inside(self, outer: list[Callable[[Any, Any], Result]]) -> "Route":
        """This route with more middleware around its own."""
        if not outer:
            return self
        of_muxes = (*outer, *self.mux_middleware)
        return attrs.evolve(self, middleware=(*outer, *self.middleware), mux_middleware=of_muxes)


def _name(function: object) -> str:
    return getattr(function, "__qualname__", type(function).__qualname__)
