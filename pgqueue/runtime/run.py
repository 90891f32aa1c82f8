"""What a worker knows of one run of a job. A handler sees it through ``Job``."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, NamedTuple, Protocol

import attrs

from pgqueue.client import Client
from pgqueue.model.checks import micros
from pgqueue.model.durable import Call
from pgqueue.model.errors import Interrupted
from pgqueue.model.options import Spec
from pgqueue.model.work import NO_TOKEN, ClaimedRow, Outcome, Token
from pgqueue.runtime.notes import Notes
from pgqueue.runtime.redaction import Redact
from pgqueue.runtime.routes import Route
from pgqueue.store import Store
from pgqueue.store.durable.group_commit import GroupCommit
from pgqueue.store.durable.replay_cache import ReplayCache

#: Seconds after which a run counts as slow, since it keeps the jobs behind it waiting.
SLOW_AFTER = 0.1
#: How many of a kind's runs its pace is the mean of. With fewer, one stall of the interpreter
#: would make a quick kind look slow.
PACE_RUNS = 20

_NO_THREADS: frozenset[int] = frozenset()


class StopReason(Enum):
    TIMEOUT = "its timeout has passed"
    CANCEL = "it was cancelled"
    SHUTDOWN = "the worker is stopping"
    LOST = "the worker has lost its lease"


class Stop(NamedTuple):
    """Why a run should stop, and since when by the monotonic clock."""

    reason: StopReason
    since: float


@attrs.define
class WorkerContext:
    """What every run needs of its worker. Under ``Mux.dispatch`` there is no client or store."""

    client: Client | None = None
    store: Store | None = None
    capture_logs: bool = False
    redact: Redact | None = None
    #: The most threads that the worker gives to a queue, if it has such a cap.
    queue_threads: Callable[[str], int | None] = lambda _: None
    #: When, by the monotonic clock, a stopping worker interrupts its jobs.
    interrupt_at: float = math.inf
    #: Notified whenever a run may have to stop.
    alarm: threading.Condition = attrs.Factory(threading.Condition)
    commits: GroupCommit = attrs.Factory(GroupCommit)
    replays: ReplayCache = attrs.Factory(ReplayCache)

    def sound_alarm(self) -> None:
        with self.alarm:
            self.alarm.notify_all()

    def interrupt_by(self, deadline: float) -> None:
        self.interrupt_at = min(self.interrupt_at, deadline)
        self.sound_alarm()


@attrs.define
class Term:
    """A worker's lease under one id. ``valid_until`` is by the monotonic clock."""

    worker: int
    valid_until: float
    lost: bool = False


@attrs.define
class Pace:
    """How long a kind's runs have been taking. One that has not run yet is not slow."""

    seconds: float = 0.0
    _runs: int = 0

    @property
    def slow(self) -> bool:
        return self.seconds > SLOW_AFTER / 2

    def record(self, seconds: float) -> None:
        if self._runs < PACE_RUNS:
            self._runs += 1
        self.seconds += (seconds - self.seconds) / self._runs

    def mark_slow(self) -> None:
        self.seconds, self._runs = max(self.seconds, SLOW_AFTER), PACE_RUNS


@attrs.frozen(eq=False)
class Binding:
    """How a worker runs one kind from one queue, under the rules of the moment."""

    kind: str
    route: Route
    #: The handler inside its middleware. For a chunk handler, see ``call_chunk``.
    call: Callable[[Any], Any]
    context: WorkerContext
    pace: Pace
    #: Whether a limit counts these jobs.
    limited: bool = False
    #: Whether the queue keeps completed jobs.
    keep: bool = True
    capture_logs: bool = False


class RatePermit(Protocol):
    """The starts that a claim has counted against rates."""

    @property
    def window(self) -> float:
        """Seconds by which a job can be late."""

    def admit(self) -> bool:
        """Whether the job may start now. If not, or after an error, it goes back unstarted."""


@attrs.define(eq=False)
class Claim:
    """What the jobs that were claimed together share."""

    term: Term
    token: Token
    #: What to add to the monotonic clock to get the database's, in seconds.
    clock_offset: float
    #: Only if some of its jobs are under a rate.
    permit: RatePermit | None = None
    ids: list[int] = attrs.Factory(list)
    #: The saved calls of its jobs, read together when the first of them reaches a named call.
    calls: dict[int, dict[str, Call]] | None = None
    reading: threading.Lock = attrs.Factory(threading.Lock)


class LaneFields(Protocol):
    """The lane that a job was claimed from. The group is empty if it has none."""

    @property
    def queue(self) -> str: ...
    @property
    def priority(self) -> int: ...
    @property
    def group(self) -> str: ...


class Run:
    """A job from its claim until its outcome is stored."""

    __slots__ = (
        "announced",
        "attempt",
        "binding",
        "chunk",
        "claim",
        "death_logged",
        "encoded_args",
        "id",
        "interrupted",
        "lane",
        "notes",
        "outcome",
        "row",
        "started_at",
        "stop",
        "took",
    )

    def __init__(self, row: ClaimedRow, lane: LaneFields, binding: Binding, claim: Claim) -> None:
        self.row = row
        self.id, self.attempt, self.encoded_args = row.id, row.attempt, row.args
        self.lane = lane
        self.binding = binding
        self.claim = claim
        claim.ids.append(self.id)
        #: By the monotonic clock. Infinite until a thread takes it up.
        self.started_at = math.inf
        self.took = 0.0
        #: Whether subscribers were told of its start, and so must be told of its end.
        self.announced = False
        self.death_logged = False
        #: While a chunk handler is called, the jobs that it gets.
        self.chunk: Sequence[Any] = ()
        self.stop: Stop | None = None
        #: The threads in which ``check`` has raised.
        self.interrupted: frozenset[int] = _NO_THREADS
        self.notes: Notes | None = None
        #: A run that ends with none has completed, with no output. Most do, so it costs nothing.
        self.outcome: Outcome | None = None

    @classmethod
    def unstored(cls, spec: Spec, args: str, binding: Binding) -> "Run":
        """A first attempt that starts now, and that no database knows of."""
        now = micros(time.time())
        fields = spec._asdict()
        fields.update(run_at=now, id=0, take=0, attempt=1, args=args, expires_at=None)
        fields["max_attempts"] = spec.max_attempts or binding.route.max_attempts
        row = ClaimedRow(**{name: fields[name] for name in ClaimedRow._fields if name in fields})
        run = cls(row, spec, binding, Claim(Term(0, math.inf), NO_TOKEN, 0.0))
        run.started_at = time.monotonic()
        return run

    @property
    def deadline(self) -> float:
        timeout = self.binding.route.timeout
        return math.inf if timeout is None else self.started_at + timeout

    @property
    def waited(self) -> float:
        """Seconds from when it was due until it started."""
        waited = self.started_at + self.claim.clock_offset - self.row.run_at / 1e6
        return waited if 0 < waited < math.inf else 0.0

    @property
    def started_too_late(self) -> bool:
        """Whether its expiry had come, by the database's clock."""
        expiry = self.row.expires_at
        return expiry is not None and self.started_at + self.claim.clock_offset >= expiry / 1e6

    def open_notes(self) -> Notes:
        if self.notes is None:
            self.notes = Notes()
        return self.notes

    def due_to_stop(self, now: float) -> Stop | None:
        if self.stop:
            return self.stop
        if now >= self.deadline:
            return Stop(StopReason.TIMEOUT, self.deadline)
        if self.claim.term.lost:
            return Stop(StopReason.LOST, now)
        if now >= self.binding.context.interrupt_at:
            return Stop(StopReason.SHUTDOWN, now)
        return None

    def check(self) -> None:
        if stop := self.due_to_stop(time.monotonic()):
            self.stop = stop
            self.interrupted |= {threading.get_ident()}
            raise Interrupted(
                f"job {self.id} should stop: {stop.reason.value}", reason=stop.reason.name.lower()
            )

    def ask_to_stop(self, reason: StopReason, now: float) -> None:
        """Record why the run should stop, unless it already has a reason."""
        self.stop = self.stop or Stop(reason, now)
