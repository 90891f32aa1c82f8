"""Gathers claimed jobs into chunks."""

import math
import time

from pgqueue.model.work import LaneKey
from pgqueue.mux.run import Run


class Chunks:
    def __init__(self) -> None:
        #: By queue and kind: when the wait ends, and the jobs so far.
        self._open: dict[tuple[str, str], tuple[float, list[Run]]] = {}

    def __len__(self) -> int:
        return sum(len(jobs) for _, jobs in self._open.values())

    def gathered(self, key: LaneKey) -> int:
        return len(self._open.get((key.queue, key.kind), (0, ()))[1])

    def add(self, job: Run) -> None:
        chunking = job.binding.route.chunking
        assert chunking
        due = time.monotonic() + chunking.wait
        self._open.setdefault((job.lane.queue, job.binding.kind), (due, []))[1].append(job)

    @property
    def next_due(self) -> float:
        return min((due for due, _ in self._open.values()), default=math.inf)

    def take(self, due_by: float, closed: set[str]) -> list[Run] | None:
        """A chunk that is full or due, from a queue that is not ``closed``."""
        for key, (due, jobs) in self._open.items():
            chunking = jobs[0].binding.route.chunking
            assert chunking
            if key[0] not in closed and (len(jobs) >= chunking.size or due <= due_by):
                chunk = jobs[: chunking.size]
                del jobs[: chunking.size]
                if not jobs:
                    del self._open[key]
                return chunk
        return None

    def clear(self) -> list[Run]:
        jobs = [job for _, gathered in self._open.values() for job in gathered]
        self._open.clear()
        return jobs
