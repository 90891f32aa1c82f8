"""Keeps the pool supplied: enough to stay busy, and no more than it can start soon."""

import math
import time
from collections import deque
from collections.abc import Sequence

from pgqueue.model.rules import Rules
from pgqueue.model.states import JobState
from pgqueue.model.work import LaneKey, Notice
from pgqueue.runtime.run import SLOW_AFTER, Run
from pgqueue.store import Store
from pgqueue.worker.claiming.chunks import Chunks
from pgqueue.worker.claiming.claimer import MAX_BYTES, Claimer
from pgqueue.worker.claiming.plan import Demand
from pgqueue.worker.claiming.prefetch import MAX_AHEAD, Prefetch
from pgqueue.worker.claiming.trials import ASK_EVERY, SUSPECT_AFTER, Trials
from pgqueue.worker.completer import Completer
from pgqueue.worker.pool import Task, ThreadPool, runs_of
from pgqueue.worker.settings import Settings

#: Seconds until it looks again after a notice. The pause then doubles, up to the worker's poll:
#: when many jobs are enqueued at once, only some are announced.
FIRST_PAUSE = 0.002
#: Seconds between two looks at the jobs that wait here, a few times before they would be stale.
WATCH_EVERY = SLOW_AFTER / 4
#: Results that may wait to be stored before it claims no more: a few claims' worth.
MAX_UNSTORED = 3 * MAX_AHEAD


class Dispatcher:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        claimer: Claimer,
        pool: ThreadPool,
        completer: Completer,
        *,
        claim_ahead: bool,
    ) -> None:
        self._settings, self._claimer = settings, claimer
        self._pool, self._completer = pool, completer
        self._prefetch = Prefetch(pool) if claim_ahead else None
        self._chunks = Chunks()
        self._trials = Trials(store, pool, self._submit)
        #: When each batch was submitted, and its size, until it has started.
        self._batches: deque[tuple[float, int]] = deque()
        #: Stale jobs on their way back. A claim before they are stored would overtake them.
        self._returning: list[Run] = []
        self._pause = FIRST_PAUSE
        self._claimed = 0
        self._rules_version: int | None = None
        self.quiet = False
        #: Whether it has seen ``quiet``, so that no claim is under way.
        self.has_let_go = False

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
        return self._claimer.held_by_limits

    @property
    def rules(self) -> Rules:
        return self._claimer.rules

    def notify(self, notice: Notice) -> None:
        if self._claimer.hear(notice):
            self._pause = FIRST_PAUSE
            self.wake()

    def hear_of_requeued(self, runs: Sequence[Run]) -> None:
        """Those that are available again may be behind the positions that it remembers."""
        lanes: dict[LaneKey, int] = {}
        for run in runs:
            if run.outcome and run.outcome.state == JobState.AVAILABLE:
                key = LaneKey(run.lane.queue, run.lane.priority, run.lane.group, run.binding.kind)
                lanes[key] = min(run.row.run_at, lanes.get(key, run.row.run_at))
        for key, since in lanes.items():
            self.notify(Notice(key, since, key.queue))

    def hear_of_rules(self, version: int) -> None:
        self._rules_version = version
        if version != self._claimer.rules.version:
            self.wake()

    def fall_quiet(self) -> None:
        self.quiet = True
        self.wake()

    def wake(self) -> None:
        self._pool.runs_low.set()

    def step(self, *, thorough: bool = False) -> float:
        """Claim once, and return how long to wait. ``thorough`` also starts unfilled chunks."""
        pool, claimer = self._pool, self._claimer
        pool.set_low_water(0)
        if self.quiet:
            self._let_go()
            return self._settings.poll
        self._give_back_if_stale()
        if self._returning and self._completer.storing:
            return WATCH_EVERY
        self.hear_of_requeued(self._returning)
        self._returning = []
        claimer.follow_rules(self._rules_version)
        self._rules_version = claimer.rules.version
        if self._trials.suspects and not pool.busy and self._completer.storing:
            return FIRST_PAUSE  # or a crash would make the jobs that have just ended run again
        if self._trials.step():
            return ASK_EVERY
        self._start_chunks()

        demand, began = self._demand(), time.monotonic()
        if not demand.tasks:
            runs = []
        elif thorough:
            runs = claimer.claim_thoroughly(demand)
        else:
            runs = claimer.claim(demand, busy=pool.busy > 0)
        if runs and self._prefetch:
            self._prefetch.claimed(len(runs), time.monotonic() - began)
        self._accept(runs)
        # With no free thread, a claim stops short of the jobs that a chunk could still have.
        if len(self._chunks) and (demand.free or (demand.tasks and not claimer.waits_for_a_thread)):
            idle = thorough and pool.busy < pool.size
            self._chunks.end_waits(math.inf if idle else time.monotonic(), runs)
            self._start_chunks()
        claimer.report_empty_queues()

        has_more = claimer.knows_of_jobs or bool(self._trials.suspects or len(self._chunks))
        if runs:
            self._pause = FIRST_PAUSE
        if demand.tasks and not has_more:
            pool.set_low_water(-1)  # there is nothing for a thread that becomes free
        return 0 if runs and has_more else self._next_wait(asked=demand.tasks > 0)

    def _next_wait(self, *, asked: bool) -> float:
        waits = [self._settings.poll, max(self._chunks.next_due - time.monotonic(), WATCH_EVERY)]
        if asked:
            waits += [self._pause, max(self._claimer.next_look(), FIRST_PAUSE)]
            self._pause = min(2 * self._pause, self._settings.poll)
        if self._pool.waiting or (not asked and self._completer.backlog):
            waits.append(WATCH_EVERY)
        if self._trials.suspects:
            waits.append(self._trials.next_step)
        return min(waits)

    def _demand(self) -> Demand:
        pool, jobs_that_fit = self._pool, MAX_BYTES // self._claimer.bytes_per_job
        ahead = min(self._prefetch.ahead(pool.size), jobs_that_fit) if self._prefetch else 0
        leaving = min(self._prefetch.during_a_claim, ahead) if self._prefetch else 0
        pool.set_low_water(low_water := ahead // 2 + leaving)
        busy, waiting = pool.busy, pool.waiting
        free = max(0, pool.size - busy)
        runs_low = waiting <= low_water and not self._claimer.waits_for_a_thread
        backed_up = self._completer.backlog > min(MAX_UNSTORED, pool.size + 4 * jobs_that_fit)
        wanted = pool.size + ahead - busy + min(waiting, leaving)
        # A chunk that is ready gets the next free thread, so nothing may be lined up before it.
        may_claim = (free or runs_low) and not backed_up and not self._ready_chunk()
        tasks = max(0, wanted) if may_claim else 0
        return Demand(tasks, free, self._caps_left(), self._chunks.gathered())

    def _caps_left(self) -> dict[str, int]:
        caps = self._settings.queues.max_threads
        return {queue: max(0, cap - self._pool.tasks_in(queue)) for queue, cap in caps.items()}

    def _accept(self, runs: list[Run]) -> None:
        self._claimed += len(runs)
        tasks = []
        for run in runs:
            if run.row.crashes >= SUSPECT_AFTER:
                self._trials.suspects.append(run)
            elif run.binding.route.chunking:
                self._chunks.add(run)
            else:
                tasks.append(run)
        self._submit(tasks)
        self._start_chunks()

    def _submit(self, tasks: Sequence[Task]) -> None:
        if self.quiet:  # it fell quiet during the claim
            self._give_back(tasks)
        elif tasks:
            self._batches.append((time.monotonic(), len(tasks)))
            self._pool.submit(tasks)

    def _ready_chunk(self) -> tuple[str, str] | None:
        if not len(self._chunks):
            return None
        return self._chunks.ready({queue for queue, left in self._caps_left().items() if not left})

    def _start_chunks(self) -> None:
        while (ready := self._ready_chunk()) and self._pool.busy < self._pool.size:
            self._submit([self._chunks.take(ready)])

    def _let_go(self) -> None:
        unstarted = [*self._pool.withdraw(), *self._chunks.clear(), *self._trials.suspects]
        self._trials.suspects.clear()
        self._batches.clear()
        self._give_back(unstarted)
        self.has_let_go = True
        self._trials.step()

    def _give_back_if_stale(self) -> None:
        """Jobs that were claimed ahead are stale if slow ones have taken every thread."""
        pool, batches = self._pool, self._batches
        while batches and sum(size for _, size in batches) - batches[0][1] >= pool.waiting:
            batches.popleft()
        stale = batches and time.monotonic() - batches[0][0] > SLOW_AFTER
        if stale and len(running := pool.running()) >= pool.size:
            batches.clear()
            # If jobs are still ending, it has only claimed too many.
            runs = [runs_of(task)[0] for task in running]
            if max(run.started_at for run in runs) < time.monotonic() - WATCH_EVERY:
                for run in runs:
                    run.binding.pace.mark_slow()
            if self._prefetch:
                self._prefetch.start_over()
            self._give_back(unstarted := pool.withdraw())
            self._returning += [run for task in unstarted for run in runs_of(task)]
            self._claimer.pace_changed()

    def _give_back(self, tasks: Sequence[Task]) -> None:
        try:
            self._claimer.take_back_starts(run for task in tasks for run in runs_of(task))
        finally:
            for task in tasks:
                self._pool.give_back(task)
