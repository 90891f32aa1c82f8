"""What a supervisor and its children share: the policy, its orders and their reports."""

from enum import StrEnum
from typing import NamedTuple

from pgqueue.worker.reports import Health


class Policy(NamedTuple):
    """What a supervisor and its children are to do. Durations are seconds, and sizes bytes."""

    processes: int = 1
    drain: bool = False
    wait: float = 0
    stop_timeout: float = 25
    stall_timeout: float = 60
    #: How long the other jobs of a process may go on beside a stuck one.
    stuck_grace: float = 600
    max_jobs: int | None = None
    max_memory: int | None = None
    #: Where the doubling of the backoff ends, so that work resumes soon after a fault is mended.
    longest_backoff: float = 30
    #: Whether to go on even if the very first child cannot start.
    keep_trying: bool = False


class Order(StrEnum):
    """What a supervisor tells a child. Unlike a signal, it cannot come from anyone else."""

    STOP = "stop"
    STOP_NOW = "stop now"
    QUIET = "quiet"
    LOG_STACKS = "log stacks"
    #: Exit once idle, since every other child is idle too.
    FINISH = "finish"


class Report(NamedTuple):
    """What a child tells its supervisor: its whole condition, so only the latest one matters."""

    started: bool = False
    #: It claims no more jobs, so another should take its place.
    leaving: bool = False
    #: Its worker has stopped as planned, and the process is about to exit.
    done: bool = False
    #: It drains, has found nothing to do, and waits for ``Order.FINISH``.
    idle: bool = False
    health: Health = Health(problems=[])
    #: The fields of a drain's ``Summary``. ``remaining`` is known only at its end.
    endings: dict[str, int] | None = None
    remaining: int | None = None
    #: What an operator has told its worker through the database.
    ordered: str | None = None
    #: The exception that ended it, for its parent to raise.
    error: BaseException | None = None
    #: Why no worker of this release may run any more.
    too_old: str | None = None
    #: It is leaving because a handler has ignored its timeout.
    stuck: bool = False
