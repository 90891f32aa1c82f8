"""Operators' actions wait for rows, where workers pass them over.

They lock unique keys, then live jobs, then final ones, each by id, and notes last. A family shows
itself only as it is locked, though, so two actions on one can still meet in different orders.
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
    """For one transaction. On a caller's connection the error is the library's, and passes."""

    @wraps(operation)
    def repeated(*args: P.args, **kwargs: P.kwargs) -> T:
        for _ in range(TRIES - 1):
            with suppress(Deadlock):
                return operation(*args, **kwargs)
        return operation(*args, **kwargs)

    return repeated
