"""Durations, counted in buckets. Unlike percentiles, such counts can be added and subtracted."""

from bisect import bisect_left, bisect_right
from itertools import accumulate, starmap, zip_longest
from operator import add, sub
from typing import TypeAlias

from pgqueue.model.kinds import Percentiles

#: A count for each bucket, up to the last that has any.
Histogram: TypeAlias = list[int]

#: Each bucket ends this much later than the one before, so its middle is within 9% of all of it.
GROWTH = 2**0.25
#: Where each ends, in seconds: from 0.1 ms to 40 days. Stored counts depend on these.
BOUNDS = [0.0001 * GROWTH**bucket for bucket in range(141)]


def histogram_of(seconds: list[float]) -> Histogram:
    """It sorts the list, so that the work in Python is for each bucket and not for each value."""
    seconds.sort()
    counts: Histogram = []
    counted = 0
    while counted < len(seconds):
        bucket = bisect_left(BOUNDS, seconds[counted])
        end = bisect_right(seconds, BOUNDS[bucket]) if bucket < len(BOUNDS) else len(seconds)
        counts += [0] * (bucket - len(counts))
        counts.append(end - counted)
        counted = end
    return counts


def plus(first: list[int], second: list[int]) -> list[int]:
    return list(starmap(add, zip_longest(first, second, fillvalue=0)))


def minus(first: list[int], second: list[int]) -> list[int]:
    return list(starmap(sub, zip_longest(first, second, fillvalue=0)))


def percentiles(counts: Histogram) -> Percentiles | None:
    up_to = list(accumulate(counts))
    if not up_to or up_to[-1] <= 0:
        return None
    buckets = [bisect_left(up_to, up_to[-1] * percent / 100) for percent in (50, 95, 99)]
    return Percentiles(*[BOUNDS[0] * GROWTH ** (bucket - 0.5) for bucket in buckets])
