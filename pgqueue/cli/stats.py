"""``stats``, ``kinds``, ``groups`` and ``doctor``."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import click
from rich.console import Group, RenderableType
from rich.live import Live

from pgqueue import Client, DatabaseUnavailable, JobState, KindStats, Percentiles, QueueStats, Stats
from pgqueue.cli.app import DatabaseCommand, open_client
from pgqueue.cli.options import DURATION, json_option
from pgqueue.cli.output import (
    STATE_STYLES,
    cell,
    console,
    details,
    display,
    duration,
    fields,
    print_json,
    print_table,
    relative,
    say,
    table,
)
from pgqueue.cli.rules import holds_table, limits_table
from pgqueue.model import commands
from pgqueue.model.statistics import WINDOWS, Period
from pgqueue.model.text import counted

#: How many of the busiest kinds fit under the queues, on a screen that is being watched.
BUSIEST = 10
#: How many holds fit there, and how many of the groups' own limits.
SHOWN_RULES = 10


@click.command(cls=DatabaseCommand)
@click.option("-w", "--watch", is_flag=True, help="Go on until Ctrl-C.")
@click.option("--interval", type=DURATION, default="2s", show_default=True, help="With --watch.")
@json_option
def stats(watch: bool, interval: float, as_json: bool) -> None:
    """Count jobs by queue and state. A count with ~ is an estimate."""
    client, terminal = open_client(), console()

    def print_stats(now: Stats) -> None:
        if as_json:
            print_json({**fields(now), "counts": now.counts})
        else:
            display(_overview(now))

    first = client.stats()
    if watch and terminal.is_terminal and not as_json:
        with Live(_overview(first), console=terminal, auto_refresh=False) as live:
            _watch(
                client,
                interval,
                lambda now: live.update(_overview(now), refresh=True),
                lambda problem: live.update(cell(problem, "red"), refresh=True),
            )
        return
    print_stats(first)
    if watch:
        _watch(client, interval, print_stats, lambda problem: say(problem, err=True))


def _watch(
    client: Client, interval: float, show: Callable[[Stats], None], warn: Callable[[str], None]
) -> None:
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(max(interval, 0.1))
            try:
                show(client.stats())
            except DatabaseUnavailable as error:
                warn(f"Trying again: {error}")


def _overview(now: Stats) -> RenderableType:
    rows = [
        (
            cell(queue.name) + cell(" (paused)" if queue.paused else "", "yellow"),
            *(_count(queue, state) if now.counts[state] else None for state in JobState),
            None if queue.oldest_due_age is None else duration(queue.oldest_due_age, 1),
        )
        for queue in now.queues.values()
    ]
    headings = ["QUEUE", *(f">{state.upper()}" for state in JobState), ">OLDEST"]
    parts: list[RenderableType] = [table(headings, rows) if rows else "There are no jobs.", ""]
    if kinds := sorted(now.kinds.values(), key=lambda k: -(k.completed + k.retried + k.dead)):
        which = f"the {BUSIEST} busiest of {len(kinds):,} kinds" if kinds[BUSIEST:] else "by kind"
        parts += [cell(f"The last hour, {which}:", "dim"), kinds_table(kinds[:BUSIEST]), ""]
    if limits := now.limits + now.group_limits[:SHOWN_RULES]:
        parts += [limits_table(limits), ""]
    if now.holds:
        parts += [holds_table(now.holds[:SHOWN_RULES]), ""]
    if now.holds[SHOWN_RULES:] or now.group_limits[SHOWN_RULES:]:
        parts += [
            cell(
                f"`{commands.program} holds` and `{commands.program} limits` list the rest.", "dim"
            ),
            "",
        ]
    if now.unhandled_kinds:
        parts.append(cell(f"No worker handles {', '.join(now.unhandled_kinds)}.", "yellow"))
    for key, jobs in now.missing_keys.items():
        parts.append(
            cell(f"Workers lack encryption key {key} for {counted(jobs, 'job')}.", "yellow")
        )
    leader = "" if now.has_leader else " and no leader"
    return Group(*parts, cell(f"{counted(now.workers, 'worker')}{leader} at {cell(now.at)}", "dim"))


def _count(queue: QueueStats, state: JobState) -> object:
    jobs, about = queue.counts[state], "~" if state in queue.estimated else ""
    return cell(f"{about}{jobs:,}", STATE_STYLES[state] if jobs else "dim")


@click.command(cls=DatabaseCommand)
@click.option(
    "--period",
    type=click.Choice(list(WINDOWS), case_sensitive=False),
    default="hour",
    show_default=True,
    help="How far back to look.",
)
@json_option
def kinds(period: Period, as_json: bool) -> None:
    """Show each kind's throughput, failures, and p50, p95 and p99 of run and wait time.

    SLOWER marks a kind that has become slower in the last week: by how much, and when it began.
    """
    records = list(open_client().kinds(period).values())
    if as_json:
        print_json(records)
    else:
        display(kinds_table(records) if records else cell(f"No job has run in the last {period}."))


def kinds_table(records: Iterable[KindStats]) -> RenderableType:
    rows = [
        (
            record.kind,
            f"{record.completed:,}",
            f"{record.throughput * 60:,.2f}",
            cell(f"{record.failure_rate:.1%}", "red") if record.failure_rate else None,
            _times(record.run),
            _times(record.wait),
            record.slowdown and f"{record.slowdown:.1f}x, {relative(record.slow_since)}",
        )
        for record in records
    ]
    times = [">RUN p50/95/99", ">WAIT p50/95/99"]
    return table(["KIND", ">COMPLETED", ">A MINUTE", ">FAILED", *times, ">SLOWER"], rows)


def _times(times: Percentiles | None) -> str | None:
    return "/".join(map(_time, (times.p50, times.p95, times.p99))) if times else None


def _time(seconds: float) -> str:
    if seconds >= 60:
        return duration(seconds, 2)
    return f"{seconds:.2g}s" if seconds >= 0.0995 else f"{seconds * 1000:.2g}ms"


@click.command(cls=DatabaseCommand)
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


@click.command(cls=DatabaseCommand)
@click.option("--listen/--no-listen", default=True, help="Whether to try a wake-up.")
@click.option(
    "--old-after", type=DURATION, default="5m", show_default=True, help="When a snapshot is old."
)
@json_option
def doctor(listen: bool, old_after: float, as_json: bool) -> None:
    """Look for problems, say what to do about each, and exit with 1 if there are any."""
    client = open_client()
    findings = client.doctor(listen=listen, old_after=old_after)
    if as_json:
        print_json(findings)
    elif not findings:
        say("All is well.")
    else:
        for finding in findings:
            problem, advice = cell(finding.problem, "yellow"), finding.advice
            console().print(details({f"{finding.check:9}": problem, "": advice}))
    for tip in client.advice():
        say(f"Advice: {tip.problem} {tip.advice}", err=True)
    click.get_current_context().exit(int(bool(findings)))
