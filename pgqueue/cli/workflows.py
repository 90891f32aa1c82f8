"""``workflows``."""

import click
from rich.text import Text

from pgqueue import JobState, WorkflowRecord
from pgqueue.cli.app import Topic, open_client
from pgqueue.cli.audit import logged
from pgqueue.cli.jobs import LISTED_BYTES, print_jobs, reasons_to_wait
from pgqueue.cli.options import ID, confirm, json_option, page_options, yes_option
from pgqueue.cli.output import (
    STATE_STYLES,
    cell,
    console,
    details,
    fields,
    print_json,
    print_table,
    relative,
    state_cell,
)
from pgqueue.client import actions
from pgqueue.client.operators import cancel_workflow, report
from pgqueue.model.states import WORKFLOW_STATES
from pgqueue.model.text import counted


@click.group(cls=Topic)
def workflows() -> None:
    """List, show, cancel and retry workflows and batches."""


@workflows.command("list")
@click.option(
    "--state",
    type=click.Choice([state.value for state in WORKFLOW_STATES]),
    help="Only those in this state.",
)
@click.option("--name", help="Only those whose name contains this.")
@page_options
@json_option
def list_workflows(
    state: JobState | None, name: str | None, limit: int, before_id: int | None, as_json: bool
) -> None:
    """List them, newest first."""
    page = open_client().workflows(state=state, name=name, limit=limit, before_id=before_id)
    if as_json:
        print_json([_plain(workflow) for workflow in page])
        return
    rows = [(w.id, w.name, state_cell(w.state), relative(w.created_at), _counts(w)) for w in page]
    print_table([">ID", "NAME", "STATE", "CREATED", "JOBS"], rows, "There are no workflows.")


@workflows.command()
@click.argument("id", type=ID)
@page_options
@json_option
def show(id: int, limit: int, before_id: int | None, as_json: bool) -> None:
    """Show one, with its jobs and why they wait."""
    client = open_client()
    workflow, size = client.workflow(id), None if as_json else LISTED_BYTES
    page = client.jobs(workflow=id, limit=limit, before_id=before_id, max_bytes=size)
    if as_json:
        print_json({**_plain(workflow), "jobs": page})
        return
    summary = {
        "Workflow": id,
        "Name": workflow.name,
        "State": state_cell(workflow.state),
        "Created": workflow.created_at,
        "Jobs": _counts(workflow),
        "Callbacks": [f"{name} ({state})" for name, state in workflow.callbacks.items()],
    }
    console().print(details(summary), "")
    print_jobs(page, reasons_to_wait(client, page), limit)


@workflows.command()
@click.argument("id", type=ID)
@yes_option
def cancel(id: int, yes: bool) -> None:
    """Cancel it as a whole: every job that is not final by then."""
    client = open_client()
    name = client.workflow(id).name
    count = client.count(workflow=id, state=actions.CANCEL_WORKFLOW.states)
    # Its running jobs may add more, and a workflow that kept those would not be cancelled.
    confirm(f"Cancel all of workflow {id} ({name}), with {counted(count, 'job')} left now?", yes)
    with logged(client, actions.CANCEL_WORKFLOW) as tell:
        tell(cancel_workflow(client, id))


@workflows.command()
@click.argument("id", type=ID)
@yes_option
def retry(id: int, yes: bool) -> None:
    """Bring back its dead and cancelled jobs."""
    client = open_client()
    name = client.workflow(id).name
    ids = client.ids(workflow=id, state=actions.RETRY_WORKFLOW.states)
    confirm(f"Retry {counted(len(ids), 'job')} of workflow {id} ({name})?", yes or not ids)
    with logged(client, actions.RETRY_WORKFLOW) as tell:
        tell(report({actions.RETRIED: client.retry_workflow(id, among=ids)}))


def _plain(workflow: WorkflowRecord) -> dict[str, object]:
    return {**fields(workflow), "state": workflow.state, "total": workflow.total}


def _counts(workflow: WorkflowRecord) -> Text:
    return Text(", ").join(
        cell(f"{n:,} {state}", STATE_STYLES[state]) for state, n in workflow.counts.items() if n
    )
