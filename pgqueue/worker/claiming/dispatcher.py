"""Keeps the pool supplied: enough to stay busy, and no more than it can start soon."""

import math
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from pgqueue.model.errors import DatabaseError
from pgqueue.model.states import JobState
from pgqueue.model.work import LaneKey, Notice
from pgqueue.runtime.run import SLOW_AFTER, Run
from pgqueue.store import Store
from pgqueue.worker.claiming.chunks import Chunks
from pgqueue.worker.claiming.claimer import Claimer
from pgqueue.worker.claiming.plan import Demand
from pgqueue.worker.claiming.prefetch import Prefetch
from pgqueue.worker.claiming.trials import ASK_EVERY, SUSPECT_AFTER, Trials
from pgqueue.worker.completer import Completer
from pgqueue.worker.peers import Peers
from pgqueue.worker.pool import Task, ThreadPool, runs_of
from pgqueue.worker.settings import Settings

#: After jobs that came without an exact notice, it looks for more, and pauses four times as long
#: after each look. It stops once a pause has reached this many seconds.
LAST_PAUSE = 0.5
#: Seconds that it waits at least, so that nothing which stays due can make it spin.
SHORTEST_WAIT = 0.002
#: Seconds between two looks at the jobs that wait here, a few times before they would be stale.
WATCH_EVERY = SLOW_AFTER / 4


class Dispatcher:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        claimer: Claimer,
        pool: ThreadPool,
        completer: Completer,
        peers: Peers,
        *,
        claim_ahead: bool,
    ) -> None:
        self._settings, self._claimer = settings, claimer
        self._pool, self._completer, self._peers = pool, completer, peers
        self._tunings, self._monotonic = settings.tunings, settings.tunings.monotonic
        self._prefetch = Prefetch(pool, settings.tunings.most_ahead) if claim_ahead else None
        self._chunks = Chunks()
        self._trials = Trials(store, pool, self._submit)
        #: When each batch was submitted, and its size, until it has started.
        self._batches: deque[tuple[float, int]] = deque()
        #: Stale jobs on their way back. A claim before they are stored would overtake them.
        self._returning: list[Run] = []
        #: It looks for jobs when it is woken, and otherwise at this time.
        self._woken, self._look_at = False, 0.0
        #: The pause after its next look, while it expects more jobs.
        self._pause = math.inf
        self._claimed = 0
        #: How many tasks had ended when it last knew of no job to claim.
        self._finished_when_idle = 0
        #: The version of the rules that the last pulse showed.
        self._rules_version: int | None = None
        self.quiet = False
        #: Whether it has seen ``quiet`` and given back what had not started. No claim is under way.
        self.has_let_go = False

    @property
    def in_hand(self) -> int:
        """Jobs that were claimed and whose outcome is not yet stored."""
        return self._claimed - self._completer.handled

    @property
    def only_gathering(self) -> bool:
        """Whether all that it holds is waiting for a chunk to fill."""
        return 0 < self.in_hand == len(self._chunks)

    def notify(self, notice: Notice) -> None:
        if self._claimer.hear(notice):
            if not notice.is_exact:
                self._pause = self._tunings.first_pause
            self._pool.runs_low.set()

    def hear_of_requeued(self, runs: Sequence[Run]) -> None:
        """A job that is available again may be before the position that its lane has reached."""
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
            self._pool.runs_low.set()

    def fall_quiet(self) -> None:
        self.quiet = True
        self.wake()

    def wake(self) -> None:
        """Have it look for jobs now."""
        self._woken = True
        self._pool.runs_low.set()

    def step(self, *, thorough: bool = False) -> float:
        """Claim once, and return how long to wait. ``thorough`` also starts unfilled chunks."""
        peers, pool = self._peers, self._pool
        if not peers.takes_turns:
            return self._step(thorough)
        if not self.quiet and peers.is_saturated() and pool.busy:
            peers.say_busy()
        claimed, wait = self._claimed, self._step(thorough)
        keeps_up = self._claimed > claimed and pool.busy < pool.size
        # The others learn that it has stopped claiming only at their next pulse.
        if self.has_let_go or (not keeps_up and self._claimer.has_work):
            return min(wait, peers.say_busy())
        return wait

    def _step(self, thorough: bool) -> float:
        pool, claimer = self._pool, self._claimer
        pool.set_low_water(0)
        if self.quiet:
            self._let_go()
            return self._settings.poll
        if wait := self._prepare():
            return wait

        demand = self._demand()
        runs = self._claim(demand, thorough) if demand.tasks else []
        self._accept(runs)
        if self._chunks:
            self._start_chunks()
            self._end_chunks_waits(demand, runs, thorough)
            self._start_chunks()
        claimer.report_empty_queues()
        claimer.save_turns(when_due=True)

        has_more = bool(self._chunks or self._trials.suspects) or claimer.knows_of_jobs
        if demand.tasks and not has_more:
            pool.set_low_water(-1)  # there is nothing for a thread that becomes free
        return 0 if runs and has_more else self._next_wait(asked=demand.tasks > 0)

    def _prepare(self) -> float:
        """Do what comes before a claim. Returns how long that claim must wait, if at all."""
        self._give_back_if_stale()
        if self._returning:
            if self._completer.storing:
                return WATCH_EVERY
            self.hear_of_requeued(self._returning)
            self._returning = []
        self._woken |= self._claimer.follow_rules(self._rules_version)
        self._rules_version = self._claimer.rules.version
        if self._trials.suspects and not self._pool.busy and self._completer.storing:
            return SHORTEST_WAIT  # or a crash would make the jobs that have just ended run again
        if self._trials.step():
            return ASK_EVERY
        self._start_chunks()
        return 0

    def _claim(self, demand: Demand, thorough: bool) -> list[Run]:
        """Claim if there is a reason to, and decide when to look again."""
        claimer, began = self._claimer, self._monotonic()
        has_reason = self._woken or began >= self._look_at or claimer.has_work or demand.gathered
        if self._prefetch and not (has_reason or thorough):
            return []
        was_woken, self._woken, self._look_at = self._woken, False, 0.0
        pause, self._pause = self._pause, math.inf
        if thorough:
            runs = claimer.claim_thoroughly(demand)
        else:
            runs = claimer.claim(demand, busy=demand.free < self._pool.size)
        if claimer.was_told and was_woken:  # it has looked only where the notices said
            self._woken = True
        if runs and not claimer.was_told:  # where jobs came unannounced, more are likely
            pause = self._tunings.first_pause
        if pause < LAST_PAUSE:
            self._pause = min(self._pause, 4 * pause)
        now = self._monotonic()
        self._look_at = min(now + pause, max(claimer.next_look(), now + SHORTEST_WAIT))
        if runs and self._prefetch:
            self._prefetch.claimed(len(runs), now - began)
        return runs

    def _end_chunks_waits(self, demand: Demand, runs: list[Run], thorough: bool) -> None:
        """A chunk starts unfilled once its limit is full, or it is due and no more jobs come."""
        claimer, now = self._claimer, time.monotonic()
        # With no free thread, a claim stops short of the jobs that a chunk could still have.
        has_looked = bool(demand.free or (demand.tasks and not claimer.waits_for_a_thread))
        hurries = thorough and self._pool.busy < self._pool.size
        filling = {(run.lane.queue, run.binding.kind) for run in runs}
        self._chunks.end_waits(
            lambda key, due: (
                claimer.is_at_its_limit(*key)
                or (has_looked and key not in filling and (hurries or due <= now))
            )
        )

    def _next_wait(self, *, asked: bool) -> float:
        waits = [self._settings.poll]
        if self._chunks:
            waits.append(max(self._chunks.next_due - time.monotonic(), WATCH_EVERY))
        if asked:
            waits.append(0 if self._woken else self._look_at - self._monotonic())
        if self._pool.waiting or (not asked and self._completer.backlog):
            waits.append(WATCH_EVERY)
        if self._trials.suspects:
            waits.append(self._trials.next_step)
        return min(waits)

    def _demand(self) -> Demand:
        pool, jobs_that_fit = self._pool, self._tunings.claim_bytes // self._claimer.bytes_per_job
        ahead = min(self._ahead(), jobs_that_fit)
        leaving = min(self._prefetch.during_a_claim, ahead) if self._prefetch else 0
        # It claims again when half are left, besides those that will start during that claim.
        pool.set_low_water(low_water := ahead // 2 + leaving)
        busy, waiting = pool.busy, pool.waiting
        free = max(0, pool.size - busy)
        runs_low = waiting <= low_water and not self._claimer.waits_for_a_thread
        # It claims no more while a few claims' worth of results wait to be stored.
        most_unstored = min(3 * self._tunings.most_ahead, pool.size + 4 * jobs_that_fit)
        backed_up = self._completer.backlog > most_unstored
        wanted = pool.size + ahead - busy + min(waiting, leaving)
        # A chunk that is ready gets the next free thread, so nothing may be lined up before it.
        may_claim = (free or runs_low) and not backed_up and not self._ready_chunk()
        tasks = max(0, wanted) if may_claim else 0
        return Demand(tasks, free, self._caps_left(), self._chunks.gathered())

    def _ahead(self) -> int:
        """In a fleet, new jobs are left to the others until this worker's threads free up."""
        if self._peers.takes_turns:
            finished, _ = self._pool.work_done()
            if not self._claimer.knows_of_jobs:
                self._finished_when_idle = finished
            if finished == self._finished_when_idle:
                return 0
        return self._prefetch.ahead(self._pool.size) if self._prefetch else 0

    def _caps_left(self) -> dict[str, int]:
        caps = self._settings.queues.max_threads
        return {queue: max(0, cap - self._pool.tasks_in(queue)) for queue, cap in caps.items()}

    def _accept(self, runs: list[Run]) -> None:
        self._claimed += len(runs)
        tasks = []
        for run in runs:
            # A trial would keep the job waiting, and a crash during that wait would end it.
            if run.row.crashes >= SUSPECT_AFTER and not run.binding.route.at_most_once:
                self._trials.suspects.append(run)
            elif run.binding.route.chunking:
                self._chunks.add(run)
            else:
                tasks.append(run)
        self._submit(tasks)

    def _submit(self, tasks: Sequence[Task]) -> None:
        if self.quiet:  # it fell quiet during the claim
            self._give_back(tasks)
        elif tasks:
            self._batches.append((time.monotonic(), len(tasks)))
            self._pool.submit(tasks)

    def _ready_chunk(self) -> tuple[str, str] | None:
        if not self._chunks:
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
        with suppress(DatabaseError):  # no job depends on it, and a stop must not wait for it
            self._claimer.save_turns()
        self.has_let_go = True
        self._trials.step()

    def _give_back_if_stale(self) -> None:
        """Jobs that were claimed ahead are stale if slow ones have taken every thread."""
        pool, batches = self._pool, self._batches
        while batches and sum(size for _, size in batches) - batches[0][1] >= pool.waiting:
            batches.popleft()
        stale = batches and time.monotonic() - batches[0][0] > self._tunings.stale_after
        if stale and len(running := pool.running()) >= pool.size:
            batches.clear()
            # If a job has just started, the running ones are not slow: it only claimed too many.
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
            self._claimer.take_back([run for task in tasks for run in runs_of(task)])
        finally:
            for task in tasks:
                self._pool.give_back(task)
