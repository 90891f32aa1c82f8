"""A durable function's buttons: sending the signal that it waits for, and retrying from a step."""

from werkzeug import Response

from pgqueue import CallRecord, WrongState
from pgqueue.client import actions
from pgqueue.client.actions import Action
from pgqueue.parsing import parse_json
from pgqueue.web import forms
from pgqueue.web.visit import Flash, Visit


def send_signal(visit: Visit, action: Action) -> Flash:
    form = visit.request.form
    key = forms.required(form, "key")
    if visit.client.signal(key, forms.parsed(form, "payload", parse_json)):
        return Flash(action.report(key))
    return Flash(f"Nothing was sent: {key} was signalled before, and that payload stands.", True)


def confirm_step(visit: Visit, action: Action) -> Response:
    id, step, calls = _forgotten(visit, visit.request.args)
    question, fields = (
        f"Retry job {id} from {step}",
        {"id": id, "step": step, "seen": _digest(calls)},
    )
    return visit.question(
        action, question, fields, section="jobs", template="confirm_step.html", calls=calls
    )


def retry_from_step(visit: Visit, action: Action) -> Flash:
    id, step, calls = _forgotten(visit, visit.request.form)
    if forms.text(visit.request.form, "seen") != _digest(calls):
        raise WrongState(f"job {id} has run since you were asked: look at it again")
    visit.client.retry(id, from_step=step)
    return Flash(action.report(id, step))


def _forgotten(visit: Visit, fields: forms.Fields) -> tuple[int, str, list[CallRecord]]:
    id = forms.id_of(fields, "job")
    job = visit.client.get(id, max_bytes=0)
    if not (job.state in actions.RETRY_FROM_STEP.states or job.unreadable):
        raise WrongState(
            f"job {id} is {job.state}: only a dead or cancelled job is retried from a step,"
            " or one that is stopped at a value"
        )
    step = forms.required(fields, "step")
    return id, step, visit.client.forgotten_by(id, step, max_bytes=0)


def _digest(calls: list[CallRecord]) -> str:
    return forms.digest([(call.name, call.ended_at) for call in calls])
