"""The pages of workflows, and the forms that retry and cancel one."""

from collections import Counter

from werkzeug import Response

from pgqueue import JobState
from pgqueue.client import actions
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
        failed=any(sizes[state] for state in FAILED),
        unfinished=any(not state.is_final for state in sizes),
        has_edges=has_edges,
        graph=graph.lay_out(drawn) if has_edges else None,
    )


def confirm_workflow(visit: Visit, action: Action) -> Response:
    client, args = visit.client, visit.request.args
    workflow = client.workflow(forms.id_of(args, "workflow"))
    states, is_retry = action.states, action is actions.RETRY_WORKFLOW
    count = client.count(workflow=workflow.id, state=states)
    # Part of a graph cannot be retried, since a job would come back without its parents.
    too_many = is_retry and count > forms.MAX_CONFIRMED
    ids = (
        []
        if too_many
        else client.ids(limit=forms.MAX_CONFIRMED, workflow=workflow.id, state=states)
    )
    return visit.page(
        "confirm_workflow.html",
        action=action,
        workflow=workflow,
        count=len(ids) if is_retry and ids else count,
        **dependants_of(client, action, ids),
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
