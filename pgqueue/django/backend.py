"""The ``django.tasks`` backend."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import django
from django.apps import apps
from django.core import checks
from django.utils import timezone

import pgqueue
from pgqueue.django.project import client, mux
from pgqueue.django.task_api import (
    BaseTaskBackend,
    TaskResultDoesNotExist,
    TaskResultStatus,
    signals,
)
from pgqueue.django.task_requests import TaskTemplate, check_options, plain
from pgqueue.django.task_results import JobResult, NotATask, result_of_record


class Backend(BaseTaskBackend):
    """Stores each task as a job, on Django's own connection, so that it joins ``atomic()``.

    ``OPTIONS`` are defaults for every task's enqueue options, such as ``{"MAX_ATTEMPTS": 5}``.
    """

    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True

    @cached_property
    def job_defaults(self) -> dict[str, Any]:
        defaults = {name.lower(): value for name, value in self.options.items()}
        check_options(defaults)
        return defaults

    @cached_property
    def _templates(self) -> dict[Any, TaskTemplate]:
        return {}

    def _template(self, task: Any) -> TaskTemplate:
        key = task, mux.revision  # which changes with the project's defaults
        if (template := self._templates.get(key)) is None:
            self.validate_task(task)
            template = TaskTemplate.of(task, self.job_defaults, {})
            if task.run_after is None:  # or there would be one for each call
                self._templates[key] = template
        return template

    def enqueue(self, task: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> Any:
        template, now, given = self._template(task), timezone.now(), (plain(args), plain(kwargs))
        job = client.enqueue(template.call(*given, enqueued_at=now.isoformat()))
        if job.duplicate:
            # A unique key can outlive its job, and then all that is left is the id.
            with suppress(pgqueue.JobNotFound):
                return result_of_record(client.get(job.id))
        result = JobResult(
            task=task,
            id=str(job.id),
            status=TaskResultStatus.SUCCESSFUL if job.duplicate else TaskResultStatus.READY,
            enqueued_at=None if job.duplicate else now,
            started_at=None,
            last_attempted_at=None,
            finished_at=None,
            args=given[0],
            kwargs=given[1],
            backend=self.alias,
            errors=[],
            worker_ids=[],
        )
        if not job.duplicate:
            signals.task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> Any:
        if not re.fullmatch("[1-9][0-9]{0,17}", str(result_id)):
            raise TaskResultDoesNotExist(result_id)
        try:
            return result_of_record(client.get(int(result_id)))
        except (pgqueue.JobNotFound, NotATask, ImportError) as error:
            raise TaskResultDoesNotExist(result_id) from error

    def check(self, **kwargs: object) -> Iterator[Any]:
        if not apps.is_installed("pgqueue.django"):
            yield checks.Error(
                f"TASKS[{self.alias!r}] needs pgqueue's tables and commands.",
                hint='Add "pgqueue.django" to INSTALLED_APPS.',
                id="pgqueue.E002",
            )
        try:
            self.job_defaults  # noqa: B018
        except pgqueue.Error as error:
            yield checks.Error(f'TASKS[{self.alias!r}]["OPTIONS"]: {error}', id="pgqueue.E003")
        if django.VERSION >= (6, 0) and apps.is_installed("django_tasks"):
            yield checks.Warning(
                "pgqueue sends the signals of django.tasks, not those of its backport.",
                hint='Import from django.tasks, and remove "django_tasks" from INSTALLED_APPS.',
                id="pgqueue.W002",
            )
