"""Sends ``task_finished`` once a task's outcome is stored, so that a receiver can read it."""

import logging
import os
import threading
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from queue import Queue
from traceback import format_exception
from typing import Any

from django.utils import timezone
from django.utils.module_loading import import_string

from pgqueue import Job, JobNotFound, MoveToDlq, events
from pgqueue.django.lifecycle import like_a_request
from pgqueue.django.project import client
from pgqueue.django.task_api import TaskError, TaskResultStatus, signals, task_backends
from pgqueue.django.task_results import NotATask, amend, result_of_record

logger = logging.getLogger("pgqueue")

#: How many tasks' receivers may run at once: as many as a worker runs tasks by default.
SENDING_THREADS = 10
#: How many signals may wait for slow receivers before the worker waits too. It bounds memory.
MAX_UNSENT = 1000

FINAL = (events.JobCompleted, events.JobDead, events.JobCancelled)


@dataclass(slots=True)
class TaskRun:
    """What the receivers will be told of one run."""

    sender: type
    result: Any
    output: object = None
    error: BaseException | None = None
    thread: int = field(default_factory=threading.get_ident)


class Announcer:
    """Keeps each task's run until the worker reports that its outcome is stored."""

    def __init__(self) -> None:
        self._unstored: dict[tuple[int, int], TaskRun] = {}
        self._senders: _Senders | None = None
        self._lock = threading.Lock()
        self._worker_pid: int | None = None
        self._isolated: Container[str] = ()

    def on_worker_started(self, isolated: Container[str]) -> None:
        """``isolated`` are the kinds of the tasks that run in child processes."""
        self._worker_pid, self._isolated = os.getpid(), isolated

    def expect(self, job: Job[Any], run: TaskRun) -> None:
        if os.getpid() == self._worker_pid:  # an isolated child hears of no outcome
            self._unstored[job.id, job.attempt] = run

    def on_job_ended(self, event: events.JobEnded) -> None:
        if (run := self._unstored.pop((event.id, event.attempt), None)) is None:
            if event.kind in self._isolated and isinstance(event, FINAL):
                self._send_later(partial(_send_as_stored, event.id))
        elif _record_ending(run, event):
            if run.thread == threading.get_ident():  # in a test, whose transaction only it can see
                _send(run)
            else:
                self._send_later(partial(_send, run))

    def _send_later(self, send: Callable[[], None]) -> None:
        """Receivers may be slow, and this is the thread that stores every job's outcome."""
        with self._lock:
            if self._senders is None or not self._senders.alive:
                self._senders = _Senders()
            self._senders.unsent.put(send)

    def on_worker_stopped(self, event: events.WorkerStopped) -> None:
        with self._lock:
            senders, self._senders = self._senders, None
        if senders and senders.alive:
            senders.finish()


class _Senders:
    """Threads that call the receivers. A ThreadPoolExecutor's queue would have no bound."""

    def __init__(self) -> None:
        self.unsent: Queue[Callable[[], None] | None] = Queue(MAX_UNSENT)
        self._threads = [
            threading.Thread(target=self._serve, name="pgqueue-task-finished", daemon=True)
            for _ in range(SENDING_THREADS)
        ]
        for thread in self._threads:
            thread.start()

    @property
    def alive(self) -> bool:
        """Whether the threads are running, as they are not in a forked child."""
        return self._threads[0].is_alive()

    def finish(self) -> None:
        for _ in self._threads:
            self.unsent.put(None)
        for thread in self._threads:
            thread.join()

    def _serve(self) -> None:
        while send := self.unsent.get():
            try:
                like_a_request(send)
            except BaseException:  # send_robust lets a SystemExit through
                logger.exception("A receiver of task_finished failed")


def _record_ending(run: TaskRun, event: events.JobEnded) -> bool:
    """Bring the run's result up to date, and return whether the task is finished."""
    if isinstance(event, events.JobCompleted):
        amend(run.result, status=TaskResultStatus.SUCCESSFUL, _return_value=run.output)
        run.error = None  # middleware may have handled it
    elif isinstance(event, events.JobDead | events.JobCancelled):
        amend(run.result, status=TaskResultStatus.FAILED)
        run.result.errors.append(_task_error(run.error, event))
    else:
        return False
    amend(run.result, finished_at=timezone.now())
    return True


def _task_error(error: BaseException | None, event: events.JobEnded) -> Any:
    if error is None:  # the task returned, and something else ended its job
        return TaskError(exception_class_path="pgqueue.Error", traceback=event.error or "")
    if isinstance(error, MoveToDlq) and isinstance(error.reason, BaseException):
        error = error.reason
    path = f"{type(error).__module__}.{type(error).__qualname__}"
    return TaskError(exception_class_path=path, traceback="".join(format_exception(error)))


def _send_as_stored(id: int) -> None:
    """The task ran in another process, so only the database has its result."""
    with suppress(JobNotFound, NotATask):  # its queue may keep no completed jobs
        result = result_of_record(client.get(id))
        _send(TaskRun(backend_class(result.backend), result))


def backend_class(alias: str) -> type:
    """Without making a backend, which Django would do anew for each job."""
    params = task_backends.settings.get(alias, {"BACKEND": "pgqueue.django.Backend"})
    backend: type = import_string(params["BACKEND"])
    return backend


def _send(run: TaskRun) -> None:
    """A receiver's error is logged by Django, and changes nothing."""
    send = partial(signals.task_finished.send_robust, run.sender, task_result=run.result)
    if run.error is None:
        send()
        return
    try:
        raise run.error
    except BaseException:
        send()  # Django's own receiver logs the exception that is being handled
