"""Reads a schedule's timing, and describes the stored schedules."""

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from pgqueue.codec import decode_json
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.cron import Cron
from pgqueue.model.errors import InvalidInput
from pgqueue.model.options import Options, Spec
from pgqueue.model.records import ScheduleRecord
from pgqueue.model.schedules import Every
from pgqueue.store import Store, fleet, schedules
from pgqueue.store.encryption.columns import ARGS, Reader
from pgqueue.store.reading import read


def schedule_records(store: Store, prefix: str, after: str, limit: int) -> list[ScheduleRecord]:
    now = checks.to_datetime(read.now(store))
    workers = fleet.workers(store, with_jobs=False)
    declared = {name for worker in workers if worker.alive for name in worker.schedules}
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
            last_run_at=None if last_run_at is None else checks.to_datetime(last_run_at),
            last_job_id=last_job_id,
            next_run_at=schedule.timing.next_after(now),
        )
        for schedule, paused, last_run_at, last_job_id, stored in page
    ]


def upcoming_runs(store: Store, timing: Cron | Every, count: int) -> list[datetime]:
    zone = ZoneInfo(timing.tz if isinstance(timing, Cron) else "UTC")
    moment, runs = checks.to_datetime(read.now(store)), []
    for _ in range(count):
        moment = timing.next_after(moment)
        runs.append(moment.astimezone(zone))
    return runs


def timing_of(cron: str | None, every: Duration | None, tz: str) -> Cron | Every:
    if (cron is None) == (every is None):
        raise InvalidInput("a schedule needs a timing: give exactly one of cron and every")
    if cron is None and tz != "UTC":
        raise InvalidInput("every counts from 1970 in any zone: drop tz, or use cron")
    return Every.of(every, "every") if cron is None else Cron(cron, tz)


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
