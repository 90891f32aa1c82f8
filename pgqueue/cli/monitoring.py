"""``stats``, ``workers`` and ``doctor``."""

import time
from collections.abc import Callable
from contextlib import suppress

import click
from rich.console import Group, RenderableType
from rich.live import Live

from pgqueue import (
    Client,
    DatabaseUnavailable,
    EndedWorker,
    JobState,
    QueueStats,
    Stats,
    WorkerRecord,
)
from pgqueue.actions import counted
from pgqueue.cli.app import Command, Topic, open_client
from pgqueue.cli.holds import holds_table
from pgqueue.cli.inputs import DURATION, IDS
from pgqueue.cli.kinds import kinds_table
from pgqueue.cli.options import confirm, flatten, json_option, stacked, yes_option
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
from pgqueue.cli.rules import limits_table

#: How many of the busiest kinds fit under the queues, on a screen that is being watched.
BUSIEST = 10
#: Likewise for holds, and for groups' own limits.
SHOWN_RULES = 10


@click.command(cls=Command)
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
        parts += [cell("`pgqueue holds` and `pgqueue limits` list the rest.", "dim"), ""]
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


@click.group(cls=Topic)
def workers() -> None:
    """List the workers, or make them go quiet or stop."""


which_workers = stacked(
    click.argument("ids", type=IDS, nargs=-1, callback=flatten),
    click.option("--all", "every", is_flag=True, help="Every worker that there is now."),
    yes_option,
)


@workers.command()
@which_workers
def quiet(ids: list[int], every: bool, yes: bool) -> None:
    """Make workers finish their jobs and claim no more."""
    client = open_client()
    _order("go quiet", client.quiet_worker, client.quiet_all_workers, ids, every, yes)


@workers.command()
@which_workers
def stop(ids: list[int], every: bool, yes: bool) -> None:
    """Make workers stop, as SIGTERM would. A supervisor does not replace them."""
    client = open_client()
    _order("stop", client.stop_worker, client.stop_all_workers, ids, every, yes)


def _order(
    verb: str,
    tell_one: Callable[[int], None],
    tell_all: Callable[[], int],
    ids: list[int],
    every: bool,
    yes: bool,
) -> None:
    if bool(ids) == every:
        raise click.UsageError("give either the workers' ids, as `workers` lists them, or --all")
    if every:
        confirm(f"Tell every worker to {verb}?", yes)
        say(f"Told {counted(tell_all(), 'worker')} to {verb}.")
    for id in ids:
        tell_one(id)
        say(f"Told worker {id} to {verb}.")


@workers.command("list")
@click.option("--ended", is_flag=True, help="Only those that ended in the last day.")
@json_option
def list_workers(ended: bool, as_json: bool) -> None:
    """List the workers and what they hold, and those that ended in the last day."""
    client = open_client()
    if as_json:
        print_json(client.ended_workers() if ended else client.workers())
    elif ended:
        _print_ended(client.ended_workers())
    else:
        _print_workers(client.workers())
        if gone := client.ended_workers():
            say("")
            _print_ended(gone)


def _print_ended(records: list[EndedWorker]) -> None:
    rows = [
        (
            w.id,
            w.name,
            relative(w.ended_at),
            cell(w.how, "red" if w.failed else ""),
            [job.job_id for job in w.rescued],
        )
        for w in records
    ]
    headings = [">ID", "NAME", "ENDED", "HOW", "RESCUED"]
    print_table(headings, rows, "No worker has ended in the last day.")


def _print_workers(records: list[WorkerRecord]) -> None:
    rows = [
        (
            w.id,
            w.name,
            f"{w.state}{', leader' if w.leader else ''}" if w.alive else cell("silent", "red"),
            w.order,
            "(all)" if w.queues is None else w.queues,
            w.threads,
            len(w.running),
            cell(w.stuck, "red"),
            relative(w.heartbeat_at),
        )
        for w in records
    ]
    headings = [">ID", "NAME", "STATE", "TOLD", "QUEUES", ">THREADS", ">JOBS", "STUCK", "SEEN"]
    print_table(headings, rows, "There are no workers.")


@click.command(cls=Command)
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
