"""Decides which jobs of the line to claim. It reads no clock and no database."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

from pgqueue.worker.claiming.lanes import MANY, Lane


class Demand(NamedTuple):
    """What the pool can take. It is counted in tasks: a job, or a whole chunk."""

    tasks: int
    #: How many of them would start at once.
    free: int
    #: What is left of each queue's thread cap.
    caps: Mapping[str, int] = {}
    #: How many jobs the next chunk of a queue and kind has already.
    gathered: Mapping[tuple[str, str | None], int] = {}


class Plan(NamedTuple):
    #: The lane of each task, in running order.
    order: list[Lane]
    #: How many jobs to take from each lane.
    jobs: Mapping[Lane, int]
    #: The lanes that had a place in the line, but no room under their limits.
    passed_over: Collection[Lane] = ()
    #: Whether it ended at a job that needs a free thread.
    waits_for_a_thread: bool = False


def plan(
    line: list[Lane],
    demand: Demand,
    buckets: Mapping[Lane, Sequence[Hashable]],
    room: Mapping[Hashable, int],
) -> Plan:
    """Pass over the jobs that lack room in a bucket, and stop at one that lacks a thread."""
    jobs: dict[Lane, int] = Counter(line)
    if not buckets and not any(track.needs_a_thread for track in {lane.track for lane in jobs}):
        return Plan(line, jobs)
    order: list[Lane] = []
    jobs, passed_over, left, gathered = {}, set(), dict(room), dict(demand.gathered)
    for lane in line:
        if lane in passed_over:
            continue
        track, taken, wanted = lane.track, jobs.get(lane, 0), 1
        its_buckets = buckets.get(lane, ())
        if not (allowed := min(map(left.__getitem__, its_buckets)) if its_buckets else MANY):
            passed_over.add(lane)
            continue
        if len(order) >= demand.free and track.needs_a_thread:
            return Plan(order, jobs, passed_over, waits_for_a_thread=True)
        if track.chunk_size:
            missing = track.chunk_size - gathered.pop((track.queue, track.kind), 0)
            if (wanted := min(max(missing, 1), lane.size - taken, allowed)) <= 0:
                continue
        for bucket in its_buckets:
            left[bucket] -= wanted
        order.append(lane)
        jobs[lane] = taken + wanted
    return Plan(order, jobs, passed_over)
