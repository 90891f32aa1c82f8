"""The forms that change things, and the page that asks first."""

from contextlib import suppress

from werkzeug import Response

from pgqueue import InvalidInput, JobNotFound, JobState, Limit, WrongState
from pgqueue.actions import PAST, act_on_job, report
from pgqueue.web import confirmed, forms, masking
from pgqueue.web.forms import Fields, Search
from pgqueue.web.pages import PAGE_BYTES
from pgqueue.web.visit import Visit

#: The states in which each action is offered.
ALLOWED = {
    "retry": {JobState.SCHEDULED, JobState.RETRYABLE, JobState.CANCELLED, JobState.DEAD},
    "cancel": {state for state in JobState if not state.is_final},
    "delete": set(JobState) - {JobState.RUNNING},
}
MAX_SELECTED = 200


def confirm(visit: Visit) -> Response:
    client = visit.client
    action, target = _read(visit, visit.request.args)
    if not isinstance(target, Search):
        return visit.page("confirm.html", action=action, count=len(target), search=None, ids=target)
    matches = client.ids(limit=confirmed.MAX_JOBS + 1, **target.filters)
    ids = matches[: confirmed.MAX_JOBS]
    example = client.jobs(limit=1, max_bytes=PAGE_BYTES, **target.filters)
    return visit.page(
        "confirm.html",
        action=action,
        count=len(ids),
        more=len(matches) > len(ids),
        among=confirmed.pack(ids),
        search=target,
        ids=[],
        secrets=masking.secrets_of(*example),
    )


def change_jobs(visit: Visit) -> Response:
    client, form = visit.client, visit.request.form
    action, target = _read(visit, form)
    if isinstance(target, Search):
        among = confirmed.unpack(forms.text(form, "among"))
        done, asked = getattr(client, f"{action}_many")(among=among, **target.filters), len(among)
    elif len(target) == 1:
        return visit.done(act_on_job(client, action, target[0]))
    else:
        done, asked = 0, len(target)
        for id in target:
            with suppress(JobNotFound, WrongState):
                act_on_job(client, action, id)
                done += 1
    rest = f" Skipped {asked - done:,}: gone, or in another state by now." if done < asked else ""
    return visit.done(report(action, done) + rest)


def _read(visit: Visit, fields: Fields) -> tuple[str, list[int] | Search]:
    """An action, and the ids or the search that it is for."""
    action = forms.choice(fields, "action", PAST)
    search = Search.read(visit.client, fields, besides=["action", "id", "among", "back"])
    ids = list(dict.fromkeys(forms.whole(id, "a job's id") for id in fields.getlist("id")))
    if len(ids) > MAX_SELECTED:
        raise InvalidInput(f"select at most {MAX_SELECTED} jobs, or act on all that match a filter")
    if ids and search.params:
        raise InvalidInput("give either ids or filters, not both")
    if ids:
        return action, ids
    if (state := search.params.get("state")) is None:
        raise InvalidInput("no job is selected: select some, or choose a state")
    if state not in ALLOWED[action]:
        raise InvalidInput(f"cannot {action} jobs that are {state}: choose another state")
    return action, search


def change_queue(visit: Visit) -> Response:
    form = visit.request.form
    queue = forms.required(form, "queue")
    if forms.choice(form, "action", ["pause", "resume"]) == "pause":
        visit.client.pause(queue)
        return visit.done(f"Paused queue {queue}. Its running jobs will finish.")
    visit.client.resume(queue)
    return visit.done(f"Resumed queue {queue}.")


def change_limit(visit: Visit) -> Response:
    form, limit = visit.request.form, None
    on, name = forms.choice(form, "on", ["queue", "kind"]), forms.required(form, "name")
    if forms.choice(form, "action", ["set", "clear"]) == "set":
        limit = Limit(
            concurrency=forms.number(form, "concurrency"),
            rate=forms.number(form, "rate"),
            per=forms.seconds(form, "per", 1),
            per_group="per_group" in form,
        )
    visit.client.set_limit(limit, **{on: name})
    return visit.done(
        f"Limited {on} {name} to {limit}." if limit else f"Cleared the limit on {on} {name}."
    )


def change_schedule(visit: Visit) -> Response:
    client, form = visit.client, visit.request.form
    name = forms.required(form, "name")
    action = forms.choice(form, "action", ["fire", "pause", "resume"])
    if action == "fire":
        id, duplicate = client.fire_schedule(name)
        if duplicate:
            return visit.done(f"Nothing was added: {name} is unique, and job {id} holds its key.")
        return visit.done(f"Fired {name} as job {id}.")
    (client.pause_schedule if action == "pause" else client.resume_schedule)(name)
    return visit.done(f"{action.capitalize()}d schedule {name}.")


def change_workflow(visit: Visit) -> Response:
    client, form = visit.client, visit.request.form
    id = forms.whole(forms.required(form, "id"), "a workflow's id")
    if forms.choice(form, "action", ["retry", "cancel"]) == "cancel":
        return visit.done(report("cancel", client.cancel_workflow(id)))
    among = confirmed.unpack(forms.text(form, "among"))
    return visit.done(report("retry", client.retry_workflow(id, among=among)))
