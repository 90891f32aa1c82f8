"""Stores outcomes in batches: at once when idle, and larger under load."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

from pgqueue import events
from pgqueue.model.states import JobState
from pgqueue.model.work import Note, Outcome
from pgqueue.mux.run import Run
from pgqueue.store import Store
from pgqueue.worker.pool import Pool
from pgqueue.worker.subscribers import Subscribers

logger = logging.getLogger("pgqueue")

MAX_JOBS = 5_000
MAX_BYTES = 16 * 2**20
NOTES_EVERY = 0.5
BUSY_RETRY = 0.02
GATHER = 0.02


ENDINGS: dict[str, type[events.JobEnded]] = {
    "completed": events.JobCompleted,
    "retried": events.JobRetried,
    "snoozed": events.JobSnoozed,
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


class Completer:
    def __init__(
        self,
        store: Store,
        pool: Pool,
        subscribers: Subscribers,
        on_stored: Callable[[Stored], bool],
    ) -> None:
        """``on_stored`` returns whether other jobs are waiting for such results."""
        self._store, self._pool = store, pool
        self._subscribers, self._on_stored = subscribers, on_stored
        #: Kept through any error, until they are stored.
        self._plain: list[Run] = []
        self._others: list[Run] = []
        self._busy = 0
        self._awaited = False
        self._notes_due = 0.0
        self.endings: Counter[str] = Counter()
        #: How many jobs it has finished with, whether stored or lost.
        self.handled = 0

    @property
    def backlog(self) -> int:
        return len(self._pool.done) + len(self._plain) + len(self._others)

    @property
    def storing(self) -> bool:
        """Whether it has results to store, other than those whose rows are busy."""
        return self.backlog > self._busy

    def step(self) -> float:
        if not self._plain:
            self._collect()
        if time.monotonic() >= self._notes_due:
            self._save_notes(self._pool.runs())
            self._notes_due = time.monotonic() + NOTES_EVERY
        began, self._awaited = time.monotonic(), not self._plain and not self._others
        if self._plain:
            self._complete()
        if self._others:
            self._finish()
        # A commit for each result would take the processor and the log from the claims.
        if not self._awaited and 2 * self._pool.busy > self._pool.size:
            time.sleep(max(0, began + GATHER - time.monotonic()))
        return 0 if self._pool.done else BUSY_RETRY if self._others else NOTES_EVERY

    def _collect(self) -> None:
        done, size = self._pool.done, 0
        for _ in range(min(len(done), MAX_JOBS - min(len(self._others), MAX_JOBS - 100))):
            job = done[0]
            outcome = job.outcome
            if outcome is None:
                self._plain.append(job)
            else:
                simple = outcome.state == JobState.COMPLETED and not job.notes
                (self._plain if simple else self._others).append(job)
                size += len(outcome.output or outcome.args or outcome.traceback or "")
            done.popleft()  # only now, so that the job is always counted in the backlog
            if size > MAX_BYTES:
                break

    def _complete(self) -> None:
        term, keep = self._plain[0].claim.term, self._plain[0].binding.keep
        jobs, rest = [], []
        claims: dict[int, list[int]] = defaultdict(list)
        for job in self._plain:
            if job.claim.term is term and job.binding.keep == keep:
                jobs.append(job)
                claims[job.claim.token[1]].append(job.id)
            else:
                rest.append(job)
        outputs = {job.id: o.output for job in jobs if (o := job.outcome) and o.output}
        missed, unsettled = self._store.complete(term.worker, claims, outputs, keep)
        if missed:
            self._others += [job for job in jobs if job.id in missed]
            jobs = [job for job in jobs if job.id not in missed]
        self.endings["completed"] += len(jobs)
        self._emit(jobs, "completed", None)
        self._plain = rest
        self.handled += len(jobs)
        limited = [job for job in jobs if job.binding.limited]
        self._awaited |= self._on_stored(Stored(unsettled, [], limited))
        if rest:
            self._complete()

    def _finish(self) -> None:
        # A stale run of a job may meet its next run here. The store takes one of each at a time.
        jobs = {job.id: job for job in reversed(self._others)}
        outcomes = [
            job.outcome or Outcome(id, job.claim.token, JobState.COMPLETED)
            for id, job in jobs.items()
        ][::-1]
        for job in jobs.values():
            if job.notes and job.notes.logs:  # its last record may have been half-way logged
                job.notes.unsaved = True
        self._save_notes(list(jobs.values()))
        finished = self._store.finish(outcomes)
        for outcome in outcomes:
            job, state = jobs[outcome.id], finished.stored.get(outcome.id)
            if state and (outcome.started or state.is_final):
                self._record(job, outcome, state)
            elif state and job.announced:
                self._emit([job], "interrupted", None)
            elif outcome.started and job.id not in finished.busy:
                logger.warning(
                    "Job %d was no longer this worker's, so its result is dropped", job.id
                )
        left = [j for j in self._others if jobs[j.id] is not j or j.id in finished.busy]
        handled, self._others = len(self._others) - len(left), left
        self._busy = len(finished.busy)
        self.handled += handled
        if handled:
            requeued = [jobs[id] for id, state in finished.stored.items() if not state.is_final]
            limited = [j for j in jobs.values() if j.binding.limited and j.id not in finished.busy]
            self._awaited |= self._on_stored(Stored(finished.unsettled, requeued, limited))

    def _save_notes(self, jobs: list[Run]) -> None:
        unsaved = [(job, job.notes) for job in jobs if job.notes and job.notes.unsaved]
        if not unsaved:
            return
        try:
            for _, notes in unsaved:
                notes.unsaved = False
            self._store.save_notes(
                [
                    Note(job.id, job.claim.token, *body)
                    for job, notes in unsaved
                    for body in notes.bodies(job.attempt)
                ]
            )
        except BaseException:
            for _, notes in unsaved:
                notes.unsaved = True
            raise

    def _record(self, job: Run, outcome: Outcome, state: JobState) -> None:
        if state.is_final:
            ending = state.value
        elif not outcome.refund:
            ending = "retried"
        else:
            ending = "interrupted" if outcome.delay is None else "snoozed"
        if state == JobState.DEAD:
            logger.error("Job %d (%s) is dead: %r", job.id, job.binding.kind, outcome.message)
        self.endings[ending] += 1
        self._emit([job], ending, None if state == JobState.COMPLETED else outcome.message)

    def _emit(self, jobs: list[Run], ending: str, error: str | None) -> None:
        kind = ENDINGS[ending]
        ended = (
            kind(r.id, r.binding.kind, r.lane.queue, r.attempt, r.waited, r.took, error)
            for r in jobs
        )
        self._subscribers.emit_all(kind, ended)
