"""Schedules: those that workers declare and time, and stored ones, whose rows say when to look."""

import json
import logging
import random
import time
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

from pgqueue.codec.keys import Keyring
from pgqueue.drivers.session import Mode, Row, Session
from pgqueue.model.checks import to_datetime, to_datetime_or_none
from pgqueue.model.cron import Cron
from pgqueue.model.errors import Unreadable
from pgqueue.model.records import Enqueued, ScheduleRecord
from pgqueue.model.schedules import NEVER, Fired, Schedule
from pgqueue.store import Store
from pgqueue.store.encryption.columns import ARGS, SCHEDULE_SPEC, Reader
from pgqueue.store.encryption.digests import secret_of
from pgqueue.store.jobs.enqueue import insert_in

logger = logging.getLogger("pgqueue")

#: For how long a schedule that a worker cannot read is put off, so that it hides no other.
UNREADABLE_FOR = 60_000_000
#: For how long it is first left due: several pulses, in which a worker that can read it fires it.
LEFT_TO_OTHERS_FOR = 1_000_000
#: How many ended workers are asked about a kind, since a fleet may have scaled to zero.
RECENTLY_ENDED = 50
#: How long a tick waits for an open transaction that holds its unique key.
LOCK_WAIT = "20ms"
#: Seconds that one firing may spend on finding out which of its ticks are blocked.
SEARCH_FOR = 0.25
#: Microseconds until a blocked tick is tried again.
BLOCKED_FOR = 200_000


class Firing(NamedTuple):
    """What a look at some schedules came to."""

    now: int
    jobs: int
    #: When each is next due. One that is missing was deleted, or another transaction holds it.
    next_ticks: Mapping[str, int]


class _Locked(NamedTuple):
    schedule: Schedule
    fired: Fired
    #: The next tick, as its row has it.
    due: int
    paused: bool = False


class _Tick(NamedTuple):
    schedule: Schedule
    at: int
    #: What is spent once it has fired.
    fired: Fired


def declare_schedules(store: Store, schedules: Sequence[Schedule]) -> list[str]:
    """Record a worker's schedules, and return the names that stored ones have taken.

    One that is new, or has a new timing, counts its ticks from now.
    """
    with store.session(Mode.ATOMIC) as session:
        return _save(session, schedules, stored=False)


def set_schedule(store: Store, schedule: Schedule) -> bool:
    """Create or change a stored schedule, unless a declared one has its name."""
    with store.session(Mode.ATOMIC) as session:
        return not _save(session, [schedule], stored=True)


def absent_schedules(store: Store, names: Sequence[str]) -> set[str]:
    return set(names).difference(store.column(Mode.READ, "schedules_among", names=names))


def records(
    store: Store, prefix: str, after: str, limit: int, declared: Container[str]
) -> list[ScheduleRecord]:
    """``declared`` has the names of the schedules that live workers declare."""
    with store.session(Mode.READ) as session:
        now, rows = _now(session), session.run("schedules", prefix=prefix, after=after, limit=limit)
    return [_record(Reader(store.keys), row, declared, now) for row in rows]


def placement_of(store: Store, kind: str) -> dict[str, Any]:
    """The queue and priority that a kind declares, according to the newest worker that has it."""
    for text in store.column(Mode.READ, "recent_worker_infos", ended=RECENTLY_ENDED):
        if kind in ((info := json.loads(text))["kinds"] or info.get("placements", ())):
            return dict(info.get("placements", {}).get(kind, {}))
    return {}


def pause_schedule(store: Store, name: str, paused: bool) -> bool:
    return bool(store.once(Mode.WRITE, "pause_schedule", name=name, paused=paused))


def delete_schedule(store: Store, name: str) -> bool:
    with store.session(Mode.ATOMIC) as session:
        were_declared = session.column("delete_schedule", name=name)
        if any(were_declared):
            session.run("count_deleted_schedule")
    return bool(were_declared)


def fire_schedule(store: Store, name: str) -> Enqueued | None:
    """Enqueue its job now, paused or not. Its ticks do not move."""
    with store.session(Mode.ATOMIC) as session:
        for row in session.run("lock_schedule_and_wait", name=name):
            schedule = _to_fire(store.keys, row)
            [job] = insert_in(session, [schedule.spec], [schedule.args])
            if job.duplicate:
                _end_backoffs(session, {job.id: _now(session)})
            session.run_rows("record_firings", [{"schedule": name, **_outcome(job)}])
            return job
    return None


def fire_declared(
    store: Store, schedules: Sequence[Schedule], patience: float | None = None
) -> Firing:
    """Fire the latest tick of each, unless it is spent. The timing and the job are the caller's."""
    by_name = {schedule.name: schedule for schedule in schedules}
    with _firing(store, patience) as session:
        rows = session.run("lock_declared_schedules", names=list(by_name))
        locked = [
            _Locked(by_name[name], Fired(*fired), due, paused) for name, paused, due, *fired in rows
        ]
        return _fire(session, locked, stored=False)


def fire_stored(store: Store, limit: int, patience: float | None = None) -> Firing:
    """Fire the stored schedules that have been due for longest."""
    with _firing(store, patience) as session:
        locked, put_off = [], []
        check_secret = cache(partial(secret_of, session, create=False))  # Creating it may block.
        now = cache(partial(_now, session))
        for *row, until, gap_from, gap_until, due in session.run("lock_due_schedules", limit=limit):
            try:
                if (schedule := _to_fire(store.keys, row)).spec.unique:
                    check_secret()  # now, or it would fail all the others
                locked.append(_Locked(schedule, Fired(until, gap_from, gap_until), due))
            except (ValueError, TypeError, Unreadable) as error:  # a time zone or a key is missing
                if now() > due + LEFT_TO_OTHERS_FOR:
                    logger.error("This worker cannot read schedule %r: %s", row[0], error)
                    put_off.append({"schedule": row[0], "due": now() + UNREADABLE_FOR})
        session.run_rows("record_firings", put_off)
        return _fire(session, locked, stored=True)


@contextmanager
def _firing(store: Store, patience: float | None) -> Iterator[Session]:
    """A transaction that the server ends if this process stalls for ``patience`` seconds."""
    with store.session(Mode.ATOMIC) as session:
        if patience:
            session.run("limit_idling", milliseconds=str(round(patience * 1000)))
        yield session


def _record(reader: Reader, row: Row, declared: Container[str], now: int) -> ScheduleRecord:
    name, timing, spec, args, *rest, paused, ran_at, job_id, skipped_at, stored = row
    schedule = Schedule.decode(
        name, timing, reader.texts(SCHEDULE_SPEC, spec, name=name), args, *rest
    )
    when, next_tick = schedule.timing, schedule.next_tick(now)
    return ScheduleRecord(
        name=name,
        timing=schedule.describe_timing(),
        cron=when.expression if isinstance(when, Cron) else None,
        tz=when.tz if isinstance(when, Cron) else "UTC",
        every=None if isinstance(when, Cron) else when.micros / 1e6,
        kind=schedule.spec.kind,
        queue=schedule.spec.queue,
        args=reader.value(ARGS, args, kind=schedule.spec.kind),
        options=schedule.options(),
        paused=bool(paused),
        declared=not stored and name in declared,
        stored=bool(stored),
        jitter=schedule.jitter / 1e6,
        start=to_datetime_or_none(schedule.bounds.start),
        end=to_datetime_or_none(schedule.bounds.end),
        last_run_at=to_datetime_or_none(ran_at),
        last_skipped_at=to_datetime_or_none(skipped_at),
        last_job_id=job_id,
        next_run_at=None if next_tick == NEVER else to_datetime(next_tick),
    )


def _to_fire(keys: Keyring, row: Sequence[Any]) -> Schedule:
    """Sealed args can be copied to a job as they are, unless it needs their digest."""
    name, timing, spec, args, *rest = row
    schedule = Schedule.decode(name, timing, SCHEDULE_SPEC.open(keys, spec, name=name), args, *rest)
    try:
        return schedule._replace(args=ARGS.open(keys, args, kind=schedule.spec.kind))
    except Unreadable:
        if schedule.spec.unique:
            raise
        return schedule


def _now(session: Session) -> int:
    return int(session.column("now")[0])


def _save(session: Session, schedules: Sequence[Schedule], *, stored: bool) -> list[str]:
    now = _now(session)
    # In the order of their names, so that two workers that start together cannot deadlock.
    rows = [
        {
            "name": schedule.name,
            "timing": schedule.encode_timing(),
            "spec": schedule.encode_spec(),
            "args": schedule.args,
            "jitter": schedule.jitter,
            "start_at": schedule.bounds.start,
            "end_at": schedule.bounds.end,
            "next_at": schedule.next_tick(now),
        }
        for schedule in sorted(schedules, key=lambda schedule: schedule.name)
    ]
    saved = {name for (name,) in session.run_rows("save_schedules", rows, now=now, stored=stored)}
    return [schedule.name for schedule in schedules if schedule.name not in saved]


def _fire(session: Session, locked: Sequence[_Locked], *, stored: bool) -> Firing:
    """The rows stay locked until their jobs commit, so exactly one worker fires each tick."""
    now = _now(session)
    next_ticks = {schedule.name: schedule.next_tick(now) for schedule, *_ in locked}
    ticks = []
    for schedule, fired, _, paused in locked:
        at, spent = fired.take(schedule, now)
        if at is not None and not paused:
            ticks.append(_Tick(schedule, at, spent))
    jobs = _enqueue(session, [tick for tick in ticks if not tick.schedule.spec.unique])
    jobs |= _enqueue_unless_blocked(session, [tick for tick in ticks if tick.schedule.spec.unique])
    changes: dict[str, dict[str, int]] = {}
    for schedule, _, spent in ticks:
        if job := jobs.get(schedule.name):
            changes[schedule.name] = {
                "new_until": spent.until,
                "new_gap_from": spent.gap_from,
                "new_gap_until": spent.gap_until,
                **_outcome(job),
            }
        else:
            next_ticks[schedule.name] = now + BLOCKED_FOR
    for schedule, _, was_due, _ in locked:
        # Every worker looks at a declared schedule's tick, and only the first need write.
        if (due := next_ticks[schedule.name]) != was_due:
            changes.setdefault(schedule.name, {})["due" if stored else "declared_due"] = due
    session.run_rows("record_firings", [{"schedule": name, **row} for name, row in changes.items()])
    return Firing(now, len(jobs), next_ticks)


def _outcome(job: Enqueued) -> dict[str, int]:
    return {"twin" if job.duplicate else "job": job.id}


def _enqueue_unless_blocked(session: Session, ticks: list[_Tick]) -> dict[str, Enqueued]:
    """Leave out the ticks that wait for an open transaction, so that they hold up no others.

    A batch that is blocked is split in halves, until the ticks at fault stand alone.
    """
    if not ticks:
        return {}
    [usual_wait] = session.column("swap_lock_timeout", limit=LOCK_WAIT)
    jobs: dict[str, Enqueued] = {}
    batches, deadline = [ticks], time.monotonic() + SEARCH_FOR
    while batches:
        batch = batches.pop()
        session.run("begin_ticks")
        try:
            jobs |= _enqueue(session, batch)
        except Exception as error:
            if not session.is_lock_timeout(error):
                raise
            session.run("undo_ticks")
            if time.monotonic() > deadline:
                batches.clear()
            elif half := len(batch) // 2:
                random.shuffle(batch)  # If time runs out, other ticks come first in the next try.
                batches += [batch[:half], batch[half:]]
        session.run("end_ticks")
    session.run("swap_lock_timeout", limit=usual_wait)
    return jobs


def _enqueue(session: Session, ticks: Sequence[_Tick]) -> dict[str, Enqueued]:
    """Return the job of each tick, by its schedule's name."""
    if not ticks:
        return {}
    times = [at + random.randint(0, schedule.jitter) for schedule, at, _ in ticks]
    specs = [tick.schedule.spec._replace(run_at=at) for tick, at in zip(ticks, times, strict=True)]
    jobs = insert_in(session, specs, [tick.schedule.args for tick in ticks])
    jittered = [
        {"job_id": job.id, "tick": tick.at}
        for tick, job in zip(ticks, jobs, strict=True)
        if tick.schedule.jitter and not job.duplicate
    ]
    session.run_rows("mark_ticks", jittered)
    _end_backoffs(session, {j.id: at for j, at in zip(jobs, times, strict=True) if j.duplicate})
    return {tick.schedule.name: job for tick, job in zip(ticks, jobs, strict=True)}


def _end_backoffs(session: Session, twins: Mapping[int, int]) -> None:
    """Make each job that is waiting to be retried due when its duplicate would have been.

    Otherwise a unique schedule would stay silent for hours after an outage has ended.
    """
    rows = [{"job_id": id, "due": due} for id, due in twins.items()]
    session.run_rows("end_backoffs", rows, ids=list(twins))
