"""The leader's chores, which no job waits for. They use only what is stored."""

import logging
import math
import threading
from collections import Counter
from collections.abc import Callable, Iterator

from pgqueue.model.checks import micros
from pgqueue.model.rules import FOREVER, Rules
from pgqueue.model.states import JobState
from pgqueue.store import Store
from pgqueue.store.reading import counts
from pgqueue.store.upkeep import prune, tidy, upkeep_of
from pgqueue.store.upkeep.findings import Bloat
from pgqueue.worker.maintenance.chores import Chore, Chores
from pgqueue.worker.tunings import Tunings

logger = logging.getLogger("pgqueue")

#: Seconds between looks at the leadership and the retention, which cost no query.
LOOK_EVERY = 1.0
#: Seconds between folds of the counters. Every read of them adds up the rows not yet folded.
FOLD_EVERY = 5.0
#: The fewest and the most seconds between rounds of dropping what has expired.
TIDY_EVERY, LONGEST_TIDY_REST = 120.0, 3600.0
#: Such a round reads again what it had to leave, such as the expired keys of waiting jobs. So it
#: rests for this many times as long as it took.
TIDY_REST = 2_000
#: The most seconds between rounds of pruning, and so about how far a retention is overrun.
PRUNE_EVERY = 30.0
#: Under a minute, so that each minute of the chart has a sample of the backlog.
SAMPLE_EVERY = 55.0
#: With this many jobs to do, it is also sampled at the start and whenever jobs have ended, so that
#: the chart has a burst's peak.
BURST = 100
#: Seconds. A rebuild would wait for an older snapshot, and copy the dead rows that it holds.
OLD_SNAPSHOT = 60
#: Seconds that the shrinker's calls to the database may take.
SHRINK_TIMEOUT = 30


class Housekeeping(Chores):
    """Prunes, tidies, folds counters, samples the backlog and shrinks, while this worker leads."""

    def __init__(
        self, store: Store, tunings: Tunings, leads: Callable[[], bool], rules: Callable[[], Rules]
    ) -> None:
        self._store, self._leads, self._rules = store, leads, rules
        self._tunings, now = tunings, tunings.monotonic()
        self._pruned_at, self._prune_cost = -math.inf, 0.0
        self._pruning: Iterator[bool] | None = None
        self._retentions: dict[tuple[str, str], float] = {}
        #: The shortest retention of the jobs that may be waiting to be pruned.
        self._shortest = FOREVER
        self._sampling, self._sample_at = Chore(self._sample_backlog), now + FOLD_EVERY
        self._shrinker = Shrinker(store, leads)
        super().__init__(
            tunings.monotonic,
            Chore(self._tidy),
            Chore(self._fold, now + FOLD_EVERY),
            Chore(self._prune_when_due),
            self._sampling,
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
        began = self._monotonic()
        if tidy.tidy(self._store):
            return 0
        self._expect_ended_jobs()
        return min(max(TIDY_EVERY, TIDY_REST * (self._monotonic() - began)), LONGEST_TIDY_REST)

    def _fold(self) -> float:
        if (more := tidy.fold(self._store)) is not None:
            self._expect_ended_jobs()
            self._sampling.requested |= not more
        return 0 if more else FOLD_EVERY

    def _expect_ended_jobs(self) -> None:
        self._shortest = min(self._retentions.values(), default=FOREVER)

    def _shrink(self) -> float:
        self._shrinker.begin()
        return self._tunings.shrink_every

    def _prune_when_due(self) -> float:
        if (retentions := self._rules().retentions) != self._retentions:
            self._retentions = dict(retentions)
            self._expect_ended_jobs()
        interval = min(max(self._shortest / 2, LOOK_EVERY / 2), PRUNE_EVERY)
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
        self._shortest = FOREVER
        shortest = yield from prune.prune_all(self._store, self._tunings.prune_batch)
        self._shortest = min(self._shortest, shortest)

    def _sample_backlog(self) -> float:
        now = self._monotonic()
        if now < self._sample_at and counts.demand(self._store, ["*"], BURST) < BURST:
            return self._sample_at - now
        available: Counter[str] = Counter({"default": 0})
        for cell in counts.backlog(self._store):
            available[cell.queue] += cell.jobs if cell.state == JobState.AVAILABLE else 0
        counts.record_backlog(self._store, available)
        self._sample_at = now + SAMPLE_EVERY
        return SAMPLE_EVERY


class Shrinker:
    """Shrinks bloated tables and indexes on its own thread, so that no pruning or stop waits."""

    def __init__(self, store: Store, leads: Callable[[], bool]) -> None:
        self._store, self._leads = store, leads
        self._thread: threading.Thread | None = None
        self._waste_when_rebuilt: dict[str, float] = {}

    def begin(self) -> None:
        """Start a round, unless the last one goes on. It ends when the leadership does."""
        if self._thread is None or not self._thread.is_alive():
            self._thread = threading.Thread(target=self._run, name="pgqueue-shrink", daemon=True)
            self._thread.start()

    def _run(self) -> None:
        store = self._store.separate(SHRINK_TIMEOUT)  # the worker may close its own meanwhile
        try:
            self._round(store)
        except Exception as error:
            logger.warning(
                "Could not shrink bloated tables and indexes, and will try again: %s", error
            )
        finally:
            store.close()

    def _round(self, store: Store) -> None:
        upkeep = upkeep_of(store)
        if upkeep.old_snapshots(micros(OLD_SNAPSHOT)):
            return
        upkeep.drop_leftovers(self._leads)
        for bloat in upkeep.bloat():
            # Where the last rebuild gained nothing, the estimate is wrong: do not keep trying.
            hopeless = _waste(bloat) < 2 * self._waste_when_rebuilt.get(bloat.name, 0)
            if not bloat.rebuildable or hopeless or not self._leads():
                continue
            if upkeep.rebuild_index(bloat.name, self._leads):
                logger.info("Rebuilt index %s, which took %.0f MB", bloat.name, bloat.size / 1e6)
                left = [_waste(after) for after in upkeep.bloat() if after.name == bloat.name]
                self._waste_when_rebuilt[bloat.name] = max(left, default=0)
        upkeep.truncate_tables(self._leads)


def _waste(bloat: Bloat) -> float:
    return bloat.size / max(bloat.needed, 1)
