"""Whose turn it is: lines up the front of each queue for a plan, and remembers who was served."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from operator import attrgetter

from pgqueue.model.rules import Scope
from pgqueue.worker.claiming.lanes import Key, Lane, Track
from pgqueue.worker.claiming.plan import Demand, Level, Offer, Plan, Room, Turn
from pgqueue.worker.settings import Queues

#: Queues that are compared for each claim. Beyond as many, they simply go round.
COMPARED_QUEUES = 200
#: Priorities of one queue whose round is remembered. One that is forgotten starts a new round.
REMEMBERED_ROUNDS = 64
#: Queues whose rounds and debts are remembered, likewise.
REMEMBERED_QUEUES = 10_000
#: A large claim costs less if it takes a few jobs from each of this many groups, than one from each
#: of thousands. The few are at most ``LONGEST_TURN``, so that a round does not last much longer.
GROUPS_IN_A_CLAIM, LONGEST_TURN = 100, 4


class Turns:
    def __init__(self, *, exact: bool) -> None:
        """With ``exact``, a group's turn is always one job."""
        self._longest_turn = 1 if exact else LONGEST_TURN
        #: For each queue and priority, the group that was served last.
        self._last_served: dict[str, dict[int, str]] = {}
        #: Those that have changed since they were last stored for the workers that come after.
        self._unsaved: dict[tuple[str, int], str] = {}
        #: Jobs claimed from each queue, over its weight. The queue with the least is owed a turn.
        self._served: dict[str, float] = {}
        #: A queue saves up no turns while it is empty or held back: it counts as having had this.
        self._least_served = 0.0
        #: By queue and priority, the tracks whose missed turn the last offers went back to.
        self._gone_back: dict[tuple[str, int], Track] = {}
        #: The open tracks of the queues that the last offers compared.
        self._compared: dict[str, list[Track]] = {}
        #: The queues that saw another take the last room of a limit. They go first, once.
        self._outbid: dict[str, set[Hashable]] = {}

    @property
    def served_queues(self) -> Iterable[str]:
        """The one that was served last comes last."""
        return self._last_served

    def resume(self, places: Mapping[tuple[str, int], str]) -> None:
        """Go on from where earlier workers left each round."""
        for (queue, priority), group in places.items():
            self._move_on(queue, priority, group)
        self._unsaved.clear()

    def take_unsaved(self) -> dict[tuple[str, int], str]:
        unsaved, self._unsaved = self._unsaved, {}
        return unsaved

    def go_back(self, unstarted: Sequence[Lane]) -> None:
        """A job of each lane is given back, in running order. Those with no start keep a turn."""
        jobs = Counter(unstarted)
        for lane in reversed(jobs):
            if jobs[lane] >= lane.taken:
                # No name holds a control character, so this comes directly before the group.
                self._move_on(lane.queue, lane.priority, lane.group and f"{lane.group}\x01")

    def offers(
        self,
        fronts: Iterable[tuple[str, list[Track]]],
        queues: Queues,
        demand: Demand,
        may_run: Callable[[Lane], bool] | None,
    ) -> list[Offer]:
        """``fronts`` has each queue's open tracks, beginning with the queue served longest ago."""
        self._gone_back = {}
        uncapped = (front for front in fronts if demand.caps.get(front[0], 1))
        if queues.strict:
            ranked = sorted(uncapped, key=lambda front: queues.rank(front[0]))
            # Queues of one pattern share a rank. The one that was served longest ago goes first.
            offers = (self._offer(q, tracks, demand.tasks, may_run) for q, tracks in ranked)
            return list(_until_cut(islice(offers, demand.tasks), demand.caps))
        self._compared = dict(islice(uncapped, max(demand.tasks, COMPARED_QUEUES)))
        first = math.nextafter(self._least_served, -math.inf)
        served = {q: first if self._goes_first(q) else self._owed(q) for q in self._compared}
        ranked = sorted(self._compared.items(), key=lambda front: served[front[0]])[: demand.tasks]
        total = sum(queues.weight(queue) for queue, _ in ranked)
        return [
            self._offer(queue, tracks, math.ceil(demand.tasks * weight / total), may_run)._replace(
                served=served[queue], weight=weight
            )
            for queue, tracks in ranked
            for weight in [queues.weight(queue)]
        ]

    def pass_over(self, full: Iterable[Lane]) -> bool:
        """These lanes were offered, but their whole track has no room. Returns whether to go on.

        Other jobs move the round on meanwhile. The track goes back to its place when it has room,
        or else the group that follows those jobs would get all of it. If the offers went back for
        a track that is still full, they are not to be used.
        """
        # The highest priority of each track comes last, and so is kept.
        priorities = {lane.track: lane.priority for lane in sorted(full, key=attrgetter("key"))}
        for track, priority in priorities.items():
            if not track.missed_turn or track.missed_turn[0] != priority:
                last_served = self._last_served.get(track.queue, {})
                track.missed_turn = priority, last_served.get(priority, "")
        return priorities.keys().isdisjoint(self._gone_back.values())

    def share_room(self, plan: Plan, room: Room) -> None:
        """A kind's limit goes round its queues, or one that also has other jobs would never win."""
        for queue in {lane.queue for lane in plan.jobs} if self._outbid else ():
            if self._goes_first(queue) and any(room.left.get(s, 1) for s in self._outbid[queue]):
                del self._outbid[queue]
        if not room.buckets:
            return
        left = Counter(room.left)
        for lane, jobs in plan.jobs.items():
            for bucket in room.buckets.get(lane, ()):
                left[bucket] -= jobs
        used_up = {bucket for bucket in room.left if not left[bucket] and room.left[bucket]}
        winners = {lane.queue for lane in plan.jobs if lane in room.buckets}
        for queue in self._compared.keys() - winners if used_up else ():
            if missed := used_up.intersection(_scopes(self._compared[queue])):
                self._outbid[queue] = missed

    def end(self, plan: Plan, claimed: Mapping[Lane, int], queues: Queues) -> Iterable[str]:
        """End the turns of a plan, which brought so many jobs. Returns the queues that had one."""
        if len(self._served) > REMEMBERED_QUEUES:
            self._served.clear()
            self._last_served.clear()
            self._outbid.clear()
            self._unsaved.clear()
        jobs: dict[str, int] = defaultdict(int)
        by_last_slot = plan.jobs if len(plan.jobs) == 1 else dict.fromkeys(reversed(plan.order))
        last = {}
        for lane in reversed(list(by_last_slot)):
            jobs[lane.track.queue] += claimed.get(lane, 0)
            last[lane.track.queue, lane.key[0]] = lane.key[1]
        for (queue, priority), group in last.items():
            if track := self._gone_back.get((queue, priority)):
                track.missed_turn = None
            self._move_on(queue, priority, group)
        least = self._least_served
        for queue, count in jobs.items():
            weight = queues.weight(queue)
            served = self._served[queue] = self._owed(queue) + count / weight
            # No queue is owed more than one turn, or a big claim of quick jobs would be paid back
            # in as many slow ones.
            least = max(least, served - 1 / weight)
        self._least_served = least
        return jobs

    def _move_on(self, queue: str, priority: int, group: str) -> None:
        rounds = self._last_served[queue] = self._last_served.pop(queue, {})
        rounds.pop(priority, None)
        self._unsaved.pop((queue, priority), None)
        rounds[priority] = self._unsaved[queue, priority] = group
        if len(rounds) > REMEMBERED_ROUNDS:
            del rounds[oldest := next(iter(rounds))]
            self._unsaved.pop((queue, oldest), None)

    def _goes_first(self, queue: str) -> bool:
        """Whether it was outbid for a limit that may have room again."""
        missed = self._outbid.get(queue)
        return bool(missed and missed.intersection(_scopes(self._compared.get(queue, []))))

    def _owed(self, queue: str) -> float:
        return max(self._served.get(queue, 0), self._least_served)

    def _places(self, queue: str, tracks: list[Track]) -> Mapping[int, str]:
        """The group after which each priority's round goes on."""
        places = last_served = self._last_served.get(queue, {})
        for track in tracks:
            if track.missed_turn:
                priority, group = track.missed_turn
                if group == last_served.get(priority, ""):
                    track.missed_turn = None
                elif self._gone_back.setdefault((queue, priority), track) is track:
                    places = {**places, priority: group}
        return places

    def _offer(
        self, queue: str, tracks: list[Track], tasks: int, may_run: Callable[[Lane], bool] | None
    ) -> Offer:
        """Read the queue's lanes in turn, until they have enough jobs for so many tasks."""
        rounds = min(max(tasks // GROUPS_IN_A_CLAIM, 1), self._longest_turn)
        lanes = _in_turn(tracks, self._places(queue, tracks))
        levels: list[Level] = []
        priority, jobs, in_these_rounds = None, 0, 0
        for key, same_group in groupby(filter(may_run, lanes), attrgetter("key")):
            if key[0] != priority:
                if jobs >= tasks:
                    return Offer(queue, levels, whole=False)
                priority, in_these_rounds = key[0], jobs
                turns: list[Turn] = []
                levels.append(Level(turns))
            elif in_these_rounds >= tasks:
                return Offer(queue, [*levels[:-1], Level(turns, rounds)], whole=False)
            turn = list(same_group)
            size = turn[0].size if len(turn) == 1 else sum(lane.size for lane in turn)
            turns.append(turn[0] if len(turn) == 1 else turn)
            jobs += size
            in_these_rounds += size if size < rounds else rounds
        return Offer(queue, levels)


def _scopes(tracks: list[Track]) -> Iterator[Scope]:
    return (scope for track in tracks for scope in track.scopes)


def _until_cut(offers: Iterable[Offer], caps: Mapping[str, int]) -> Iterator[Offer]:
    """Under strict order, nothing gets past a queue that has more than it offers."""
    for offer in offers:
        yield offer
        if not offer.whole and offer.queue not in caps:
            return


def _in_turn(tracks: list[Track], last_served: Mapping[int, str]) -> Iterator[Lane]:
    if len(tracks) == 1:
        return tracks[0].in_turn(last_served)

    def place(lane: Lane) -> tuple[int, bool, Key]:
        priority, group = lane.key
        return priority, group < last_served.get(priority, ""), lane.key

    return heapq.merge(*(track.in_turn(last_served) for track in tracks), key=place, reverse=True)
