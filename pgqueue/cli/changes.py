"""``retry``, ``cancel``, ``delete``, ``update`` and ``purge``, which change jobs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from pgqueue import Client, DatabaseError, Error, JobState, WrongState
from pgqueue.cli.app import DatabaseCommand, open_client
from pgqueue.cli.audit import LABELS, logged
from pgqueue.cli.jobs import calls_table
from pgqueue.cli.options import (
    DURATION,
    ID,
    IDS,
    JSON,
    NAME,
    OBJECT,
    TIME,
    confirm,
    filter_options,
    flatten,
    given,
    stacked,
    yes_option,
)
from pgqueue.cli.output import console, say
from pgqueue.cli.text import one_line
from pgqueue.client import actions, bulk
from pgqueue.client.actions import Effect, JobAction
from pgqueue.client.operators import act_on_job, act_on_matches, calls_to_forget, report
from pgqueue.client.purge import check_purge
from pgqueue.model import commands
from pgqueue.model.text import counted

targets = stacked(
    click.argument("ids", type=IDS, nargs=-1, callback=flatten), filter_options, yes_option
)


@click.command(cls=DatabaseCommand)
@targets
@click.option("--from-step", type=NAME, help="Forget this outcome of one job, and all after it.")
def retry(ids: list[int], yes: bool, from_step: str | None, **filters: Any) -> None:
    """Run waiting jobs now, or bring back dead or cancelled ones: by id, or by --state."""
    if from_step is None:
        _act(actions.RETRY, ids, given(filters), yes)
    elif len(ids) == 1 and not given(filters):
        _retry_from(open_client(), ids[0], from_step, yes)
    else:
        raise click.UsageError("--from-step goes with the id of one job")


@click.command(cls=DatabaseCommand)
@targets
@click.option("--running/--no-running", default=True, help="Whether to stop a running job.")
def cancel(ids: list[int], yes: bool, running: bool, **filters: Any) -> None:
    """Cancel waiting jobs, or ask running ones to stop: by id, or by --state."""
    if running:
        _act(actions.CANCEL, ids, given(filters), yes)
    elif ids and not given(filters):
        _act_on_ids(open_client(), actions.CANCEL, ids, _cancel_unless_running)
    else:
        raise click.UsageError("--no-running goes with ids: with filters, --state says which")


@click.command(cls=DatabaseCommand)
@targets
def delete(ids: list[int], yes: bool, **filters: Any) -> None:
    """Remove jobs for good: by id, or by --state."""
    _act(actions.DELETE, ids, given(filters), yes)


@click.command(cls=DatabaseCommand)
@click.argument("id", type=ID)
@click.option("--args", type=JSON, help="All of its new args, as JSON.")
@click.option("-q", "--queue", type=NAME, help="Move it to this queue.")
@click.option("--priority", type=int, help="Higher runs first.")
@click.option("--delay", type=DURATION, help="Run it this long from now, such as 5m.")
@click.option("--run-at", type=TIME, help="Run it at a time, such as '2030-01-31 09:00+01:00'.")
@click.option("--max-attempts", type=int, help="In all, counting those that it has used.")
@click.option("-t", "--tag", "tags", type=NAME, multiple=True, help="All of its new tags.")
@click.option("--meta", type=OBJECT, help="All of its new meta, as a JSON object.")
@click.option("--force", is_flag=True, help="Change the args even though it has saved steps.")
def update(id: int, args: object, force: bool, **changes: Any) -> None:
    """Change a job that is not running or completed."""
    if args is None and not given(changes):
        raise click.UsageError("give something to change, such as --args or --queue")
    client = open_client()
    with logged(client, actions.EDIT, withheld=LABELS) as tell:
        job = client.update(id, args=args, force=force, **given(changes))
        advice = f" It is still {job.state}: `{commands.program} retry {id}` runs it."
        tell(actions.EDIT.report(id) + (advice if job.state.is_final else ""))


@click.command(cls=DatabaseCommand)
@filter_options
@yes_option
def purge(yes: bool, **options: Any) -> None:
    """Erase the matching jobs in every state, with their descendants and all that they left.

    With --tag, it also erases the signals, messages and stored schedules that have those tags.
    """
    client, filters = open_client(), given(options)
    check_purge(filters)  # A mistake is refused before the question is asked.
    if not yes:
        also = ", and the tagged signals, messages and schedules" if "tags" in filters else ""
        jobs = counted(client.count(**filters), "matching job")
        confirm(f"Erase {jobs} with their descendants{also}, for good?", yes)
    try:
        with logged(client, actions.PURGE, withheld=LABELS) as tell:
            tell(actions.PURGE.report(counted(client.purge(**filters), "job")))
    except (KeyboardInterrupt, DatabaseError) as error:
        cause = str(error) or "interrupted"
        raise click.ClickException(f"stopped part of the way ({cause}): run it again") from None


def _act(action: JobAction, ids: list[int], filters: dict[str, Any], yes: bool) -> None:
    if ids and filters:
        raise click.UsageError("give ids or filters, not both")
    if ids:
        _act_on_ids(open_client(), action, ids)
    elif "state" in filters:
        _act_on_matches(open_client(), action, filters, yes)
    else:
        raise click.UsageError(f"say which jobs to {action.name}: give their ids, or a --state")


def _cancel_unless_running(client: Client, action: JobAction, id: int) -> Effect:
    before = client.get(id, max_bytes=0).state
    after = client.cancel(id, running=False).state
    if after != JobState.CANCELLED or before == after:
        raise WrongState(f"job {id} is {after}, so it was left alone")
    return actions.CANCELLED


def _act_on_ids(
    client: Client,
    action: JobAction,
    ids: list[int],
    act: Callable[[Client, JobAction, int], Effect] = act_on_job,
) -> None:
    """A job that is refused does not keep the others from their turn."""
    client.check_schema()  # What would fail for every id is said once.
    failed = False
    with logged(client, action, quiet=True) as note:
        for id in ids:
            try:
                say(sentence := act(client, action, id).done.format(f"job {id}"))
            except Error as error:
                say(sentence := f"Error: {one_line(str(error))}", err=True)
                failed = True
            note(sentence)
    click.get_current_context().exit(int(failed))


def _act_on_matches(client: Client, action: JobAction, filters: Any, yes: bool) -> None:
    bulk.selection_for(action, filters)  # If it refuses these states, it says so before asking.
    # An answer is about the jobs that were counted, not about those that match by then.
    among = None if yes else client.ids(**filters)
    total = client.count(**filters) if among is None else len(among)
    if not total:
        say("No jobs match.")
        return
    also = ""
    if among and action is not actions.RETRY and client.dependants(among, limit=1):
        also = ", and so cancel the jobs that depend on them"
    confirm(f"{action.name.capitalize()} {counted(total, 'job')}{also}?", yes)
    with logged(client, action) as tell:
        skipped: dict[int, str] = {}
        with _progress_bar(action.name.capitalize(), total) as progress:
            done = act_on_matches(client, action, filters, among, progress, skipped.update)
        tell(report(done))
        if skipped:
            id, reason = min(skipped.items())
            tell(f"Skipped {counted(len(skipped), 'job')}, such as job {id}: {one_line(reason)}.")


@contextmanager
def _progress_bar(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Show how many jobs are done, and say so too if the action is cut off."""
    terminal = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns, console=terminal, transient=True, disable=not terminal.is_terminal
    ) as bar:
        task = bar.add_task(title, total=total)
        try:
            yield lambda done: bar.update(task, completed=done)
        except (KeyboardInterrupt, Error) as error:
            so_far = counted(int(bar.tasks[0].completed), "job")
            raise click.ClickException(
                f"stopped after at least {so_far} ({str(error) or 'interrupted'}): run it again"
            ) from None


def _retry_from(client: Client, id: int, name: str, yes: bool) -> None:
    """Show what will run again, and ask."""
    calls = calls_to_forget(client, id, name, max_bytes=200)
    console().print(calls_table(calls))
    confirm(f"Forget {counted(len(calls), 'outcome')}, and run all of that again?", yes)
    with logged(client, actions.RETRY_FROM_STEP) as tell:
        client.retry(id, from_step=name)
        tell(actions.RETRY_FROM_STEP.report(id, name))
