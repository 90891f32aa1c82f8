"""Runs tasks in a worker."""

import inspect
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from pgqueue import (
    Cancel,
    Complete,
    InvalidInput,
    Job,
    MoveToDlq,
    Mux,
    Result,
    Retry,
    Snooze,
    Unreadable,
    events,
)
from pgqueue.django.task_api import Task, TaskContext, signals
from pgqueue.django.task_finished import Announcer, TaskRun, backend_class
from pgqueue.django.task_requests import (
    HANDLER_OPTIONS,
    SHARED_KIND,
    declared_options,
    job_options,
    plain,
)
from pgqueue.django.task_results import NotATask, facts_of, result_of_run, stored_task
from pgqueue.runtime.calling import awaited

HOST = socket.gethostname()

_announcer = Announcer()


@dataclass(frozen=True, kw_only=True)
class JobContext(TaskContext):
    """What a task with ``takes_context`` gets."""

    #: For ``check``, ``progress``, ``step``, ``complete_in``, and waits, children and undos.
    job: Job[Any]


def add_handlers(mux: Mux, modules: list[ModuleType]) -> None:
    def on_worker_started(_: events.WorkerStarted) -> None:
        routes = mux.routes().items()
        isolated = {kind for kind, r in routes if kind and r.isolate and r.handler is run_task}
        _announcer.on_worker_started(isolated)

    mux.subscribe(on_worker_started, events.WorkerStarted)
    mux.subscribe(_announcer.on_job_ended, events.JobEnded)
    mux.subscribe(_announcer.on_worker_stopped, events.WorkerStopped)
    mux.handler(SHARED_KIND)(run_task)
    for module in modules:
        for name, task in list(vars(module).items()):
            # Not isinstance, which would evaluate a lazy object.
            if issubclass(type(task), Task) and task.module_path == f"{module.__name__}.{name}":
                options = declared_options(task, HANDLER_OPTIONS)
                with suppress(InvalidInput):  # the system check reports a backend's bad OPTIONS
                    defaults = getattr(task.get_backend(), "job_defaults", {})
                    options["max_attempts"] = job_options(task, defaults)["max_attempts"]
                register: Callable[[Any], Any] = mux.handler(task.module_path, **options)
                register(run_task)


def run_task(job: Job[Any]) -> Result:
    facts = facts_of(job)
    try:
        task = stored_task(job, facts)
    except NotATask as error:
        return MoveToDlq(error)
    except ImportError as error:  # another release may have it
        raise Unreadable(f"this worker lacks the task {job.args['task']}: {error}") from error
    result = result_of_run(job, task, facts, f"{HOST}:{os.getpid()}")
    run = TaskRun(backend_class(task.backend), result)
    _announcer.expect(job, run)
    try:
        signals.task_started.send(run.sender, task_result=result)
        run.output = _call(job, task, result)
    except BaseException as error:
        run.error = error
        raise
    return Complete(run.output)


def _call(job: Job[Any], task: Any, result: Any) -> Any:
    context = [JobContext(task_result=result, job=job)] if task.takes_context else []
    try:
        # Django's own way to call an async task could not cancel it.
        call = task.func if inspect.iscoroutinefunction(task.func) else task.call
        return _storable(awaited(call(*context, *result.args, **result.kwargs)))
    except TypeError:
        _check_arguments(task, [*context, *result.args], result.kwargs)
        raise
    except Retry as retry:
        if job.max_attempts > 1:
            raise
        reason = "" if retry.error is None else f" ({retry.error})"
        raise InvalidInput(
            f"{task.module_path} asked for a retry{reason}, but has only one attempt:"
            " put @task_options(max_attempts=3) below its @task"
        ) from retry


def _check_arguments(task: Any, args: list[Any], kwargs: dict[str, Any]) -> None:
    """Tell a call that never entered the task from an error inside it."""
    try:
        # A decorator may supply some of the arguments of the function that it wraps.
        inspect.signature(task.func, follow_wrapped=False).bind(*args, **kwargs)
    except TypeError as error:  # another release may take them
        raise Unreadable(f"the arguments do not fit {task.module_path}: {error}") from None


def _storable(value: object) -> Any:
    if value is None:
        return None
    if isinstance(value, Retry | Snooze | MoveToDlq | Cancel):
        raise value
    output = value.output if isinstance(value, Complete) else value
    try:
        return plain(output)
    except (TypeError, ValueError, RecursionError):
        return output  # the job completes all the same, and the worker reports the cause
