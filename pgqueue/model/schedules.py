"""When a schedule fires, and what it enqueues."""

import json
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

import attrs

from pgqueue.model import checks
from pgqueue.model.cron import Cron
from pgqueue.model.errors import InvalidInput
from pgqueue.model.options import Spec
from pgqueue.model.requests import as_request
from pgqueue.model.unique import Unique

#: In seconds. A worker could not keep up with a shorter interval.
SHORTEST_INTERVAL = 0.01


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


class Schedule(NamedTuple):
    name: str
    timing: Cron | Every
    spec: Spec
    args: str
    #: Each job is delayed by up to this many microseconds.
    jitter: int = 0

    @classmethod
    def of(cls, timing: Cron | Every, item: object, name: str | None) -> "Schedule":
        """Check what a user gave. Without a name, it takes its job's kind."""
        request = as_request(item)
        spec = request.spec()
        name = request.kind if name is None else checks.name(name, "a schedule's name")
        if spec.delay or spec.run_at is not None or spec.after:
            raise InvalidInput("a schedule decides when its job runs: drop delay, run_at and after")
        if spec.expires_at is not None:
            raise InvalidInput("a schedule goes on for ever: give expires as a duration")
        if spec.unique:
            spec.unique.digest(spec.kind, spec.queue, request.encoded_args)  # its fields must exist
        return cls(name, timing, spec, request.encoded_args)

    def latest_tick(self, now: int) -> int:
        return _latest_tick(self.timing, now)

    def next_tick(self, now: int) -> int:
        return _next_tick(self.timing, now)

    def describe_timing(self) -> str:
        if isinstance(self.timing, Every):
            return f"every {self.timing.micros / 1e6:.12g} s"
        return f"{self.timing.expression} ({self.timing.tz})"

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
    def decode(cls, name: str, timing: str, spec: str, args: str, jitter: int) -> "Schedule":
        fields = json.loads(spec)
        fields |= {"unique": fields["unique"] and Unique(**fields["unique"]), "after": ()}
        return cls(name, _decode_timing(timing), Spec(**fields), args, jitter)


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
        if tick <= self.until:
            in_gap = self.gap_from < tick and now < self.gap_until
            return (tick, self._replace(gap_from=tick)) if in_gap else (None, self)
        # A few ticks that are missed just after a leap must not take the place of its gap.
        width = self.gap_until - self.gap_from
        if schedule.next_tick(self.until) == tick or tick - self.gap_until < width:
            return tick, self._replace(until=tick)
        return tick, Fired(tick, self.until, tick)


class StoredSchedule(NamedTuple):
    schedule: Schedule
    paused: bool
    last_run_at: int | None
    last_job_id: int | None
    #: Whether it was set at run time, rather than declared by a worker.
    stored: bool
