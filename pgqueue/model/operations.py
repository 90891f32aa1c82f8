"""What is remembered of the running of a queue: workers that have ended, and operators' actions."""

from datetime import datetime
from typing import Literal, TypeAlias

import attrs

from pgqueue.model.states import JobState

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
