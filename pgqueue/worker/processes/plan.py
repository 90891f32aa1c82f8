"""What a supervisor and its children are asked to do."""

from typing import NamedTuple

from pgqueue.worker.worker import Worker

#: Seconds that a child may take to exit once its worker has stopped, or should have. It is enough
#: for exit handlers to flush, and with the default stop timeout it makes Kubernetes's 30 s.
EXIT_GRACE = 5.0


class Plan(NamedTuple):
    """Durations are seconds, and ``max_memory`` is bytes."""

    processes: int = 1
    drain: bool = False
    wait: float = 0
    stop_timeout: float = 25
    stall_timeout: float = 60
    max_jobs: int | None = None
    max_memory: int | None = None


def default_stall_timeout(worker: Worker) -> float:
    """Someone who expects handlers to hold the GIL for long has already given a long lease."""
    return max(Plan().stall_timeout, 2 * worker.lease)


class Launch(NamedTuple):
    """How to start a child: a program that finds ``Link.inherited()`` and runs a ``Child``."""

    command: list[str]
    folder: str
    environment: dict[str, str]
