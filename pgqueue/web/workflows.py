"""The pages of workflows, and the forms that retry and cancel one."""

from collections import Counter

from werkzeug import Response

from pgqueue import JobRecord, JobState, WorkflowRecord
from pgqueue.client import actions, bulk
from pgqueue.client.actions import Action
from pgqueue.client.operators import cancel_workflow, report
from pgqueue.model.states import FAILED, WORKFLOW_STATES
from pgqueue.web import forms, graph
from pgqueue.web.jobs import dependants_of
from pgqueue.web.visit import PAGE, ROW_BYTES, Flash, Visit, paged

#: The most jobs of a graph that a page shows, to keep it quick.
MAX_GRAPH = 200


def workflows(visit: Visit) -> Response:
    args = visit.request.args
    before, name = forms.number(args, "before"), forms.text(args, "name")
    state = forms.choice(args, "state", WORKFLOW_STATES) if forms.text(args, "state") else None
    found = visit.client.workflows(state=state, name=name, limit=PAGE + 1, before_id=before)
    rows, older = paged(found)
    return visit.page(
        "workflows.html",
        workflows=rows,
        state=state,
        name=name,
        choices=WORKFLOW_STATES,
        before=before,
        older=older,
    )


def workflow(visit: Visit, id: str) -> Response:
    client = visit.client
    record = client.workflow(forms.whole(id, "a workflow's id"))
    newest = client.jobs(workflow=record.id, limit=MAX_GRAPH, max_bytes=ROW_BYTES)
    failing = [
        job
        for state in (JobState.DEAD, JobState.RETRYABLE)
        for job in client.jobs(workflow=record.id, state=state, limit=PAGE, max_bytes=ROW_BYTES)
    ][:PAGE]
    drawn = _to_draw(visit, failing, newest) if len(newest) == MAX_GRAPH else newest
    has_edges = any(job.after for job in drawn)
    sizes = Counter(record.counts) + Counter(record.callbacks.values())
    return visit.page(
        "workflow.html",
        workflow=record,
        failing=failing,
        jobs=newest[:PAGE],
        sizes=sizes,
        failed=_has_failed_jobs(record),
        unfinished=any(not state.is_final for state in sizes),
        has_edges=has_edges,
        graph=graph.lay_out(drawn) if has_edges else None,
    )


def _to_draw(visit: Visit, failing: list[JobRecord], newest: list[JobRecord]) -> list[JobRecord]:
    """Of a graph that is too large: what failed, what waits for it, and what it came after."""
    failed = [job.id for job in failing]
    waiting = sorted(visit.client.dependants(failed, limit=MAX_GRAPH - PAGE - len(failed)))
    parents = [id for job in failing for id in job.after][:PAGE]
    near = visit.jobs(waiting + parents, 0)
    jobs = {job.id: job for job in failing + near + newest}.values()
    return [job for job in jobs if job.workflow_id == newest[0].workflow_id][:MAX_GRAPH]


def _has_failed_jobs(workflow: WorkflowRecord) -> bool:
    """Without a failure, ``on_failure`` is cancelled, and there is nothing to retry in that."""
    callbacks = [state for name, state in workflow.callbacks.items() if name != "on_failure"]
    return any(workflow.counts[state] or state in callbacks for state in FAILED)


def confirm_workflow(visit: Visit, action: Action) -> Response:
    client = visit.client
    workflow = client.workflow(forms.id_of(visit.request.args, "workflow"))
    count, left_out = client.count(workflow=workflow.id, state=action.states), {}
    is_retry = action is actions.RETRY_WORKFLOW
    # Part of a graph cannot be retried, since a job would come back without its parents.
    if too_many := is_retry and count > forms.MAX_CONFIRMED:
        ids = []
    elif is_retry:
        ids = bulk.failed_in_workflow(client.store, workflow.id)
        left_out = bulk.refusals(client.store, actions.RETRY, ids, by_id=False)
        count = len(ids := [id for id in ids if id not in left_out])
    else:
        ids = client.ids(limit=forms.MAX_CONFIRMED, workflow=workflow.id, state=action.states)
    return visit.page(
        "confirm_workflow.html",
        action=action,
        workflow=workflow,
        count=count,
        **dependants_of(client, action, ids),
        left_out=left_out,
        too_many=too_many,
        among=forms.pack_ids(ids if is_retry else []),
    )


def change_workflow(visit: Visit, action: Action) -> Flash:
    client, form = visit.client, visit.request.form
    id = forms.id_of(form, "workflow")
    if action is actions.CANCEL_WORKFLOW:
        return Flash(cancel_workflow(client, id))
    among = forms.unpack_ids(forms.text(form, "among"))
    retried = client.retry_workflow(id, among=among)
    skipped = f" Skipped {len(among) - retried:,}." if retried < len(among) else ""
    return Flash(report({actions.RETRIED: retried}) + skipped, warning=bool(skipped))
