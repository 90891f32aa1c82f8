"""Raises ``Interrupted`` in an isolated handler, wherever its code is.

A signal handler calls ``interrupt_if_due``. Outside an isolated child nothing is ever exposed, so
nothing here raises.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pgqueue.runtime.run import Run

_exposed: ContextVar[Sequence[Run]] = ContextVar("pgqueue_exposed", default=())
_allowed: ContextVar[bool] = ContextVar("pgqueue_interrupts_allowed", default=False)


def call_exposed(handler: Callable[[Any], Any], runs: Sequence[Run], subject: Any) -> Any:
    """Call a handler, and interrupt it once any of these runs must stop."""
    _exposed.set(runs)
    with interrupts(allowed=True):
        return handler(subject)


@contextmanager
def interrupts(*, allowed: bool) -> Iterator[None]:
    """An interruption that was held back is raised as soon as one is allowed again."""
    outer = _allowed.set(allowed)
    try:
        interrupt_if_due()
        yield
    finally:
        _allowed.reset(outer)
    interrupt_if_due()


def interrupt_if_due() -> None:
    """It raises only once, or it would also cut short the handler's ``finally`` blocks."""
    if (runs := _exposed.get()) and _allowed.get():
        here = threading.get_ident()
        if here == threading.main_thread().ident and not any(here in r.interrupted for r in runs):
            for run in runs:
                run.check()
