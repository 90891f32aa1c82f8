"""The registry of handlers and schedules."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypedDict, TypeVar, Unpack, overload

import attrs

from pgqueue.codec import decode_json, decoder_for
from pgqueue.events import Event
from pgqueue.model import checks
from pgqueue.model.backoff import Backoff, default_backoff
from pgqueue.model.checks import Duration
from pgqueue.model.cron import Cron
from pgqueue.model.errors import InvalidInput
from pgqueue.model.filters import kind_name
from pgqueue.model.requests import as_request
from pgqueue.model.results import Result, Verdict
from pgqueue.model.rules import Limit
from pgqueue.model.schedules import Every, Schedule
from pgqueue.mux.calling import call_chunk, unstored_job
from pgqueue.mux.job import Job, run_of
from pgqueue.mux.outcomes import as_result
from pgqueue.mux.routes import Chunking, Middleware, Route

A = TypeVar("A")
R = TypeVar("R", bound=Result)
F = TypeVar("F", bound=Callable[[Job[Any]], Result])
M = TypeVar("M", bound=Middleware)
Subscription = tuple[Callable[[Any], object], tuple[type[Event], ...]]
ChunkHandler = Callable[[list[Job[A]]], Result | Sequence[Result]]


class HandlerOptions(TypedDict, total=False):
    """Keyword options for a handler."""

    #: After this long, ``job.check()`` and ``job.sleep()`` raise, and the attempt has failed.
    timeout: Duration | None
    #: The delay after a failed attempt: a duration, or a function of the attempt's number.
    backoff: Backoff | Duration | None
    #: Other kinds that it handles, such as a former name.
    aliases: Iterable[str]
    #: Middleware for this handler alone, inside the Mux's.
    middleware: Iterable[Middleware]
    #: A limit on this kind across the fleet.
    limit: Limit | None
    #: Whether its log records are stored with its jobs. The default is the worker's setting.
    capture_logs: bool | None


class Mux:
    """Maps each kind of job to its handler, and declares schedules."""

    def __init__(self) -> None:
        self._routes: dict[str | None, Route] = {}  # the fallback is under None
        self._schedules: dict[str, Schedule] = {}
        self._middleware: list[Middleware] = []
        self._included: list[Mux] = []
        self._subscriptions: list[Subscription] = []
        self._crons_without_tz: dict[str, Cron] = {}
        #: Gives the Mux that ``pgqueue work`` runs when this one is named. A framework's
        #: integration sets it, to put the framework's context around each job.
        self.hosted: Callable[[], Mux] | None = None

    @overload
    def handler(self, kind: str, **options: Unpack[HandlerOptions]) -> Callable[[F], F]: ...

    @overload
    def handler(
        self, kind: type[A], **options: Unpack[HandlerOptions]
    ) -> Callable[[Callable[[Job[A]], R]], Callable[[Job[A]], R]]: ...

    def handler(self, kind: str | type, **options: Unpack[HandlerOptions]) -> Callable[[Any], Any]:
        """Decorate the handler of an args class, or of a kind's name with args as plain JSON."""
        return self._decorator(kind, None, options)

    def chunk_handler(
        self,
        kind: str | type[A],
        *,
        size: int,
        wait: Duration = 0,
        **options: Unpack[HandlerOptions],
    ) -> Callable[[ChunkHandler[A]], ChunkHandler[A]]:
        """Decorate a handler that gets up to ``size`` jobs at once.

        A chunk starts when it is full, or ``wait`` after its first job was claimed. The handler
        returns one result for all, or a list with one for each. Any middleware around it must be
        declared with ``for_chunks``.
        """
        chunking = Chunking(checks.integer(size, "size", 1, 100_000), checks.seconds(wait, "wait"))
        return self._decorator(kind, chunking, options)

    def fallback(self, handler: F, **options: Unpack[HandlerOptions]) -> F:
        """Handle every kind that has no handler of its own, with args as plain JSON."""
        if options.get("limit") or options.get("aliases"):
            raise InvalidInput("a fallback has no kind to limit or rename: use client.set_limit()")
        self._register([None], _route(handler, None, None, options))
        return handler

    def use(self, middleware: M) -> M:
        """Wrap every handler, those of included Muxes too. The first one added is outermost."""
        _synchronous(middleware, "middleware")
        for mux in self._family():
            for route in mux._routes.values():
                route.inside([middleware])  # refuses one that does not suit a chunk handler
        self._middleware.append(middleware)
        return middleware

    def subscribe(self, callback: Callable[[Any], object], *event_types: type[Event]) -> None:
        """``Worker.subscribe`` for each Worker that is made for this Mux from now on."""
        self._subscriptions.append((callback, event_types))

    def include(self, other: "Mux") -> None:
        """Take in another Mux's handlers and schedules. Its middleware wraps only its own."""
        if not isinstance(other, Mux) or self in other._family():
            raise checks.refuse("include", "another Mux that does not include this one", other)
        self._included.append(other)
        try:
            self.routes()
            self.schedules()
        except InvalidInput:
            self._included.pop()
            raise

    def cron(
        self, expression: str, item: object, *, tz: str | None = None, name: str | None = None
    ) -> None:
        """Enqueue an args object or ``Request`` at the times of a cron expression.

        The times are those of the zone ``tz``, or else of UTC.
        """
        cron = Cron(expression, "UTC" if tz is None else tz)
        name = self._schedule(cron, item, name)
        if tz is None:
            self._crons_without_tz[name] = cron

    def every(self, interval: Duration, item: object, *, name: str | None = None) -> None:
        """Enqueue an args object or ``Request`` at each multiple of ``interval`` since 1970."""
        self._schedule(Every.of(interval, "interval"), item, name)

    def dispatch(self, item: object, args: object = None, /) -> Result:
        """Run one job now, through JSON and middleware, and store nothing.

        It returns the handler's result, also a raised one, or ``MoveToDlq`` for one that a worker
        would refuse. Any other exception propagates.
        """
        request, routes = as_request(item, args), self.routes()
        route = routes.get(request.kind) or routes.get(None)
        if route is None:
            raise checks.unknown(
                "kind", request.kind, [k for k in routes if k] or ["a handled one"]
            )
        job = unstored_job(request, route)
        run = run_of(job)
        try:
            result = call_chunk([job])[0] if route.chunking else run.binding.call(job)
        except Verdict as verdict:
            result = verdict
        return as_result(run, result)

    def routes(self) -> dict[str | None, Route]:
        """Every handler with all of its middleware, by kind. The fallback is under ``None``."""
        routes = dict(self._routes)
        for other in self._included:
            for kind, route in other.routes().items():
                if routes.setdefault(kind, route) is not route:
                    raise _second_handler(kind)
        return {kind: route.inside(self._middleware) for kind, route in routes.items()}

    def schedules(self) -> list[Schedule]:
        """Every schedule, those of included Muxes too."""
        schedules: dict[str, Schedule] = {}
        for mux in self._family():
            for name, schedule in mux._schedules.copy().items():  # a worker reads as they are added
                if schedules.setdefault(name, schedule) is not schedule:
                    raise _second_schedule(name)
        return list(schedules.values())

    def subscriptions(self) -> list[Subscription]:
        """What ``subscribe`` was given, on included Muxes too."""
        return [each for mux in dict.fromkeys(self._family()) for each in mux._subscriptions]

    def crons_without_tz(self) -> dict[str, Cron]:
        """The cron schedules that were given no ``tz``, by name."""
        return {name: c for mux in self._family() for name, c in mux._crons_without_tz.items()}

    def _family(self) -> Iterator["Mux"]:
        yield self
        for other in self._included:
            yield from other._family()

    def _decorator(
        self, kind: str | type, chunking: Chunking | None, options: HandlerOptions
    ) -> Callable[[Any], Any]:
        if inspect.isroutine(kind):
            raise InvalidInput(
                'say what it handles: @mux.handler(ArgsClass) or @mux.handler("kind")'
            )
        kinds = [kind_name(kind), *checks.names(options.get("aliases", ()), "aliases")]
        args_class = kind if isinstance(kind, type) else None

        def register(handler: Any) -> Any:
            self._register(kinds, _route(handler, args_class, chunking, options))
            return handler

        return register

    def _register(self, kinds: Sequence[str | None], route: Route) -> None:
        for kind in kinds:
            if any(kind in mux._routes for mux in self._family()):
                raise _second_handler(kind)
        route.inside(self._middleware)  # refuses middleware that does not suit a chunk handler
        self._routes.update(dict.fromkeys(kinds, attrs.evolve(route, kind=kinds[0])))

    def _schedule(self, timing: Cron | Every, item: object, name: str | None) -> str:
        schedule = Schedule.of(timing, item, name)
        if any(schedule.name in mux._schedules for mux in self._family()):
            raise _second_schedule(schedule.name)
        self._schedules[schedule.name] = schedule
        return schedule.name


def _second_handler(kind: str | None) -> InvalidInput:
    what = "a fallback" if kind is None else f"a handler for {kind!r}"
    return InvalidInput(f"there is already {what}: remove one of the two")


def _second_schedule(name: str) -> InvalidInput:
    return InvalidInput(f"there is already a schedule named {name!r}: give one of them a name=")


def _synchronous(function: M, what: str) -> M:
    if not callable(function):
        raise checks.refuse(what, "a function", function)
    lazy = (inspect.iscoroutinefunction, inspect.isasyncgenfunction, inspect.isgeneratorfunction)
    if any(test(f) for test in lazy for f in (function, type(function).__call__)):
        raise InvalidInput(
            f"a {what} must be a plain function, not an async def or a generator:"
            " write a def that calls asyncio.run()"
        )
    return function


def _route(
    handler: Any, args_class: type | None, chunking: Chunking | None, options: HandlerOptions
) -> Route:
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
        handler=_synchronous(handler, "handler"),
        decode=decoder_for(args_class) if args_class else decode_json,
        args_class=args_class,
        timeout=None if timeout is None else checks.seconds(timeout, "timeout", positive=True),
        backoff=backoff or default_backoff,
        middleware=tuple(_synchronous(m, "middleware") for m in middleware),
        limit=limit,
        chunking=chunking,
        capture_logs=options.get("capture_logs"),
    )
