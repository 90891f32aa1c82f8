"""The states of a job."""

from enum import StrEnum
from typing import Literal, TypeAlias


class JobState(StrEnum):
    """A job is in exactly one of these. The dead-letter queue is the ``dead`` jobs."""

    PENDING = "pending"
    SCHEDULED = "scheduled"
    AVAILABLE = "available"
    RUNNING = "running"
    RETRYABLE = "retryable"
    COMPLETED = "completed"
    CANCELLED = "cancelled"
    DEAD = "dead"

    @property
    def is_final(self) -> bool:
        return self in FINAL


#: The same as text, so that a type checker finds a misspelt one.
StateName: TypeAlias = Literal[
    "pending", "scheduled", "available", "running", "retryable", "completed", "cancelled", "dead"
]

FINAL = (JobState.COMPLETED, JobState.CANCELLED, JobState.DEAD)
FAILED = (JobState.CANCELLED, JobState.DEAD)
LIVE = tuple(state for state in JobState if state not in FINAL)
WAITING = tuple(state for state in LIVE if state != JobState.RUNNING)
#: Those that a workflow or a batch can be in.
WORKFLOW_STATES = (JobState.RUNNING, JobState.DEAD, JobState.COMPLETED, JobState.CANCELLED)
