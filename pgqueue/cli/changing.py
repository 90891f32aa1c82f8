"""``update`` and ``purge``."""

from typing import Any

import click

from pgqueue import DatabaseError
from pgqueue.actions import counted
from pgqueue.cli.app import Command, open_client
from pgqueue.cli.inputs import DURATION, ID, JSON, NAME, OBJECT, TIME
from pgqueue.cli.options import confirm, filter_options, given, yes_option
from pgqueue.cli.output import say
from pgqueue.client.purge import check_purge


@click.command(cls=Command)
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
    job = open_client().update(id, args=args, force=force, **given(changes))
    advice = f" It is still {job.state}: `pgqueue retry {id}` runs it."
    say(f"Updated job {id}." + (advice if job.state.is_final else ""))


@click.command(cls=Command)
@filter_options
@yes_option
def purge(yes: bool, **options: Any) -> None:
    """Erase the matching jobs in every state, with their descendants and all that they left.

    With --tag, it also erases the signals and stored schedules that have those tags.
    """
    client, filters = open_client(), given(options)
    check_purge(filters)  # before the question
    if not yes:
        also = ", and the signals and schedules with those tags" if "tags" in filters else ""
        jobs = counted(client.count(**filters), "matching job")
        confirm(f"Erase {jobs} with their descendants{also}, for good?", yes)
    try:
        say(f"Erased {counted(client.purge(**filters), 'job')}.")
    except (KeyboardInterrupt, DatabaseError) as error:
        cause = str(error) or "interrupted"
        raise click.ClickException(f"stopped part of the way ({cause}): run it again") from None
