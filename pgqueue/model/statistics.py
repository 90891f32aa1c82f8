"""How each kind of job has been doing.

Durations are counted in buckets, because such counts can be added and subtracted, and percentiles
cannot.
"""

from bisect import bisect_left, bisect_right
from datetime import datetime
from itertools import accumulate, starmap, zip_longest
from operator import add, sub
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
    #: ``run`` over the rest of the last week, to compare with.
    run_before: Percentiles | None = None

    @property
    def slowdown(self) -> float | None:
        """The p95 of ``run`` as a multiple of that of ``run_before``."""
        return self.run.p95 / self.run_before.p95 if self.run and self.run_before else None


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
