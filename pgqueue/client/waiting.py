"""Waiting for jobs to end, with one query for all the threads that wait."""

import time
from collections.abc import Callable, Collection, Sequence

#: Seconds between looks at first, so that the wait for a quick job is hardly longer than the job.
SHORTEST_PAUSE = 0.005
#: Later the pause is this share of the time waited so far, which it lengthens by no more.
PAUSE_SHARE = 0.1
#: Seconds. A long wait makes five queries a second, and returns at most this late.
LONGEST_PAUSE = 0.2


class Waiters:
    """Whichever thread finds the last look too old takes the next, on behalf of all.

    It holds no lock, so a fork or a stalled query cannot leave the others stuck.
    """

    def __init__(self) -> None:
        self._waiting: dict[object, int] = {}
        self._ended: Collection[int] = ()
        self._looked_at = 0.0

    def wait(
        self, id: int, deadline: float, ended_among: Callable[[Sequence[int]], Collection[int]]
    ) -> None:
        """Return when the job seems to have ended, or at the deadline."""
        ticket, began = object(), time.monotonic()
        self._waiting[ticket] = id
        try:
            while (now := time.monotonic()) < deadline:
                pause = min(max((now - began) * PAUSE_SHARE, SHORTEST_PAUSE), LONGEST_PAUSE)
                looked_at = self._looked_at
                time.sleep(max(min(max(looked_at, began) + pause, deadline) - now, 0))
                if self._looked_at == looked_at:
                    self._looked_at = time.monotonic()
                    self._ended = ended_among(list(self._waiting.copy().values()))
                if id in self._ended:
                    return
        finally:
            del self._waiting[ticket]
