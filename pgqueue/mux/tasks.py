"""Tasks: functions that can be enqueued."""

import functools
import json
import sys
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    ParamSpec,
    Self,
    TypeAlias,
    TypeVar,
    Unpack,
    overload,
)

import attrs

from pgqueue.client import Client
from pgqueue.codec import BY_POSITION, parameters_codec
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.errors import EncodeError, InvalidInput, JobFailed
from pgqueue.model.options import Options, parse_options
from pgqueue.model.records import Encrypted, Enqueued, JobRecord
from pgqueue.model.requests import Request, TaskKind, Template, make_request
from pgqueue.model.results import Cancel, Complete, MoveToDlq, Result, Retry, Snooze
from pgqueue.model.signatures import Parameters, Returns
from pgqueue.model.states import JobState
from pgqueue.mux.options import TaskOptions, only, unknown_option
from pgqueue.runtime.calling import awaited
from pgqueue.runtime.job import Job, run_of, running_job
from pgqueue.runtime.routes import HandlerOptions, Route, runnable

P = ParamSpec("P")
R = TypeVar("R", covariant=True)
T = TypeVar("T")
#: What a task may return, whose output is a ``T``.
Returned: TypeAlias = T | Retry | Snooze | MoveToDlq | Cancel

_RESULTS = (Complete, Retry, Snooze, MoveToDlq, Cancel)
#: The attributes that users of Celery try first on a task, and what to write instead.
_CELERY_ATTRIBUTES = {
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


class Task(TaskKind, Generic[P, R]):
    """A function under ``@mux.task``. Calling it is a plain call."""

    def __init__(
        self, function: Callable[P, R], find_client: Callable[[], Client | None], options: Any
    ) -> None:
        for option in options.keys() - TaskOptions.__annotations__.keys():
            raise unknown_option(option, TaskOptions.__annotations__)
        self.__name__ = type(runnable(function, "task")).__name__  # unless it has its own
        functools.update_wrapper(self, function, updated=())
        name = options.get("name")
        kind = checks.name(_default_name(function) if name is None else name, "a task's name")
        self._options: Mapping[str, Any] = only(options, Options)
        self._parsed = parse_options(self._options)
        # Every copy and request shares this dict, so that defaults which come later reach them too.
        self._defaults = self._parsed.copy()
        self.template = Template(kind, self._defaults, returns=Returns.of(function, self.__name__))
        retired = checks.names(options.get("retired", ()), "retired")
        provided = checks.names(options.get("provided", ()), "provided")
        self._function, self._parameters = function, Parameters(function, self.__name__, provided)
        self._encode, self._decode = parameters_codec(function, retired, provided)
        self._find_client = find_client
        self._conn: object = None
        self._route = self._make_route(only(options, HandlerOptions))
        #: Its name, then its aliases.
        self.kinds = [kind, *self._route.aliases]

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Task {self.name!r}>"

    def __reduce__(self) -> str:
        """By name, as a function is, so that a process pool can call it."""
        name: str = vars(self).get("__qualname__", self.__name__)
        return name

    if not TYPE_CHECKING:  # or a type checker would let any attribute pass

        def __getattr__(self, name):
            task, instead = vars(self).get("__name__", "task"), _CELERY_ATTRIBUTES.get(name)
            advice = f": write {instead.format(task)}" if instead else ""
            raise AttributeError(f"a pgqueue task has no attribute {name!r}{advice}")

    @property
    def name(self) -> str:
        """The kind of its jobs."""
        return self.template.kind

    def using(self, *, conn: object = None, **options: Unpack[Options]) -> Self:
        """This task with other options. With ``conn``, ``enqueue`` joins that transaction."""
        for option in options.keys() - Options.__annotations__.keys():
            raise unknown_option(option, ["conn", *Options.__annotations__])
        changed = object.__new__(type(self))
        changed.__dict__ = vars(self).copy()
        changed.template = self.template.with_given(
            {**self.template.given, **parse_options(options)}
        )
        changed._conn = self._conn if conn is None else conn
        return changed

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Enqueued:
        """Add a job that makes this call."""
        request, client = self._request(args, kwargs), self._client()
        return client.enqueue(request, conn=self._connection(client))

    def request(self, /, *args: P.args, **kwargs: P.kwargs) -> Request:
        """This call as an item: for ``enqueue_many``, a schedule, a workflow or ``dispatch``."""
        if self._conn is not None:
            raise InvalidInput("a Request joins no transaction: give conn= to what enqueues it")
        return self._request(args, kwargs)

    @overload
    def result(
        self: "Task[P, Coroutine[Any, Any, Returned[T]]]",
        id: int | str,
        *,
        timeout: Duration | None = None,
    ) -> T: ...

    @overload
    def result(
        self: "Task[P, Returned[T]]", id: int | str, *, timeout: Duration | None = None
    ) -> T: ...

    def result(self, id: int | str, *, timeout: Duration | None = None) -> Any:
        """Wait for one of its jobs, as ``Client.wait`` does, and return what the function did.

        Raises ``JobFailed`` if the job is dead or cancelled, and ``EncodeError`` if what the
        function returned could not be stored.
        """
        client = self._client()
        return self._output_of(client.wait(id, timeout=timeout, conn=self._connection(client)))

    @overload
    def results(
        self: "Task[P, Coroutine[Any, Any, Returned[T]]]",
        ids: Iterable[int | str | Enqueued],
        *,
        timeout: Duration | datetime | None = None,
    ) -> Iterator[T]: ...

    @overload
    def results(
        self: "Task[P, Returned[T]]",
        ids: Iterable[int | str | Enqueued],
        *,
        timeout: Duration | datetime | None = None,
    ) -> Iterator[T]: ...

    def results(
        self, ids: Iterable[int | str | Enqueued], *, timeout: Duration | datetime | None = None
    ) -> Iterator[Any]:
        """The ``result`` of each of these jobs in order, read as ``Client.results`` does."""
        client = self._client()
        jobs = client.results(ids, timeout=timeout, conn=self._connection(client))
        return map(self._output_of, jobs)

    def route(self) -> Route:
        """Its handler.

        :meta private:
        """
        return self._route

    def follow(self, defaults: Mapping[str, Any]) -> None:
        """Enqueue with those of a Mux's defaults that it has no option of its own for.

        :meta private:
        """
        lacking = {k: v for k, v in only(defaults, Options).items() if k not in self._options}
        merged = parse_options(lacking) | self._parsed
        self._defaults.update(merged)
        for field in self._defaults.keys() - merged.keys():
            del self._defaults[field]

    def _output_of(self, job: JobRecord) -> Any:
        if job.kind not in self.kinds:
            raise InvalidInput(f"job {job.id} is of kind {job.kind!r}, not {self.name!r}")
        if job.state is not JobState.COMPLETED:
            raise JobFailed(job)
        if job.output_error is not None:
            raise EncodeError(f"job {job.id} has completed. {job.output_error}")
        if isinstance(job.output, Encrypted):
            raise job.output.as_error()
        return self.template.returns.decode(json.dumps(job.output))

    def _make_route(self, options: Any) -> Route:
        function: Callable[..., Any] = self._function
        parameters, returns = self._parameters, self.template.returns
        all_named, allows_none = parameters.all_named, returns.allows_none

        def run_task(job: Job[dict[str, Any]]) -> Result:
            args = job.args
            by_name = all_named and BY_POSITION not in args
            value = function(**args) if by_name else parameters.call(args)
            if (value is None or (value := awaited(value)) is None) and allows_none:
                return None
            return value if isinstance(value, _RESULTS) else Complete(value)

        return Route.of(
            functools.wraps(function)(run_task),
            options,
            kind=self.name,
            decode=self._decode,
            args_class=dict,
            encode=self._encode,
            returns=returns,
        )

    def _request(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Request:
        arguments = self._parameters.by_name(args, kwargs)
        try:
            request = make_request(self.template, self._encode(arguments))
        except EncodeError as error:
            self._parameters.refuse(args, kwargs, error)
        unique = self.template.given.get("unique", self._defaults.get("unique"))
        if unique and unique.fields:
            # A default is not stored, so it cannot be among the fields that are compared.
            left_out = self._parameters.optional - arguments.keys()
            given = [field for field in unique.fields if field not in left_out]
            narrowed = attrs.evolve(unique, fields=given or None, key=None if given else "defaults")
            return request.with_options(unique=narrowed) if narrowed != unique else request
        return request

    def _client(self) -> Client:
        if (client := self._find_client()) is None:
            raise InvalidInput(
                f"the Mux of {self.__name__} has no client: make it with Mux(client=client),"
                f" or write client.enqueue({self.__name__}.request(...))"
            )
        return client

    def _connection(self, client: Client) -> object:
        """The one given to ``using``, or else that of a test which works the running job."""
        if self._conn is None and (job := running_job.get(None)):
            job_client = run_of(job).binding.context.client
            if job_client and job_client.driver is client.driver:
                return job_client.connection()
        return self._conn


def _default_name(function: Callable[..., Any]) -> str:
    """``module.function``, where a script counts as the module that a worker would import."""
    name = getattr(function, "__name__", "")
    if not name.isidentifier():
        raise InvalidInput('a lambda or partial needs a name: write mux.task(name="a_name")(...)')
    module = function.__module__
    if module in ("__main__", "__mp_main__"):  # the second is a script in a process that it spawned
        script = vars(sys.modules[module])
        spec, path = script.get("__spec__"), script.get("__file__")
        module = spec.name if spec else Path(path).stem if path else "__main__"
    return f"{module}.{name}"
