"""Decides how many jobs to take from each lane.

Queues share by weight, or go in order. Within a queue the highest priority goes first, its groups
take turns, and within a group the earliest job of any kind goes first.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import NamedTuple

import attrs

from pgqueue.model.work import LaneKey
from pgqueue.worker.lanes import Lane, Lanes, Level
from pgqueue.worker.limits import Allowances, Limits
from pgqueue.worker.merging import Merger, Turn
from pgqueue.worker.settings import Queues


class Demand(NamedTuple):
    """What the pool can take. It is counted in tasks: a job, or a whole chunk."""

    tasks: int
    #: How many of them would start at once.
    free: int
    #: Whether the pool has other tasks.
    busy: bool
    #: What is left of each queue's thread cap.
    caps: Mapping[str, int]
    #: How many jobs a lane's next chunk has already.
    gathered: Callable[[LaneKey], int]

    def jobs_for(self, lane: Lane, tasks: int) -> int:
        chunking = lane.handling.route.chunking
        return max(1, tasks * chunking.size - self.gathered(lane.key)) if chunking else tasks


@attrs.define
class Plan:
    #: How many jobs to take from each lane.
    jobs: dict[Lane, int] = attrs.Factory(dict)
    #: The lane of each task that has a free thread.
    seated: list[Lane] = attrs.Factory(list)
    #: Whether a limited job is among the others.
    limited_ahead: bool = False
    #: Whether it ended at a job that needs a free thread.
    blocked: bool = False


class Planner:
    def __init__(self, lanes: Lanes, merger: Merger) -> None:
        self._lanes, self._merger = lanes, merger
        #: Jobs claimed from each queue, over its weight. The queue with the least is owed a turn.
        self._served: dict[str, float] = {}
        self._floor = 0.0
        #: Whether a kind that has not run yet is presumed to be quick.

    def plan(self, demand: Demand, queues: Queues, allowances: Allowances) -> Plan:
        turns = _Sharing(self._lanes, demand, allowances).among(self._in_order(queues), queues)
        merged = self._merger.merge([turn for turn in turns if len(turn.room) > 1])
        plan, place = Plan(), -demand.free
        for turn in turns:
            order = merged[turn] if turn in merged else [*turn.room] * turn.tasks
            fit = self._fit(plan, order, place, allowances.limits)
            plan.seated += order[: max(0, -place)]
            place += fit
            if turn in merged:
                shares: Mapping[Lane, int] = Counter(order[:fit])
            else:
                shares = {order[0]: fit} if fit else {}
            for lane, tasks in shares.items():
                plan.jobs[lane] = min(turn.room[lane], demand.jobs_for(lane, tasks))
            if fit < len(order):  # that job keeps its place: nothing behind it is claimed
                break
        return plan

    def charge(self, claimed: Mapping[str, int], queues: Queues) -> None:
        for queue, jobs in claimed.items():
            self._served[queue] += jobs / queues.weight(queue)
        # No queue is owed more than one turn, or a big claim of quick jobs would be paid back in
        # as many slow ones.
        if claimed:
            self._floor = max(self._served[q] - 1 / queues.weight(q) for q in claimed)

    def _in_order(self, queues: Queues) -> list[str]:
        # A queue saves up no turns while it is empty or held back.
        served = {q: max(self._served.get(q, 0), self._floor) for q in self._lanes.queues}
        self._served = {q: n for q, n in self._served.items() if n > self._floor} | served
        if queues.strict:
            return [queue for queue in queues.names or () if queue in served]
        return sorted(served, key=served.__getitem__)

    def _fit(self, plan: Plan, order: list[Lane], place: int, limits: Limits) -> int:
        """How many of these tasks may be claimed. The first has ``place`` waiting before it."""
        waiting = order[max(0, -place) :]
        reaches = {}
        for lane in set(waiting):
            if lane.handling.pace.slow or lane.handling.route.chunking:
                reaches[lane] = 0
            elif lane.handling.limited:
                reaches[lane] = limits.reach(lane.key)
        for n, lane in enumerate(waiting, max(0, place)) if reaches else ():
            if lane in reaches and n >= reaches[lane]:
                plan.blocked = not reaches[lane]
                return n - place
            plan.limited_ahead |= lane.handling.limited
        return len(order)


class _Sharing:
    """Shares one claim among queues, priorities and groups."""

    def __init__(self, lanes: Lanes, demand: Demand, allowances: Allowances) -> None:
        self._lanes, self._demand, self._allowances = lanes, demand, allowances
        self._turns: dict[int, Turn] = {}
        self._caps = dict(demand.caps)

    def among(self, order: list[str], queues: Queues) -> list[Turn]:
        left = self._demand.tasks
        while left and order:
            total, pot = sum(map(queues.weight, order)), left
            hungry = []
            for queue in order:
                share = left if queues.strict else math.ceil(pot * queues.weight(queue) / total)
                share = min(share, left)
                given = self._from_queue(queue, share) if share else 0
                left -= given
                if given == share:
                    hungry.append(queue)
            order = hungry
        return list(self._turns.values())

    def _from_queue(self, queue: str, tasks: int) -> int:
        levels = self._lanes.queues[queue]
        left = tasks = min(tasks, self._caps.get(queue, tasks))
        for priority in sorted(levels, reverse=True):
            if not left:
                break
            left -= self._from_level(levels[priority], left)
        if queue in self._caps:
            self._caps[queue] -= tasks - left
        return tasks - left

    def _from_level(self, level: Level, tasks: int) -> int:
        left = tasks
        groups: list[dict[str, Lane]] | None = None
        while left and groups != []:
            share = max(1, left // len(groups or level))
            hungry = []
            for group in groups or level.values():
                given = self._from_group(group, min(share, left))
                left -= given
                if not left:
                    break
                if given == share:
                    hungry.append(group)
            groups = hungry
        return tasks - left

    def _from_group(self, group: dict[str, Lane], tasks: int) -> int:
        turn = self._turns.get(id(group)) or Turn()
        lanes, room = group.values(), turn.room
        for lane in sorted(lanes, key=attrgetter("position")) if len(lanes) > 1 else lanes:
            had = room.get(lane, 0)
            more = min(self._demand.jobs_for(lane, turn.tasks + tasks), lane.size) - had
            if more > 0 and lane.handling.limited:
                more = self._allowances.reserve(lane.key, more)
            if more > 0:
                room[lane] = had + more
        given = min(tasks, sum(room.values()) - turn.tasks)
        if given:
            turn.tasks += given
            self._turns[id(group)] = turn
        return given
