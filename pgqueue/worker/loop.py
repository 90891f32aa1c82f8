"""The one loop that every background thread runs."""

import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress

#: Seconds after a first failure: about what a dropped connection needs. Then it doubles.
MIN_BACKOFF = 0.05
#: Seconds between steps at most, so that the health check can tell idle from stalled.
LONGEST_WAIT = 5.0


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


class Loop:
    """Calls ``step``, which returns how long to wait, until stopped. No error ends it."""

    def __init__(
        self,
        name: str,
        step: Callable[[], float],
        signal: Signal,
        *,
        on_error: Callable[[str, BaseException], None],
        max_backoff: float,
        on_end: Callable[[], None] = lambda: None,
    ) -> None:
        self.name = name
        self._step, self._signal = step, signal
        self._on_error, self._max_backoff, self._on_end = on_error, max_backoff, on_end
        self._stopped = threading.Event()
        self.thread = threading.Thread(target=self._run, name=f"pgqueue-{name}", daemon=True)
        self.progressed_at = time.monotonic()
        self.failures = 0
        self._first_delay = 0.0

    def start(self, after: float = 0) -> None:
        self._first_delay = after
        self.thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._signal.set()

    def join(self, timeout: float) -> bool:
        """Whether it has ended."""
        self.thread.join(max(0, timeout))
        return not self.thread.is_alive()

    def _run(self) -> None:
        self._signal.wait(self._first_delay)
        while not self._stopped.is_set():
            try:
                delay = self._step()
            except BaseException as error:
                self.failures += 1
                if not self._stopped.is_set():
                    with suppress(Exception):  # the application's log filters may raise
                        self._on_error(self.name, error)
                backoff = min(MIN_BACKOFF * 2 ** min(self.failures - 1, 10), self._max_backoff)
                self._stopped.wait(backoff * random.uniform(0.5, 1))
            else:
                self.failures, self.progressed_at = 0, time.monotonic()
                self._signal.wait(min(delay, LONGEST_WAIT))
        self._on_end()
