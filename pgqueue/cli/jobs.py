"""``jobs``, ``show`` and ``dead``, which read jobs, and ``messages``, which wait for them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import click
from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from pgqueue import CallRecord, Client, JobNotFound, JobRecord, JobState
from pgqueue.cli.app import DatabaseCommand, open_client
from pgqueue.cli.audit import logged
from pgqueue.cli.options import (
    ID,
    NAME,
    confirm,
    filter_options,
    given,
    json_option,
    page_options,
    yes_option,
)
from pgqueue.cli.output import (
    cell,
    clipped,
    console,
    details,
    fields,
    lines_cell,
    print_json,
    print_table,
    relative,
    say,
    state_cell,
    table,
    value_cell,
)
from pgqueue.client import actions
from pgqueue.model.text import counted

#: The most bytes of one value that are read for a row of a table, and for ``show``.
LISTED_BYTES, SHOWN_BYTES = 4_096, 65_536


@click.command(cls=DatabaseCommand)
@filter_options
@page_options
@click.option("--why", is_flag=True, help="Also say why each job waits.")
@click.option("--count", is_flag=True, help="Print only how many match.")
@json_option
def jobs(
    limit: int, before_id: int | None, why: bool, count: bool, as_json: bool, **filters: Any
) -> None:
    """List jobs, newest first."""
    client, filters = open_client(), given(filters)
    if count:
        if before_id is not None:
            raise click.UsageError("--count counts every match: drop --before")
        print_json(client.count(**filters))
        return
    size = None if as_json else LISTED_BYTES
    page = client.jobs(limit=limit, before_id=before_id, max_bytes=size, **filters)
    reasons = reasons_to_wait(client, page) if why else {}
    if as_json:
        print_json([{**fields(j), "why_waiting": reasons.get(j.id)} if why else j for j in page])
    else:
        print_jobs(page, reasons, limit)


def reasons_to_wait(client: Client, page: Sequence[JobRecord]) -> dict[int, str | None]:
    reasons = {}
    for job in filter(_waits, page):
        with suppress(JobNotFound):  # it has run and gone since the page was read
            reasons[job.id] = client.why_waiting(job.id)
    return reasons


def _waits(job: JobRecord) -> bool:
    return not job.state.is_final and job.state != JobState.RUNNING


def print_jobs(page: Sequence[JobRecord], reasons: dict[int, str | None], limit: int) -> None:
    headings = [">ID", "STATE", "KIND", "NAME", "QUEUE", "GROUP", "SEQUENCE", ">TRIES", "WHEN"]
    rows = [
        (
            job.id,
            state_cell(job.state),
            job.kind,
            job.name,
            job.queue,
            job.group,
            job.sequence,
            f"{job.attempt}/{job.max_attempts}",
            relative(job.run_at if _waits(job) else job.finished_at or job.started_at),
            reasons.get(job.id) or clipped(_gist(job)),
        )
        for job in page
    ]
    print_table([*headings, "DETAIL"], rows, "No jobs match.")
    if len(page) == limit:
        say(f"For older jobs, add --before {page[-1].id}", err=True)


def _gist(job: JobRecord) -> str:
    if job.errors and job.state in (JobState.DEAD, JobState.RETRYABLE):
        return job.errors[-1].message.partition("\n")[0]
    return value_cell(job.args).plain


@click.command(cls=DatabaseCommand)
@click.argument("id", type=ID)
@json_option
def show(id: int, as_json: bool) -> None:
    """Show one job: its args, why it waits, its errors, steps, waits, logs and output."""
    client = open_client()
    job = client.get(id, max_bytes=None if as_json else SHOWN_BYTES)
    why = reasons_to_wait(client, [job]).get(id)
    calls = client.timeline(id, max_bytes=None if as_json else LISTED_BYTES)
    if as_json:
        print_json({**fields(job), "why_waiting": why, "timeline": calls})
        return
    terminal = console()
    terminal.print(_summary(job, why))
    for part in _history(job, calls):
        terminal.print(part)


def _summary(job: JobRecord, why: str | None) -> RenderableType:
    progress = job.progress and (
        f"{job.progress.done:,.10g}"
        + ("" if job.progress.total is None else f" of {job.progress.total:,.10g}")
        + (f": {job.progress.note}" if job.progress.note else "")
    )
    return details(
        {
            "Job": job.id,
            "Kind": job.kind,
            "State": state_cell(job.state) + (", asked to stop" if job.cancel_requested else ""),
            "Waiting": why,
            "Queue": job.queue,
            "Priority": job.priority or None,
            "Attempts": f"{job.attempt} of {job.max_attempts}",
            "Crashes": job.crashes or None,
            "Snoozes": job.snoozes or None,
            "Progress": progress,
            "Group": job.group,
            "Sequence": job.sequence,
            "After": job.after,
            "Parent": job.parent_id,
            "Workflow": job.workflow_id,
            "Name": job.name,
            "Worker": job.worker_id,
            "Tags": job.tags,
            "Created": job.created_at,
            "Due": job.run_at,
            "Expires": job.expires_at,
            "Started": job.started_at,
            "Finished": job.finished_at,
            "Meta": value_cell(job.meta) if job.meta else None,
            "Args": value_cell(job.args, 2),
            "Output": None if job.output is None else value_cell(job.output, 2),
        }
    )


def _history(job: JobRecord, calls: list[CallRecord]) -> Iterator[RenderableType]:
    def section(title: str, body: RenderableType) -> Iterator[RenderableType]:
        yield Text("\n") + cell(title, "bold")
        yield Padding(body, (0, 0, 0, 2), expand=False)

    if job.published:
        values = [(key, value_cell(value)) for key, value in job.published.items()]
        yield from section("Published", table(["KEY", "VALUE"], values))
    if calls:
        title = "Steps" if calls[0].place <= 1 else f"The last {len(calls):,} steps"
        yield from section(title, calls_table(calls))
    for error in job.errors:
        # The last traceback is nearly always enough. --json has them all.
        text = error.traceback if error is job.errors[-1] and error.traceback else error.message
        yield from section(f"Attempt {error.attempt} failed at {cell(error.at)}", lines_cell(text))
    if job.logs:
        lines = [(log.attempt, log.at, log.level, lines_cell(log.message)) for log in job.logs]
        yield from section("Logs", table([">TRY", "AT", "LEVEL", "MESSAGE"], lines))


@click.command(cls=DatabaseCommand)
@json_option
def dead(as_json: bool) -> None:
    """Group the newest dead jobs by kind and error."""
    groups = open_client().dead_letters()
    if as_json:
        print_json(groups)
        return
    rows = [(f"{g.count:,}", g.kind, g.latest_id, relative(g.latest_at), g.error) for g in groups]
    print_table([">JOBS", "KIND", ">LATEST", "WHEN", "ERROR"], rows, "No job is dead.")


@click.command(cls=DatabaseCommand)
@click.argument("key", type=NAME)
@click.option("-n", "--limit", type=click.IntRange(1), default=100, help="How many to list.")
@click.option("--purge", is_flag=True, help="Erase them all.")
@yes_option
@json_option
def messages(key: str, limit: int, purge: bool, yes: bool, as_json: bool) -> None:
    """List the messages in the mailbox KEY that no job has taken, oldest first."""
    client = open_client()
    if purge:
        confirm(f"Erase the messages in {key}, for good?", yes)
        with logged(client, actions.PURGE_MESSAGES, quiet=as_json) as tell:
            erased = client.purge_messages(key)
            tell(actions.PURGE_MESSAGES.report(counted(erased, "message")))
        if as_json:
            print_json({"key": key, "erased": erased})
    elif as_json:
        print_json(client.messages(key, limit=limit))
    else:
        found = client.messages(key, limit=limit, max_bytes=LISTED_BYTES)
        rows = [(relative(m.sent_at), m.id, m.tags, value_cell(m.payload)) for m in found]
        print_table(["SENT", "ID", "TAGS", "PAYLOAD"], rows, "The mailbox is empty.")


def calls_table(calls: Sequence[CallRecord]) -> Table:
    rows = [
        (call.name, call.sort, _call_state(call), _call_about(call), _call_value(call))
        for call in calls
    ]
    return table(["NAME", "SORT", "STATE", "ABOUT", "VALUE"], rows)


def _call_state(call: CallRecord) -> str:
    if call.sort == "undo":
        return "".join(call.jobs) or "recorded"
    return "timed out" if call.keys and call.state == "failed" else call.state


def _call_about(call: CallRecord) -> str:
    counts = [f"{jobs:,} {state}" for state, jobs in call.jobs.items() if call.sort == "map"]
    parts = [call.kind or call.key or " or ".join(call.keys[:5])]
    if call.job_id:
        parts.append(f"job {call.job_id}")
    if call.due_at and call.state == "waiting":
        parts.append(f"until {cell(call.due_at)}")
    return ", ".join(filter(None, parts + counts))


def _call_value(call: CallRecord) -> Text | None:
    if call.error:
        return value_cell(call.error)
    has_none = call.value is None and (call.state != "done" or call.sort == "wait")
    return None if has_none else value_cell(call.value)
