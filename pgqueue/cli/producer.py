"""``enqueue``, ``signal`` and ``send``, which do what an application does."""

import sys
import time
from collections.abc import Callable
from typing import Any, BinaryIO

import click

from pgqueue import Client, EncodeError, Enqueued, JobState, Request, Unique
from pgqueue.cli.app import DatabaseCommand, open_client
from pgqueue.cli.audit import LABELS, logged
from pgqueue.cli.options import (
    DURATION,
    IDS,
    JSON,
    NAME,
    TIME,
    flatten,
    given,
    job_options,
    json_option,
    stacked,
)
from pgqueue.cli.output import fields, print_json, say
from pgqueue.client import actions
from pgqueue.client.actions import Action
from pgqueue.model.text import counted
from pgqueue.parsing import parse_json, parse_json_lines

#: A file is held whole in memory. This leaves room for 16 MiB of args, indented or in UTF-16.
MAX_INPUT = 64 * 2**20


@click.command(cls=DatabaseCommand)
@click.argument("kind", type=NAME)
@click.argument("args", required=False)
@click.option("-f", "--file", type=click.File("rb"), help="JSON args, or JSON Lines for many jobs.")
@job_options
@click.option("--delay", type=DURATION, help="Run it after this long, such as 5m.")
@click.option("--run-at", type=TIME, help="Run it at a time, such as '2030-01-31 09:00+01:00'.")
@click.option("--expires", type=DURATION, help="Start no attempt this long after it is first due.")
@click.option("--unique", is_flag=True, help="Add nothing while a job with these args is live.")
@click.option("--unique-key", type=NAME, help="The same, by this key rather than the args.")
@click.option("--sequence", type=NAME, help="Jobs of one sequence run one by one, in order.")
@click.option("--after", type=IDS, multiple=True, callback=flatten, help="Wait for these jobs.")
@click.option("--wait", type=DURATION, help="Wait this long, and exit with 1 unless it completes.")
@json_option
def enqueue(
    kind: str,
    args: str | None,
    file: BinaryIO | None,
    unique: bool,
    unique_key: str | None,
    wait: float | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Add a job. ARGS is JSON, or - to read it from standard input; the default is {}.

    A file or standard input may hold JSON Lines: each line is a job, and all are added or none.
    """
    if unique or unique_key is not None:
        options["unique"] = Unique(key=unique_key)
    requests = _read_requests(kind, args, file)
    client = open_client()
    with logged(client, actions.ENQUEUE, withheld=LABELS, quiet=True) as note:
        jobs = client.enqueue_many(requests, **given(options))
        added = counted(sum(not job.duplicate for job in jobs), "job")
        note(describe_enqueued(jobs[0]) if len(jobs) == 1 else actions.ENQUEUE.report(added))
    if not as_json:
        for job in jobs:
            say(describe_enqueued(job))
    if wait is not None:
        _wait_for(client, jobs, wait, as_json)
    elif as_json:
        for job in jobs:
            print_json(job._asdict())


def _wait_for(client: Client, jobs: list[Enqueued], timeout: float, as_json: bool) -> None:
    started, left, failures = time.monotonic(), timeout, []
    for job in jobs:
        record = client.wait(job.id, timeout=left)
        left = max(0, timeout - (time.monotonic() - started))
        if as_json:
            print_json({**fields(record), "duplicate": job.duplicate})
        if record.state != JobState.COMPLETED:
            reason = f": {record.errors[-1].message}" if record.errors else ""
            failures.append(f"job {job.id} is {record.state}{reason}")
    if failures:
        others = f" (and {len(failures) - 1} more did not complete)" if failures[1:] else ""
        raise click.ClickException(failures[0] + others)
    if not as_json:
        say("It has completed." if len(jobs) == 1 else "All have completed.")


def describe_enqueued(job: Enqueued) -> str:
    if job.duplicate:
        return f"Job {job.id} is the same: nothing was added."
    return actions.ENQUEUE.report(f"job {job.id}")


def _read_requests(kind: str, args: str | None, file: BinaryIO | None) -> list[Request]:
    if file and args is not None:
        raise click.UsageError("give ARGS or --file, not both")
    try:
        if file:
            by_line = _read_file(file)
            _refuse_list_of_jobs(list(by_line.values()))
        elif args == "-":
            by_line = _read_file(sys.stdin.buffer)
        else:
            by_line = {1: parse_json("{}" if args is None else args)}
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--file" if file else "ARGS") from None
    requests = []
    for line, value in by_line.items():
        try:
            requests.append(Request(kind, value))
        except EncodeError as error:
            raise EncodeError(f"line {line}: {error}" if len(by_line) > 1 else str(error)) from None
    return requests


def _refuse_list_of_jobs(values: list[Any]) -> None:
    items = values[0] if len(values) == 1 and isinstance(values[0], list) else []
    if len(items) > 1 and all(isinstance(item, dict) for item in items):
        raise ValueError(
            "a list of objects could be one job or many: for many, put each on a line of its own,"
            " as jq -c '.[]' does; for one, give - as ARGS and the file as standard input"
        )


def _read_file(file: BinaryIO) -> dict[int, Any]:
    if len(data := file.read(MAX_INPUT + 1)) > MAX_INPUT:
        raise ValueError("it is too large: the limit is 16 MiB for a job's args, and 64 MiB in all")
    return parse_json_lines(data)


what_to_send = stacked(
    click.argument("key", type=NAME),
    click.argument("payload", type=JSON, required=False),
    click.option("-t", "--tag", "tags", type=NAME, multiple=True, help="For purge. Repeatable."),
    json_option,
)


@click.command(cls=DatabaseCommand)
@what_to_send
def signal(key: str, as_json: bool, **options: Any) -> None:
    """State a fact, with a JSON payload, for the jobs that wait for KEY now or later."""
    _send(actions.SIGNAL, Client.signal, key, options, as_json)


@click.command(cls=DatabaseCommand)
@click.option("--id", type=NAME, help="Send nothing if the mailbox has had a message with this id.")
@what_to_send
def send(key: str, as_json: bool, **options: Any) -> None:
    """Add a message, with a JSON payload, to the mailbox KEY, for one job to receive."""
    _send(actions.SEND, Client.send, key, options, as_json)


def _send(
    action: Action, method: Callable[..., bool], key: str, options: dict[str, Any], as_json: bool
) -> None:
    client = open_client()
    with logged(client, action, withheld=(*LABELS, "id"), quiet=as_json) as tell:
        sent = method(client, key, **options)
        tell(action.report(key) if sent else f"{key} {actions.ALREADY_SENT[action]}.")
    if as_json:
        print_json({"key": key, "duplicate": not sent})
