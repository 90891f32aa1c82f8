"""A durable function's buttons: sending what it waits for, and retrying from a step."""

from uuid import uuid4

from werkzeug import Response

from pgqueue import CallRecord, Client, JobRecord, WrongState
from pgqueue.client import actions
from pgqueue.client.actions import Action
from pgqueue.client.operators import calls_to_forget, locked, may_retry_from_step
from pgqueue.parsing import parse_json
from pgqueue.store.durable.revival import refusal_from
from pgqueue.store.jobs.deadlocks import repeated_after_deadlock
from pgqueue.web import forms
from pgqueue.web.visit import Flash, Visit


def confirm_sending(visit: Visit, action: Action) -> Response:
    """The question is asked by a POST, to keep the payload out of the address."""
    form = visit.request.form
    id, key = forms.id_of(form, "job"), forms.required(form, "key")
    _check_waits_for(visit.client, action, id, key)
    return visit.question(
        action,
        f"Send the signal {key}" if action is actions.SIGNAL else f"Send the message to {key}",
        {"id": id, "key": key, "payload": form.get("payload", "")}
        | ({"message_id": uuid4().hex} if action is actions.SEND else {}),
        section="jobs",
        template="confirm_signal.html",
        payload=forms.parsed(form, "payload", parse_json),
    )


@repeated_after_deadlock
def send(visit: Visit, action: Action) -> Flash:
    form = visit.request.form
    id, key = forms.id_of(form, "job"), forms.required(form, "key")
    with locked(visit.client, action, id) as client:
        _check_waits_for(client, action, id, key)
        payload = forms.parsed(form, "payload", parse_json)
        if action is actions.SIGNAL:
            sent = client.signal(key, payload)
        else:
            sent = client.send(key, payload, id=forms.required(form, "message_id"))
    if sent:
        return Flash(action.report(key))
    return Flash(f"Nothing was sent: {key} {actions.ALREADY_SENT[action]}.", warning=True)


def _check_waits_for(client: Client, action: Action, id: int, key: str) -> None:
    call = client.waiting_for(id)
    if not (call and call.sort == action.subject and key in call.keys):
        raise WrongState(f"nothing was sent, because job {id} no longer waits for {key}")


def retriable_steps(client: Client, job: JobRecord, calls: list[CallRecord]) -> list[str]:
    """The names of those of a job's calls that it can be retried from."""
    if not calls or not may_retry_from_step(job):
        return []
    names = [call.name for call in calls]
    # Each reason rules out all the calls up to some point, or all from some point on.
    if not any(refusal_from(client.store, job.id, name) for name in {names[0], names[-1]}):
        return names
    return [name for name in names if not refusal_from(client.store, job.id, name)]


def confirm_step(visit: Visit, action: Action) -> Response:
    args = visit.request.args
    id, step = forms.id_of(args, "job"), forms.required(args, "step")
    calls = calls_to_forget(visit.client, id, step)
    return visit.question(
        action,
        f"Retry job {id} from {step}",
        {"id": id, "step": step, "seen": _digest(calls)},
        section="jobs",
        template="confirm_step.html",
        calls=calls,
    )


@repeated_after_deadlock
def retry_from_step(visit: Visit, action: Action) -> Flash:
    form = visit.request.form
    id, step = forms.id_of(form, "job"), forms.required(form, "step")
    with locked(visit.client, action, id) as client:
        if forms.text(form, "seen") != _digest(calls_to_forget(client, id, step)):
            raise WrongState(f"job {id} has run since you were asked: look at it again")
        client.retry(id, from_step=step)
    return Flash(action.report(id, step))


def _digest(calls: list[CallRecord]) -> str:
    return forms.digest([(call.name, call.ended_at) for call in calls])
