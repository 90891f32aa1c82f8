"""A durable function's buttons: sending what it waits for, and retrying from a step."""

from uuid import uuid4

from werkzeug import Response

from pgqueue import CallRecord, Client, JobRecord, WrongState
from pgqueue.client import actions
from pgqueue.client.actions import Action
from pgqueue.client.operators import locked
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
def send_signal(visit: Visit, action: Action) -> Flash:
    form = visit.request.form
    id, key = forms.id_of(form, "job"), forms.required(form, "key")
    with locked(visit.client, action, id) as client:
        _check_waits_for(client, action, id, key)
        if client.signal(key, forms.parsed(form, "payload", parse_json)):
            return Flash(action.report(key))
    return Flash(f"Nothing was sent: {key} was signalled before, and that payload stands.", True)


@repeated_after_deadlock
def send_message(visit: Visit, action: Action) -> Flash:
    form = visit.request.form
    id, key = forms.id_of(form, "job"), forms.required(form, "key")
    payload = forms.parsed(form, "payload", parse_json)
    with locked(visit.client, action, id) as client:
        _check_waits_for(client, action, id, key)
        if client.send(key, payload, id=forms.required(form, "message_id")):
            return Flash(action.report(key))
    return Flash(f"Nothing was sent: {key} has had that message already.", True)


def _check_waits_for(client: Client, action: Action, id: int, key: str) -> None:
    call = client.waiting_for(id)
    if not (call and call.sort == action.subject and key in call.keys):
        raise WrongState(f"nothing was sent, because job {id} no longer waits for {key}")


def retriable_steps(client: Client, job: JobRecord, calls: list[CallRecord]) -> list[str]:
    """The names of those of a job's calls that it can be retried from."""
    if not calls or not _may_forget(job):
        return []
    names = [call.name for call in calls]
    # Each reason rules out all the calls up to some point, or all from some point on.
    if not any(refusal_from(client.store, job.id, name) for name in {names[0], names[-1]}):
        return names
    return [name for name in names if not refusal_from(client.store, job.id, name)]


def confirm_step(visit: Visit, action: Action) -> Response:
    client, args = visit.client, visit.request.args
    id, step = forms.id_of(args, "job"), forms.required(args, "step")
    calls = _forgotten(client, id, step)
    if reason := refusal_from(client.store, id, step):
        raise WrongState(f"cannot retry job {id} from {step!r}: {reason}")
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
        if forms.text(form, "seen") != _digest(_forgotten(client, id, step)):
            raise WrongState(f"job {id} has run since you were asked: look at it again")
        client.retry(id, from_step=step)
    return Flash(action.report(id, step))


def _may_forget(job: JobRecord) -> bool:
    return job.state in actions.RETRY_FROM_STEP.states or job.unreadable


def _forgotten(client: Client, id: int, step: str) -> list[CallRecord]:
    if not _may_forget(job := client.get(id, max_bytes=0)):
        raise WrongState(
            f"job {id} is {job.state}: only a dead or cancelled job is retried from a step,"
            " or one that is stopped at a value"
        )
    return client.forgotten_by(id, step, max_bytes=0)


def _digest(calls: list[CallRecord]) -> str:
    return forms.digest([(call.name, call.ended_at) for call in calls])
