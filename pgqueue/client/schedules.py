"""Reads a schedule's timing, and works out when it would fire."""

from datetime import datetime
from zoneinfo import ZoneInfo

from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.cron import Cron
from pgqueue.model.errors import InvalidInput
from pgqueue.model.schedules import NEVER, Bounds, Every
from pgqueue.store import Store
from pgqueue.store.reading import read


def upcoming_runs(store: Store, timing: Cron | Every, bounds: Bounds, count: int) -> list[datetime]:
    zone = ZoneInfo(timing.tz if isinstance(timing, Cron) else "UTC")
    tick = read.now(store)
    runs: list[datetime] = []
    while len(runs) < count and (tick := bounds.next_tick(timing, tick)) != NEVER:
        runs.append(checks.to_datetime(tick).astimezone(zone))
    return runs


def timing_of(cron: str | None, every: Duration | None, tz: str) -> Cron | Every:
    if (cron is None) == (every is None):
        raise InvalidInput("a schedule needs a timing: give exactly one of cron and every")
    if cron is None and tz != "UTC":
        raise InvalidInput(
            "every counts from start, or from 1970, in any zone: drop tz, or use cron"
        )
    return Every.of(every, "every") if cron is None else Cron(cron, tz)
