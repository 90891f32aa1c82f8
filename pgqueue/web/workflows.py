"""The pages of workflows, and the forms that retry and cancel one."""

from collections import Counter

from werkzeug import Response

from pgqueue import JobState, WorkflowRecord
from pgqueue.client import actions, bulk
from pgqueue.client.actions import Action
from pgqueue.client.operators import cancel_workflow, report
from pgqueue.model.states import FAILED
from pgqueue.web import forms, graph
from pgqueue.web.jobs import dependants_of
from pgqueue.web.visit import PAGE, ROW_BYTES, Flash, Visit, paged

#: The most jobs of a graph that a page shows, to keep it quick.
MAX_GRAPH = 200


def workflows(visit: Visit) -> Response:
    before = forms.number(visit.request.args, "before")
    rows, older = paged(visit.client.workflows(limit=PAGE + 1, before_id=before))
    return visit.page("workflows.html", workflows=rows, before=before, older=older)


def workflow(visit: Visit, id: str) -> Response:
    client = visit.client
    record = client.workflow(forms.whole(id, "a workflow's id"))
    newest = client.jobs(workflow=record.id, limit=MAX_GRAPH, max_bytes=ROW_BYTES)
    failing = [
        job
        for state in (JobState.DEAD, JobState.RETRYABLE)
        for job in client.jobs(workflow=record.id, state=state, limit=PAGE, max_bytes=ROW_BYTES)
    ][:PAGE]
    drawn = list({job.id: job for job in failing + newest}.values())[:MAX_GRAPH]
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
