"""``pause``, ``resume``, ``holds`` and ``groups``."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import click
from rich.table import Table

from pgqueue import Client, HoldRecord
from pgqueue.cli.app import Command, open_client
from pgqueue.cli.inputs import FUTURE, NAME
from pgqueue.cli.options import json_option, rule_page_options, stacked
from pgqueue.cli.output import cell, display, duration, print_json, print_table, say, table
from pgqueue.client.client import MAX_PAGE
from pgqueue.model.rules import Hold

selectors = stacked(
    click.argument("queues", type=NAME, nargs=-1),
    click.option("-q", "--queue", type=NAME, multiple=True, help="The same as an argument."),
    click.option("-k", "--kind", type=NAME, help="Only the jobs of this kind."),
    click.option("--group", type=NAME, help="Only this group's jobs; '' for those with none."),
)


def _holds(
    queues: Sequence[str], queue: Sequence[str], kind: str | None, group: str | None
) -> list[Hold]:
    names: list[str | None] = [*queues, *queue]
    if not names and kind is None and group is None:
        raise click.UsageError("say which jobs: give a queue, --kind, --group, or several of them")
    return [Hold(name, kind, group) for name in names or [None]]


@click.command(cls=Command)
@selectors
@click.option("--until", "--for", "until", type=FUTURE, help="A time, or a duration such as 10m.")
def pause(until: float | datetime | None, **which: Any) -> None:
    """Hold back, on every worker, the jobs that match all that is given. Running jobs finish."""
    holds, client = _holds(**which), open_client()
    for hold in holds:
        client.pause(hold.queue, kind=hold.kind, group=hold.group, until=until)
        known = client.ids(queue=hold.queue, kind=hold.kind, group=hold.group or None, limit=1)
        say(f"Paused {hold}{_lasting(until)}." + ("" if known else " It has no jobs yet."))


def _lasting(until: float | datetime | None) -> str:
    if until is None:
        return ""
    return f" until {cell(until)}" if isinstance(until, datetime) else f" for {duration(until)}"


@click.command(cls=Command)
@selectors
def resume(**which: Any) -> None:
    """End the pause that was made with exactly these options."""
    holds, client = _holds(**which), open_client()
    for hold in holds:
        was_paused, what = _is_in_force(client, hold), str(hold)
        client.resume(hold.queue, kind=hold.kind, group=hold.group)
        not_paused = f"{what[0].upper()}{what[1:]} was not paused: `pgqueue holds` lists what is."
        say(f"Resumed {what}." if was_paused else not_paused)


def _is_in_force(client: Client, hold: Hold) -> bool:
    in_force = client.holds(group=hold.group, limit=MAX_PAGE)
    return any(hold == (each.queue, each.kind, each.group) for each in in_force)


def holds_table(records: Sequence[HoldRecord]) -> Table:
    return table(["PAUSED", "UNTIL"], [(str(hold), hold.until or "resumed") for hold in records])


@click.command(cls=Command)
@rule_page_options
@json_option
def holds(group: str | None, limit: int, offset: int, as_json: bool) -> None:
    """List the pauses in force, from operators and from handlers."""
    records = open_client().holds(group=group, limit=limit, offset=offset)
    if as_json:
        print_json(records)
        return
    display(holds_table(records) if records else "Nothing is paused.")
    if len(records) == limit:
        say(f"For more, add --offset {offset + limit}", err=True)


@click.command(cls=Command)
@click.option("-n", "--limit", default=50, show_default=True, help="How many to list.")
@json_option
def groups(limit: int, as_json: bool) -> None:
    """List the groups with the most available jobs. A count with ~ is an estimate."""
    records = open_client().groups(limit=limit)
    if as_json:
        print_json(records)
        return
    rows = [
        (
            group.name,
            f"{'~' if group.estimated else ''}{group.backlog:,}",
            group.running,
            None if group.oldest_due_age is None else duration(group.oldest_due_age, 1),
        )
        for group in records
    ]
    print_table(["GROUP", ">AVAILABLE", ">RUNNING", ">OLDEST"], rows, "No group has a backlog.")
