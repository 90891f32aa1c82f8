"""The registry of handlers and schedules."""

import inspect
import operator
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from types import MappingProxyType
from typing import Any, ParamSpec, TypeVar, Unpack, overload

from pgqueue.client import Client
from pgqueue.codec import decoder_for, encoder_for
from pgqueue.events import Event
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.cron import Cron
from pgqueue.model.errors import InvalidInput
from pgqueue.model.filters import kind_name
from pgqueue.model.requests import as_request, template_of
from pgqueue.model.results import Result
from pgqueue.model.schedules import Bounds, Every, Schedule
from pgqueue.mux.hooks import Hook, Hooks
from pgqueue.mux.notebooks import add_or_replace, called_from_a_cell, redefines
from pgqueue.mux.options import TaskOptions, check_defaults
from pgqueue.mux.tasks import Task
from pgqueue.runtime.calling import dispatch
from pgqueue.runtime.job import Job
from pgqueue.runtime.middleware import Middleware
from pgqueue.runtime.routes import Chunking, HandlerOptions, Route, synchronous

A = TypeVar("A")
P = ParamSpec("P")
R = TypeVar("R", bound=Result | Coroutine[Any, Any, Result])
F = TypeVar("F", bound=Callable[[Job[Any]], Result | Coroutine[Any, Any, Result]])
H = TypeVar("H", bound=Hook)
M = TypeVar("M", bound=Middleware)
Subscription = tuple[Callable[[Any], object], tuple[type[Event], ...]]
ChunkResult = Result | Sequence[Result]
ChunkHandler = Callable[[list[Job[A]]], ChunkResult | Coroutine[Any, Any, ChunkResult]]


class Mux:
    """Maps each kind of job to its handler, and declares schedules.

    :param client: what its tasks enqueue with, or a function that returns that.
    :param defaults: options for each of its tasks and handlers that does not give its own.
    """

    def __init__(
        self,
        *,
        client: Client | Callable[[], Client] | None = None,
        defaults: Mapping[str, Any] | None = None,
    ) -> None:
        self.client = client
        self._routes: dict[str | None, Route] = {}  # the fallback is under None
        self._defaults = {} if defaults is None else check_defaults(defaults)
        self._tasks: list[Task[..., Any]] = []
        self._schedules: dict[str, Schedule] = {}
        self._schedule_makers: dict[str, Callable[[], Schedule]] = {}
        self._schedules_revision: object = None
        self._middleware: list[Middleware] = []
        self._included: list[Mux] = []
        self._includers: list[Mux] = []
        self._subscriptions: list[Subscription] = []
        self._startup: list[Hook] = []
        self._shutdown: list[Hook] = []
        self._crons_without_tz: dict[str, Cron] = {}
        #: A new object after each change to its handlers, middleware or hooks, included ones too.
        self.revision = object()
        #: Gives the Mux that ``pgqueue work`` runs when this one is named. A framework's
        #: integration sets it, to put the framework's context around each job.
        self.hosted: Callable[[], Mux] | None = None
        #: Calls each hook. A framework's integration sets it likewise.
        self.call_hook: Callable[[Hook], object] = operator.call
        #: Called before a worker forks. An integration sets it, to close its connections.
        self.before_fork: Callable[[], object] = lambda: None

    @property
    def client(self) -> Client | None:
        """The client that it was given, or else that of the last Mux to include it."""
        if self._client is None:
            return next((client for mux in self._includers if (client := mux.client)), None)
        return self._client if isinstance(self._client, Client) else self._client()

    @client.setter
    def client(self, client: Client | Callable[[], Client] | None) -> None:
        if not (client is None or isinstance(client, Client) or callable(client)):
            given = type(client).__name__  # not its value, which may be a URL with a password
            raise InvalidInput(f"a Mux takes a Client, not a {given}: Mux(client=Client(url))")
        self._client = client

    @property
    def defaults(self) -> Mapping[str, Any]:
        """Those that it was given, and for other options, those of the last Mux to include it."""
        inherited = self._includers[0].defaults if self._includers else {}
        return MappingProxyType({**inherited, **self._defaults})

    @defaults.setter
    def defaults(self, defaults: Mapping[str, Any]) -> None:
        self._defaults = check_defaults(defaults)
        self._pass_defaults_on()

    @overload
    def task(self, function: Callable[P, A], /, **options: Unpack[TaskOptions]) -> Task[P, A]: ...

    @overload
    def task(self, /, **options: Unpack[TaskOptions]) -> Callable[[Callable[P, A]], Task[P, A]]: ...

    def task(self, function: Any = None, /, **options: Unpack[TaskOptions]) -> Any:
        """Decorate a function, so that it can be enqueued. It works bare, or with options."""
        if function is None:
            return lambda function: self.task(function, **options)
        if isinstance(function, str):
            raise InvalidInput(f"give options by keyword, as in @mux.task(name={function!r})")
        task = Task(function, lambda: self.client, options)
        self._register(task.route())
        task.follow(self.defaults)
        self._tasks.append(task)
        return task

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
        self._register(Route.of(handler, options))
        return handler

    def use(self, middleware: M) -> M:
        """Wrap every handler, those of included Muxes too. The first one added is outermost."""
        synchronous(middleware, "middleware")
        for mux in self._with_included():
            for route in mux._routes.values():
                route.inside([middleware])  # refuses one that does not suit a chunk handler
        add_or_replace(self._middleware, middleware)
        self._mark_changed()
        return middleware

    def on_startup(self, hook: H) -> H:
        """Decorate a function that each run of a worker calls once, before its first claim.

        If it raises, so does the worker.
        """
        add_or_replace(self._startup, synchronous(hook, "hook"))
        self._mark_changed()
        return hook

    def on_shutdown(self, hook: H) -> H:
        """Decorate a function that each run of a worker calls once, after its last handler.

        The last one added runs first. Its errors are only logged.
        """
        add_or_replace(self._shutdown, synchronous(hook, "hook"))
        self._mark_changed()
        return hook

    def subscribe(self, callback: Callable[[Any], object], *event_types: type[Event]) -> None:
        """``Worker.subscribe`` for each Worker that is made for this Mux from now on."""
        self._subscriptions.append((callback, event_types))

    def include(self, other: "Mux") -> None:
        """Take in another Mux's handlers and schedules. Its middleware wraps only its own."""
        if not isinstance(other, Mux) or self in other._with_included():
            raise checks.refuse("include", "another Mux that does not include this one", other)
        self._included.append(other)
        try:
            self.routes()
            self.schedules()
        except InvalidInput:
            self._included.pop()
            raise
        other._includers.insert(0, self)
        other._pass_defaults_on()

    def includes(self, other: "Mux") -> bool:
        """Whether it has taken in the other, directly or not.

        :meta private:
        """
        return other is not self and other in self._with_included()

    def cron(
        self,
        expression: str,
        item: object,
        *,
        tz: str | None = None,
        name: str | None = None,
        start: datetime | None = None,
        end: datetime | None = None,
    ) -> None:
        """Enqueue an args object or ``Request`` at the times of a cron expression.

        The times are those of the zone that ``tz`` or the expression names, or else of UTC. No tick
        is before ``start`` or after ``end``.
        """
        cron = Cron(expression, "UTC" if tz is None else tz)
        name = self._schedule(cron, item, name, Bounds.of(start, end))
        if tz is None and not cron.names_zone:
            self._crons_without_tz[name] = cron

    def every(
        self,
        interval: Duration,
        item: object,
        *,
        name: str | None = None,
        start: datetime | None = None,
        end: datetime | None = None,
    ) -> None:
        """Enqueue an args object or ``Request`` at each multiple of ``interval``.

        It counts from ``start``, or else from 1970. No tick is after ``end``.
        """
        self._schedule(Every.of(interval, "interval"), item, name, Bounds.of(start, end))

    def dispatch(self, item: object, args: object = None, /) -> Result:
        """Run one job now, through JSON and middleware, and store nothing.

        It returns the handler's result, also a raised one, or ``MoveToDlq`` for one that a worker
        would refuse. An output that could not be stored raises ``EncodeError``, and any other
        exception propagates.
        """
        request, routes = as_request(item, args), self.routes()
        route = routes.get(request.kind) or routes.get(None)
        if route is None:
            raise checks.unknown(
                "kind", request.kind, [k for k in routes if k] or ["a handled one"]
            )
        return dispatch(request, route)

    def routes(self) -> dict[str | None, Route]:
        """Every handler with all of its middleware, by kind. The fallback is under ``None``."""
        return self._routes_under(self.defaults)

    def schedules(self) -> list[Schedule]:
        """Every schedule, those of included Muxes too."""
        schedules: dict[str, Schedule] = {}
        for mux in self._with_included():
            for name, schedule in mux._current_schedules(self.revision).items():
                if schedules.setdefault(name, schedule) is not schedule:
                    raise _second_schedule(name)
        return list(schedules.values())

    def subscriptions(self) -> list[Subscription]:
        """What ``subscribe`` was given, on included Muxes too."""
        return [each for mux in dict.fromkeys(self._with_included()) for each in mux._subscriptions]

    def hooks(self) -> Hooks:
        """The hooks for a new run of a worker, those of included Muxes too."""
        declared = self.declared_hooks()
        return Hooks(
            [partial(self.call_hook, hook) for hook in declared.startup],
            [partial(self.call_hook, hook) for hook in declared.shutdown],
        )

    def declared_hooks(self) -> Hooks:
        """The hooks as they were given, without ``call_hook`` around them.

        :meta private:
        """
        muxes = dict.fromkeys(self._with_included())
        startup = [hook for mux in muxes for hook in mux._startup]
        return Hooks(startup, [hook for mux in muxes for hook in mux._shutdown])

    def placements(self) -> dict[str, dict[str, Any]]:
        """The queue and priority of each task and args class that declares either.

        :meta private:
        """
        muxes = list(self._with_included())
        classes = {route.args_class for mux in muxes for route in mux._routes.copy().values()}
        templates = [template_of(cls) for cls in classes if cls and cls is not dict]
        templates += [task.template for mux in muxes for task in mux._tasks]
        placements = {
            kind: {name: defaults[name] for name in ("queue", "priority") if name in defaults}
            for kind, defaults, *_ in templates
        }
        return {kind: placement for kind, placement in placements.items() if placement}

    def crons_without_tz(self) -> dict[str, Cron]:
        """The cron schedules that were given no ``tz``, by name."""
        return {
            name: c for mux in self._with_included() for name, c in mux._crons_without_tz.items()
        }

    def _routes_under(self, inherited: Mapping[str, Any]) -> dict[str | None, Route]:
        """The defaults come from the Mux that is run, which need not be the last includer."""
        defaults = {**inherited, **self._defaults}
        routes = {kind: each.with_defaults(defaults) for kind, each in self._routes.copy().items()}
        for other in self._included:
            for kind, route in other._routes_under(defaults).items():
                # A Mux may be included twice, if that makes no difference to its handlers.
                if routes.setdefault(kind, route) != route:
                    raise _second_handler(kind)
        return {kind: route.inside(self._middleware) for kind, route in routes.items()}

    def _current_schedules(self, revision: object) -> dict[str, Schedule]:
        """They are made again after a change, which may have given their tasks new defaults."""
        if self._schedules_revision is not revision:
            makers = self._schedule_makers.copy()
            self._schedules.update({name: make() for name, make in makers.items()})
            self._schedules_revision = revision
        return self._schedules.copy()  # a worker reads as they are added

    def _pass_defaults_on(self) -> None:
        for mux in self._with_included():
            defaults = mux.defaults
            for task in mux._tasks:
                task.follow(defaults)
            mux._mark_changed()

    def _mark_changed(self) -> None:
        self.revision = object()
        for includer in self._includers:
            includer._mark_changed()

    def _with_included(self) -> Iterator["Mux"]:
        yield self
        for other in self._included:
            yield from other._with_included()

    def _decorator(
        self, kind: str | type, chunking: Chunking | None, options: HandlerOptions
    ) -> Callable[[Any], Any]:
        if inspect.isroutine(kind):
            raise InvalidInput(
                'say what it handles: @mux.handler(ArgsClass) or @mux.handler("kind");'
                " or write @mux.task"
            )
        fields: dict[str, Any] = {"kind": kind_name(kind), "chunking": chunking}
        if isinstance(kind, type):
            fields |= {"args_class": kind, "encode": encoder_for(kind), "decode": decoder_for(kind)}
            if attempts := template_of(kind).defaults.get("max_attempts"):
                options = {"max_attempts": attempts, **options}

        def register(handler: Any) -> Any:
            self._register(Route.of(handler, options, **fields))
            return handler

        return register

    def _register(self, route: Route) -> None:
        # This refuses defaults or middleware that do not suit the handler.
        route.with_defaults(self.defaults).inside(self._middleware)
        outdated = []
        for kind in route.kinds:
            old = self._routes.get(kind)
            if old and (redefines(route.handler, old.handler) or called_from_a_cell()):
                outdated.append(old)
            elif any(kind in mux._routes for mux in self._with_included()):
                raise _second_handler(kind)
        new = dict.fromkeys(route.kinds, route)
        # The routes change in one step, since a running worker may be copying them.
        if outdated:  # the aliases of a replaced route go too
            self._routes = {k: old for k, old in self._routes.items() if old not in outdated} | new
        else:
            self._routes.update(new)
        self._mark_changed()

    def _schedule(
        self, timing: Cron | Every, item: object, name: str | None, bounds: Bounds
    ) -> str:
        make = partial(Schedule.of, timing, as_request(item), name, bounds)
        schedule = make()
        if schedule.name in self._schedules and called_from_a_cell():
            self._crons_without_tz.pop(schedule.name, None)
        elif any(schedule.name in mux._schedules for mux in self._with_included()):
            raise _second_schedule(schedule.name)
        self._schedules[schedule.name], self._schedule_makers[schedule.name] = schedule, make
        return schedule.name


def _second_handler(kind: str | None) -> InvalidInput:
    what = "a fallback" if kind is None else f"a handler for {kind!r}"
    return InvalidInput(f"there is already {what}: remove one of the two")


def _second_schedule(name: str) -> InvalidInput:
    return InvalidInput(f"there is already a schedule named {name!r}: give one of them a name=")
