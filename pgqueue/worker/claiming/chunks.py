"""Gathers claimed jobs into chunks."""

import math
import time
from collections.abc import Callable, Collection

from pgqueue.runtime.run import Run

#: In place of the time at which a chunk's wait ends: it has ended, and the chunk takes no more.
ENDED = -math.inf


class Chunks:
    def __init__(self) -> None:
        #: By queue and kind: when the wait ends, and the jobs so far.
        self._open: dict[tuple[str, str], tuple[float, list[Run]]] = {}

    def __len__(self) -> int:
        return sum(len(jobs) for _, jobs in self._open.values()) if self._open else 0

    def gathered(self) -> dict[tuple[str, str | None], int]:
        return {key: len(jobs) for key, (_, jobs) in self._open.items()}

    def add(self, job: Run) -> None:
        chunking = job.binding.route.chunking
        assert chunking
        # A job under a rate must start while its claim still counts against that.
        permit = job.claim.permit
        due = time.monotonic() + min(chunking.wait, permit.window / 2 if permit else math.inf)
        key = job.lane.queue, job.binding.kind
        earlier, jobs = self._open.get(key, (due, []))
        jobs.append(job)
        self._open[key] = min(earlier, due), jobs

    @property
    def next_due(self) -> float:
        return min((due for due, _ in self._open.values()), default=math.inf)

    def end_waits(self, has_ended: Callable[[tuple[str, str], float], bool]) -> None:
        """``has_ended`` is given each chunk's queue and kind, and the time at which it is due."""
        for key, (due, jobs) in self._open.items():
            if has_ended(key, due):
                self._open[key] = ENDED, jobs

    def ready(self, capped: Collection[str]) -> tuple[str, str] | None:
        """The queue and kind of a chunk that is full or has waited, in a queue not ``capped``."""
        for key, (due, jobs) in self._open.items():
            if key[0] not in capped and (due == ENDED or len(jobs) >= _size(jobs)):
                return key
        return None

    def take(self, key: tuple[str, str]) -> list[Run]:
        _, jobs = self._open[key]
        chunk = jobs[: _size(jobs)]
        del jobs[: len(chunk)]
        if not jobs:
            del self._open[key]
        return chunk

    def clear(self) -> list[Run]:
        jobs = [job for _, gathered in self._open.values() for job in gathered]
        self._open.clear()
        return jobs


def _size(jobs: list[Run]) -> int:
    chunking = jobs[0].binding.route.chunking
    assert chunking
    return chunking.size
