"""``retry``, ``cancel`` and ``delete``."""

from collections.abc import Callable
from typing import Any

import click
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from pgqueue import Client, Error, JobState, WrongState
from pgqueue.actions import act_on_job, act_on_matches, counted, report
from pgqueue.cli.app import Command, open_client
from pgqueue.cli.functions import retry_from
from pgqueue.cli.inputs import IDS, NAME
from pgqueue.cli.options import confirm, filter_options, flatten, given, stacked, yes_option
from pgqueue.cli.output import say
from pgqueue.cli.text import one_line

targets = stacked(
    click.argument("ids", type=IDS, nargs=-1, callback=flatten), filter_options, yes_option
)


@click.command(cls=Command)
@targets
@click.option("--from-step", type=NAME, help="Forget this outcome of one job, and all after it.")
def retry(ids: list[int], yes: bool, from_step: str | None, **filters: Any) -> None:
    """Run waiting jobs now, or bring back dead or cancelled ones: by id, or by --state."""
    if from_step is None:
        _act("retry", ids, given(filters), yes)
    elif len(ids) == 1 and not given(filters):
        retry_from(open_client(), ids[0], from_step, yes)
    else:
        raise click.UsageError("--from-step goes with the id of one job")


@click.command(cls=Command)
@targets
@click.option("--running/--no-running", default=True, help="Whether to stop a running job.")
def cancel(ids: list[int], yes: bool, running: bool, **filters: Any) -> None:
    """Cancel waiting jobs, or ask running ones to stop: by id, or by --state."""
    if running:
        _act("cancel", ids, given(filters), yes)
    elif ids and not given(filters):
        _act_on_each(open_client(), ids, _cancel_unless_running)
    else:
        raise click.UsageError("--no-running goes with ids: with filters, --state says which")


@click.command(cls=Command)
@targets
def delete(ids: list[int], yes: bool, **filters: Any) -> None:
    """Remove jobs for good: by id, or by --state."""
    _act("delete", ids, given(filters), yes)


def _act(action: str, ids: list[int], filters: dict[str, Any], yes: bool) -> None:
    if ids and filters:
        raise click.UsageError("give ids or filters, not both")
    if ids:
        _act_on_each(open_client(), ids, lambda client, id: act_on_job(client, action, id))
    elif "state" in filters:
        _act_on_matches(open_client(), action, filters, yes)
    else:
        raise click.UsageError(f"say which jobs to {action}: give their ids, or a --state")


def _cancel_unless_running(client: Client, id: int) -> str:
    before = client.get(id, max_bytes=0).state
    after = client.cancel(id, running=False).state
    if after != JobState.CANCELLED or before == after:
        raise WrongState(f"job {id} is {after}, so it was left alone")
    return f"Cancelled job {id}."


def _act_on_each(client: Client, ids: list[int], act: Callable[[Client, int], str]) -> None:
    """One that is refused does not keep the others from their turn."""
    client.check_schema()  # what would fail for every id is said once
    failed = False
    for id in ids:
        try:
            say(act(client, id))
        except Error as error:
            say(f"Error: {one_line(str(error))}", err=True)
            failed = True
    click.get_current_context().exit(int(failed))


def _act_on_matches(client: Client, action: str, filters: dict[str, Any], yes: bool) -> None:
    # A dry run on no jobs: if the action refuses this state, say so before asking.
    getattr(client, f"{action}_many")(among=(), **filters)
    # An answer is about the jobs that were counted, not about those that match by then.
    among = None if yes else client.ids(**filters)
    total = client.count(**filters) if among is None else len(among)
    if not total:
        say("No jobs match.")
        return
    also = ""
    if among and action != "retry" and client.dependants(among, limit=1):
        also = ", and so cancel the jobs that depend on them"
    confirm(f"{action.capitalize()} {counted(total, 'job')}{also}?", yes)
    terminal = Console(stderr=True)
    skipped: dict[int, str] = {}
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=terminal, transient=True, disable=not terminal.is_terminal
    ) as bar:
        task = bar.add_task(action.capitalize(), total=total)
        try:
            done = act_on_matches(
                client,
                action,
                filters,
                among,
                lambda n: bar.update(task, completed=n),
                skipped.update,
            )
        except (KeyboardInterrupt, Error) as error:
            so_far = counted(int(bar.tasks[0].completed), "job")
            raise click.ClickException(
                f"stopped after at least {so_far} ({str(error) or 'interrupted'}): run it again"
            ) from None
    say(report(done))
    if skipped:
        id, reason = min(skipped.items())
        say(f"Skipped {counted(len(skipped), 'job')}, such as job {id}: {one_line(reason)}.")
