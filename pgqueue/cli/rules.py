"""``pause``, ``resume``, ``holds``, ``limits`` and ``retention``: the rules of the whole fleet."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import click
from rich.table import Table

from pgqueue import FOREVER, HoldRecord, Limit, LimitRecord
from pgqueue.cli.app import DatabaseCommand, Topic, open_client
from pgqueue.cli.audit import logged
from pgqueue.cli.options import (
    DURATION,
    FUTURE,
    NAME,
    RETENTION,
    confirm,
    given,
    json_option,
    rule_page_options,
    stacked,
    yes_option,
)
from pgqueue.cli.output import cell, display, duration, print_json, print_table, say, table
from pgqueue.client import actions, operators
from pgqueue.model import commands
from pgqueue.model.rules import Hold, Scope
from pgqueue.model.text import counted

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


@click.command(cls=DatabaseCommand)
@selectors
@click.option("--until", "--for", "until", type=FUTURE, help="A time, or a duration such as 10m.")
def pause(until: float | datetime | None, **which: Any) -> None:
    """Hold back, on every worker, the jobs that match all that is given. Running jobs finish."""
    chosen, client = _holds(**which), open_client()
    with logged(client, actions.PAUSE) as tell:
        for hold in chosen:
            client.pause(hold.queue, kind=hold.kind, group=hold.group, until=until)
            paused = actions.PAUSE.report(f"{hold}{_lasting(until)}")
            tell(paused if operators.has_jobs(client, hold) else f"{paused} It has no jobs yet.")


def _lasting(until: float | datetime | None) -> str:
    if until is None:
        return ""
    return f" until {cell(until)}" if isinstance(until, datetime) else f" for {duration(until)}"


@click.command(cls=DatabaseCommand)
@selectors
def resume(**which: Any) -> None:
    """End the pause that was made with exactly these options."""
    chosen, client = _holds(**which), open_client()
    with logged(client, actions.RESUME) as tell:
        for hold in chosen:
            said, falls_short = operators.resume(client, hold)
            tell(
                f"{said} `{commands.program} holds` lists what is paused." if falls_short else said
            )


def holds_table(records: Sequence[HoldRecord]) -> Table:
    return table(["PAUSED", "UNTIL"], [(str(hold), hold.until or "resumed") for hold in records])


@click.command(cls=DatabaseCommand)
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
    client = open_client()
    with logged(client, actions.SET_LIMIT) as tell:
        client.set_limit(limit, queue=queue, kind=kind, group=group)
        tell(actions.SET_LIMIT.report(_scope(queue, kind, group), limit))


@limits.command()
@scope_options
def clear(queue: str | None, kind: str | None, group: str | None) -> None:
    """Clear a limit that was set at run time. A handler's own applies again."""
    client, scope = open_client(), _scope(queue, kind, group)
    stored = client.stats(period=None).limits if group is None else client.group_limits(group=group)
    before = {_scope_of(record) for record in stored if record.source == "run time"}
    with logged(client, actions.CLEAR_LIMIT) as tell:
        client.set_limit(None, queue=queue, kind=kind, group=group)
        cleared = actions.CLEAR_LIMIT.report(scope)
        tell(cleared if scope in before else f"No limit was set on {scope}.")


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
    with logged(client, actions.SET_RETENTION) as tell:
        client.set_retention(queue=queue, **keep)
        spans = ", ".join(f"{state} {duration(seconds)}" for state, seconds in keep.items())
        where = "by default" if queue is None else f"in queue {queue}"
        tell(actions.SET_RETENTION.report(where, spans))
