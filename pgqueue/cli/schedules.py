"""``schedules``."""

from datetime import datetime
from typing import Any

import click

from pgqueue import Request, ScheduleRecord
from pgqueue.cli.app import Topic, open_client
from pgqueue.cli.audit import LABELS, logged
from pgqueue.cli.options import DURATION, JSON, NAME, TIME, given, job_options, json_option
from pgqueue.cli.output import print_json, print_table, relative
from pgqueue.cli.producer import describe_enqueued
from pgqueue.client import actions

name_argument = click.argument("name", type=NAME)


@click.group(cls=Topic)
def schedules() -> None:
    """List, set, pause and fire schedules."""


@schedules.command("list")
@click.option("--prefix", default="", help="Only names that begin with this.")
@click.option("--after", type=NAME, help="The last name of the previous page.")
@click.option("--limit", type=int, help="At most this many.")
@json_option
def list_schedules(prefix: str, after: str | None, limit: int | None, as_json: bool) -> None:
    """List them by name, with their last and next runs."""
    client = open_client()
    records = client.schedules(prefix=prefix, after=after, limit=limit)
    if as_json:
        print_json(records)
        return
    has_worker = any(worker.alive for worker in client.workers())
    rows = [
        (s.name, s.timing, s.kind, s.queue, _last_run(s), s.last_job_id, _next_run(s, has_worker))
        for s in records
    ]
    headings = ["NAME", "TIMING", "KIND", "QUEUE", "LAST RUN", ">LAST JOB", "NEXT RUN"]
    print_table(headings, rows, "No schedules.")


def _last_run(schedule: ScheduleRecord) -> str | None:
    ran, skipped = schedule.last_run_at, schedule.last_skipped_at
    if skipped is None or (ran and ran > skipped):
        return relative(ran)
    return f"{relative(ran) or 'never'} (skipped {relative(skipped)})"


def _next_run(schedule: ScheduleRecord, has_worker: bool) -> str | None:
    if schedule.paused:
        return "paused"
    if schedule.next_run_at is None:
        return "ended"
    will_fire = has_worker if schedule.stored else schedule.declared
    return relative(schedule.next_run_at) if will_fire else "no worker"


@schedules.command("set")
@name_argument
@click.argument("kind", type=NAME)
@click.argument("args", type=JSON, default="{}")
@click.option("--cron", help="Five fields, such as '0 9 * * mon-fri'.")
@click.option("--every", type=DURATION, help="An interval, such as 15m.")
@click.option("--tz", default="UTC", help="The time zone of --cron, if not UTC.")
@click.option("--start", type=TIME, help="No tick is before this time, and --every counts from it.")
@click.option("--end", type=TIME, help="No tick is after this time, such as '2030-01-31 09:00Z'.")
@click.option("--jitter", type=DURATION, default="0s", help="Delay each job by up to this long.")
@job_options
@click.option("--unique", is_flag=True, help="Skip a tick while a job with these args is live.")
def set_schedule(
    name: str,
    kind: str,
    args: object,
    cron: str | None,
    every: float | None,
    tz: str,
    start: datetime | None,
    end: datetime | None,
    jitter: float,
    unique: bool,
    **options: Any,
) -> None:
    """Create or replace one that any running worker fires. ARGS is JSON; the default is {}."""
    item = Request(kind, args, unique=unique, **given(options))
    client = open_client()
    with logged(client, actions.SAVE_SCHEDULE, withheld=LABELS) as tell:
        client.set_schedule(
            name, item, cron=cron, every=every, tz=tz, start=start, end=end, jitter=jitter
        )
        tell(actions.SAVE_SCHEDULE.report(name))


@schedules.command()
@name_argument
def pause(name: str) -> None:
    """Stop one from firing."""
    client = open_client()
    with logged(client, actions.PAUSE_SCHEDULE) as tell:
        client.pause_schedule(name)
        tell(actions.PAUSE_SCHEDULE.report(name))


@schedules.command()
@name_argument
def resume(name: str) -> None:
    """Let one fire again, from its next tick on."""
    client = open_client()
    with logged(client, actions.RESUME_SCHEDULE) as tell:
        client.resume_schedule(name)
        tell(actions.RESUME_SCHEDULE.report(name))


@schedules.command()
@name_argument
def fire(name: str) -> None:
    """Enqueue its job now. Its ticks do not move."""
    client = open_client()
    with logged(client, actions.FIRE_SCHEDULE) as tell:
        tell(describe_enqueued(client.fire_schedule(name)))


@schedules.command()
@name_argument
def delete(name: str) -> None:
    """Forget one. A worker that still declares it brings it back."""
    client = open_client()
    with logged(client, actions.DELETE_SCHEDULE) as tell:
        client.delete_schedule(name)
        tell(actions.DELETE_SCHEDULE.report(name))
