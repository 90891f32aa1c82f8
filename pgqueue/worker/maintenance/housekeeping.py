"""The leader's chores, which no job waits for. They use only what is stored."""

import math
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
from pgqueue.worker.tunings import Tunings

#: Seconds between looks at the leadership and the retention, which cost no query.
LOOK_EVERY = 1.0
#: Seconds between folds of the counters. Every read of them adds up the rows not yet folded.
TIDY_EVERY = 5.0
#: The most seconds between rounds of pruning, and so about how far a retention is overrun.
PRUNE_EVERY = 30.0
#: Under a minute, so that each minute of the chart has a sample of the backlog.
SAMPLE_EVERY = 55.0


class Housekeeping(Chores):
    def __init__(
        self, store: Store, tunings: Tunings, leads: Callable[[], bool], rules: Callable[[], Rules]
    ) -> None:
        self._store, self._leads, self._rules = store, leads, rules
        self._tunings, now = tunings, tunings.monotonic()
        self._pruned_at, self._prune_cost = -math.inf, 0.0
        self._pruning: Iterator[bool] | None = None
        self._shrinking = Shrinking(store, leads)
        super().__init__(
            tunings.monotonic,
            Chore(self._tidy),
            Chore(self._prune_when_due),
            Chore(self._sample_backlog, now + TIDY_EVERY),
            Chore(self._shrink, now + tunings.first_shrink),
        )

    def step(self) -> float:
        if self._leads():
            return super().step()
        self._pruning = None  # its rules would be stale by the next term
        return math.inf

    def catch_up(self) -> Iterator[bool]:
        """Prune and tidy all that is due, for a script whose application may have no leader.

        It pauses after each batch, so that its caller can stop.
        """
        yield from self._prune()
        while self._tidy() == 0:
            yield True

    def _tidy(self) -> float:
        return 0 if tidy.tidy(self._store) else TIDY_EVERY

    def _shrink(self) -> float:
        self._shrinking.begin()
        return self._tunings.shrink_every

    def _prune_when_due(self) -> float:
        shortest = min(self._rules().retentions.values(), default=FOREVER)
        interval = min(max(shortest / 2, LOOK_EVERY / 2), PRUNE_EVERY)
        # Slow rounds come less often, but not so seldom that the retention is overrun by much.
        rest = max(interval, min(10 * self._prune_cost, 2 * interval))
        began = self._monotonic()
        if self._pruning is None:
            if began < self._pruned_at + rest:
                return LOOK_EVERY / 2
            self._pruning, self._prune_cost = self._prune(), 0.0
        if not next(self._pruning, False):
            self._pruning, self._pruned_at = None, self._monotonic()
        self._prune_cost += self._monotonic() - began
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
                after = prune.prune(
                    self._store, *cell[:3], cutoffs[cell], after, self._tunings.prune_batch
                )
                yield True

    def _sample_backlog(self) -> float:
        available: Counter[str] = Counter({"default": 0})
        for cell in counts.backlog(self._store):
            available[cell.queue] += cell.jobs if cell.state == JobState.AVAILABLE else 0
        counts.record_backlog(self._store, available)
        return SAMPLE_EVERY
