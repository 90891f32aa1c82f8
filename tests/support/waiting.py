"""Waiting on a condition, where a sleep would be slow or flaky."""

import time


def eventually(predicate, timeout=30):
    """Call `predicate` until it returns something truthy, and return that."""
    __tracebackhide__ = True  # pytest then shows the waiting test's line, not this one
    began, pause = time.monotonic(), 0.002
    while not (value := predicate()):
        if (waited := time.monotonic() - began) >= timeout:
            raise AssertionError(f"{predicate!r} still returned {value!r} after {timeout} s")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05 + min(waited / 20, 0.2))
    return value
