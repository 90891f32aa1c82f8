"""Gathers how long runs took and waited, for the statistics of their kinds."""

import time
from collections import defaultdict
from collections.abc import Iterable

from pgqueue.model.histograms import histogram_of
from pgqueue.runtime.run import Run
from pgqueue.store.reading.statistics import Timed

#: Seconds between saves. Each costs something for every kind, and a crash loses what is unsaved.
SAVE_EVERY = 2.0


class Timings:
    def __init__(self) -> None:
        self._seconds: dict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
        self._due = 0.0

    def add(self, runs: Iterable[Run]) -> None:
        """Every line here is paid for by every job, so ``Run.waited`` is spelt out."""
        seconds = self._seconds
        for run in runs:
            took, waited = seconds[run.binding.kind]
            took.append(run.took)
            waited.append(run.started_at + run.claim.clock_offset - run.run_at / 1e6)

    def take(self, *, at_once: bool = False) -> Timed:
        """What has been gathered, if it is time to save it."""
        if not self._seconds or not (at_once or time.monotonic() >= self._due):
            return {}
        seconds, self._seconds = self._seconds, defaultdict(lambda: ([], []))
        self._due = time.monotonic() + SAVE_EVERY
        return {
            kind: (histogram_of(took), histogram_of(waited))
            for kind, (took, waited) in seconds.items()
        }
