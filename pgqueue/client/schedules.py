"""Reads a schedule's timing, and describes the stored schedules."""

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from pgqueue.client.lookup import live_workers
from pgqueue.codec import decode_json
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.cron import Cron
from pgqueue.model.errors import InvalidInput
from pgqueue.model.options import Options, Spec
from pgqueue.model.records import ScheduleRecord
from pgqueue.model.schedules import NEVER, Bounds, Every
from pgqueue.store import Store, schedules
from pgqueue.store.encryption.columns import ARGS, Reader
from pgqueue.store.reading import read


def schedule_records(store: Store, prefix: str, after: str, limit: int) -> list[ScheduleRecord]:
    now = read.now(store)
    declared = {name for worker in live_workers(store) for name in worker.schedules}
    page = schedules.schedules(store, prefix, after, limit)
    return [
        ScheduleRecord(
            name=schedule.name,
            timing=schedule.describe_timing(),
            **_timing_fields(schedule.timing),
            kind=schedule.spec.kind,
            queue=schedule.spec.queue,
            args=Reader(store.keys).value(ARGS, schedule.args, kind=schedule.spec.kind),
            options=_options(schedule.spec),
            paused=paused,
            declared=not stored and schedule.name in declared,
            stored=stored,
            jitter=schedule.jitter / 1e6,
            start=_datetime(schedule.bounds.start),
            end=_datetime(schedule.bounds.end),
            last_run_at=_datetime(last_run_at),
            last_skipped_at=_datetime(last_skipped_at),
            last_job_id=last_job_id,
            next_run_at=_datetime(schedule.next_tick(now)),
        )
        for schedule, paused, last_run_at, last_job_id, last_skipped_at, stored in page
    ]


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


def _datetime(stored: int | None) -> datetime | None:
    return None if stored is None or stored == NEVER else checks.to_datetime(stored)


def _timing_fields(timing: Cron | Every) -> dict[str, Any]:
    if isinstance(timing, Every):
        return {"every": timing.micros / 1e6}
    return {"cron": timing.expression, "tz": timing.tz}


def _options(spec: Spec) -> Options:
    return Options(
        queue=spec.queue,
        priority=spec.priority,
        max_attempts=spec.max_attempts,
        tags=decode_json(spec.tags or "[]"),
        meta=decode_json(spec.meta or "{}"),
        expires=spec.expires_after and spec.expires_after / 1e6,
        unique=spec.unique,
        group=spec.group or None,
        sequence=spec.sequence,
    )
