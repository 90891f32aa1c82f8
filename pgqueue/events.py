"""What ``Worker.subscribe`` reports. Subscribing to a class also gives its subclasses."""

from dataclasses import dataclass


@dataclass(slots=True)
class Event:
    """The base of every event. Subscribers share each one, so they must not change it."""


@dataclass(slots=True)
class JobEvent(Event):
    """Something happened to a job."""

    id: int
    kind: str
    queue: str
    attempt: int


@dataclass(slots=True)
class JobStarted(JobEvent):
    """Sent on the job's thread, just before its handler."""

    #: Seconds from when it was due until it started.
    wait_time: float


@dataclass(slots=True)
class JobEnded(JobEvent):
    """A run has ended, and its outcome is stored.

    A worker also sends ``JobDead`` or ``JobCancelled`` for a job that it ends without running it,
    as after a crash, an expiry or a failed dependency. Both times are then zero.
    """

    wait_time: float
    run_time: float
    error: str | None


@dataclass(slots=True)
class JobCompleted(JobEnded):
    """It is completed."""


@dataclass(slots=True)
class JobRetried(JobEnded):
    """The attempt failed, and another will follow."""


@dataclass(slots=True)
class JobSnoozed(JobEnded):
    """It will run again later."""


@dataclass(slots=True)
class JobWaiting(JobEnded):
    """It has stopped at a wait: for time, a signal or children."""


@dataclass(slots=True)
class JobDead(JobEnded):
    """It is in the dead-letter queue."""


@dataclass(slots=True)
class JobCancelled(JobEnded):
    """It is cancelled."""


@dataclass(slots=True)
class JobInterrupted(JobEnded):
    """A shutdown cut it short, and it was given back."""


@dataclass(slots=True)
class JobStuck(JobEvent):
    """Its handler ignores its timeout."""


@dataclass(slots=True)
class QueueEmpty(Event):
    """The worker has claimed all that it can from this queue."""

    queue: str


@dataclass(slots=True)
class QueuePaused(Event):
    """The worker has seen that a queue is paused."""

    queue: str


@dataclass(slots=True)
class QueueResumed(Event):
    """The worker has seen that a queue is no longer paused."""

    queue: str


@dataclass(slots=True)
class WorkerStarted(Event):
    """It has a lease, and is about to claim jobs."""


@dataclass(slots=True)
class WorkerOrdered(Event):
    """An operator has told it, through the database, to go ``"quiet"`` or to ``"stop"``."""

    order: str


@dataclass(slots=True)
class WorkerQuiet(Event):
    """It claims no more jobs."""


@dataclass(slots=True)
class WorkerStopping(Event):
    """It has begun to stop."""


@dataclass(slots=True)
class WorkerStopped(Event):
    """Its last result is stored, and it has given up its lease."""


@dataclass(slots=True)
class ThreadEnding(Event):
    """Sent on each thread of the pool as it ends, so that thread-local resources can be closed."""


@dataclass(slots=True)
class LeaderGained(Event):
    """This worker now does the housekeeping."""

    term: int


@dataclass(slots=True)
class LeaderLost(Event):
    """This worker no longer does the housekeeping."""


@dataclass(slots=True)
class InternalError(Event):
    """One of the worker's own threads met an error. It will try again."""

    source: str
    error: BaseException
