"""The pages that ask before an action, and say all that it will do."""

from collections.abc import Iterator
from contextlib import suppress

from werkzeug import Response

from pgqueue import Client, JobNotFound, JobRecord, JobState, NotFound
from pgqueue.actions import FAILED, effect_of
from pgqueue.web import confirmed, forms
from pgqueue.web.pages import PAGE_BYTES
from pgqueue.web.search import Search, read_target
from pgqueue.web.visit import Visit

#: A chain of dependants takes a statement for each, so they are followed only this far.
MAX_DEPENDANTS = 1_000
#: What each order to a worker comes to.
ORDERS = {
    "quiet": "It finishes its running jobs, and takes no more until its process is restarted.",
    "stop": (
        "It takes no more jobs, gives back any that do not finish in time, and ends."
        " Its supervisor does not replace it."
    ),
}


def confirm(visit: Visit) -> Response:
    client = visit.client
    action, target = read_target(client, visit.request.args)
    if isinstance(target, Search):
        search, jobs = target, client.jobs(limit=1, max_bytes=PAGE_BYTES, **target.filters)
        matches = client.ids(limit=confirmed.MAX_JOBS + 1, **target.filters)
    else:
        search, jobs = None, list(_existing(client, target))
        matches = [job.id for job in jobs]
    ids = matches[: confirmed.MAX_JOBS]
    return visit.page(
        "confirm.html",
        action=action,
        effects={effect_of(action, job.state) for job in jobs},
        count=len(ids),
        more=len(matches) > len(ids),
        among=confirmed.pack(ids),
        search=search,
        jobs=jobs,
        **_dependants(client, action, ids),
    )


def _dependants(client: Client, action: str, ids: list[int]) -> dict[str, object]:
    found = [] if action == "retry" else client.dependants(ids, limit=MAX_DEPENDANTS)
    # A job that has undos is refused a delete, but its dependants are cancelled by one.
    cancelled = [*ids, *found] if action == "cancel" else found
    return {
        "dependants": found,
        "more_dependants": len(found) == MAX_DEPENDANTS,
        "undone": client.with_undos(cancelled),
    }


def _existing(client: Client, ids: list[int]) -> Iterator[JobRecord]:
    for id in ids:
        with suppress(JobNotFound):
            yield client.get(id, max_bytes=0)


def confirm_workflow(visit: Visit) -> Response:
    client, args = visit.client, visit.request.args
    action = forms.choice(args, "action", ["retry", "cancel"])
    workflow = client.workflow(forms.id_of(args, "workflow"))
    states = FAILED if action == "retry" else [state for state in JobState if not state.is_final]
    count = client.count(workflow=workflow.id, state=states)
    # Part of a graph cannot be retried, since a job would come back without its parents.
    too_many = action == "retry" and count > confirmed.MAX_JOBS
    ids = (
        [] if too_many else client.ids(limit=confirmed.MAX_JOBS, workflow=workflow.id, state=states)
    )
    return visit.page(
        "confirm_workflow.html",
        action=action,
        workflow=workflow,
        count=len(ids) if action == "retry" and ids else count,
        **_dependants(client, action, ids),
        too_many=too_many,
        among=confirmed.pack(ids if action == "retry" else []),
    )


def confirm_worker(visit: Visit) -> Response:
    args = visit.request.args
    action = forms.choice(args, "action", ["quiet", "stop"])
    id = forms.id_of(args, "worker")
    if (worker := next((w for w in visit.client.workers() if w.id == id), None)) is None:
        raise NotFound(f"there is no worker {id}: it may have ended")
    return visit.page(
        "question.html",
        section="workers",
        question=f"{action.capitalize()} {worker.name}",
        consequence=ORDERS[action],
        endpoint="change_worker",
        fields={"action": action, "id": id},
    )


def confirm_schedule(visit: Visit) -> Response:
    name = forms.required(visit.request.args, "name")
    return visit.page(
        "question.html",
        section="schedules",
        question=f"Delete schedule {name}",
        consequence="This cannot be undone. Jobs that it has already enqueued stay.",
        endpoint="change_stored_schedule",
        fields={"action": "forget", "name": name},
    )
