"""Puts the jobs of one claim in the order in which they should start."""

from collections import Counter
from itertools import chain, zip_longest
from operator import itemgetter

from pgqueue.model.work import LaneKey
from pgqueue.mux.run import Run
from pgqueue.worker.planner import Plan
from pgqueue.worker.settings import Queues

Jobs = list[Run]


def in_running_order(jobs: Jobs, plan: Plan, queues: Queues) -> Jobs:
    """``jobs`` are those that the plan brought, earliest first."""
    if len(plan.jobs) == 1:
        return jobs
    jobs = _interleaved(jobs, [lane.key for lane in plan.jobs], queues)
    # A limited job must get the thread that it was claimed for: its start is counted already.
    if any(lane.handling.limited for lane in plan.seated):
        return _seated_first(jobs, Counter((lane.key, lane.key.kind) for lane in plan.seated))
    return jobs


def _interleaved(jobs: Jobs, lanes: list[LaneKey], queues: Queues) -> Jobs:
    tree: dict[str, dict[int, dict[str, Jobs]]] = {}
    groups = [
        tree.setdefault(queue, {}).setdefault(priority, {}).setdefault(group, [])
        for queue, priority, group, _ in lanes
    ]
    if all(group is groups[0] for group in groups):
        return jobs
    for job in jobs:
        groups[job.take].append(job)
    per_queue = [
        [job for priority in sorted(levels, reverse=True) for job in _in_turns(levels[priority])]
        for levels in tree.values()
    ]
    if queues.strict or len(per_queue) == 1:
        return list(chain.from_iterable(per_queue))
    spaced = [(n / len(jobs), job) for jobs in per_queue for n, job in enumerate(jobs)]
    return [job for _, job in sorted(spaced, key=itemgetter(0))]


def _seated_first(jobs: Jobs, seats: Counter[tuple[object, str]]) -> Jobs:
    """Bring forward the first jobs of each lane, as many as were planned for free threads."""
    first: Jobs = []
    rest: Jobs = []
    for job in jobs:
        seats[job.lane, job.binding.kind] -= 1
        (first if seats[job.lane, job.binding.kind] >= 0 else rest).append(job)
    return first + rest


def _in_turns(groups: dict[str, Jobs]) -> Jobs:
    return [job for turn in zip_longest(*groups.values()) for job in turn if job]
