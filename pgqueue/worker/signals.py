"""Signals for ``Worker.run`` and the supervisor."""

import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from queue import SimpleQueue

from pgqueue.runtime.stop_signals import recording_signals

logger = logging.getLogger("pgqueue")

HANDLED = ("SIGTERM", "SIGINT", "SIGTSTP", "SIGTTIN")
#: Terminals, init systems and log rotation also send these, each of which would kill a process.
ALSO_FATAL = ("SIGHUP", "SIGQUIT", "SIGPWR", "SIGUSR1", "SIGUSR2")


@contextmanager
def caught_signals(if_unclaimed: Collection[str] = ()) -> Iterator[SimpleQueue[str]]:
    """Queue the names of the ``HANDLED`` signals. Off the main thread, none can be caught.

    :param if_unclaimed: more signals to catch, unless the application handles them itself or they
        are ignored, as under ``nohup``.
    """
    caught: SimpleQueue[str] = SimpleQueue()
    if threading.current_thread() is not threading.main_thread():
        yield caught
        return

    def catch(number: int, frame: object) -> None:
        # It may interrupt the holder of any lock, so it must take none.
        received.add(number)
        caught.put(signal.Signals(number).name)

    def restore() -> None:
        while previous:
            number, handler = previous.popitem()
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    with recording_signals() as received:
        previous = {
            number: signal.signal(number, catch)
            for number in signal.Signals
            if number.name in HANDLED
            or (number.name in if_unclaimed and signal.getsignal(number) == signal.SIG_DFL)
        }
        # A process that a job forks must not inherit our handlers, or SIGTERM could not end it.
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=restore)
        try:
            yield caught
        finally:
            restore()


def log_stacks() -> None:
    frames = sys._current_frames()
    for thread in threading.enumerate():
        if frame := frames.get(thread.ident or 0):
            logger.warning("Thread %s:\n%s", thread.name, "".join(traceback.format_stack(frame)))
