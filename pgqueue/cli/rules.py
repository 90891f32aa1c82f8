"""``limits`` and ``retention``: what the whole fleet is told."""

from collections.abc import Sequence
from typing import Any

import click
from rich.table import Table

from pgqueue import FOREVER, Limit, LimitRecord
from pgqueue.actions import counted
from pgqueue.cli.app import Topic, open_client
from pgqueue.cli.inputs import DURATION, NAME, RETENTION
from pgqueue.cli.options import confirm, given, json_option, rule_page_options, stacked, yes_option
from pgqueue.cli.output import display, duration, print_json, print_table, say, table
from pgqueue.model.rules import Scope

scope_options = stacked(
    click.option("-q", "--queue", type=NAME, help="The limit is on this queue."),
    click.option("-k", "--kind", type=NAME, help="The limit is on this kind."),
    click.option("--group", type=NAME, help="It is this group's own, in place of --per-group."),
)


@click.group(cls=Topic)
def limits() -> None:
    """List, set and clear the limits on queues and kinds, across all workers."""


def limits_table(records: Sequence[LimitRecord]) -> Table:
    rows = [(_scope_of(r), r.limit, r.running, r.source) for r in records]
    return table(["LIMIT ON", "ALLOWS", ">RUNNING", "SET BY"], rows)


@limits.command("list")
@rule_page_options
@json_option
def list_limits(group: str | None, limit: int, offset: int, as_json: bool) -> None:
    """List the limits in force, and then a page of groups' own."""
    client = open_client()
    own = client.group_limits(group=group, limit=limit, offset=offset)
    records = own if offset else client.stats(period=None).limits + own
    if as_json:
        print_json(records)
    else:
        display(limits_table(records) if records else "There are no limits.")
    if len(own) == limit:
        say(f"For more, add --offset {offset + limit}", err=True)


@limits.command("set")
@scope_options
@click.option("--concurrency", type=click.IntRange(1), help="How many may run at once.")
@click.option("--rate", type=click.IntRange(1), help="How many may start in each --per.")
@click.option("--per", type=DURATION, help="The rate's window. The default is 1s.")
@click.option("--per-group", is_flag=True, help="Apply it to each group apart.")
def set_limit(queue: str | None, kind: str | None, group: str | None, **options: Any) -> None:
    """Set a limit, in place of any earlier one and of the handler's own."""
    if options["per"] is not None and options["rate"] is None:
        raise click.UsageError("--per needs a --rate")
    limit = Limit(**given(options))
    open_client().set_limit(limit, queue=queue, kind=kind, group=group)
    say(f"Limited {_scope(queue, kind, group)} to {limit}.")


@limits.command()
@scope_options
def clear(queue: str | None, kind: str | None, group: str | None) -> None:
    """Clear a limit that was set at run time. A handler's own applies again."""
    client, scope = open_client(), _scope(queue, kind, group)
    stored = client.stats(period=None).limits if group is None else client.group_limits(group=group)
    before = {_scope_of(record) for record in stored if record.source == "run time"}
    client.set_limit(None, queue=queue, kind=kind, group=group)
    say(f"Cleared the limit on {scope}." if scope in before else f"No limit was set on {scope}.")


def _scope(queue: str | None, kind: str | None, group: str | None) -> str:
    return str(Scope("queue", queue or "", group) if kind is None else Scope("kind", kind, group))


def _scope_of(record: LimitRecord) -> str:
    return str(Scope(record.on, record.name, record.group))


@click.group(cls=Topic)
def retention() -> None:
    """Show or set how long final jobs are kept."""


@retention.command("list")
@click.option("-q", "--queue", type=NAME, help="Only this queue, which need not have jobs.")
@json_option
def list_retention(queue: str | None, as_json: bool) -> None:
    """Show the default, and each queue that has jobs."""
    client = open_client()
    queues = [None, *client.stats().queues] if queue is None else [queue]
    kept = {name: client.retention(name) for name in queues}
    if as_json:
        print_json(
            [
                {"queue": name, **{state: None if s == FOREVER else s for state, s in by.items()}}
                for name, by in kept.items()
            ]
        )
        return
    rows = [(name or "(any other)", *map(duration, by.values())) for name, by in kept.items()]
    print_table(["QUEUE", *(state.upper() for state in kept[queues[0]])], rows, "")
    if queue is None:
        say(f"Signals: {duration(client.signal_retention())}")


@retention.command("set")
@click.option("-q", "--queue", type=NAME, help="For this queue, rather than by default.")
@click.option("--completed", type=RETENTION, help="Such as 0, 12h, 7d or forever.")
@click.option("--cancelled", type=RETENTION, help="The same, for cancelled jobs.")
@click.option("--dead", type=RETENTION, help="The same, for dead jobs.")
@click.option("--signals", type=RETENTION, help="The same, for signals, in all queues.")
@yes_option
def set_retention(queue: str | None, yes: bool, **options: float | None) -> None:
    """Set how long final jobs are kept. It asks before shortening that for existing jobs."""
    if not (keep := given(options)):
        raise click.UsageError(
            "give at least one of --completed, --cancelled, --dead and --signals"
        )
    client = open_client()
    before = client.retention(queue)
    shorter = [state for state in before if state in keep and keep[state] < before[state]]
    if shorter and not yes and (count := client.count(state=shorter, queue=queue)):
        confirm(f"Up to {counted(count, 'job')} will be deleted sooner. Go on?", yes)
    client.set_retention(queue=queue, **keep)
    spans = ", ".join(f"{state} {duration(seconds)}" for state, seconds in keep.items())
    say(f"Retention {'by default' if queue is None else f'in queue {queue}'}: {spans}.")
