"""Tells whether a job failed only because the signal that stops its worker hit its subprocess.

Some hosts send that signal to every process, not only to the supervisor.
"""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from subprocess import CalledProcessError

from pgqueue.model.results import Retry

#: The signals that stop a worker, where the system has them.
STOP_SIGNALS = frozenset(
    number
    for number in signal.Signals
    if number.name in ("SIGTERM", "SIGINT", "SIGQUIT", "SIGHUP", "SIGPWR")
)
#: Seconds by which a subprocess may get the signal before its worker, since hosts signal one
#: process at a time. A job whose subprocess was signalled alone fails this much later.
SIGNAL_LAG = 1.0
#: Seconds between looks for the signal. A signal handler may take no lock, so it sets no Event.
LOOK_EVERY = 0.01
#: A shell whose command is ended by signal n exits with this plus n.
SHELL_OFFSET = 128

#: The signals that this process has received, or ``None`` while it catches none.
_received: set[int] | None = None


@contextmanager
def recording_signals() -> Iterator[set[int]]:
    """Gives the set to which signal handlers add the signals that they get."""
    global _received
    _received = set()
    try:
        yield _received
    finally:
        _received = None


def ended_by_stop_signal(
    error: BaseException, is_stopping: Callable[[], bool], lag: float | None = None
) -> bool:
    """Whether the error comes from a subprocess that died of a stop signal that we got too.

    It also waits until the worker has acted on the signal, or that would claim the job again.
    """
    received = _received
    if received is None or not (suspects := _fatal_signals(error, set()) & STOP_SIGNALS):
        return False
    deadline = time.monotonic() + (SIGNAL_LAG if lag is None else lag)
    while time.monotonic() < deadline and (received.isdisjoint(suspects) or not is_stopping()):
        time.sleep(LOOK_EVERY)
    return not received.isdisjoint(suspects)


def _fatal_signals(error: object, seen: set[int]) -> set[int]:
    """The signals that may have ended the subprocess behind this error."""
    from concurrent.futures.process import BrokenProcessPool  # slow, and producers never need it

    if not isinstance(error, BaseException) or id(error) in seen:
        return set()
    seen = seen | {id(error)}
    if isinstance(error, CalledProcessError):
        return {-error.returncode, error.returncode - SHELL_OFFSET}
    if isinstance(error, BrokenProcessPool):  # it does not say which signal
        return set(STOP_SIGNALS)
    if isinstance(error, BaseExceptionGroup):  # any other error among them still counts
        return set.intersection(*(_fatal_signals(each, seen) for each in error.exceptions))
    if isinstance(error, Retry) and isinstance(error.error, BaseException):
        return _fatal_signals(error.error, seen)
    return _fatal_signals(error.__cause__ or error.__context__, seen)
