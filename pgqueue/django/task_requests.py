"""How a task becomes a job.

A worker must know its kinds before it claims any, and all that it can find at start-up is what the
apps' ``tasks`` and ``jobs`` modules define. Each of those tasks is a kind, named by its path. Tasks
from anywhere else share one kind, and have their path as a tag.
"""

import json
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from django.apps import apps
from django.utils import timezone

from pgqueue import InvalidInput, Options, Request, Unique
from pgqueue.django.project import mux
from pgqueue.django.task_api import Task, normalize_json
from pgqueue.runtime.routes import HandlerOptions

F = TypeVar("F", bound=Callable[..., Any])

SHARED_KIND = "django.task"
HANDLER_OPTIONS = frozenset(HandlerOptions.__annotations__.keys() - Options.__annotations__.keys())
#: The enqueue options but those that a task has its own way to say.
JOB_OPTIONS = frozenset(Options.__annotations__) - {"queue", "priority", "run_at"}


def task_options(**options: Any) -> Callable[[F], F]:
    """Give a task pgqueue's options. It goes below ``@task``.

    They are those of ``enqueue``, such as ``max_attempts`` and ``unique``, and those of
    ``Mux.handler``, such as ``timeout``, ``backoff`` and ``limit``.
    """
    check_options({name: options[name] for name in options.keys() - HANDLER_OPTIONS})

    def declare(function: F) -> F:
        if isinstance(function, Task):
            raise InvalidInput("put @task_options(...) below @task, not above it")
        vars(function)["pgqueue_options"] = options
        return function

    return declare


def check_options(options: Mapping[str, Any]) -> None:
    if unknown := options.keys() - JOB_OPTIONS:
        raise InvalidInput(
            f"{unknown.pop()!r} is not an option here: choose from {', '.join(sorted(JOB_OPTIONS))}"
        )
    Request(SHARED_KIND, **options)


def declared_options(task: Any, names: frozenset[str]) -> dict[str, Any]:
    declared = vars(task.func).get("pgqueue_options", {})
    return {name: value for name, value in declared.items() if name in names}


def job_options(task: Any, backend_defaults: Mapping[str, Any]) -> dict[str, Any]:
    """A task's own options for its jobs, or else its backend's, or else the project's."""
    project = {name: value for name, value in mux.defaults.items() if name in JOB_OPTIONS}
    return {"max_attempts": 1, **project, **backend_defaults, **declared_options(task, JOB_OPTIONS)}


def task_request(
    task: Any,
    args: Iterable[object] = (),
    kwargs: Mapping[str, object] | None = None,
    /,
    **options: Any,
) -> Request:
    """A call of a task as a ``Request``: for ``client.enqueue``, ``mux.cron`` or a workflow."""
    if not isinstance(task, Task):
        raise InvalidInput(f"task_request takes a @task, not a {type(task).__qualname__}")
    if isinstance(args, str | bytes | Mapping) or not isinstance(args, Iterable):
        raise InvalidInput("give a task's arguments as a list: task_request(task, [order_id])")
    defaults = getattr(task.get_backend(), "job_defaults", {})
    return TaskTemplate.of(task, defaults, options).call(plain(list(args)), plain(kwargs or {}))


class TaskTemplate(NamedTuple):
    """What all calls of a task have in common, checked once."""

    path: str
    request: Request
    meta: dict[str, Any]
    #: For the task's result. They go in ``meta``, which no unique key looks at.
    facts: dict[str, str]

    @classmethod
    def of(
        cls, task: Any, defaults: Mapping[str, Any], overrides: Mapping[str, Any]
    ) -> "TaskTemplate":
        path, kind, facts = task.module_path, kind_of(task.func), {"backend": task.backend}
        options = job_options(task, defaults)
        options |= {"queue": task.queue_name, "priority": int(task.priority)}
        if (due := task.run_after) is not None:
            facts["run_after"] = due.isoformat()
            options["run_at"] = due if timezone.is_aware(due) else timezone.make_aware(due)
            options["delay"] = None
        if overrides.get("delay") is not None or overrides.get("run_at") is not None:
            options["delay"] = options["run_at"] = None  # either one overrides both
        options |= overrides
        if kind == SHARED_KIND:
            _check_sharing(task, options.get("unique"))
            tags = options.get("tags") or ()
            options["tags"] = [path, *([tags] if isinstance(tags, str) else tags)]
        request = Request(kind, **options)
        return cls(path, request, request.meta, facts)

    def call(self, args: list[Any], kwargs: dict[str, Any], **facts: str) -> Request:
        request = self.request.with_args({"task": self.path, "args": args, "kwargs": kwargs})
        return request.with_options(meta={**self.meta, "django": self.facts | facts})


def _check_sharing(task: Any, unique: object) -> None:
    # A key is scoped to the kind, so it would be shared with other tasks.
    keyed = isinstance(unique, Unique) and (unique.key is not None or unique.fields is not None)
    if needy := ["a unique key"] if keyed else list(declared_options(task, HANDLER_OPTIONS)):
        raise InvalidInput(
            f"{task.module_path} needs a kind of its own for {needy[0]}:"
            " define it in the tasks.py of an installed app"
        )


@lru_cache(maxsize=4096)
def kind_of(function: Any) -> str:
    module, name = function.__module__, function.__qualname__
    if not isinstance(getattr(sys.modules.get(module), name, None), Task):
        raise InvalidInput(
            f"a worker could not find this task, because {module}.{name} is not the Task:"
            " decorate a function at the top of its module with @task"
        )
    found_at_start = any(
        module == f"{app.name}.jobs" or f"{module}.".startswith(f"{app.name}.tasks.")
        for app in apps.get_app_configs()
    )
    return f"{module}.{name}" if found_at_start else SHARED_KIND


def plain(value: Any) -> Any:
    """JSON as Django's tasks understand it, where a ``TextChoices`` or a safe string is a str."""
    # Django's own function asks abstract classes about each part, so it gets only unusual ones.
    if value is None or type(value) in (str, int, bool, float):
        return value
    if type(value) in (list, tuple):
        return [plain(item) for item in value]
    if type(value) is dict:
        result = {_plain_key(key): plain(item) for key, item in value.items()}
        if len(result) < len(value):
            raise ValueError('two keys of a dict are the same in JSON, as 1 and "1" are')
        return result
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    return plain(normalize_json(value))


def _plain_key(key: object) -> str:
    """Django accepts any scalar as a key, and JSON writes it as a string."""
    match plain(key):
        case str(text):
            return text
        case list() | dict():
            raise TypeError(f"a {type(key).__name__} cannot be the key of a dict in JSON")
        case scalar:
            return json.dumps(scalar)
