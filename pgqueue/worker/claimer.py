"""Turns the pool's demand into claimed jobs."""

import logging
import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from itertools import repeat
from operator import itemgetter

from pgqueue.events import QueueEmpty, QueuePaused, QueueResumed
from pgqueue.model.rules import Rules, Scope
from pgqueue.model.states import JobState
from pgqueue.model.work import ClaimedRow, LaneKey, Notice, Outcome, Take, Token
from pgqueue.mux.routes import Route
from pgqueue.mux.run import Binding, Claim, Run
from pgqueue.store import Store
from pgqueue.worker.heartbeat import Heartbeat
from pgqueue.worker.lanes import Lane, Lanes
from pgqueue.worker.limits import AHEAD_LAG, Allowances, Limits, Resting
from pgqueue.worker.merging import Merger
from pgqueue.worker.ordering import in_running_order
from pgqueue.worker.planner import Demand, Plan, Planner
from pgqueue.worker.pool import Pool
from pgqueue.worker.settings import Settings
from pgqueue.worker.subscribers import Subscribers

logger = logging.getLogger("pgqueue")

MAX_BYTES = 8 * 2**20
DOUBT_FOR = 300.0  # how long after its reply was lost a claim might still commit


class Claimer:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        routes: Mapping[str | None, Route],
        pool: Pool,
        heartbeat: Heartbeat,
        subscribers: Subscribers,
    ) -> None:
        self._store, self._settings, self._routes = store, settings, routes
        self._pool, self._heartbeat, self._subscribers = pool, heartbeat, subscribers
        self._queues = settings.queues
        self._lanes = Lanes(store, self._handling_of)
        self._merger = Merger(store, self._emptied)
        self._planner = Planner(self._lanes, self._merger)
        self._aliases = {
            alias: route.kind for alias, route in routes.items() if alias and route.kind
        }
        self._unhandled: set[str] = set()
        self._active: set[str] = set()
        self._claims = 0
        self._doubtful: dict[Token, float] = {}
        self.rules = Rules()
        self.notices: deque[Notice] = deque(maxlen=1_000)
        self.limits = Limits(store, {}, {})
        #: Whether a limit held any job back from the last plan.
        self.held = False
        #: Whether the next job is one that needs a free thread.
        self.waits_for_a_thread = False
        self.resting = Resting()
        self.bytes_per_job = 1

    @property
    def knows_of_jobs(self) -> bool:
        return bool(self._lanes)

    def follow_rules(self, version: int | None = None) -> bool:
        """Read the rules, unless they are at this version. Returns whether they had changed."""
        if version == self.rules.version or (rules := self._store.rules()) == self.rules:
            return False
        old, self.rules = self.rules, rules
        routes = self._routes.values()
        in_code = {Scope("kind", r.kind): r.limit for r in routes if r.kind and r.limit}
        self.limits = Limits(self._store, {**in_code, **rules.limits}, self._aliases)
        self.resting = Resting()
        self._lanes.clear()
        for queue in sorted(old.paused ^ rules.paused):
            if queue in self._queues:
                self._subscribers.emit(
                    (QueuePaused if queue in rules.paused else QueueResumed)(queue)
                )
        return True

    def claim(self, demand: Demand, *, thorough: bool = False) -> list[Run]:
        """Claim jobs, in running order. With ``thorough``, none means that there are none."""
        self._look(thorough=thorough, busy=demand.busy)
        while self._heartbeat.term.valid_until > time.monotonic():
            if (plan := self._plan(demand)).jobs:
                if jobs := self._take(plan):
                    return jobs
                if self.follow_rules():
                    self._look(thorough=True)
            elif thorough and self._unseen():
                self._look(thorough=True)
            elif not self._merger.learned:
                break
        return []

    def report_empty_queues(self) -> None:
        if emptied := self._active - self._lanes.queues.keys():
            emptied -= {key.queue for key in self.resting.lanes}
        for queue in sorted(emptied - self.rules.paused):
            self._subscribers.emit(QueueEmpty(queue))
        self._active -= emptied

    def give_back_strays(self, *, everything: bool = False) -> None:
        """Free jobs in this worker's name but not in its hands: a claim's reply was lost."""
        if not self._doubtful and not everything:
            return
        doubtful, worker = self._doubtful.copy(), self._heartbeat.term.worker
        strays = [
            Outcome(job.id, job.token, JobState.AVAILABLE, refund=True, started=False, crashes=None)
            for job in self._store.running()
            if job.token in doubtful or (everything and job.token.worker == worker)
        ]
        if strays:
            self._store.finish(strays)
        for token, since in doubtful.items():
            if time.monotonic() > since + DOUBT_FOR:
                self._doubtful.pop(token, None)

    def _plan(self, demand: Demand) -> Plan:
        limits = self.limits
        if limits.is_stale or (self.held and not limits.is_recent):
            limits.forget()
        old_reading, allowances = limits.is_read, Allowances(limits)
        plan = self._planner.plan(demand, self._queues, allowances)
        self.held, self.waits_for_a_thread = bool(allowances.holding), plan.blocked
        if not old_reading:
            limits.reached(allowances.holding)
            if allowances.spent:
                self.resting.add(allowances.spent, limits.next_expiry or 0)
                self._lanes.drop(allowances.spent)
        elif self.held and not (plan.jobs and limits.is_recent):  # there may be more room by now
            limits.forget()
            return self._plan(demand)
        return plan

    def _unseen(self) -> bool:
        return self._lanes.partial and not self._lanes

    def _look(self, *, thorough: bool, busy: bool = False) -> None:
        if self._queues is not self._settings.queues:
            self._queues = self._settings.queues
            self._lanes.clear()
        for key in self.resting.wake():
            self._lanes.hear(Notice(key))
        was_idle, vague = not self._lanes, False
        while self.notices:
            self._lanes.hear(notice := self.notices.popleft())
            vague |= notice.lane is None
        # An idle worker that is told where the job is goes straight there.
        if thorough or vague or not (was_idle and self._lanes):
            self._lanes.refresh(self._queues.names, force=thorough, busy=busy and not vague)

    def _handling_of(self, key: LaneKey) -> Binding | None:
        queue, _, _, kind = key
        if queue not in self._queues or queue in self.rules.paused or key in self.resting.lanes:
            return None
        if (name := kind if kind in self._routes else None) in self._routes:
            limited, keep = bool(self.limits.buckets(key)), self.rules.keeps_completed(queue)
            return self._pool.bind(kind, self._routes[name], limited=limited, keep=keep)
        if self._routes and key.kind not in self._unhandled and len(self._unhandled) < 1_000:
            self._unhandled.add(key.kind)
            logger.warning(
                "No handler here for %r, so its jobs wait for a worker with one", key.kind
            )
        return None

    def _emptied(self, lane: Lane) -> None:
        self._lanes.empty(lane, self._heartbeat.database_now())

    def _take(self, plan: Plan) -> list[Run]:
        self._claims += 1
        term = self._heartbeat.term
        token = Token(term.worker, self._claims)
        takes = [Take(lane.key, lane.position, jobs) for lane, jobs in plan.jobs.items()]
        gates = self.limits.gates(takes, ahead=plan.limited_ahead)
        try:
            rows = self._store.claim(token, self.rules.version, takes, gates, MAX_BYTES)
        except BaseException:
            self._doubtful[token] = time.monotonic()
            raise
        if rows is None:  # another worker was quicker at a limit, so plan again
            self.limits.forget()
            return []
        rows.sort()
        indexes = list(map(itemgetter(2), rows))
        self._record(plan.jobs, rows, indexes)
        start_by = time.monotonic() + AHEAD_LAG if plan.limited_ahead else math.inf
        claim = Claim(
            term, token, self._heartbeat.clock_offset, lambda: time.monotonic() <= start_by
        )
        keys = map([lane.key for lane in plan.jobs].__getitem__, indexes)
        handlings = map([lane.handling for lane in plan.jobs].__getitem__, indexes)
        return in_running_order(
            list(map(Run, rows, keys, handlings, repeat(claim))), plan, self._queues
        )

    def _record(self, plan: dict[Lane, int], rows: list[ClaimedRow], indexes: list[int]) -> None:
        """Learn from what a claim brought: ``indexes`` has the place in the plan of each row."""
        size = sum([len(row[5]) + len(row[9] or "") for row in rows])
        self.bytes_per_job = size // len(rows) + 1 if rows else self.bytes_per_job
        counts, last = Counter(indexes), dict(zip(indexes, rows, strict=True))
        claimed: dict[str, int] = defaultdict(int)
        for index, (lane, asked) in enumerate(plan.items()):
            if got := counts.get(index, 0):
                self._lanes.advance(lane, last[index], got)
                claimed[lane.key.queue] += got
            if lane.size <= 0 or (got < asked and size < MAX_BYTES):
                self._emptied(lane)
        self._planner.charge(claimed, self._queues)
        self._active.update(claimed)
