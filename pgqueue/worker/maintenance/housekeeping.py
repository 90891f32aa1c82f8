"""The leader's chores, which no job waits for. They use only what is stored."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator

from pgqueue.model.checks import micros
from pgqueue.model.rules import FOREVER, Rules
from pgqueue.model.states import JobState
from pgqueue.store import Store
from pgqueue.store.reading import counts, read
from pgqueue.store.rules import retentions
from pgqueue.store.upkeep import prune, tidy
from pgqueue.worker.maintenance.chores import Chore, Chores
from pgqueue.worker.maintenance.shrinking import Shrinking

#: Jobs that one transaction prunes, which on SQLite keeps other writers waiting briefly.
BATCH = 5_000
#: Seconds between looks at the leadership and the retention, which cost no query.
LOOK_EVERY = 1.0
#: Seconds between folds of the counters. Every read of them adds up the rows not yet folded.
TIDY_EVERY = 5.0
#: The most seconds between rounds of pruning, and so about how far a retention is overrun.
PRUNE_EVERY = 30.0
#: Under a minute, so that each minute of the chart has a sample of the backlog.
SAMPLE_EVERY = 55.0
#: Seconds until the first look for bloat, so that a short-lived worker starts no rebuild.
FIRST_SHRINK = 60.0
#: Seconds between later looks, which read only the catalogue: two of autovacuum's visits.
SHRINK_EVERY = 120.0


class Housekeeping(Chores):
    def __init__(self, store: Store, leads: Callable[[], bool], rules: Callable[[], Rules]) -> None:
        self._store, self._leads, self._rules = store, leads, rules
        self._pruned_at, self._prune_cost = -math.inf, 0.0
        self._pruning: Iterator[bool] | None = None
        self._shrinking = Shrinking(store, leads)
        super().__init__(
            Chore(self._tidy, time.monotonic() + LOOK_EVERY),
            Chore(self._prune_when_due),
            Chore(self._sample_backlog, time.monotonic() + TIDY_EVERY),
            Chore(self._shrink, time.monotonic() + FIRST_SHRINK),
        )

    def step(self) -> float:
        if self._leads():
            return super().step()
        self._pruning = None  # its rules would be stale by the next term
        return LOOK_EVERY / 2

    def once(self, budget: float) -> None:
        """A short round, for a script that may never have a leader."""
        deadline = time.monotonic() + budget
        batches = self._prune()
        while time.monotonic() < deadline and next(batches, False):
            pass
        tidy.tidy(self._store)

    def _tidy(self) -> float:
        return 0 if tidy.tidy(self._store) else TIDY_EVERY

    def _shrink(self) -> float:
        self._shrinking.begin()
        return SHRINK_EVERY

    def _prune_when_due(self) -> float:
        shortest = min(self._rules().retentions.values(), default=FOREVER)
        interval = min(max(shortest / 2, LOOK_EVERY / 2), PRUNE_EVERY)
        # Slow rounds come less often, but not so seldom that the retention is overrun by much.
        rest = max(interval, min(10 * self._prune_cost, 2 * interval))
        began = time.monotonic()
        if self._pruning is None:
            if began < self._pruned_at + rest:
                return LOOK_EVERY / 2
            self._pruning, self._prune_cost = self._prune(), 0.0
        if not next(self._pruning, False):
            self._pruning, self._pruned_at = None, time.monotonic()
        self._prune_cost += time.monotonic() - began
        return 0

    def _prune(self) -> Iterator[bool]:
        """One round, which pauses after each batch so that other chores get their turn."""
        rules, now = retentions(self._store), read.now(self._store)
        cutoffs = {
            cell: now - micros(keep) + 1
            for cell in counts.totals(self._store)
            if (keep := rules.retention(cell.state, cell.queue)) != FOREVER
        }
        for cell in prune.prunable(self._store, cutoffs):
            after: int | None = 0
            while after is not None:
                after = prune.prune(self._store, *cell[:3], cutoffs[cell], after, BATCH)
                yield True

    def _sample_backlog(self) -> float:
        available: Counter[str] = Counter({"default": 0})
        for cell in counts.backlog(self._store):
            available[cell.queue] += cell.jobs if cell.state == JobState.AVAILABLE else 0
        counts.record_backlog(self._store, available)
        return SAMPLE_EVERY
