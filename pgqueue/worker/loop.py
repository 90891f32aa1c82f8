"""The one loop that every background thread runs."""

import math
import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import attrs

from pgqueue.model.errors import DatabaseError

#: Seconds after a first failure: about what a dropped connection needs. Then it doubles.
MIN_BACKOFF = 0.05


class Signal:
    """A flag that one thread waits on. Far cheaper to set than an Event."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lock.acquire()
        self.is_clear = self._lock.locked

    def set(self) -> None:
        if self._lock.locked():
            try:  # noqa: SIM105 (suppress would triple the cost)
                self._lock.release()
            except RuntimeError:  # another thread was quicker
                pass

    def wait(self, timeout: float) -> None:
        """Wait for the flag and clear it: before the work, so that no later ``set`` is lost."""
        self._lock.acquire(timeout=max(0, timeout))


@attrs.define
class Loop:
    """A thread, and how its steps have gone. Times are by the monotonic clock."""

    signal: Signal
    thread: threading.Thread = attrs.field(init=False)
    progressed_at: float = attrs.Factory(time.monotonic)
    database_error_at: float = -math.inf
    #: Steps in a row that have raised.
    failures: int = 0


class Loops:
    """A worker's background threads. Each calls a step until stopped, and no error ends it."""

    def __init__(
        self,
        on_error: Callable[[str, BaseException], None],
        max_backoff: float,
        longest_wait: float,
    ) -> None:
        self._on_error, self._max_backoff, self._longest_wait = on_error, max_backoff, longest_wait
        self._stopped = threading.Event()
        #: Replaced, never changed, so that it is read without a lock.
        self.by_name: dict[str, Loop] = {}

    def start(
        self,
        name: str,
        step: Callable[[], float],
        signal: Signal,
        *,
        after: float = 0,
        on_end: Callable[[], None] = lambda: None,
    ) -> None:
        """``step`` returns how long to wait for the next, and ``signal`` cuts that wait short."""

        def run() -> None:
            signal.wait(after)
            while not self._stopped.is_set():
                self._take_step(name, loop, step)
            on_end()

        loop = Loop(signal)
        loop.thread = threading.Thread(target=run, name=f"pgqueue-{name}", daemon=True)
        self.by_name = {**self.by_name, name: loop}
        loop.thread.start()

    def stop(self) -> None:
        self._stopped.set()
        for loop in self.by_name.values():
            loop.signal.set()

    def join(self, deadline: float, *names: str) -> None:
        for name in self.by_name.keys() & names:
            self.by_name[name].thread.join(max(0, deadline - time.monotonic()))

    def owns_current_thread(self) -> bool:
        return any(loop.thread is threading.current_thread() for loop in self.by_name.values())

    def _take_step(self, name: str, loop: Loop, step: Callable[[], float]) -> None:
        try:
            delay = step()
        except BaseException as error:
            if isinstance(error, DatabaseError):
                loop.database_error_at = time.monotonic()
            loop.failures += 1
            if not self._stopped.is_set():
                with suppress(Exception):  # the application's log filters may raise
                    self._on_error(name, error)
            backoff = min(MIN_BACKOFF * 2 ** min(loop.failures - 1, 10), self._max_backoff)
            self._stopped.wait(backoff * random.uniform(0.5, 1))
        else:
            loop.failures, loop.progressed_at = 0, time.monotonic()
            loop.signal.wait(min(delay, self._longest_wait))
