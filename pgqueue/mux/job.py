"""The job that a handler gets."""

import json
import math
import time
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, Generic, TypeVar

from pgqueue.client import Client
from pgqueue.codec import decode_json, encode_json
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.errors import EncodeError, Interrupted, InvalidInput, JobLost
from pgqueue.model.requests import Request
from pgqueue.model.results import MoveToDlq
from pgqueue.model.states import JobState
from pgqueue.model.text import MAX_MESSAGE, storable
from pgqueue.model.work import NO_TOKEN, ClaimedRow, LaneKey, Note, Outcome
from pgqueue.model.workflows import Started, Workflow
from pgqueue.mux.context import Claim, Handling, Host, Pace, Stop, Term
from pgqueue.mux.notes import Notes
from pgqueue.mux.routes import Route
from pgqueue.store import Store

A = TypeVar("A", covariant=True)
T = TypeVar("T")


class Job(Generic[A]):
    """One run of a job. ``Job[SendEmail]`` has ``args`` of that class."""

    # One is made for every job, so all but the args is read from the claimed row on demand.
    # The underscored slots belong to the worker.
    __slots__ = (
        "_claim",
        "_handling",
        "_notes",
        "_outcome",
        "_row",
        "_started",
        "_stop",
        "_took",
        "args",
    )

    args: A
    _started: float
    _took: float

    def __init__(self, row: ClaimedRow, handling: Handling, claim: Claim) -> None:
        self._row = row
        self._handling = handling
        self._claim = claim
        self._stop: tuple[Stop, float] | None = None
        self._notes: Notes | None = None
        self._outcome: Outcome | None = None

    def __repr__(self) -> str:
        return f"<Job {self.id} of kind {self.kind!r}, attempt {self.attempt}>"

    @property
    def id(self) -> int:
        """Never reused."""
        return self._row[1]

    @property
    def kind(self) -> str:
        """As it was enqueued, so possibly an alias."""
        return self._handling.key.kind

    @property
    def queue(self) -> str:
        return self._handling.key.queue

    @property
    def priority(self) -> int:
        return self._handling.key.priority

    @property
    def group(self) -> str | None:
        return self._handling.key.group or None

    @property
    def attempt(self) -> int:
        """From 1."""
        return self._row[3]

    @property
    def max_attempts(self) -> int:
        return self._row[4]

    @property
    def scheduled_at(self) -> datetime:
        """When it was first due. For a schedule's job, the tick."""
        return checks.to_datetime(self._row[0] if self._row[7] is None else self._row[7])

    @property
    def tags(self) -> list[str]:
        return json.loads(self._row[8]) if self._row[8] else []

    @property
    def meta(self) -> dict[str, Any]:
        return json.loads(self._row[9]) if self._row[9] else {}

    @property
    def workflow_id(self) -> int | None:
        return self._row[10]

    @property
    def client(self) -> Client:
        """The worker's client. It joins no transaction unless it is given ``conn=``."""
        return self._handling.host.client or _needs_database("job.client")

    def check(self) -> None:
        """Raise ``Interrupted`` if the job should stop: on a timeout, a cancel or a shutdown."""
        if stop := self._reason_to_stop(time.monotonic()):
            self._stop = stop
            raise Interrupted(
                f"job {self.id} should stop: {stop[0].value}", reason=stop[0].name.lower()
            )

    def sleep(self, duration: Duration) -> None:
        """Sleep, but raise ``Interrupted`` as soon as the job should stop."""
        until = time.monotonic() + checks.seconds(duration, "duration")
        host = self._handling.host
        with host.alarm:
            while True:
                if until > host.interrupt_at:  # the shutdown would cut it short anyway
                    self._stop = self._stop or (Stop.SHUTDOWN, time.monotonic())
                self.check()
                if (now := time.monotonic()) >= until:
                    return
                host.alarm.wait(min(until, self._deadline(), now + 3600) - now)

    def progress(self, done: float, total: float | None = None, note: str | None = None) -> None:
        """Report how far the job is. It is buffered, and stored within a second."""
        for number in (done, 0 if total is None else total):
            if not isinstance(number, int | float) or not -1e300 < number < 1e300:
                raise checks.refuse("progress", "a finite number", number)
        notes = self._open_notes()
        notes.progress = json.dumps([done, total, note and storable(str(note), MAX_MESSAGE)])
        notes.unsaved = True

    def step(self, name: str, fn: Callable[[], T], *, conn: object = None) -> T:
        """Run ``fn`` and save its JSON value; once that is saved, a rerun gets it instead.

        With ``conn``, the value is saved in that transaction, together with what ``fn`` wrote.
        """
        name, notes = checks.name(name, "a step's name"), self._open_notes()
        if (store := self._handling.host.store) is None:
            return fn()
        store = store if conn is None else store.on(conn)
        # A second use of a name is fine if the first was rolled back.
        if notes.saved_steps is None or name in notes.used_steps:
            notes.saved_steps = store.steps(self.id)
        if (saved := notes.saved_steps.get(name)) is None:
            value = fn()
            try:
                saved = encode_json(value, f"the value of step {name!r}")
            except EncodeError as error:
                raise MoveToDlq(error) from None
            if not store.save_notes([Note(self.id, self._claim.token, "step", name, saved)]):
                raise self._lost()
        elif name in notes.used_steps:
            raise MoveToDlq(f"step {name!r} was used twice in one run: give each step its own name")
        notes.used_steps.add(name)
        result: T = decode_json(saved)
        return result

    def complete_in(self, conn: object, output: object = None) -> None:
        """Complete the job inside your own transaction, so that its writes happen exactly once.

        Raises ``JobLost`` if this run no longer owns the job: let that roll the transaction back.
        """
        if conn is None:
            raise InvalidInput("complete_in needs the connection of the handler's transaction")
        store = self._store("job.complete_in").on(conn)
        if not store.in_transaction():
            raise InvalidInput(
                "complete_in needs a transaction, but this connection commits each statement:"
                " call it inside `with conn.transaction():` or `atomic()`"
            )
        encoded = None if output is None else encode_json(output, "output")
        outcome = Outcome(self.id, self._claim.token, JobState.COMPLETED, output=encoded)
        self._open_notes().completed_in = True
        patience = time.monotonic() + 30
        while (finished := store.finish([outcome])).busy and time.monotonic() < patience:
            time.sleep(0.005)
        if self.id not in finished.stored or self.id in finished.earlier:
            raise self._lost()

    def parent_outputs(self) -> dict[str | int, Any]:
        """The outputs of its parents, by name or else by id.

        For a workflow's callback, those of all the workflow's completed jobs.
        """
        rows = self._store("job.parent_outputs").parent_outputs(self.id)
        return {name or id: output and decode_json(output) for id, name, output in rows}

    def extend(self, jobs: Workflow | Iterable[object], *, conn: object = None) -> Started:
        """Add jobs to this job's own workflow or batch, whose callbacks then wait for them too.

        A name that the workflow already has is not added again, so name the jobs if a retry
        must not repeat them.
        """
        client = self.client
        if self.workflow_id is None:
            raise InvalidInput(f"job {self.id} is in no workflow: use job.client.start()")
        return client.extend(self.workflow_id, jobs, conn=conn)

    def _store(self, feature: str) -> Store:
        return self._handling.host.store or _needs_database(feature)

    def _open_notes(self) -> Notes:
        if self._notes is None:
            self._notes = Notes()
        return self._notes

    def _deadline(self) -> float:
        timeout = self._handling.route.timeout
        return math.inf if timeout is None else self._started + timeout

    def _reason_to_stop(self, now: float) -> tuple[Stop, float] | None:
        """Why it should stop, and since when."""
        if self._stop:
            return self._stop
        if now >= self._deadline():
            return Stop.TIMEOUT, self._deadline()
        if self._claim.term.lost:
            return Stop.LOST, now
        return (Stop.SHUTDOWN, now) if now >= self._handling.host.interrupt_at else None

    def _wait_time(self) -> float:
        waited = self._started + self._claim.clock_offset - self._row[0] / 1e6
        return waited if waited > 0 else 0.0

    def _lost(self) -> JobLost:
        return JobLost(f"this run no longer owns job {self.id}: it has ended or was rescued")


def _needs_database(feature: str) -> Any:
    raise InvalidInput(
        f"{feature} needs a stored job, and dispatch stores nothing: use Worker.work_inline()"
    )


def unstored_job(request: Request, route: Route) -> Job[Any]:
    """A first attempt that exists only in memory."""
    spec, args, now = request.spec(), request.encoded_args, checks.micros(time.time())
    key = LaneKey(spec.queue, spec.priority, spec.group, spec.kind)
    handling = Handling(key, route, route.handler, Host(), Pace())
    row = (now, 0, 0, 1, spec.max_attempts, args, 0, None, spec.tags, spec.meta, None)
    job: Job[Any] = Job(row, handling, Claim(Term(0, math.inf), NO_TOKEN, 0.0))
    job.args, job._started = route.decode(args), time.monotonic()
    return job
