"""How each kind of job has been doing.

Durations are counted in buckets, because such counts can be added and subtracted, and percentiles
cannot.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from datetime import datetime
from functools import reduce
from itertools import accumulate, starmap, zip_longest
from operator import add, attrgetter, sub
from statistics import median
from typing import Literal, NamedTuple, TypeAlias

import attrs

from pgqueue.model import checks

Period: TypeAlias = Literal["hour", "day", "week"]


class Window(NamedTuple):
    """In microseconds: how far back a period goes, and the steps in which it moves."""

    span: int
    step: int

    def start(self, now: int) -> int:
        """The present step counts as one, though it is not over."""
        return now // self.step * self.step + self.step - self.span


_HOUR = checks.micros(3600)
#: Shortest first. Each step divides the next, and a kind takes a row for each: 64 in all.
WINDOWS: dict[Period, Window] = {
    "hour": Window(_HOUR, _HOUR // 12),
    "day": Window(24 * _HOUR, _HOUR),
    "week": Window(7 * 24 * _HOUR, 6 * _HOUR),
}


def window_of(period: Period) -> Window:
    if not isinstance(period, str) or period not in WINDOWS:
        raise checks.refuse("period", "'hour', 'day' or 'week'", period)
    return WINDOWS[period]


@attrs.frozen
class Percentiles:
    """In seconds, and right to within a tenth. Nothing reads as less than about 0.1 ms."""

    p50: float
    p95: float
    p99: float


@attrs.frozen(kw_only=True)
class KindStats:
    """How the runs of one kind have ended since a time, and how long they took."""

    kind: str
    since: datetime
    completed: int
    #: Failed attempts that will be retried.
    retried: int
    dead: int
    #: Completed jobs a second.
    throughput: float
    #: The share of those three ends that were failures, if there were any ends.
    failure_rate: float | None
    #: The time in its handler, whatever the result.
    run: Percentiles | None
    #: The time from when it was due until its handler began.
    wait: Percentiles | None
    #: If it has become slower in the last week, whatever the period: about when that began.
    slow_since: datetime | None = None
    #: How many times as long its runs have taken since then, at p50 or else at p95.
    slowdown: float | None = None
    #: Its run times before then.
    run_before: Percentiles | None = None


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


#: A slowdown needs at least this many steps with runs before it, and as many in it.
FEWEST_STEPS = 3
#: The least slowdown that is reported.
SLOWER = 1.5
#: By how many standard errors it must stand out. Simulated steady kinds seldom come near this.
STANDARD_ERRORS = 6


class Slowdown(NamedTuple):
    since: int
    factor: float
    before: Histogram


def find_slowdown(steps: Sequence[tuple[int, Histogram]]) -> Slowdown | None:
    """When a kind's runs became slower, if they still are. Each step is a time and its runs.

    A step counts as one observation, however many runs it has. So a few slow runs of a rare kind
    prove no more than a bad five minutes of a busy one.
    """
    timed = [(at, runs, times) for at, runs in steps if (times := percentiles(runs))]
    for percentile in attrgetter("p50"), attrgetter("p95"):
        values = [percentile(times) for _, _, times in timed]
        if not (start := _start_of_rise([math.log(value) for value in values])):
            continue
        histograms = [runs for _, runs, _ in timed]
        before, after = reduce(plus, histograms[:start]), reduce(plus, histograms[start:])
        usual = percentile(percentiles(before))
        factor = percentile(percentiles(after)) / usual
        # It is over once the latest steps are much nearer to the old level than to the new.
        is_over = median(values[-FEWEST_STEPS:]) / usual < math.cbrt(factor)
        if factor >= SLOWER and not is_over:
            return Slowdown(timed[start][0], factor, before)
    return None


def _start_of_rise(values: Sequence[float]) -> int | None:
    """The place that best divides them into a lower and a higher level, if a t-test agrees."""
    count, sums = len(values), [0, *accumulate(values)]

    def rise(at: int) -> float:
        return (sums[-1] - sums[at]) / (count - at) - sums[at] / at

    def variance(part: Sequence[float]) -> float:
        mean = sum(part) / len(part)
        return sum((value - mean) ** 2 for value in part) / (len(part) - 1)

    if count < 2 * FEWEST_STEPS:
        return None
    start = max(range(1, count), key=lambda at: rise(at) * math.sqrt(at * (count - at)))
    if min(start, count - start) < FEWEST_STEPS:
        return None
    # A few values may be alike by chance, and buckets hide small differences.
    spread = max(variance(values[:start]), variance(values[start:])) + math.log(GROWTH) ** 2
    error = math.sqrt(spread / start + spread / (count - start))
    return start if rise(start) >= STANDARD_ERRORS * error else None
