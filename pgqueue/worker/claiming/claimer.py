"""Turns the pool's demand into claimed jobs: look, line up, plan, claim."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import repeat
from operator import attrgetter

from pgqueue.model.work import ClaimedRow, Notice, Token
from pgqueue.runtime.failure_hooks import declare_hooks
from pgqueue.runtime.routes import Route
from pgqueue.runtime.run import Claim, Run
from pgqueue.store import Store, rules
from pgqueue.store.jobs.claim import claim_jobs, limited_claim, read_turns, save_turns
from pgqueue.worker.claiming.aside import Aside
from pgqueue.worker.claiming.backlog import Backlog
from pgqueue.worker.claiming.bindings import Bindings
from pgqueue.worker.claiming.in_doubt import DoubtfulClaims
from pgqueue.worker.claiming.lanes import Lane, Track
from pgqueue.worker.claiming.limits import Limits
from pgqueue.worker.claiming.merging import merge_kinds
from pgqueue.worker.claiming.plan import Demand, Plan, plan
from pgqueue.worker.claiming.prefetch import HORIZON
from pgqueue.worker.claiming.queue_events import QueueEvents
from pgqueue.worker.claiming.rates import Lag, Permit
from pgqueue.worker.claiming.turns import REMEMBERED_QUEUES, Turns
from pgqueue.worker.lease.heartbeat import Heartbeat
from pgqueue.worker.pool import ThreadPool
from pgqueue.worker.settings import Settings
from pgqueue.worker.subscribers import Subscribers

#: Notices that wait to be read. Older ones are dropped, and a survey finds their jobs.
MAX_NOTICES = 1_000
#: Seconds between saves of whose turn it is, and so how much of a round a crash can repeat.
SAVE_TURNS_EVERY = 2.0

_take_of, _kind_of = attrgetter("take"), attrgetter("kind")
_queue_of = attrgetter("track.queue")


class Claimer:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        routes: Callable[[], Mapping[str | None, Route]],
        pool: ThreadPool,
        heartbeat: Heartbeat,
        subscribers: Subscribers,
        threads: int,
    ) -> None:
        self._store, self._settings, self._heartbeat = store, settings, heartbeat
        self._events, self._doubtful = QueueEvents(subscribers), DoubtfulClaims(store)
        self._holds, self.rules = pool.holds, pool.holds.rules
        self._pool, self._latest_routes, self._routes = pool, routes, routes()
        self._bindings = Bindings(self._routes, pool, self.rules)
        self._turns, self._lag = Turns(exact=threads == 1), Lag()
        self._notices: deque[Notice] = deque(maxlen=MAX_NOTICES)
        self._ended: deque[Run] = deque()
        self._claims, self._monotonic = 0, settings.tunings.monotonic
        self._max_bytes = settings.tunings.claim_bytes
        self._looked_at, self._saved_at, self._gave_back = -math.inf, self._monotonic(), False
        #: Whether its last claim went straight to the lanes that notices named.
        self.was_told = False
        #: Whether the next job is one that needs a free thread.
        self.waits_for_a_thread = False
        #: Whether a limit had less room than was wanted, when limits were last read.
        self.short_of_room = False
        self.bytes_per_job = 1
        self._start_afresh()

    @property
    def knows_of_jobs(self) -> bool:
        return any(self._open_tracks())

    @property
    def has_work(self) -> bool:
        return bool(self._notices) or self.knows_of_jobs

    def is_at_its_limit(self, queue: str, kind: str) -> bool:
        return self._bindings.scopes(queue, kind) in self._limits.used_up

    @property
    def held_by_limits(self) -> bool:
        """Whether it knows of jobs under a limit. After an empty claim, the limit holds them."""
        return any(
            track.may_have_jobs or any(not self._held(track, group) for _, group in track.aside)
            for track in self._backlog.tracks_with_jobs()
            if track.scopes
        )

    def next_look(self) -> float:
        """When to poll, or sooner if a held job may be free or a long survey should go on."""
        hold_ends = self._heartbeat.clock.monotonic_at(self._hold_ends)
        poll = self._looked_at + self._settings.poll
        return min(self._aside.next_wake, self._backlog.next_survey, hold_ends, poll)

    def hear(self, notice: Notice) -> bool:
        """From any thread. Returns whether the notice concerns this worker."""
        queue, paused = notice.queue, self._events.paused
        if queue is not None and (queue not in self._settings.queues or queue in paused):
            return False
        self._notices.append(notice)
        return True

    def hear_of_ended(self, limited: Iterable[Run]) -> None:
        """From any thread: these jobs no longer take up their limits."""
        self._ended.extend(limited)

    def follow_rules(self, version: int | None = None) -> bool:
        """Catch up with the rules, unless they are at this version.

        Returns whether they have changed for any of this worker's queues.
        """
        before, holds = self.rules.version, self._holds
        adopted = bool(holds.asked)
        groups = holds.adopt(self._claims) if adopted else set()
        if version != before:
            changed = rules.update_rules(self._store, self.rules)
            queues = self._settings.queues
            if ours := {jobs.group for jobs in changed if not jobs.queue or jobs.queue in queues}:
                groups |= ours
                holds.check_claims_up_to(self._claims)
        if None in groups:
            self._start_afresh()
        elif groups:
            self._aside.bring_back(*(group or "" for group in groups))
        return adopted or bool(groups)

    def claim(self, demand: Demand, *, busy: bool) -> list[Run]:
        """Claim jobs, in running order. ``busy`` means that others are running or waiting."""
        if (routes := self._latest_routes()) is not self._routes:
            declare_hooks(self._store, routes)
            self._routes, self._bindings = routes, Bindings(routes, self._pool, self.rules)
            self._start_afresh()
        clock = self._heartbeat.clock
        # What is put aside waits by the monotonic clock, which knows nothing of a leap.
        hold_has_ended = self._hold_ends <= clock.now() or self._leaps_ahead != clock.leaps_ahead
        if hold_has_ended or self._queues is not self._settings.queues:
            self._start_afresh()
        self._free_room()
        was_idle, vague = not self.knows_of_jobs, self._read_notices()
        # An idle worker that is told where a job is goes straight there, unless a poll is overdue.
        now = self._monotonic()
        may_wait = now < self._looked_at + 2 * self._settings.poll
        self.was_told = told = was_idle and not vague and may_wait and self.knows_of_jobs
        if not told:
            self._looked_at = now
        self.waits_for_a_thread = False
        for _ in self._backlog.looks(skip_survey=told, busy=busy and not vague):
            if (runs := self._claim_known(demand)) or self.waits_for_a_thread:
                return runs
        return []

    def claim_thoroughly(self, demand: Demand) -> list[Run]:
        """As ``claim``, but it brings no job only if none is due, or if ``held_by_limits``."""
        self.follow_rules()
        if self.held_by_limits and (
            (runs := self.claim(demand, busy=False)) or self.held_by_limits
        ):
            return runs
        while True:
            self._notices.clear()
            self._start_afresh()
            if (runs := self.claim(demand, busy=False)) or not self.follow_rules():
                return runs

    def resume_turns(self) -> None:
        for (queue, priority), group in read_turns(self._store, REMEMBERED_QUEUES).items():
            if queue in self._queues:
                self._turns.move_on(queue, priority, group)
        self._turns.unsaved.clear()
        self._start_afresh()

    def save_turns(self, *, when_due: bool = False) -> None:
        """Store whose turn it is, if others still wait for theirs."""
        if when_due and self._monotonic() < self._saved_at + SAVE_TURNS_EVERY:
            return
        gave_back, self._gave_back = self._gave_back, False
        places, self._turns.unsaved, self._saved_at = self._turns.unsaved, {}, self._monotonic()
        # With one queue and no groups, nobody takes turns.
        is_shared = any(places.values()) or (places and len(self._backlog.tracks) > 1)
        others_wait = is_shared and (gave_back or any(self._backlog.tracks_with_jobs()))
        # A caller's transaction would keep the rows locked.
        if others_wait and self._store.conn is None:
            save_turns(self._store, places)

    def pace_changed(self) -> None:
        """A kind has turned out to be slow, so it must no longer be mixed with the others."""
        self._backlog.survey_soon()

    def take_back(self, unstarted: list[Run]) -> None:
        """These jobs are being given back, so they keep their turns and use none of their rates."""
        self._gave_back |= bool(unstarted)
        self._turns.go_back([run.lane for run in unstarted if isinstance(run.lane, Lane)])
        _take_back_starts(unstarted)

    def report_empty_queues(self) -> None:
        self._events.report_empty(self._backlog)

    def give_back_doubtful(self, *, everything: bool = False) -> None:
        self._doubtful.give_back(self._heartbeat.term.worker if everything else None)

    def _start_afresh(self) -> None:
        """Forget all that was read of the jobs. Whose turn it is stays known."""
        self._queues, clock = self._settings.queues, self._heartbeat.clock.now
        self._leaps_ahead = self._heartbeat.clock.leaps_ahead
        self._bindings.rules_changed()
        served = [*self._turns.last_served, *self._events.active]
        self._backlog = Backlog(self._store, self._bindings, self._settings, clock, served)
        self._aside = Aside()
        self._limits = Limits(self._bindings, self._aside, self._monotonic)
        now = clock()
        ends = (
            until
            for hold, until in self.rules.holds.get(None, {}).items()
            if until > now and (hold.queue is None or hold.queue in self._queues)
        )
        #: When, by the database's clock, the next hold on a whole queue or kind ends.
        self._hold_ends = min(ends, default=math.inf)
        self._events.report_pauses(self.rules.paused_queues(now), self._queues)

    def _read_notices(self) -> bool:
        """Returns whether any of them names no lane."""
        vague = False
        while self._notices:
            self._backlog.hear(notice := self._notices.popleft())
            if (lane := notice.lane) is None:
                vague = True
                self._limits.hear()
            elif scopes := self._bindings.scopes(lane.queue, lane.kind):
                self._limits.hear(scopes, lane.group)
        return vague

    def _free_room(self) -> None:
        if unused := self._holds.unused_starts:
            _take_back_starts([unused.popleft() for _ in range(len(unused))])
        if ended := self._ended:
            self._limits.free([ended.popleft() for _ in range(len(ended))])
        self._aside.wake(self._monotonic())

    def _claim_known(self, demand: Demand) -> list[Run]:
        """Claim from the lanes that are known. Each try that fails rules some of them out."""
        may_run, reach = self._may_run if self.rules.holds_groups else None, 0
        while self._heartbeat.term.valid_until > self._monotonic():
            turns = self._turns.line(self._open_tracks(), self._queues, demand, may_run)
            if not turns:
                break
            line = merge_kinds(turns, self._backlog.peek)
            limited = {lane for lane in set(line) if lane.track.scopes}
            if limited and reach:
                # Many groups in a row may have no room, so read that of more each time.
                turns = self._turns.line(
                    self._open_tracks(), self._queues, Demand(reach, 0), may_run
                )
                limited.update(lane for turn in turns for lane in turn if lane.track.scopes)
            if (runs := self._take(line, limited, demand)) or self.waits_for_a_thread:
                return runs
            reach = min(2 * (reach or demand.tasks), self._settings.tunings.most_ahead)
        return []

    def _open_tracks(self) -> Iterator[tuple[str, list[Track]]]:
        full = self._aside.full
        for queue, tracks in self._backlog.tracks.items():
            if found := [t for t in tracks.values() if t.may_have_jobs and t.scopes not in full]:
                yield queue, found

    def _may_run(self, lane: Lane) -> bool:
        if until := self._held(lane.track, lane.key[1]):
            self._aside.put(lane, self._heartbeat.clock.monotonic_at(until))
        return not until

    def _held(self, track: Track, group: str) -> float:
        """Until when, by the database's clock, an operator or a handler holds this group back."""
        until = self._bindings.held_until(track.queue, track.kind, group)
        return until if until and until > self._heartbeat.clock.now() else 0

    def _take(self, line: list[Lane], limited: set[Lane], demand: Demand) -> list[Run]:
        self._claims += 1
        term = self._heartbeat.term
        claim = Claim(term, Token(term.worker, self._claims), self._heartbeat.clock.most_offset)
        try:
            if not limited:
                chosen = plan(line, demand, {}, {})
                rows, lanes = self._run(partial(claim_jobs, self._store), claim, chosen)
                return self._hand_out(claim, chosen, rows, lanes)
            with limited_claim(self._store, term.worker) as locked:
                room = self._limits.read(locked, limited)
                self.short_of_room = any(left <= demand.tasks for left in room.left.values())
                chosen = plan(line, demand, room.buckets, room.left)
                rows, lanes = self._run(locked.claim, claim, chosen)
                self._limits.record(locked, room, chosen.jobs, lanes)
                if room.rates and room.rates.keys() & room.count(lanes):
                    permit = Permit(self._store, self._lag, room, self._heartbeat.clock.now())
                    waits = 2 * HORIZON if len(chosen.order) > demand.free else 0
                    permit.record(locked, lanes, waits)
                    claim.permit = permit
            runs = self._hand_out(claim, chosen, rows, lanes)
            passed_over = {lane.track.scopes for lane in chosen.passed_over}
            self._turns.passed_over |= passed_over & self._limits.used_up
            return runs
        except BaseException:
            self._doubtful.add(claim.token)
            raise

    def _run(
        self, run: Callable[..., list[ClaimedRow]], claim: Claim, chosen: Plan
    ) -> tuple[list[ClaimedRow], list[Lane]]:
        """Run the statement that claims. Returns its rows, earliest first, and the lane of each."""
        self.waits_for_a_thread, lanes = chosen.waits_for_a_thread, list(chosen.jobs)
        takes, kinds = list(map(Lane.take, lanes, chosen.jobs.values())), self._backlog.mixed_kinds
        attempts = self._bindings.attempts(takes, kinds)
        rows = sorted(run(claim.token, self.rules.version, takes, kinds, self._max_bytes, attempts))
        return rows, list(map(lanes.__getitem__, map(_take_of, rows)))

    def _hand_out(
        self, claim: Claim, chosen: Plan, rows: list[ClaimedRow], lanes: list[Lane]
    ) -> list[Run]:
        """Make runs of the rows, in the plan's order, and move each lane past them."""
        places = list(zip(map(_queue_of, lanes), map(_kind_of, rows), strict=True))
        bindings = {place: self._bindings.bind(*place) for place in set(places)}
        runs = list(map(Run, rows, lanes, map(bindings.__getitem__, places), repeat(claim)))

        size = sum([len(run.encoded_args) + len(run.row.meta or "") for run in runs])
        claimed, last = Counter(lanes), dict(zip(lanes, rows, strict=True))
        for lane, asked in chosen.jobs.items():
            if got := claimed.get(lane, 0):
                lane.position = last[lane].run_at, last[lane].id + 1
                lane.size, lane.taken = lane.size - got, got
            if lane.size <= 0 or (got < asked and size < self._max_bytes):
                self._backlog.empty(lane)
        if not runs:
            return runs
        if len(claimed) > 1:
            runs = _in_order(runs, chosen.order)
            by_last_turn = reversed(dict.fromkeys(reversed(chosen.order)))
            claimed = Counter({lane: claimed[lane] for lane in by_last_turn if lane in claimed})
        for queue in self._turns.end(claimed, self._queues):
            self._backlog.served(queue)
            self._events.active.add(queue)
        self.bytes_per_job = size // len(runs) + 1
        return runs


def _take_back_starts(unstarted: Iterable[Run]) -> None:
    lanes: dict[Permit, list[Lane]] = defaultdict(list)
    for run in unstarted:
        if isinstance(run.claim.permit, Permit) and isinstance(run.lane, Lane):
            lanes[run.claim.permit].append(run.lane)
    for permit, unused in lanes.items():
        permit.take_back(unused)


def _in_order(runs: list[Run], order: list[Lane]) -> list[Run]:
    """Give each task the earliest job left of its lane. A chunk's other jobs come last."""
    of_lane: dict[object, list[Run]] = defaultdict(list)
    for run in reversed(runs):
        of_lane[run.lane].append(run)
    ordered = [left.pop() for left in map(of_lane.__getitem__, order) if left]
    return ordered + [run for left in of_lane.values() for run in reversed(left)]
