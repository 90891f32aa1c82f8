"""Keeps the pool supplied: enough to stay busy, and no more than it can start soon."""

import math
import time
from collections import deque

import attrs

from pgqueue.model.work import Notice
from pgqueue.mux.run import Run
from pgqueue.store import Store
from pgqueue.worker.appetite import MAX_AHEAD, Appetite
from pgqueue.worker.chunks import Chunks
from pgqueue.worker.claimer import MAX_BYTES, Claimer
from pgqueue.worker.completer import Completer
from pgqueue.worker.lanes import CHEAP, REST
from pgqueue.worker.planner import Demand
from pgqueue.worker.pool import Pool, Task, runs_of
from pgqueue.worker.settings import Settings
from pgqueue.worker.trials import ASK_EVERY, SUSPECT_AFTER, Trials

PATIENCE = 0.1
FIRST_PAUSE = 0.002
LIMIT_POLL = 0.25
MAX_UNSTORED = 3 * MAX_AHEAD


class Dispatcher:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        claimer: Claimer,
        pool: Pool,
        completer: Completer,
        *,
        claim_ahead: bool,
    ) -> None:
        self._settings, self._claimer = settings, claimer
        self._pool, self._completer = pool, completer
        self._appetite = Appetite(pool) if claim_ahead else None
        self._chunks = Chunks()
        self._trials = Trials(store, pool, self._submit)
        #: When each batch was submitted, and its size, until it has started.
        self._batches: deque[tuple[float, int]] = deque()
        self._pause = FIRST_PAUSE
        self._claimed = 0
        self.quiet = False
        #: Whether it has seen ``quiet``, so that no claim is under way.
        self.has_let_go = False
        self.rules_version: int | None = None

    @property
    def in_hand(self) -> int:
        """Jobs that were claimed and whose outcome is not yet stored."""
        return self._claimed - self._completer.handled

    @property
    def only_gathering(self) -> bool:
        """Whether all that it holds is waiting for a chunk to fill."""
        return 0 < self.in_hand == len(self._chunks)

    @property
    def held_by_limits(self) -> bool:
        return self._claimer.held or bool(self._claimer.resting.lanes)

    def notify(self, notice: Notice) -> None:
        self._claimer.notices.append(notice)
        # A busy producer announces only some of its jobs, so keep looking for a while.
        self._pause = FIRST_PAUSE
        self.wake()

    def wake(self) -> None:
        self._pool.runs_low.set()

    def step(self, *, thorough: bool = False) -> float:
        """Claim once, and return how long to wait. ``thorough`` also starts unfilled chunks."""
        pool, poll = self._pool, self._settings.poll
        pool.set_low_water(0)
        if self.quiet:
            self.give_back_unstarted()
            self.has_let_go = True
            self._trials.step()
            return poll
        self._give_back_if_stale()
        self._claimer.follow_rules(self.rules_version)
        self.rules_version = self._claimer.rules.version
        if self._trials.suspects and not pool.busy and self._completer.storing:
            return FIRST_PAUSE  # or a crash would make the jobs that have just ended run again
        if self._trials.step():
            return ASK_EVERY
        self._start_chunks(-math.inf)

        demand, began, spent = self._demand(), time.monotonic(), time.thread_time()
        jobs = self._claimer.claim(demand, thorough=thorough) if demand.tasks else []
        if jobs and self._appetite:
            self._appetite.claimed(len(jobs), time.monotonic() - began)
        self._accept(jobs)
        # A chunk that is due still takes the jobs that are there to be had.
        if len(self._chunks) and not any(job.binding.route.chunking for job in jobs):
            self._start_chunks(math.inf if thorough else time.monotonic())
        self._claimer.report_empty_queues()

        if jobs:
            self._pause = FIRST_PAUSE
            if self._claimer.knows_of_jobs or self._trials.suspects or len(self._chunks):
                return 0
        # Looking through thousands of held lanes in vain must not keep an idle worker busy.
        in_vain = 0 if jobs or pool.waiting else time.thread_time() - spent
        return max(self._next_wait(asked=demand.tasks > 0), min(REST * (in_vain - CHEAP), poll))

    def give_back_unstarted(self) -> None:
        self._pool.withdraw()
        self._batches.clear()
        for job in (*self._chunks.clear(), *self._trials.suspects):
            self._pool.give_back(job)
        self._trials.suspects.clear()

    def _next_wait(self, *, asked: bool) -> float:
        waits = [self._settings.poll]
        if asked:
            waits.append(self._pause)
            self._pause = min(2 * self._pause, self._settings.poll)
            if (
                not self._claimer.knows_of_jobs
                and not len(self._chunks)
                and not self._trials.suspects
            ):
                self._pool.set_low_water(-1)  # a free thread is no news
        if asked and self._claimer.resting.lanes:
            waits.append(self._claimer.resting.left)
        if self._claimer.held:
            waits += [LIMIT_POLL, self._claimer.limits.next_expiry or LIMIT_POLL]
        if self._pool.waiting or (not asked and self._completer.backlog):
            waits.append(PATIENCE / 4)
        if self._trials.suspects:
            waits.append(ASK_EVERY)
        waits.append(max(self._chunks.next_due - time.monotonic(), PATIENCE / 4))
        return min(waits)

    def _demand(self) -> Demand:
        pool = self._pool
        ahead = self._appetite.ahead(self._pool.size) if self._appetite else 0
        ahead = min(ahead, MAX_BYTES // self._claimer.bytes_per_job)
        leaving = min(self._appetite.during_a_claim, ahead) if self._appetite else 0
        pool.set_low_water(low_water := ahead // 2 + leaving)
        busy, waiting = pool.busy, pool.waiting
        free = max(0, self._pool.size - busy)
        wanted = self._pool.size + ahead - busy + min(waiting, leaving)
        runs_low = waiting <= low_water and not self._claimer.waits_for_a_thread
        tasks = max(0, wanted) if free or runs_low else 0
        unstored = self._completer.backlog
        if unstored > min(
            MAX_UNSTORED, self._pool.size + 4 * MAX_BYTES // self._claimer.bytes_per_job
        ):
            tasks = 0
        return Demand(tasks, free, busy > 0, self._caps_left(), self._chunks.gathered)

    def _caps_left(self) -> dict[str, int]:
        caps = self._settings.queues.max_threads
        return {queue: max(0, cap - self._pool.tasks_in(queue)) for queue, cap in caps.items()}

    def _accept(self, jobs: list[Run]) -> None:
        if not jobs:
            return
        self._claimed += len(jobs)
        tasks: list[Task] = []
        for job in jobs:
            suspect = job.crashes >= SUSPECT_AFTER
            if not suspect and not job.binding.route.chunking:
                tasks.append(job)
                continue
            if job.binding.limited:  # it is meant to wait
                job.claim = attrs.evolve(job.claim, admit=None)
            (self._trials.suspects.append if suspect else self._chunks.add)(job)
        self._submit(tasks)
        self._start_chunks(-math.inf)

    def _submit(self, tasks: list[Task]) -> None:
        if self.quiet:  # it fell quiet during the claim
            for task in tasks:
                self._pool.give_back(task)
        elif tasks:
            self._batches.append((time.monotonic(), len(tasks)))
            self._pool.submit(tasks)

    def _start_chunks(self, due_by: float) -> None:
        while len(self._chunks) and self._pool.busy < self._pool.size:
            closed = {queue for queue, left in self._caps_left().items() if not left}
            if not (chunk := self._chunks.take(due_by, closed)):
                break
            self._submit([chunk])

    def _give_back_if_stale(self) -> None:
        pool, batches = self._pool, self._batches
        while batches and sum(size for _, size in batches) - batches[0][1] >= pool.waiting:
            batches.popleft()
        stale = batches and time.monotonic() - batches[0][0] > PATIENCE
        if stale and len(running := pool.running()) >= pool.size:
            pool.withdraw()
            batches.clear()
            for task in running:
                runs_of(task)[0].binding.pace.mark_slow()
            if self._appetite:
                self._appetite.overate()
