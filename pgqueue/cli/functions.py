"""``signal``, and what ``show`` and ``retry`` say of a job's steps, waits, children and undos."""

from collections.abc import Sequence

import click
from rich.table import Table
from rich.text import Text

from pgqueue import CallRecord, Client, WrongState
from pgqueue.actions import FAILED, counted
from pgqueue.cli.app import Command, open_client
from pgqueue.cli.inputs import JSON, NAME
from pgqueue.cli.options import confirm, json_option
from pgqueue.cli.output import cell, console, print_json, say, table, value_cell


@click.command(cls=Command)
@click.argument("key", type=NAME)
@click.argument("payload", type=JSON, required=False)
@click.option("-t", "--tag", "tags", type=NAME, multiple=True, help="For purge. Repeatable.")
@json_option
def signal(key: str, payload: object, tags: tuple[str, ...], as_json: bool) -> None:
    """State a fact, with a JSON payload, for the jobs that wait for KEY now or later."""
    first = open_client().signal(key, payload, tags=tags)
    if as_json:
        print_json({"key": key, "duplicate": not first})
    else:
        say(f"Signalled {key}." if first else f"{key} was signalled before: that payload stands.")


def retry_from(client: Client, id: int, name: str, yes: bool) -> None:
    """Show what will run again, and ask."""
    state = client.get(id, max_bytes=0).state
    if state not in FAILED:
        raise WrongState(f"job {id} is {state}: --from-step is for a dead or cancelled job")
    calls = client.forgotten_by(id, name, max_bytes=200)
    if any(call.sort == "undo" for call in client.timeline(id, max_bytes=0)):
        raise WrongState(f"cannot retry job {id}: {client.why_no_retry(id)}")
    console().print(calls_table(calls))
    confirm(f"Forget {counted(len(calls), 'outcome')}, and run all of that again?", yes)
    client.retry(id, from_step=name)
    say(f"Retried job {id} from {name}.")


def calls_table(calls: Sequence[CallRecord]) -> Table:
    rows = [(call.name, call.sort, _state(call), _about(call), _value(call)) for call in calls]
    return table(["NAME", "SORT", "STATE", "ABOUT", "VALUE"], rows)


def _state(call: CallRecord) -> str:
    if call.sort == "undo":
        return "".join(call.jobs) or "recorded"
    return "timed out" if (call.sort, call.state) == ("signal", "failed") else call.state


def _about(call: CallRecord) -> str:
    counts = [f"{jobs:,} {state}" for state, jobs in call.jobs.items() if call.sort == "map"]
    parts = [call.kind or call.key or " or ".join(call.keys[:5])]
    if call.job_id:
        parts.append(f"job {call.job_id}")
    if call.due_at and call.state == "waiting":
        parts.append(f"until {cell(call.due_at)}")
    return ", ".join(filter(None, parts + counts))


def _value(call: CallRecord) -> Text | None:
    has_none = call.value is None and (call.state != "done" or call.sort == "wait")
    return None if has_none else value_cell(call.value)
