"""Assertions about workflows, waits, and the order in which jobs ran."""

from collections.abc import Iterable, Mapping
from itertools import pairwise

from pgqueue.client import Client
from pgqueue.model import checks
from pgqueue.model.durable import CallRecord
from pgqueue.model.errors import InvalidInput
from pgqueue.model.filters import parse_state
from pgqueue.model.records import JobRecord, WorkflowRecord
from pgqueue.testing.enqueued import enqueued_jobs, listing

__tracebackhide__ = True


def workflow_jobs(client: Client, id: int, *, conn: object = None) -> dict[str, JobRecord]:
    """The named jobs of a workflow, its callbacks too, by name."""
    client.workflow(id, conn=conn)
    return {job.name: job for job in enqueued_jobs(client, workflow=id, conn=conn) if job.name}


def assert_workflow(
    client: Client,
    id: int,
    state: str | None = None,
    *,
    jobs: Mapping[str, str] | None = None,
    conn: object = None,
) -> WorkflowRecord:
    """Fail unless a workflow or batch is in ``state``, and its named ``jobs`` are in theirs."""
    if state is None and not jobs:
        raise InvalidInput("give assert_workflow a state, jobs or both")
    workflow, named = client.workflow(id, conn=conn), workflow_jobs(client, id, conn=conn)
    faults = []
    if state is not None and workflow.state != parse_state(state):
        faults.append(f"it is {workflow.state}, not {state}")
    for name, wanted in (jobs or {}).items():
        if name not in named:
            faults.append(f"it has no job named {name!r}")
        elif named[name].state != parse_state(wanted):
            faults.append(f"{name!r} is {named[name].state}, not {wanted}")
    if faults:
        members = listing(enqueued_jobs(client, workflow=id, conn=conn))
        raise AssertionError(f"Workflow {workflow.name!r}: {'; '.join(faults)}.\n{members}")
    return workflow


def assert_waiting(
    client: Client,
    id: int | str,
    name: str | None = None,
    *,
    signal: str | None = None,
    conn: object = None,
) -> CallRecord:
    """Fail unless a job is stopped at a wait, call or map: of this ``name``, or for this signal."""
    if (call := client.waiting_for(id, conn=conn)) is None:
        job = client.get(id, conn=conn)
        raise AssertionError(f"Job {id} is stopped at no wait.\n{listing([job])}")
    if name not in (None, call.name) or signal not in (None, *call.keys):
        wanted = repr(name) if signal is None else f"the signal {signal!r}"
        raise AssertionError(f"Job {id} waits for {call.describe()}, not for {wanted}.")
    return call


def assert_ran_in_order(
    client: Client, jobs: Iterable[int | str], *, workflow: int | None = None, conn: object = None
) -> None:
    """Fail unless each job started only once the one before it had ended.

    ``jobs`` are ids, or names within ``workflow``.
    """
    named = {} if workflow is None else workflow_jobs(client, workflow, conn=conn)

    def record(job: int | str) -> JobRecord:
        if not isinstance(job, str):
            return client.get(job, conn=conn)
        if job not in named:
            raise checks.unknown("job", job, named or ["the names in a workflow="])
        return named[job]

    records = [record(job) for job in jobs]
    if len(records) < 2:
        raise InvalidInput("give assert_ran_in_order at least two jobs")
    for earlier, later in pairwise(records):
        if earlier.started_at is None or later.started_at is None:
            fault = f"Job {later.id if earlier.started_at else earlier.id} has not run"
        elif earlier.finished_at is None or later.started_at < earlier.finished_at:
            fault = f"Job {later.id} started before job {earlier.id} had ended"
        else:
            continue
        raise AssertionError(f"{fault}.\n{listing(records)}")
