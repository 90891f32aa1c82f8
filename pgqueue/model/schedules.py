"""When a schedule fires, and what it enqueues."""

import json
from datetime import datetime
from typing import NamedTuple

import attrs

from pgqueue.model import checks
from pgqueue.model.cron import Cron
from pgqueue.model.options import Spec
from pgqueue.model.unique import Unique


@attrs.frozen
class Every:
    """Ticks at the multiples of an interval since the epoch, so that all workers agree on them."""

    micros: int

    def latest_until(self, moment: datetime) -> datetime:
        return checks.to_datetime(checks.moment(moment, "moment") // self.micros * self.micros)

    def next_after(self, moment: datetime) -> datetime:
        return self.latest_until(moment) + self.micros * checks.MICROSECOND


class Schedule(NamedTuple):
    name: str
    timing: Cron | Every
    spec: Spec
    args: str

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
        return json.dumps({**self.spec._asdict(), "unique": stored})

    @classmethod
    def decode(cls, name: str, timing: str, spec: str, args: str) -> "Schedule":
        when, fields = json.loads(timing), json.loads(spec)
        fields |= {"unique": fields["unique"] and Unique(**fields["unique"]), "after": ()}
        ticks = Every(when) if isinstance(when, int) else Cron.stored(*when)
        return cls(name, ticks, Spec(**fields), args)


class StoredSchedule(NamedTuple):
    schedule: Schedule
    paused: bool
    last_run_at: int | None
    last_job_id: int | None
