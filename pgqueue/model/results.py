"""What a handler returns, and how long a failed job waits.

Every result but ``Complete`` can also be raised.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from pgqueue.model import checks
from pgqueue.model.checks import Duration


@dataclass(frozen=True, slots=True)
class Complete:
    """The job is done. ``output`` is any JSON value, kept with the job."""

    output: object = None


class Verdict(Exception):
    """A result that can be returned or raised.

    These are not frozen, because contextlib assigns to an exception as it propagates.
    """


@dataclass(unsafe_hash=True)
class Retry(Verdict):
    """Use up this attempt, and run again after ``after`` or else the handler's backoff."""

    after: Duration | None = None
    error: object = None

    def __post_init__(self) -> None:
        if self.after is not None:
            checks.seconds(self.after, "Retry(after)")


@dataclass(unsafe_hash=True)
class Snooze(Verdict):
    """Run again after ``after``, with new ``args`` if given. It uses no attempt.

    With ``hold``, as for an HTTP 429, every job of this kind and group waits that long, across the
    fleet, and this one keeps its place at their head.
    """

    after: Duration
    # An exception's own `args` turns whatever it is given into a tuple; this default hides it.
    args: object = None  # type: ignore[assignment]
    hold: bool = False

    def __post_init__(self) -> None:
        checks.seconds(self.after, "Snooze(after)")
        checks.flag(self.hold, "Snooze(hold)")


@dataclass(unsafe_hash=True)
class MoveToDlq(Verdict):
    """Give up: the job is dead now, with ``reason`` in its errors."""

    reason: object


@dataclass(unsafe_hash=True)
class Cancel(Verdict):
    """The job is no longer wanted: it is cancelled now."""

    reason: object = "cancelled by its handler"


#: How a run ends. ``None`` means ``Complete()``. All but ``Complete`` can also be raised.
Result: TypeAlias = Complete | Retry | Snooze | MoveToDlq | Cancel | None


Backoff: TypeAlias = Callable[[int], Duration]


def default_backoff(attempt: int) -> float:
    """``attempt ** 4`` seconds, give or take 10%. It stops growing at the 25th attempt."""
    return min(attempt, 25) ** 4 * random.uniform(0.9, 1.1)
