"""Whose turn it is: puts the jobs that are next in one line, and remembers who was served.

Queues share by weight, or go in order. Within a queue the highest priority goes first, and its
groups take turns. The line is lazy, so only the lanes that it reaches are read.

Other jobs move the turns on while a limit is full, so its room would always go to whoever follows
them. Jobs that were passed over for it therefore go first in the next line that has them: the queue
that has gone longest without such a job, and there the group after the last that had one.
"""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, groupby, islice, repeat
from operator import attrgetter, itemgetter

from pgqueue.model.batches import batches
from pgqueue.worker.claiming.lanes import MANY, Key, Lane, Scopes, Track, Turn
from pgqueue.worker.claiming.plan import Demand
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

_key, _size = attrgetter("key"), attrgetter("size")


class Turns:
    def __init__(self, *, exact: bool) -> None:
        """With ``exact``, a group's turn is always one job."""
        self._longest_turn = 1 if exact else LONGEST_TURN
        #: For each queue and priority, the group served last. The queue served last is last.
        self.last_served: dict[str, dict[int, str]] = {}
        #: Those that have changed since they were stored for the workers that come after.
        self.unsaved: dict[tuple[str, int], str] = {}
        #: Jobs claimed from each queue, over its weight. The queue with the least is owed a turn.
        self._served: dict[str, float] = {}
        #: A queue saves up no turns while it is empty or held back: it counts as having had this.
        self._least_served = 0.0
        #: The limits whose jobs were passed over, and those of them that the last line put first.
        self.passed_over: set[Scopes] = set()
        self._put_first: set[Scopes] = set()
        #: For each queue and its limits, the lane that was served last, after a rising number.
        self._last_limited: dict[tuple[str, Scopes], tuple[int, Key]] = {}
        self._numbers = count(1)

    def line(
        self,
        open_tracks: Iterable[tuple[str, list[Track]]],
        queues: Queues,
        demand: Demand,
        may_run: Callable[[Lane], bool] | None,
    ) -> list[Turn]:
        """A turn for each task. ``open_tracks`` begins with the queue served longest ago."""
        tasks, caps, self._put_first = demand.tasks, demand.caps, set()
        length = min(tasks // GROUPS_IN_A_CLAIM or 1, self._longest_turn)

        def of_queue(queue: str, tracks: list[Track]) -> Iterator[Turn]:
            turns = _in_rounds(filter(may_run, self._in_turn(queue, tracks)), length)
            return islice(chain.from_iterable(turns), caps.get(queue))

        def among(compared: list[tuple[str, list[Track]]]) -> Iterator[Turn]:
            if len(compared) == 1:
                return of_queue(*compared[0])
            if queues.strict:
                compared.sort(key=lambda each: queues.rank(each[0]))
                return chain.from_iterable(of_queue(*each) for each in compared)
            ranked = sorted(((self._rank(*each), *each) for each in compared), key=itemgetter(0))
            timed = (
                zip(count(served, 1 / queues.weight(queue)), repeat(n), of_queue(queue, tracks))
                for n, ((served, _), queue, tracks) in enumerate(ranked)
            )
            with_turns = (chain([first], rest) for rest in timed for first in islice(rest, 1))
            return map(itemgetter(2), heapq.merge(*islice(with_turns, tasks)))

        # An open queue may turn out to have only held jobs. Those behind it then take its place.
        uncapped = (each for each in open_tracks if caps.get(each[0], 1))
        for compared in batches(uncapped, MANY if queues.strict else max(tasks, COMPARED_QUEUES)):
            if line := list(islice(among(compared), tasks)):
                return line
        return []

    def end(self, served: Mapping[Lane, int], queues: Queues) -> Iterable[str]:
        """These lanes gave so many jobs, and had their last turns in this order.

        Returns their queues.
        """
        if len(self._served) > REMEMBERED_QUEUES:
            for remembered in (self._served, self.last_served, self.unsaved, self._last_limited):
                remembered.clear()
        jobs: dict[str, int] = {}
        last, last_limited, number = {}, {}, next(self._numbers)
        for lane, got in served.items():
            track = lane.track
            jobs[track.queue] = jobs.get(track.queue, 0) + got
            if track.scopes:
                last_limited[track.queue, track.scopes] = number, lane.key
            if not (self._put_first and self._own_place(track)):
                last[track.queue, lane.key[0]] = lane.key[1]
        for (queue, priority), group in last.items():
            self.move_on(queue, priority, group)
        self._last_limited |= last_limited
        self.passed_over -= self._put_first
        least = self._least_served
        for queue, got in jobs.items():
            weight = queues.weight(queue)
            self._served[queue] = max(self._served.get(queue, 0), least) + got / weight
            # No queue is owed more than one turn, or a big claim of quick jobs would be paid back
            # in as many slow ones.
            self._least_served = max(self._least_served, self._served[queue] - 1 / weight)
        return jobs

    def go_back(self, unstarted: Sequence[Lane]) -> None:
        """A job of each lane is given back, in running order. Those with no start keep a turn."""
        for lane, jobs in reversed(Counter(unstarted).items()):
            if jobs >= lane.taken:
                self._last_limited.pop((lane.queue, lane.track.scopes), None)
                # No name holds a control character, so this comes directly before the group.
                self.move_on(lane.queue, lane.priority, lane.group and f"{lane.group}\x01")

    def move_on(self, queue: str, priority: int, group: str) -> None:
        """The round of this queue and priority goes on after this group."""
        rounds = self.last_served[queue] = self.last_served.pop(queue, {})
        rounds.pop(priority, None)
        self.unsaved.pop((queue, priority), None)
        rounds[priority] = self.unsaved[queue, priority] = group
        if len(rounds) > REMEMBERED_ROUNDS:
            del rounds[oldest := next(iter(rounds))]
            self.unsaved.pop((queue, oldest), None)

    def _rank(self, queue: str, tracks: list[Track]) -> tuple[float, float]:
        """How much it counts as having had, and what decides between equals."""
        if waiting := self.passed_over and [t for t in tracks if t.scopes in self.passed_over]:
            last = (self._last_limited.get((queue, track.scopes), (0,))[0] for track in waiting)
            return self._least_served, min(last)
        return max(self._served.get(queue, 0), self._least_served), math.inf

    def _own_place(self, track: Track) -> dict[int, str]:
        """Where its round goes on, if it was passed over and the queue's has gone elsewhere."""
        last = self._last_limited.get((track.queue, track.scopes))
        if not last or track.scopes not in self.passed_over:
            return {}
        priority, group = last[1]
        is_behind = group != self.last_served.get(track.queue, {}).get(priority)
        return {priority: group} if is_behind else {}

    def _in_turn(self, queue: str, tracks: list[Track]) -> Iterator[Lane]:
        shared = self.last_served.get(queue, {})
        if len(tracks) == 1 and tracks[0].scopes not in self.passed_over:
            return tracks[0].in_turn(shared)
        self._put_first |= self.passed_over.intersection(track.scopes for track in tracks)
        own = {track: self._own_place(track) for track in tracks}
        places = {track: shared | own[track] for track in tracks}

        def order(lane: Lane) -> tuple[int, bool, bool, str]:
            priority, group = lane.key
            is_in_this_round = group < places[lane.track].get(priority, "")
            return priority, priority in own[lane.track], is_in_this_round, group

        lanes = heapq.merge(*(t.in_turn(places[t]) for t in tracks), key=order, reverse=True)
        if not any(own.values()):
            return lanes
        # The turn is the whole group's, or a job could overtake an earlier one of another kind.
        return filter(None, (t.ready(key) for key, _ in groupby(lanes, _key) for t in tracks))


def _in_rounds(lanes: Iterable[Lane], length: int) -> Iterator[Iterable[Turn]]:
    """Each priority's groups get so many jobs each, again and again, until they have no more."""
    for _, of_priority in groupby(lanes, attrgetter("priority")):
        groups = (tuple(of_group) for _, of_group in groupby(of_priority, _key))
        turns: Iterable[tuple[Turn, int]] = ((g, sum(map(_size, g))) for g in groups)
        while turns:
            next_round = []
            for turn, jobs in turns:
                yield repeat(turn, min(jobs, length))
                if jobs > length:
                    next_round.append((turn, jobs - length))
            turns = next_round
            if len(turns) == 1:
                turn, jobs = turns.pop()
                yield repeat(turn, min(jobs, MANY))
