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

from pgqueue.drivers import Driver
from pgqueue.model.work import LaneKey, Position, Take
from pgqueue.worker.lanes import Lane, Lanes, Level
from pgqueue.worker.limits import Allowances
from pgqueue.worker.settings import Queues

END: Position = (2**63, 0)


class Demand(NamedTuple):
    """What the pool can take. It is counted in tasks: a job, or a whole chunk."""

    tasks: int
    #: How many of them would start at once.
    free: int
    #: What is left of each queue's thread cap.
    caps: Mapping[str, int]
    #: Whether a lane's jobs may be claimed only for a free thread.
    needs_thread: Callable[[LaneKey], bool]
    #: How many jobs of a lane make this many tasks.
    jobs_for: Callable[[LaneKey, int], int]


@attrs.define(eq=False)
class Turn:
    """A group's part of a claim, and the most jobs that each of its lanes may give."""

    tasks: int = 0
    room: dict[Lane, int] = attrs.Factory(dict)


class Planner:
    def __init__(self, driver: Driver, lanes: Lanes, on_empty: Callable[[Lane], None]) -> None:
        self._driver, self._lanes, self._on_empty = driver, lanes, on_empty
        #: Jobs claimed from each queue, over its weight. The queue with the least is owed a turn.
        self._served: dict[str, float] = {}
        self._floor = 0.0
        #: Whether the last plan learned something that makes another worth trying.
        self.learned = False
        #: Whether the last plan ended at a job that needs a free thread.
        self.blocked = False

    def plan(self, demand: Demand, queues: Queues, allowances: Allowances) -> dict[Lane, int]:
        self.learned = self.blocked = False
        turns = _Sharing(self._lanes, demand, allowances).among(self._in_order(queues), queues)
        merged = self._merge([turn for turn in turns if len(turn.room) > 1])
        plan: dict[Lane, int] = {}
        planned = 0
        for turn in turns:
            shares: Counter[Lane] = Counter()
            runs = merged[turn] if turn in merged else [(next(iter(turn.room)), turn.tasks)]
            careful = {lane for lane in turn.room if demand.needs_thread(lane.key)}
            for lane, tasks in runs:
                # A job that needs a free thread keeps its place: nothing behind it is claimed.
                if lane in careful and planned + tasks > demand.free:
                    self.blocked, tasks = True, max(0, demand.free - planned)
                shares[lane] += tasks
                planned += tasks
                if self.blocked:
                    break
            for lane, tasks in shares.items():
                if tasks:
                    plan[lane] = min(turn.room[lane], demand.jobs_for(lane.key, tasks))
            if self.blocked:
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

    def _merge(self, turns: list[Turn]) -> dict[Turn, list[tuple[Lane, int]]]:
        """Look into the lanes of each turn, to see whose jobs are the earliest."""
        looked: list[tuple[Turn, Lane, int]] = []
        horizons = dict.fromkeys(turns, END)
        for turn in turns:
            lanes = sorted(turn.room, key=attrgetter("position"))
            near = lanes[: 2 * turn.tasks + 8]
            if len(near) < len(lanes):
                horizons[turn] = lanes[len(near)].position
            for lane in near:
                depth = max(lane.depth, turn.tasks // len(near) + 2, 64 // len(near))
                looked.append((turn, lane, min(depth, turn.tasks, turn.room[lane])))
        if not looked:
            return {}
        found: list[list[tuple[int, int, int]]] = [[] for _ in looked]
        for row in self._driver.peek([Take(lane.key, lane.position, n) for _, lane, n in looked]):
            found[row[2]].append(row)

        candidates: dict[Turn, list[tuple[int, int, int]]] = {turn: [] for turn in turns}
        for (turn, lane, depth), rows in zip(looked, found, strict=True):
            head = min(rows)[:2] if rows else None
            self.learned |= head != lane.position
            if head is None:
                self._on_empty(lane)
                continue
            lane.position = head
            candidates[turn] += rows
            # Past the last job seen of a lane that has more, the order is unknown.
            if len(rows) == depth < min(turn.tasks, turn.room[lane]):
                horizons[turn] = min(horizons[turn], max(rows)[:2])

        merged = {}
        for turn, rows in candidates.items():
            limit = (*horizons[turn], len(looked))
            order = [row[2] for row in sorted(rows)[: turn.tasks] if row <= limit]
            for index, taken in Counter(order).items():
                _, lane, depth = looked[index]
                lane.depth = 4 * depth if taken == depth else taken + taken // 4 + 2
            merged[turn] = [(looked[index][1], 1) for index in order]
        return merged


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
        lanes = group.values()
        for lane in sorted(lanes, key=attrgetter("position")) if len(lanes) > 1 else lanes:
            had = turn.room.get(lane, 0)
            wanted = min(self._demand.jobs_for(lane.key, turn.tasks + tasks), lane.size) - had
            if wanted > 0 and (granted := self._allowances.reserve(lane.key, wanted)):
                turn.room[lane] = had + granted
        given = min(tasks, sum(turn.room.values()) - turn.tasks)
        if given:
            turn.tasks += given
            self._turns[id(group)] = turn
        return given
