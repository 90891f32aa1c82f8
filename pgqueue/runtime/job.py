"""The job that a handler gets."""

import json
import time
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from datetime import datetime
from functools import partial
from typing import Any, Generic, TypeVar, cast

from pgqueue.client import Client, blocking
from pgqueue.client.enqueue import add_to_workflow
from pgqueue.codec import decode_json, encode_json
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.durable import MAX_PUBLISHED_BYTES, Unstorable
from pgqueue.model.errors import InvalidInput
from pgqueue.model.states import JobState
from pgqueue.model.text import MAX_MESSAGE, storable
from pgqueue.model.work import Caller, Note, Outcome
from pgqueue.model.workflows import Started, Workflow
from pgqueue.runtime.durable import children, steps, waits
from pgqueue.runtime.durable.journal import (
    needs_database,
    publish,
    raise_if_stopped,
    stop_as_unreadable,
)
from pgqueue.runtime.interrupts import interrupts
from pgqueue.runtime.outcomes import completed
from pgqueue.runtime.run import Run, StopReason
from pgqueue.store import Store
from pgqueue.store.durable.calls import lost
from pgqueue.store.jobs import results
from pgqueue.store.reading import read

A = TypeVar("A", covariant=True)
T = TypeVar("T")


class Job(Generic[A]):
    """One run of a job. ``Job[SendEmail]`` has ``args`` of that class."""

    __slots__ = ("_run", "args")

    def __init__(self, run: Run, args: A) -> None:
        self._run = run
        self.args = args

    def __repr__(self) -> str:
        return f"<Job {self.id} of kind {self.kind!r}, attempt {self.attempt}>"

    @property
    def id(self) -> int:
        """Never reused."""
        return self._run.id

    @property
    def kind(self) -> str:
        """As it was enqueued, so possibly an alias."""
        return self._run.binding.kind

    @property
    def queue(self) -> str:
        return self._run.lane.queue

    @property
    def priority(self) -> int:
        return self._run.lane.priority

    @property
    def group(self) -> str | None:
        return self._run.lane.group or None

    @property
    def attempt(self) -> int:
        """From 1."""
        return self._run.attempt

    @property
    def max_attempts(self) -> int:
        """The number of the last attempt. It rises at a wait, which gives back those used."""
        return self._run.row.max_attempts

    @property
    def scheduled_at(self) -> datetime:
        """When it was first due. For a schedule's job, the tick."""
        run = self._run
        return checks.to_datetime(
            run.row.run_at if run.row.first_due_at is None else run.row.first_due_at
        )

    @property
    def tags(self) -> list[str]:
        return json.loads(tags) if (tags := self._run.row.tags) else []

    @property
    def meta(self) -> dict[str, Any]:
        return json.loads(meta) if (meta := self._run.row.meta) else {}

    @property
    def workflow_id(self) -> int | None:
        return self._run.row.workflow_id

    @property
    def chunk(self) -> "list[Job[A]]":
        """Every job of the call that this one is in: itself alone, unless in a chunk handler."""
        return list(self._run.chunk) or [self]

    @property
    def client(self) -> Client:
        """The worker's client. It joins no transaction unless it is given ``conn=``."""
        return self._run.binding.context.client or needs_database("job.client")

    def check(self) -> None:
        """Raise ``Interrupted`` if the job should stop: on a timeout, a cancel or a shutdown."""
        self._run.check()

    def sleep(self, duration: Duration) -> None:
        """Sleep, but raise ``Interrupted`` as soon as the job should stop."""
        until = time.monotonic() + checks.seconds(duration, "duration")
        context = self._run.binding.context
        with context.alarm:
            while True:
                if until > context.interrupt_at:  # the shutdown would cut it short anyway
                    self._run.ask_to_stop(StopReason.SHUTDOWN, time.monotonic())
                self.check()
                if (now := time.monotonic()) >= until:
                    return
                # A Ctrl-C that comes just as the main thread blocks is seen only when it wakes.
                context.alarm.wait(min(until, self._run.deadline, now + 1) - now)

    def progress(self, done: float, total: float | None = None, note: str | None = None) -> None:
        """Report how far the job is. It is buffered, and stored within a second."""
        for number in (done, 0 if total is None else total):
            if not isinstance(number, (int, float)) or not -1e300 < number < 1e300:
                raise checks.refuse("progress", "a finite number", number)
        self._run.open_notes().report(done, total, note and storable(str(note), MAX_MESSAGE))

    def publish(self, key: str, value: object) -> None:
        """Show a JSON value to ``client.published``, in place of the last one with this key.

        It is stored within a second, and before the job next waits or ends.
        """
        key = checks.name(key, "a published key")
        publish(self._run, key, encode_json(value, "a published value", MAX_PUBLISHED_BYTES))

    def step(
        self, name: str, fn: Callable[[], T], *, conn: object = None, returns: Any = None
    ) -> T:
        """Run ``fn`` and save its value; once that is saved, a rerun gets it instead.

        If ``fn`` raises and the handler goes on to another named call, the exception is saved too.

        :param conn: save the value in this transaction, together with what ``fn`` wrote.
        :param returns: the value's type, such as a dataclass. Without it, the value must be JSON.
        """
        value: T = steps.step(self._run, checks.name(name, "a step's name"), fn, conn, returns)
        return value

    def wait(self, name: str, until: Duration | datetime) -> None:
        """Wait for a duration, counted from the first time that it is reached, or until a time.

        Like every wait, it unwinds the handler, which later runs again from the top.
        """
        waits.wait(self._run, checks.name(name, "a wait's name"), until)

    def wait_for(
        self, key: str, *, timeout: Duration | datetime | None = None, name: str | None = None
    ) -> Any:
        """Wait for ``client.signal(key)`` and return its payload, or raise ``WaitTimeout``.

        :param name: the name of this wait, if not the key.
        """
        key = checks.name(key, "a signal's key")
        name = key if name is None else checks.name(name, "a wait's name")
        return waits.wait_for_any(self._run, name, (key,), timeout)[1]

    def wait_for_any(
        self, name: str, keys: Iterable[str], *, timeout: Duration | datetime | None = None
    ) -> tuple[str, Any]:
        """As ``wait_for``, but return the key and payload of the first of several signals."""
        name = checks.name(name, "a wait's name")
        return waits.wait_for_any(self._run, name, checks.names(keys, "keys"), timeout)

    def receive(self, name: str, key: str, *, timeout: Duration | datetime | None = None) -> Any:
        """Take the oldest message that ``client.send(key)`` has sent, and return its payload.

        If there is none, it waits for one, or raises ``WaitTimeout``.
        """
        name, key = checks.name(name, "a wait's name"), checks.name(key, "a mailbox's key")
        return waits.receive(self._run, name, key, timeout)

    def call(self, name: str, item: object) -> Any:
        """Enqueue a child once, wait for it, and return its output, or raise ``JobFailed``."""
        name = checks.name(name, "a call's name")
        return children.run_children(self._run, name, "call", [item], return_errors=False)[0]

    def map(self, name: str, items: Iterable[object], *, return_errors: bool = False) -> list[Any]:
        """As ``call``, for many children. It waits for all, and returns their outputs in order.

        :param return_errors: put each ``JobFailed`` in its place, rather than raise the first.
        """
        name = checks.name(name, "a map's name")
        return children.run_children(self._run, name, "map", items, return_errors=return_errors)

    @interrupts(allowed=False)
    def undo(self, name: str, item: object, *, conn: object = None) -> None:
        """Record a job to run if this one ends dead or cancelled. Undos run newest first.

        :param conn: record it in this transaction.
        """
        children.record_undo(self._run, checks.name(name, "an undo's name"), item, conn)

    @interrupts(allowed=False)
    def complete_in(self, conn: object, output: object = None) -> None:
        """Complete the job inside your own transaction, so that its writes happen exactly once.

        Raises ``JobLost`` if this run no longer owns the job: let that roll the transaction back.
        """
        raise_if_stopped(self._run)
        if conn is None:
            raise InvalidInput("complete_in needs the connection of the handler's transaction")
        store = self._store("job.complete_in").on(conn)
        if not store.in_transaction():
            raise InvalidInput(
                "complete_in needs a transaction, but this connection commits each statement:"
                " call it inside `with conn.transaction():` or `atomic()`"
            )
        outcome = Outcome(self.id, self._run.claim.token, JobState.COMPLETED)
        if output is not None:
            outcome = completed(self._run, output)
        (notes := self._run.open_notes()).completed_in = True
        published = [Note(self.id, outcome.token, *body) for body in notes.published_bodies()]
        complete = partial(results.finish, store, [outcome], published)
        deadline = time.monotonic() + 30
        while (finished := complete()).busy and time.monotonic() < deadline:
            time.sleep(0.005)
        if self.id not in finished.stored or self.id in finished.earlier:
            raise lost(Caller(self.id, outcome.token))

    def parent_outputs(self) -> dict[str | int, Any]:
        """The outputs of its parents, by name or else by id.

        For a workflow's callback, those of all the workflow's completed jobs.
        """
        try:
            rows = read.parent_outputs(self._store("job.parent_outputs"), self.id)
        except Unstorable as error:
            stop_as_unreadable(self._run, error)
        return {name or id: output and decode_json(output) for id, name, output in rows}

    def extend(self, jobs: Workflow | Iterable[object], *, conn: object = None) -> Started:
        """Add jobs to this job's own workflow or batch, whose callbacks then wait for them too.

        A rerun repeats none. A name that the workflow has is not added again, nor is an unnamed
        job that an earlier run of this job added with the same kind and args.
        """
        client = self.client
        if self.workflow_id is None:
            raise InvalidInput(f"job {self.id} is in no workflow: use job.client.start()")
        caller, inherited = Caller(self.id, self._run.claim.token), children.inheritance(self._run)
        store = client.store.on(client.connection(conn))
        return add_to_workflow(store, client.middleware, self.workflow_id, jobs, caller, inherited)

    def _as_calling_run(self) -> blocking.CallingRun | None:
        context, caller = self._run.binding.context, Caller(self.id, self._run.claim.token)
        if context.store is None:
            return None
        return blocking.CallingRun(context.store, caller, context.queue_threads(self.queue))

    def _store(self, feature: str) -> Store:
        return self._run.binding.context.store or needs_database(feature)


def run_of(job: Job[Any]) -> Run:
    """The worker's side of a job."""
    return job._run


#: The job whose handler is running. The client defines it, since its waits need it too.
running_job = cast("ContextVar[Job[Any]]", blocking.running_job)


def current_job() -> Job[Any]:
    """The job that this code runs in, at any depth. Outside one it raises ``InvalidInput``."""
    if (job := running_job.get(None)) is None:
        raise InvalidInput(
            "no job is running here: enqueue the task, or run it with mux.dispatch(). In a thread"
            " that a handler starts, pass the job on, or use contextvars.copy_context().run"
        )
    return job
