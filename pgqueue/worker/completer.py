"""Stores outcomes in batches: at once when idle, and larger under load."""

import logging
import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from pgqueue import events
from pgqueue.model.batches import batches_by_bytes
from pgqueue.model.errors import DatabaseUnavailable
from pgqueue.model.states import JobState
from pgqueue.model.statistics import histogram_of
from pgqueue.model.text import MAX_MESSAGE, MAX_TRACEBACK
from pgqueue.model.work import Note, Outcome, Token
from pgqueue.runtime.outcomes import log_death
from pgqueue.runtime.run import Run
from pgqueue.store import Store
from pgqueue.store.jobs import results
from pgqueue.store.jobs.finish import MAX_ERRORS
from pgqueue.store.reading import statistics
from pgqueue.worker.pool import ThreadPool
from pgqueue.worker.subscribers import Subscribers
from pgqueue.worker.tunings import Tunings

logger = logging.getLogger("pgqueue")

#: The most jobs in one batch, which is then stored well within a second.
MAX_JOBS = 5_000
#: Seconds between saves of running jobs' progress and logs, which are promised within one.
NOTES_EVERY = 0.5
#: Seconds until a row that a transaction held is tried again. Most are about to commit.
BUSY_RETRY = 0.02
#: Seconds until a result that the database refused is tried again, out of the others' way.
REFUSED_RETRY = 1.0
#: Seconds between batches on a busy worker. A commit for each result would slow the claims.
GATHER = 0.02
#: The same on a long-lived worker that is not busy, where the commit is most of a job's cost.
QUIET_GATHER = 0.04
#: Seconds for which such a worker gathers nothing, after an outcome that other jobs waited for.
AWAITED_FOR = 1.0
#: Seconds between saves of the timings. Each save writes a row for every kind.
TIMINGS_EVERY = 2.0

DROPPED = "Job %d was no longer this worker's, so its result is dropped"
ENDINGS: dict[str, type[events.JobEnded]] = {
    "completed": events.JobCompleted,
    "retried": events.JobRetried,
    "snoozed": events.JobSnoozed,
    "waiting": events.JobWaiting,
    "dead": events.JobDead,
    "cancelled": events.JobCancelled,
    "interrupted": events.JobInterrupted,
}


class Stored(NamedTuple):
    """What a batch means for the rest of the worker."""

    #: Whether other jobs wait on any of these.
    unsettled: bool
    #: The runs whose jobs wait again. Each has an outcome, with its delay.
    requeued: list[Run]
    #: The runs that a limit no longer counts as running.
    limited: list[Run]


class Write(NamedTuple):
    """A batch of runs, and the method that stores them."""

    store: Callable[[list[Run]], None]
    runs: list[Run]


class Timings:
    """Gathers how long runs took and waited, for the statistics of their kinds."""

    def __init__(self, monotonic: Callable[[], float]) -> None:
        self._monotonic = monotonic
        self._seconds: dict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
        self._due = 0.0

    def add(self, runs: Iterable[Run]) -> None:
        """This runs for every job, so it saves a call by spelling out ``Run.waited``."""
        seconds = self._seconds
        for run in runs:
            took, waited = seconds[run.binding.kind]
            took.append(run.took)
            waited.append(run.started_at + run.claim.clock_offset - run.row.run_at / 1e6)

    def take(self, *, at_once: bool = False) -> statistics.Timed:
        """What has been gathered, if it is time to save it."""
        if not self._seconds or not (at_once or self._monotonic() >= self._due):
            return {}
        seconds, self._seconds = self._seconds, defaultdict(lambda: ([], []))
        self._due = self._monotonic() + TIMINGS_EVERY
        return {
            kind: (histogram_of(took), histogram_of(waited))
            for kind, (took, waited) in seconds.items()
        }


class Completer:
    def __init__(
        self,
        store: Store,
        tunings: Tunings,
        pool: ThreadPool,
        subscribers: Subscribers,
        on_stored: Callable[[Stored], bool],
    ) -> None:
        """``on_stored`` returns whether other jobs are waiting for such results."""
        self._store, self._pool = store, pool
        self._monotonic, self._max_bytes = tunings.monotonic, tunings.result_batch_bytes
        self._subscribers, self._on_stored = subscribers, on_stored
        #: Kept through any error, until they are stored.
        self._batches: deque[Write] = deque()
        #: Batches to try again, each with its time.
        self._postponed: list[tuple[float, Write]] = []
        self._collected = 0
        self._awaited = False
        self._gathers_from = math.inf
        self._notes_due = 0.0
        self._timings = Timings(tunings.monotonic)
        self.endings: Counter[str] = Counter()
        #: How many runs it has finished with, whether stored or lost.
        self.handled = 0

    @property
    def backlog(self) -> int:
        """Runs that have ended and are not stored. It never reads too low."""
        return len(self._pool.done) - self.handled + self._collected

    @property
    def storing(self) -> bool:
        """Whether it has results to store, other than those that must wait."""
        return self.backlog > sum(len(batch.runs) for _, batch in self._postponed)

    def gather_when_quiet(self) -> None:
        """For a long-lived worker. A drain's caller would be kept waiting."""
        self._gathers_from = -math.inf

    def step(self) -> float:
        began = self._monotonic()
        if not self._batches:
            self._collect()
        self._batches += [batch for due, batch in self._postponed if due <= began]
        self._postponed = [(due, batch) for due, batch in self._postponed if due > began]
        has_stored, self._awaited = bool(self._batches), False
        while self._batches:
            self._store_next()
        if began >= self._notes_due:
            self._notes_due = began + NOTES_EVERY
            self._save_notes_of_running_jobs()
            self.save_timings()
        if self._awaited:
            self._gathers_from = max(self._gathers_from, began + AWAITED_FOR)
        elif has_stored and 2 * self._pool.busy > self._pool.size:
            time.sleep(max(0, began + GATHER - self._monotonic()))
        elif has_stored and began >= self._gathers_from:
            time.sleep(max(0, began + QUIET_GATHER - self._monotonic()))
        return 0 if self._pool.done else BUSY_RETRY if self._postponed else NOTES_EVERY

    def save_timings(self, *, at_once: bool = False) -> None:
        """Those that no batch of completions has carried."""
        if timed := self._timings.take(at_once=at_once):
            statistics.save_timings(self._store, timed)

    def _collect(self) -> None:
        """Make batches of the runs that have ended."""
        done, size = self._pool.done, 0
        count = min(len(done), MAX_JOBS)
        self._collected += count  # first, so that the backlog always counts them
        completed: dict[tuple[int, bool], list[Run]] = defaultdict(list)
        others = []
        for _ in range(count):
            run = done.popleft()
            outcome, keep = run.outcome, run.binding.keep
            # Only the general path stores an error, or keeps a history to prune notes with.
            if outcome is None or (
                outcome.state is JobState.COMPLETED
                and not outcome.message
                and (keep or not run.notes)
            ):
                completed[run.claim.term.worker, keep].append(run)
            else:
                others.append(run)
            size += _size(run) if outcome else 0
        for runs in completed.values():
            self._timings.add(runs)
        self._timings.add(run for run in others if run.outcome and run.outcome.started)
        batches = [Write(self._complete, runs) for runs in completed.values()]
        for store, runs in [*batches, Write(self._finish, others)] if others else batches:
            parts = (
                batches_by_bytes(runs, _size, self._max_bytes) if size > self._max_bytes else [runs]
            )
            self._batches += [Write(store, part) for part in parts]

    def _store_next(self) -> None:
        """A batch that fails is halved, since its size or one of its runs may be the cause."""
        batch = store, runs = self._batches.popleft()
        try:
            store(runs)
        except BaseException as error:
            unavailable = isinstance(error, DatabaseUnavailable) or not isinstance(error, Exception)
            if half := len(runs) // 2:
                self._batches.extendleft([Write(store, runs[half:]), Write(store, runs[:half])])
            else:  # behind newer results, in case it is this one that always times out
                self._postpone(batch, 0 if unavailable else REFUSED_RETRY)
            if unavailable or not half:
                raise

    def _postpone(self, batch: Write, seconds: float) -> None:
        self._postponed = [*self._postponed, (self._monotonic() + seconds, batch)]

    def _complete(self, runs: list[Run]) -> None:
        """The fast path: completions under one lease, either all kept in the history or none."""
        claims: dict[Token, list[int]] = defaultdict(list)
        for run in runs:
            claims[run.claim.token].append(run.id)
        missed, unsettled = results.complete(
            self._store,
            runs[0].claim.token.worker,
            {token.claim: ids for token, ids in claims.items()},
            {run.id: run.outcome.output for run in runs if run.outcome and run.outcome.output},
            runs[0].binding.keep,
            _notes_of(runs),
            self._timings.take(),
        )
        if missed:
            self._batches.append(Write(self._finish, [run for run in runs if run.id in missed]))
            runs = [run for run in runs if run.id not in missed]
        self.endings["completed"] += len(runs)
        self._emit("completed", runs)
        self.handled += len(runs)
        limited = [run for run in runs if run.binding.limited]
        self._awaited |= self._on_stored(Stored(unsettled, [], limited))

    def _finish(self, runs: list[Run]) -> None:
        """The general path, for any outcome."""
        # A stale run of a job may meet its next run here. The store takes one of each at a time.
        first: dict[int, Run] = {}
        later = [run for run in runs if first.setdefault(run.id, run) is not run]
        outcomes = [
            run.outcome or Outcome(run.id, run.claim.token, JobState.COMPLETED)
            for run in first.values()
        ]
        finished = results.finish(self._store, outcomes, _notes_of(first.values()))
        endings: dict[str, list[Run]] = defaultdict(list)
        requeued, limited = [], []
        for run, outcome in zip(first.values(), outcomes, strict=True):
            if run.id in finished.busy:
                later.append(run)
                continue
            if run.binding.limited:
                limited.append(run)
            if (state := finished.stored.get(run.id)) is None:
                if outcome.started:
                    with suppress(Exception):  # the application's log filters may raise
                        logger.warning(DROPPED, run.id)
                continue
            if not (final := state.is_final):
                requeued.append(run)
            elif state is JobState.DEAD:
                log_death(run, outcome)
            if final or outcome.started or run.announced:
                endings[state.value if final else _ending(outcome)].append(run)
        for ending, ended in endings.items():
            self.endings[ending] += len(ended)
            self._emit(ending, ended)
        if later:
            self._postpone(Write(self._finish, later), BUSY_RETRY)
        if handled := len(runs) - len(later):
            self.handled += handled
            self._awaited |= self._on_stored(Stored(finished.unsettled, requeued, limited))

    def _save_notes_of_running_jobs(self) -> None:
        changed = {
            run: (notes, notes.version)
            for run in self._pool.runs()
            if (notes := run.notes) and notes.version != notes.saved_version
        }
        for runs in batches_by_bytes(changed, _size, self._max_bytes):
            results.save_notes(self._store, _notes_of(runs))
            for notes, version in map(changed.__getitem__, runs):
                notes.saved_version = version

    def _emit(self, ending: str, runs: list[Run]) -> None:
        event, failed = ENDINGS[ending], ending != "completed"
        ended = (
            event(run.id, run.binding.kind, run.lane.queue, run.attempt, run.waited, run.took, why)
            for run in runs
            for why in [run.outcome.message if failed and run.outcome else None]
        )
        self._subscribers.emit_all(event, ended)


def _ending(outcome: Outcome) -> str:
    """How a run ended whose job waits again."""
    if outcome.wait:
        return "waiting"
    if not outcome.refund:
        return "retried"
    return "interrupted" if outcome.delay is None and not outcome.snoozed else "snoozed"


def _notes_of(runs: Iterable[Run]) -> list[Note]:
    return [
        Note(run.id, run.claim.token, *body)
        for run in runs
        if run.notes
        for body in run.notes.bodies(run.attempt)
    ]


def _size(run: Run) -> int:
    """About the most text that storing it sends. A new error is sent with the earlier ones."""
    size = 0
    if outcome := run.outcome:
        size = len(outcome.output or outcome.args or outcome.traceback or "")
        if outcome.message:
            size += min(run.attempt - 1, MAX_ERRORS) * (MAX_MESSAGE + MAX_TRACEBACK)
            size += len(outcome.message)
    if run.notes and run.notes.logs:
        size += len(run.notes.logs) * MAX_MESSAGE
    return size
