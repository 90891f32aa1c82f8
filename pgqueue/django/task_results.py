"""How a job is shown as a ``TaskResult``."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from django.conf import settings
from django.utils import timezone
from django.utils.module_loading import import_string

from pgqueue import EncodeError, Encrypted, Error, Job, JobError, JobRecord, JobState
from pgqueue.django.task_api import Task, TaskError, TaskResult, TaskResultStatus

#: Only the latest attempt's worker is stored, but Django counts attempts by this list.
UNKNOWN_WORKER = "unknown"

_STATUSES = {
    JobState.RUNNING: TaskResultStatus.RUNNING,
    JobState.COMPLETED: TaskResultStatus.SUCCESSFUL,
    JobState.CANCELLED: TaskResultStatus.FAILED,
    JobState.DEAD: TaskResultStatus.FAILED,
}


class NotATask(Error):
    """What a job names is no ``Task``, so it is never called."""


class JobResult(TaskResult):
    """Its ``return_value`` raises the cause if the task's value could not be stored."""

    @property
    def return_value(self) -> Any:
        # The cause stands in place of the value, since `refresh` copies only Django's own fields.
        if isinstance(value := super().return_value, EncodeError):
            raise value
        return value


def stored_task(job: Job[Any] | JobRecord, facts: Mapping[str, str]) -> Any:
    """The task as it was enqueued. Raises ``NotATask``, or ``ImportError`` if it is missing."""
    match job.args:
        # Importing a package's __main__ would run a program.
        case {"task": str(path), "args": list(), "kwargs": dict()} if re.fullmatch(
            r"\w+(\.(?!__main__)\w+)+", path
        ):
            task = import_string(path)
        case _:
            raise NotATask("its args are not those of a task")
    if not isinstance(task, Task):
        raise NotATask(f"{path} is not a Task, so it was not run")
    run_after = _parsed(facts.get("run_after"))
    given = (job.queue, job.priority, facts.get("backend", task.backend), run_after)
    if given == (task.queue_name, task.priority, task.backend, task.run_after):
        return task
    # Not by using(), which refuses a queue that has since left the settings.
    changed = dict(zip(("queue_name", "priority", "backend", "run_after"), given, strict=True))
    variant = object.__new__(type(task))
    amend(variant, **{f.name: getattr(task, f.name) for f in dataclasses.fields(task)} | changed)
    return variant


def facts_of(job: Job[Any] | JobRecord) -> Mapping[str, str]:
    facts: Mapping[str, str] = job.meta.get("django", {})
    return facts


def result_of_record(record: JobRecord) -> Any:
    for value in (record.args, record.output):
        if isinstance(value, Encrypted):
            raise value.as_error()
    facts = facts_of(record)
    task = stored_task(record, facts)
    worker = UNKNOWN_WORKER if record.worker_id is None else str(record.worker_id)
    result = JobResult(
        task=task,
        id=str(record.id),
        status=_STATUSES.get(record.state, TaskResultStatus.READY),
        enqueued_at=_parsed(facts.get("enqueued_at")) or _local(record.created_at),
        started_at=_local(record.started_at),
        last_attempted_at=_local(record.started_at),
        finished_at=_local(record.finished_at),
        args=record.args["args"],
        kwargs=record.args["kwargs"],
        backend=task.backend,
        errors=task_errors(record.errors),
        worker_ids=_worker_ids(record.attempt, worker),
    )
    cause = record.output_error
    amend(result, _return_value=record.output if cause is None else EncodeError(cause))
    return result


def result_of_run(job: Job[Any], task: Any, facts: Mapping[str, str], worker: str) -> Any:
    now = timezone.now()
    return JobResult(
        task=task,
        id=str(job.id),
        status=TaskResultStatus.RUNNING,
        enqueued_at=_parsed(facts.get("enqueued_at")) or _local(job.scheduled_at),
        started_at=now,
        last_attempted_at=now,
        finished_at=None,
        args=job.args["args"],
        kwargs=job.args["kwargs"],
        backend=task.backend,
        errors=task_errors(job.client.get(job.id).errors) if job.attempt > 1 else [],
        worker_ids=_worker_ids(job.attempt, worker),
    )


def amend(frozen: object, **fields: object) -> None:
    for name, value in fields.items():
        object.__setattr__(frozen, name, value)


def task_errors(errors: Iterable[JobError]) -> list[Any]:
    return [
        TaskError(
            exception_class_path=_class_path(error), traceback=error.traceback or error.message
        )
        for error in errors
    ]


def _class_path(error: JobError) -> str:
    """The message begins with the class's name, and the traceback gives its module."""
    name = re.escape(error.message.partition(":")[0])
    modules = re.findall(
        rf"^(?:  \| )?((?:[\w<>]+\.)*)({name})(?::|$)", error.traceback or "", re.M
    )
    if not modules:  # a timeout, a crash, or a reason given in words
        return "pgqueue.Error"
    module, name = modules[-1]
    return f"{module or 'builtins.'}{name}"


def _worker_ids(attempts: int, latest: str) -> list[str]:
    return [*[UNKNOWN_WORKER] * (attempts - 1), latest] if attempts else []


def _parsed(moment: str | None) -> datetime | None:
    return None if moment is None else datetime.fromisoformat(moment)


def _local(moment: datetime | None) -> datetime | None:
    return moment if moment is None or settings.USE_TZ else timezone.make_naive(moment)
