"""When a schedule fires, and what it enqueues."""

import json
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

import attrs

from pgqueue.model import checks
from pgqueue.model.cron import Cron
from pgqueue.model.errors import InvalidInput
from pgqueue.model.options import Options, Spec, Unique
from pgqueue.model.requests import as_request

#: In seconds. A worker could not keep up with a shorter interval.
SHORTEST_INTERVAL = 0.01
#: The next tick of a schedule that has ended.
NEVER = checks.moment(datetime(9998, 1, 1, tzinfo=UTC), "never")


@attrs.frozen
class Every:
    """Ticks at the multiples of an interval since the epoch, so that all workers agree on them."""

    micros: int

    @classmethod
    def of(cls, interval: object, what: str) -> "Every":
        seconds = checks.seconds(interval, what)
        if seconds < SHORTEST_INTERVAL:
            raise checks.refuse(what, f"at least {SHORTEST_INTERVAL} seconds", interval)
        return cls(checks.micros(seconds))

    def latest_until(self, moment: datetime) -> datetime:
        return checks.to_datetime(checks.moment(moment, "moment") // self.micros * self.micros)

    def next_after(self, moment: datetime) -> datetime:
        return self.latest_until(moment) + self.micros * checks.MICROSECOND


class Bounds(NamedTuple):
    """No tick is before ``start`` or after ``end``, and an interval counts from ``start``."""

    start: int | None = None
    end: int | None = None

    @classmethod
    def of(cls, start: datetime | None, end: datetime | None) -> "Bounds":
        first = None if start is None else checks.moment(start, "start")
        last = None if end is None else checks.moment(end, "end")
        if first is not None and last is not None and last < first:
            raise InvalidInput(f"a schedule's end, {end}, is before its start, {start}")
        return cls(first, last)

    def latest_tick(self, timing: Cron | Every, now: int) -> int | None:
        origin, until = self._origin(timing), now if self.end is None else min(now, self.end)
        tick = origin + _latest_tick(timing, until - origin)
        return tick if self.start is None or tick >= self.start else None

    def next_tick(self, timing: Cron | Every, now: int) -> int:
        origin = self._origin(timing)
        after = now if self.start is None else max(now, self.start - 1)
        tick = origin + _next_tick(timing, after - origin)
        return tick if self.end is None or tick <= self.end else NEVER

    def _origin(self, timing: Cron | Every) -> int:
        return (self.start or 0) % timing.micros if isinstance(timing, Every) else 0


class Schedule(NamedTuple):
    name: str
    timing: Cron | Every
    spec: Spec
    args: str
    #: Each job is delayed by up to this many microseconds.
    jitter: int = 0
    bounds: Bounds = Bounds()

    @classmethod
    def of(cls, timing: Cron | Every, item: object, name: str | None, bounds: Bounds) -> "Schedule":
        """Check what a user gave. Without a name, it takes its job's kind."""
        request = as_request(item)
        spec = request.spec()
        name = request.kind if name is None else checks.name(name, "a schedule's name")
        if spec.delay or spec.run_at is not None or spec.after:
            raise InvalidInput("a schedule decides when its job runs: drop delay, run_at and after")
        if spec.expires_at is not None:
            raise InvalidInput("each tick has its own job: give expires as a duration, or give end")
        if spec.unique:
            spec.unique.digest(spec.kind, spec.queue, request.encoded_args)  # its fields must exist
        return cls(name, timing, spec, request.encoded_args, bounds=bounds)

    def latest_tick(self, now: int) -> int | None:
        return self.bounds.latest_tick(self.timing, now)

    def next_tick(self, now: int) -> int:
        return self.bounds.next_tick(self.timing, now)

    def describe_timing(self) -> str:
        if isinstance(self.timing, Every):
            return f"every {self.timing.micros / 1e6:.12g} s"
        return f"{self.timing.expression} ({self.timing.tz})"

    def options(self) -> Options:
        """Its job's options, as a user would give them."""
        spec = self.spec
        return Options(
            queue=spec.queue,
            priority=spec.priority,
            max_attempts=spec.max_attempts,
            tags=json.loads(spec.tags or "[]"),
            meta=json.loads(spec.meta or "{}"),
            expires=spec.expires_after and spec.expires_after / 1e6,
            unique=spec.unique,
            group=spec.group or None,
            sequence=spec.sequence,
        )

    def encode_timing(self) -> str:
        timing = self.timing
        return json.dumps(
            timing.micros if isinstance(timing, Every) else [timing.expression, timing.tz]
        )

    def encode_spec(self) -> str:
        unique = self.spec.unique
        period = unique and unique.period_micros
        stored = unique and {**attrs.asdict(unique), "period": period and period / 1e6}
        # An older release refuses a field that it does not know, so unset ones are left out.
        fields = {name: value for name, value in self.spec._asdict().items() if value is not None}
        return json.dumps({**fields, "unique": stored})

    @classmethod
    def decode(
        cls, name: str, timing: str, spec: str, args: str, jitter: int, *bounds: int | None
    ) -> "Schedule":
        fields = json.loads(spec)
        fields |= {"unique": fields["unique"] and Unique(**fields["unique"]), "after": ()}
        return cls(name, _decode_timing(timing), Spec(**fields), args, jitter, Bounds(*bounds))


@lru_cache  # many schedules share a timing, and a cron expression is slow to parse
def _decode_timing(text: str) -> Cron | Every:
    when = json.loads(text)
    return Every(when) if isinstance(when, int) else Cron.stored(*when)


@lru_cache  # schedules fire in batches, and finding a rare tick means walking many days
def _latest_tick(timing: Cron | Every, now: int) -> int:
    return checks.moment(timing.latest_until(checks.to_datetime(now)), "tick")


@lru_cache
def _next_tick(timing: Cron | Every, now: int) -> int:
    return checks.moment(timing.next_after(checks.to_datetime(now)), "tick")


class Fired(NamedTuple):
    """The ticks that are spent: all up to ``until``, but for those strictly inside the gap.

    A clock that leaps ahead leaves a gap. If it comes back, the ticks there fire in their turn,
    and those that fired too early do not fire again.
    """

    until: int
    gap_from: int = 0
    gap_until: int = 0

    def take(self, schedule: Schedule, now: int) -> tuple[int | None, "Fired"]:
        """The latest tick, unless it is spent, and what is spent once it has fired."""
        tick = schedule.latest_tick(now)
        if tick is None:
            return None, self
        if tick <= self.until:
            in_gap = self.gap_from < tick and now < self.gap_until
            return (tick, self._replace(gap_from=tick)) if in_gap else (None, self)
        # A few ticks that are missed just after a leap must not take the place of its gap.
        width = self.gap_until - self.gap_from
        if schedule.next_tick(self.until) == tick or tick - self.gap_until < width:
            return tick, self._replace(until=tick)
        return tick, Fired(tick, self.until, tick)
