"""Turns the pool's demand into claimed jobs: look, line up, plan, claim."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, repeat
from operator import attrgetter, itemgetter

from pgqueue.events import QueueEmpty, QueuePaused, QueueResumed
from pgqueue.model.rules import Rules
from pgqueue.model.states import JobState
from pgqueue.model.work import ClaimedRow, Notice, Outcome, Take, Token
from pgqueue.mux.routes import Route
from pgqueue.mux.run import Claim, Run
from pgqueue.store import Store
from pgqueue.worker.claiming.aside import Aside
from pgqueue.worker.claiming.backlog import Backlog
from pgqueue.worker.claiming.kinds import Kinds
from pgqueue.worker.claiming.lanes import Lane, Track
from pgqueue.worker.claiming.limits import Limits
from pgqueue.worker.claiming.merging import merge_kinds
from pgqueue.worker.claiming.plan import Demand, Offer, Plan, Room, plan
from pgqueue.worker.claiming.prefetch import HORIZON, MAX_AHEAD
from pgqueue.worker.claiming.rates import Lag, Permit
from pgqueue.worker.claiming.turns import Turns
from pgqueue.worker.heartbeat import Heartbeat
from pgqueue.worker.pool import Pool
from pgqueue.worker.settings import Settings
from pgqueue.worker.subscribers import Subscribers

#: Bytes of args in one claim. It bounds a worker's memory, and the time for which a claim locks.
MAX_BYTES = 8 * 2**20
#: Seconds for which a claim whose reply was lost might still commit: longer than any timeout.
DOUBT_FOR = 300.0
#: Notices that wait to be read. Older ones are dropped, and a survey finds their jobs.
MAX_NOTICES = 1_000

_take_of, _kind_of = itemgetter(2), itemgetter(-1)  # of a claimed row


class Claimer:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        routes: Mapping[str | None, Route],
        pool: Pool,
        heartbeat: Heartbeat,
        subscribers: Subscribers,
        threads: int,
    ) -> None:
        self._store, self._settings = store, settings
        self._heartbeat, self._subscribers = heartbeat, subscribers
        self.rules = Rules()
        self._kinds = Kinds(routes, pool, self.rules)
        self._turns, self._lag = Turns(exact=threads == 1), Lag()
        self._notices: deque[Notice] = deque(maxlen=MAX_NOTICES)
        self._ended: deque[Run] = deque()
        self._paused: set[str] = set()
        self._active: set[str] = set()
        self._claims = 0
        self._doubtful: dict[Token, float] = {}
        #: Whether the next job is one that needs a free thread.
        self.waits_for_a_thread = False
        #: Whether a limit had less room than was wanted, when limits were last read.
        self.short_of_room = False
        self.bytes_per_job = 1
        self._start_afresh()

    @property
    def knows_of_jobs(self) -> bool:
        return any(self._open_tracks(time.monotonic()))

    @property
    def held_by_limits(self) -> bool:
        """Whether it knows of jobs under a limit. After an empty claim, the limit holds them."""
        return any(
            track.may_have_jobs or any(not self._held(track, group) for _, group in track.aside)
            for track in self._backlog.every_track()
            if track.scopes
        )

    def next_look(self) -> float:
        """Seconds until a held job may be free, or a long survey should go on."""
        now = time.monotonic()
        moments = (self._aside.next_wake, self._limits.next_room(now), self._backlog.next_survey)
        return min(*moments, self._monotonic(self._backlog.hidden_until)) - now

    def hear(self, notice: Notice) -> bool:
        """From any thread. Returns whether the notice concerns this worker."""
        queue = notice.queue
        if queue is not None and (queue not in self._settings.queues or queue in self._paused):
            return False
        self._notices.append(notice)
        return True

    def hear_of_ended(self, limited: Iterable[Run]) -> None:
        """From any thread: these jobs no longer take up their limits."""
        self._ended.extend(limited)

    def follow_rules(self, version: int | None = None) -> bool:
        """Catch up with the rules, unless they are at this version. Returns whether they moved."""
        if version == self.rules.version:
            return False
        before = self.rules.version
        groups = self._store.update_rules(self.rules)
        if groups is None:
            self._start_afresh()
        for group in groups or ():
            self._aside.bring_back(group)
        return self.rules.version != before

    def claim_thoroughly(self, demand: Demand) -> list[Run]:
        """As ``claim``, but none means that there are none, or else ``held_by_limits``."""
        self.follow_rules()
        if self.held_by_limits and (
            (runs := self.claim(demand, busy=False)) or self.held_by_limits
        ):
            return runs
        self._notices.clear()
        self._start_afresh()
        return self.claim(demand, busy=False)

    def claim(self, demand: Demand, *, busy: bool) -> list[Run]:
        """Claim jobs, in running order. ``busy`` means that others are running or waiting."""
        hold_has_ended = self._backlog.hidden_until <= self._heartbeat.database_now()
        if hold_has_ended or self._queues is not self._settings.queues:
            self._start_afresh()
        self._free_room()
        was_idle, vague = not self.knows_of_jobs, False
        while self._notices:
            self._backlog.hear(notice := self._notices.popleft())
            vague |= notice.lane is None
        # An idle worker that is told where a job is goes straight there.
        told = was_idle and not vague and self.knows_of_jobs
        self.waits_for_a_thread = False
        for _ in self._backlog.looks(skip_survey=told, busy=busy and not vague):
            if (runs := self._claim_known(demand)) is None:  # the rules have changed
                return self.claim(demand, busy=False)
            if runs or self.waits_for_a_thread:
                return runs
        return []

    def pace_changed(self) -> None:
        """A kind has turned out to be slow, so it must no longer be mixed with the others."""
        self._backlog.survey_soon()

    def take_back_starts(self, unstarted: Iterable[Run]) -> None:
        """These jobs are being given back, so they use none of their rates."""
        lanes: dict[Permit, list[Lane]] = defaultdict(list)
        for run in unstarted:
            if isinstance(run.claim.permit, Permit) and isinstance(run.lane, Lane):
                lanes[run.claim.permit].append(run.lane)
        for permit, unused in lanes.items():
            permit.take_back(unused)

    def report_empty_queues(self) -> None:
        for queue in sorted(self._active):
            tracks = self._backlog.tracks.get(queue, {}).values()
            if not any(track.may_have_jobs or track.aside for track in tracks):
                self._active.remove(queue)
                if queue not in self._paused:
                    self._subscribers.emit(QueueEmpty(queue))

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

    def _start_afresh(self) -> None:
        """Forget all that was read of the jobs. Whose turn it is stays known."""
        self._queues, now = self._settings.queues, self._heartbeat.database_now
        self._kinds.rules_changed()
        self._backlog = Backlog(self._store, self._kinds, self._queues, now)
        self._limits, self._aside = Limits(self._kinds), Aside()
        paused = self.rules.paused_queues(now())
        for queue in sorted(filter(self._queues.__contains__, paused ^ self._paused)):
            self._subscribers.emit((QueuePaused if queue in paused else QueueResumed)(queue))
        self._paused = paused

    def _free_room(self) -> None:
        ended = [self._ended.popleft() for _ in range(len(self._ended))]
        groups: dict[tuple[str, str, bool], set[str]] = defaultdict(set)
        for run in ended:
            unstarted = bool(run.outcome and not run.outcome.started)
            groups[run.lane.queue, run.binding.kind, unstarted].add(run.lane.group)
        for (queue, kind, unstarted), freed in groups.items():
            for group in freed if self._limits.freed(queue, kind, unstarted=unstarted) else ():
                self._aside.bring_back(group)
        self._aside.wake(time.monotonic())

    def _claim_known(self, demand: Demand) -> list[Run] | None:
        """Claim from the lanes that are known. Each try that fails rules some of them out."""
        now, reach = time.monotonic(), demand
        may_run = self._may_run if self.rules.holds_groups else None
        while self._heartbeat.term.valid_until > time.monotonic():
            offers = self._turns.offers(self._open_tracks(now), self._queues, reach, may_run)
            if not offers:
                break
            for lane in merge_kinds(offers, demand.tasks, self._peek):
                self._backlog.empty(lane)
            runs = self._take(offers, demand)
            if runs is None or runs or self.waits_for_a_thread:
                return runs
            # Many groups in a row may have no room, so read further each time.
            reach = reach._replace(tasks=min(2 * reach.tasks, max(MAX_AHEAD, demand.tasks)))
        return []

    def _open_tracks(self, now: float) -> Iterator[tuple[str, list[Track]]]:
        for queue, tracks in self._backlog.tracks.items():
            if open_ones := [track for track in tracks.values() if self._is_open(track, now)]:
                yield queue, open_ones

    def _is_open(self, track: Track, now: float) -> bool:
        return track.may_have_jobs and self._limits.full_until(track) <= now

    def _may_run(self, lane: Lane) -> bool:
        if until := self._held(lane.track, lane.key[1]):
            self._aside.put(lane, self._monotonic(until))
        return not until

    def _held(self, track: Track, group: str) -> float:
        """Until when, by the database's clock, an operator or a handler holds this group back."""
        until = self.rules.held_until(track.queue, track.kind, group)
        return until if until and until > self._heartbeat.database_now() else 0

    def _monotonic(self, database_time: float) -> float:
        return database_time / 1e6 - self._heartbeat.clock_offset

    def _peek(self, wanted: list[tuple[Lane, int]]) -> list[tuple[int, int, int]]:
        return self._store.peek(_takes(wanted), self._backlog.mixed_kinds)

    def _take(self, offers: list[Offer], demand: Demand) -> list[Run] | None:
        self._claims += 1
        term, kinds = self._heartbeat.term, self._backlog.mixed_kinds
        claim = Claim(term, Token(term.worker, self._claims), self._heartbeat.clock_offset)
        try:
            if limited := self._limited_lanes(offers):
                chosen, rows = self._take_limited(claim, limited, offers, demand)
            else:
                chosen = plan(offers, demand, Room())
                takes = _takes(chosen.jobs.items())
                rows = self._store.claim(claim.token, self.rules.version, takes, kinds, MAX_BYTES)
        except BaseException:
            self._doubtful[claim.token] = time.monotonic()
            raise
        self.waits_for_a_thread = chosen.waits_for_a_thread
        if chosen.jobs and not rows and self.follow_rules():
            return None
        return self._hand_out(claim, chosen, rows)

    def _limited_lanes(self, offers: list[Offer]) -> set[Lane]:
        tracks = (t for offer in offers for t in self._backlog.tracks[offer.queue].values())
        if not any(track.scopes for track in tracks):
            return set()
        turns = (turn for offer in offers for level in offer.levels for turn in level.turns)
        lanes = chain.from_iterable([turn] if isinstance(turn, Lane) else turn for turn in turns)
        return {lane for lane in lanes if lane and lane.track.scopes}

    def _take_limited(
        self, claim: Claim, limited: set[Lane], offers: list[Offer], demand: Demand
    ) -> tuple[Plan, list[ClaimedRow]]:
        with self._store.limited_claim() as locked:
            reading = self._limits.read(locked, limited)
            self.short_of_room = any(left <= demand.tasks for left in reading.room.left.values())
            for lane, until in reading.held.items():
                self._aside.put(lane, until)
            chosen = plan(offers, demand, reading.room)
            takes, kinds = _takes(chosen.jobs.items()), self._backlog.mixed_kinds
            rows = locked.claim(claim.token, self.rules.version, takes, kinds, MAX_BYTES)
            lanes = list(chosen.jobs)
            permit = Permit(self._store, self._lag, reading, self._heartbeat.database_now())
            waits = 2 * HORIZON if len(chosen.order) > demand.free else 0
            if permit.record(locked, map(lanes.__getitem__, map(_take_of, rows)), waits):
                claim.permit = permit
        return chosen, rows

    def _hand_out(self, claim: Claim, chosen: Plan, rows: list[ClaimedRow]) -> list[Run]:
        """Make runs of the rows, in the plan's order, and move each lane past them."""
        rows.sort()
        lanes = list(chosen.jobs)
        lane_of_row = list(map(lanes.__getitem__, map(_take_of, rows)))
        places = list(zip(map(_queue_of, lane_of_row), map(_kind_of, rows), strict=True))
        bindings = {place: self._kinds.bind(*place) for place in set(places)}
        runs = list(map(Run, rows, lane_of_row, map(bindings.__getitem__, places), repeat(claim)))

        size = sum([len(run.encoded_args) + len(run.encoded_meta or "") for run in runs])
        self.bytes_per_job = size // len(runs) + 1 if runs else self.bytes_per_job
        claimed, last = Counter(lane_of_row), dict(zip(lane_of_row, runs, strict=True))
        for lane, asked in chosen.jobs.items():
            if got := claimed.get(lane, 0):
                lane.position, lane.size = (last[lane].run_at, last[lane].id + 1), lane.size - got
            if lane.size <= 0 or (got < asked and size < MAX_BYTES):
                self._backlog.empty(lane)
        for queue in self._turns.end(chosen, claimed, self._queues):
            self._backlog.served(queue)
            self._active.add(queue)
        return runs if len(lanes) == 1 else _in_order(runs, chosen.order)


_queue_of = attrgetter("track.queue")


def _takes(wanted: Iterable[tuple[Lane, int]]) -> list[Take]:
    return [
        (lane.track.queue, lane.track.kind or "", *lane.key, *lane.position, n)
        for lane, n in wanted
    ]


def _in_order(runs: list[Run], order: list[Lane]) -> list[Run]:
    """Give each slot the earliest job left of its lane. A chunk's other jobs come last."""
    of_lane: dict[object, list[Run]] = defaultdict(list)
    for run in reversed(runs):
        of_lane[run.lane].append(run)
    ordered = [left.pop() for left in map(of_lane.__getitem__, order) if left]
    return ordered + [run for left in of_lane.values() for run in reversed(left)]
