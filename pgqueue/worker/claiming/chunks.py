"""Gathers claimed jobs into chunks."""

import math
import time

from pgqueue.mux.run import Run


class Chunks:
    def __init__(self) -> None:
        #: By queue and kind: when the wait ends, and the jobs so far.
        self._open: dict[tuple[str, str], tuple[float, list[Run]]] = {}

    def __len__(self) -> int:
        return sum(len(jobs) for _, jobs in self._open.values())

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
