"""What the Client's readers return."""

import glob
from collections.abc import Mapping
from datetime import datetime
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import attrs

from pgqueue.codec.errors import cannot_decrypt
from pgqueue.model.errors import DecryptError, MissingKey
from pgqueue.model.options import Options
from pgqueue.model.rules import Hold, Limit
from pgqueue.model.states import LIVE, JobState
from pgqueue.model.statistics import KindStats
from pgqueue.model.text import WILDCARD

#: What an operator can tell a worker through the database.
Order: TypeAlias = Literal["quiet", "stop"]


class Enqueued(NamedTuple):
    """A job's id. With ``duplicate``, nothing was added and the id is its twin's."""

    id: int
    duplicate: bool = False


@attrs.frozen
class JobError:
    """Why an attempt failed."""

    attempt: int
    at: datetime
    message: str
    traceback: str | None


@attrs.frozen
class Progress:
    """A job's last report through ``job.progress``."""

    done: float
    total: float | None
    note: str | None


@attrs.frozen
class LogLine:
    """A log record that a job's handler wrote."""

    attempt: int
    at: datetime
    level: str
    logger: str
    message: str


@attrs.frozen
class Omitted:
    """Stands for a value that is larger than the ``max_bytes`` a reader was given."""

    size: int


@attrs.frozen
class Encrypted:
    """Stands for a value that the reader cannot decrypt. In place of a text, its ``str`` does."""

    #: The id of the key that it needs, or ``None`` if it has been altered.
    key: str | None

    def __str__(self) -> str:
        return f"<encrypted with key {self.key}>" if self.key else "<encrypted, and altered>"

    def as_error(self) -> MissingKey | DecryptError:
        """What to raise where the value itself is needed."""
        return cannot_decrypt(self.key)


@attrs.frozen(kw_only=True)
class KeyUsage:
    """What an encryption key still protects."""

    #: ``None`` stands for what is not encrypted.
    id: str | None
    #: Whether the client that asked has it.
    held: bool
    #: How many values there are of each sort, such as ``args`` or ``logs``.
    values: Mapping[str, int]
    #: How many live workers write with it.
    writers: int


@attrs.frozen(kw_only=True)
class JobRecord:
    """A job as it is stored. ``args``, ``output`` and the values of ``steps`` are plain JSON."""

    id: int
    kind: str
    args: Any
    queue: str
    state: JobState
    priority: int
    #: How many attempts have begun: 0 before the first run.
    attempt: int
    max_attempts: int
    #: How many times in a row its worker died while holding it.
    crashes: int
    #: How many times its handler has snoozed it.
    snoozes: int = 0
    errors: list[JobError]
    output: Any
    #: If it has completed with an output that could not be stored, the cause.
    output_error: str | None = None
    progress: Progress | None
    logs: list[LogLine]
    steps: dict[str, Any]
    #: What ``job.publish`` has shown, by key.
    published: dict[str, Any] = attrs.Factory(dict)
    tags: list[str]
    meta: dict[str, Any]
    group: str | None
    sequence: str | None
    #: The ids of its parents.
    after: list[int]
    workflow_id: int | None
    #: The job whose ``call``, ``map`` or ``undo`` made it.
    parent_id: int | None = None
    #: Its name within its workflow, or that of the call which made it.
    name: str | None
    #: For a workflow's callback, what it waits for.
    awaits: Literal["finish", "success", "failure"] | None
    worker_id: int | None
    cancel_requested: bool
    #: Whether its last run stopped at a value that could not be read or stored.
    unreadable: bool = False
    created_at: datetime
    #: When it was first due.
    scheduled_at: datetime
    #: When it is, or last was, due.
    run_at: datetime
    #: After this no attempt starts.
    expires_at: datetime | None = None
    started_at: datetime | None
    finished_at: datetime | None


@attrs.frozen
class SearchPage:
    """What one step of a search has found."""

    jobs: list[JobRecord]
    #: Where to go on, or ``None`` once every job has been looked at.
    before_id: int | None
    #: If there is more to look at: it has looked at the jobs enqueued since about this time.
    looked_back_to: datetime | None


@attrs.frozen(kw_only=True)
class QueueStats:
    """One queue. ``counts`` has every state."""

    name: str
    counts: Mapping[JobState, int]
    #: The states whose count is an estimate, because the backlog is large.
    estimated: frozenset[JobState]
    #: For how many seconds the oldest available job has been due.
    oldest_due_age: float | None
    paused: bool
    #: Kinds with available jobs that no live worker of this queue handles, and their counts.
    unhandled: Mapping[str, int]
    #: Kinds with retryable or dead jobs, and how many they have in those states.
    failing: Mapping[str, Mapping[JobState, int]]


@attrs.frozen(kw_only=True)
class LimitRecord:
    """A limit in force. One set at run time overrides a handler's own."""

    on: Literal["queue", "kind"]
    name: str
    limit: Limit
    source: Literal["code", "run time"]
    running: int
    #: If it is one group's own. "" stands for the jobs that have none.
    group: str | None = None


@attrs.frozen
class HoldRecord:
    """A pause in force. It holds back the jobs that match all of the first three that are given."""

    queue: str | None
    kind: str | None
    #: "" stands for the jobs that have none.
    group: str | None
    #: ``None`` if it lasts until ``resume``.
    until: datetime | None

    def __str__(self) -> str:
        return str(Hold(self.queue, self.kind, self.group))


@attrs.frozen(kw_only=True)
class GroupStats:
    """One group, across queues and kinds."""

    name: str
    #: Its available jobs, those that a hold or a limit keeps back included.
    backlog: int
    #: Whether ``backlog`` is an estimate, because it is large.
    estimated: bool
    running: int
    #: For how many seconds its oldest available job has been due.
    oldest_due_age: float | None


@attrs.frozen(kw_only=True)
class Stats:
    """The whole queue at a glance."""

    at: datetime
    queues: Mapping[str, QueueStats]
    kinds: Mapping[str, KindStats] = attrs.Factory(dict)
    limits: list[LimitRecord]
    workers: int
    has_leader: bool
    #: How many jobs were put back for the lack of each encryption key, counted up to 10,000.
    missing_keys: Mapping[str, int] = attrs.Factory(dict)
    #: The first 100 of each. ``Client.holds`` and ``Client.group_limits`` give the rest.
    holds: list[HoldRecord] = attrs.Factory(list)
    group_limits: list[LimitRecord] = attrs.Factory(list)

    @property
    def counts(self) -> dict[JobState, int]:
        return {state: sum(q.counts[state] for q in self.queues.values()) for state in JobState}

    @property
    def unhandled_kinds(self) -> list[str]:
        return sorted({kind for queue in self.queues.values() for kind in queue.unhandled})


@attrs.frozen(kw_only=True)
class Activity:
    """What happened in the period that begins ``at``."""

    at: datetime
    completed: int = 0
    #: Failed attempts that will be retried.
    retried: int = 0
    dead: int = 0
    cancelled: int = 0
    #: Mean seconds from due to start, over the jobs that completed.
    mean_wait: float | None = None
    #: The most available jobs that the leader saw, if it looked.
    backlog: int | None = None


@attrs.frozen(kw_only=True)
class DeadLetters:
    """The dead jobs of one kind whose last errors differ at most in numbers, ids and addresses."""

    kind: str
    #: The headline that they share, or else ``shape``. The ``error`` filter takes either.
    error: str
    #: The headline with ``<*>`` for each part that may differ.
    shape: str
    count: int
    latest_id: int
    latest_at: datetime

    @property
    def varies(self) -> bool:
        """Whether their headlines differ."""
        return self.error == self.shape and WILDCARD in self.shape


@attrs.frozen(kw_only=True)
class WorkerRecord:
    """A worker, as of its last heartbeat."""

    id: int
    name: str
    host: str
    pid: int
    threads: int
    #: Names and patterns. ``None`` means every queue.
    queues: list[str] | None
    #: ``None`` means every kind: it has a fallback.
    kinds: list[str] | None
    schedules: list[str]
    limits: Mapping[str, Limit]
    state: Literal["running", "quiet", "stopping"]
    #: Its lease has ended for good, and its jobs are being rescued.
    lost: bool
    alive: bool
    leader: bool
    #: The ids of the jobs that it holds.
    running: list[int]
    #: The ids of the jobs whose handlers ignore a timeout or a cancel.
    stuck: list[int]
    #: The job that it runs alone, to see whether that job is what kills workers.
    trying: int | None
    started_at: datetime
    heartbeat_at: datetime
    #: The ids of its encryption keys. It writes with the first.
    keys: list[str] = attrs.Factory(list)
    #: Its handlers' other names, and the kind that each stands for.
    aliases: Mapping[str, str] = attrs.Factory(dict)
    #: What an operator has told it to do, which it may not have heard yet.
    order: Order | None = None

    def handles(self, queue: str, kind: str) -> bool:
        if self.kinds is not None and kind not in self._kinds:
            return False
        if self.queues is None or queue in self._queues:
            return True
        return any(matches_queue(pattern, queue) for pattern in self._patterns)

    # Stats ask about every queue and kind, and these lists can be as long.
    @cached_property
    def _kinds(self) -> frozenset[str]:
        return frozenset(self.kinds or ())

    @cached_property
    def _queues(self) -> frozenset[str]:
        return frozenset(self.queues or ())

    @cached_property
    def _patterns(self) -> list[str]:
        return [entry for entry in self._queues if "*" in entry]


def matches_queue(entry: str, queue: str) -> bool:
    """Whether this name, or pattern in which ``*`` stands for any text, means this queue."""
    if "*" not in entry:
        return entry == queue
    return fnmatchcase(queue, "*".join(map(glob.escape, entry.split("*"))))


@attrs.frozen(kw_only=True)
class ScheduleRecord:
    """Unless ``paused``, a schedule fires if it is ``stored``, or a live worker ``declared`` it."""

    name: str
    #: A cron expression and its zone, or an interval, for people to read.
    timing: str
    #: The same, as ``set_schedule`` takes it: ``cron`` and ``tz``, or ``every`` in seconds.
    cron: str | None = None
    tz: str = "UTC"
    every: float | None = None
    start: datetime | None = None
    end: datetime | None = None
    kind: str
    queue: str
    #: Its job's args as plain JSON, and all of its options: enough to make its ``Request`` again.
    args: Any = None
    options: Options = attrs.Factory(Options)
    paused: bool
    declared: bool
    #: Whether it was made by ``set_schedule``.
    stored: bool = False
    #: Each job is delayed by up to this many seconds.
    jitter: float = 0
    #: When it last enqueued a job, and which.
    last_run_at: datetime | None
    last_job_id: int | None
    #: When it last enqueued nothing, because another job held its unique key.
    last_skipped_at: datetime | None = None
    #: ``None`` once it has no more ticks before its ``end``.
    next_run_at: datetime | None


@attrs.frozen(kw_only=True)
class WorkflowRecord:
    """A workflow or batch. ``counts`` has every state, and leaves out the ``callbacks``."""

    id: int
    name: str
    created_at: datetime
    counts: Mapping[JobState, int]
    callbacks: Mapping[str, JobState]

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def state(self) -> JobState:
        """``dead`` if any job is, else ``running`` until all are final, else how it ended."""
        not_needed = ("on_failure", JobState.CANCELLED)
        states = {state for state, n in self.counts.items() if n}
        states |= {state for name, state in self.callbacks.items() if (name, state) != not_needed}
        if JobState.DEAD in states:
            return JobState.DEAD
        if states.intersection(LIVE):
            return JobState.RUNNING
        return JobState.CANCELLED if JobState.CANCELLED in states else JobState.COMPLETED


@attrs.frozen
class SchemaStatus:
    """The last migration that the database has, and the last that this release knows."""

    current: int
    latest: int


Ending: TypeAlias = Literal["stopped", "interrupted", "stuck", "crashed", "lost"]

_ENDINGS: dict[Ending, str] = {
    "stopped": "stopped cleanly",
    "interrupted": "was stopping, and ended before all its jobs had",
    "stuck": "ended with a handler that was stuck",
    "crashed": "crashed",
    "lost": "fell silent, and its lease ran out",
}


@attrs.frozen
class Rescue:
    """A job that was taken from a worker which had ended, and the state that it was put in."""

    job_id: int
    attempt: int
    state: JobState


@attrs.frozen(kw_only=True)
class EndedWorker:
    """A worker that has ended."""

    id: int
    name: str
    host: str
    pid: int
    #: ``stopped``, ``interrupted`` while it was stopping, ``stuck``, ``crashed``, or ``lost``.
    ending: Ending
    #: How its process exited, if a supervisor saw it.
    exit: str | None
    rescued: list[Rescue]
    started_at: datetime
    #: When its end was noticed.
    ended_at: datetime

    @property
    def put_back(self) -> list[int]:
        """The ids of the jobs in ``rescued`` that could run again."""
        return [job.job_id for job in self.rescued if not job.state.is_final]

    @property
    def died(self) -> list[int]:
        """The ids of those that became dead instead, as a stuck one with no attempts left does."""
        return [job.job_id for job in self.rescued if job.state == JobState.DEAD]

    @property
    def failed(self) -> bool:
        """Whether it ended without being asked to."""
        return self.ending not in ("stopped", "interrupted")

    @property
    def how(self) -> str:
        """How it ended, in words that follow its name."""
        return _ENDINGS[self.ending] + (f" (its process {self.exit})" if self.exit else "")


@attrs.frozen(kw_only=True)
class ActionRecord:
    """Something that an operator asked for."""

    id: int
    at: datetime
    #: ``None`` if the application gave no name.
    actor: str | None
    action: str
    target: str
    #: ``None`` while it is under way, or if it was cut off: it may have been done in part.
    outcome: str | None
