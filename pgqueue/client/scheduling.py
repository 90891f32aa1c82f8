"""Setting, listing and operating schedules."""

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from pgqueue.client.base import ClientBase
from pgqueue.client.reading import MAX_PAGE
from pgqueue.codec import decode_json
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.cron import Cron
from pgqueue.model.errors import InvalidInput, NotFound
from pgqueue.model.options import Options, Spec
from pgqueue.model.records import Enqueued, ScheduleRecord
from pgqueue.model.schedules import Every, Schedule
from pgqueue.store import fleet, schedules
from pgqueue.store.encryption.sealed import show_json
from pgqueue.store.reading import read


class Scheduling(ClientBase):
    def set_schedule(
        self,
        name: str,
        item: object,
        *,
        cron: str | None = None,
        every: Duration | None = None,
        tz: str = "UTC",
        jitter: Duration = 0,
        conn: object = None,
    ) -> None:
        """Create or change a schedule that any running worker fires, by ``cron`` or ``every``.

        ``item`` is an args object or a ``Request``, and changing it moves no tick. ``jitter``
        delays each job by up to that long. A paused schedule stays paused.
        """
        timing = _timing(cron, every, tz)
        schedule = Schedule.of(timing, item, checks.name(name, "a schedule's name"))
        delay = checks.micros(checks.seconds(jitter, "jitter"))
        if not schedules.set_schedule(self._on(conn), schedule._replace(jitter=delay)):
            raise InvalidInput(
                f"schedule {name!r} was declared by a worker: choose another name, or take it off"
                " its Mux and delete it first"
            )

    def next_runs(
        self,
        *,
        cron: str | None = None,
        every: Duration | None = None,
        tz: str = "UTC",
        count: int = 5,
        conn: object = None,
    ) -> list[datetime]:
        """When a schedule with this timing would fire next, in its own time zone."""
        timing, runs = _timing(cron, every, tz), []
        moment = checks.to_datetime(read.now(self._on(conn)))
        for _ in range(checks.integer(count, "count", 1, MAX_PAGE)):
            moment = timing.next_after(moment)
            runs.append(moment.astimezone(ZoneInfo(timing.tz if isinstance(timing, Cron) else tz)))
        return runs

    def schedules(
        self,
        *,
        prefix: str = "",
        after: str | None = None,
        limit: int | None = None,
        conn: object = None,
    ) -> list[ScheduleRecord]:
        """The schedules whose names begin with ``prefix``, by name.

        To read them in pages, give a ``limit``, and the last name of one page as ``after``.
        """
        if prefix != "":
            # A prefix, unlike a name, may end in a space.
            checks.name(prefix.rstrip(" ") if isinstance(prefix, str) else prefix, "prefix")
        after = "" if after is None else checks.name(after, "after")
        limit = checks.MAX_INT if limit is None else checks.integer(limit, "limit")
        store = self._on(conn)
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
                args=show_json(store.keys, schedule.args),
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

    def pause_schedule(self, name: str, *, conn: object = None) -> None:
        """Stop a schedule from firing."""
        if not schedules.pause_schedule(self._on(conn), checks.name(name, "name"), True):
            raise _no_schedule(name)

    def resume_schedule(self, name: str, *, conn: object = None) -> None:
        """Let a paused schedule fire again, from its next tick on."""
        if not schedules.pause_schedule(self._on(conn), checks.name(name, "name"), False):
            raise _no_schedule(name)

    def delete_schedule(self, name: str, *, conn: object = None) -> None:
        """Forget a schedule. A worker that still declares it brings it back."""
        if not schedules.delete_schedule(self._on(conn), checks.name(name, "name")):
            raise _no_schedule(name)

    def fire_schedule(self, name: str, *, conn: object = None) -> Enqueued:
        """Enqueue a schedule's job now, even if it is paused. Its ticks do not move."""
        if job := schedules.fire_schedule(self._on(conn), checks.name(name, "name")):
            return job
        raise _no_schedule(name)


def _timing(cron: str | None, every: Duration | None, tz: str) -> Cron | Every:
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


def _no_schedule(name: str) -> NotFound:
    return NotFound(
        f"there is no schedule {name!r}: set one, or start a worker whose Mux declares it"
    )
