"""Operators' actions wait for locked rows, which workers skip, so they can deadlock.

To avoid that, they lock unique keys, then live jobs, then final jobs, each by id, and notes last.
But an action learns of a job's relatives only once it has locked the job. Two actions on one family
can therefore still deadlock, and then the loser is repeated.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import ParamSpec, TypeVar

from pgqueue.model.errors import Deadlock

P = ParamSpec("P")
T = TypeVar("T")

#: The other transaction goes on at once, so a second deadlock is rare and a fifth is no accident.
TRIES = 5


def repeated_after_deadlock(operation: Callable[P, T]) -> Callable[P, T]:
    """Repeat an operation of one transaction if it loses a deadlock.

    On a caller's connection the error is the database library's own, and reaches the caller.
    """

    @wraps(operation)
    def repeated(*args: P.args, **kwargs: P.kwargs) -> T:
        for _ in range(TRIES - 1):
            with suppress(Deadlock):
                return operation(*args, **kwargs)
        return operation(*args, **kwargs)

    return repeated
