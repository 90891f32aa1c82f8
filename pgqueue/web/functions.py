"""A durable function's buttons: sending the signal that it waits for, and retrying from a step."""

from werkzeug import Response

from pgqueue import CallRecord, WrongState
from pgqueue.actions import FAILED
from pgqueue.parsing import parse_json
from pgqueue.web import forms
from pgqueue.web.visit import Notice, Visit


def change_signal(visit: Visit) -> Notice:
    form = visit.request.form
    forms.choice(form, "action", ["signal"])
    key = forms.required(form, "key")
    if visit.client.signal(key, forms.parsed(form, "payload", parse_json)):
        return Notice(f"Sent the signal {key}.")
    return Notice(f"Nothing was sent: {key} was signalled before, and that payload stands.", True)


def confirm_step(visit: Visit) -> Response:
    id, step, calls = _forgotten(visit, visit.request.args)
    return visit.page(
        "confirm_step.html",
        section="jobs",
        question=f"Retry job {id} from {step}",
        consequence="These outcomes are forgotten, so their steps and children will run again:",
        endpoint="change_step",
        fields={"action": "retry", "id": id, "step": step, "seen": _digest(calls)},
        calls=calls,
    )


def change_step(visit: Visit) -> Notice:
    id, step, calls = _forgotten(visit, visit.request.form)
    if forms.text(visit.request.form, "seen") != _digest(calls):
        raise WrongState(f"job {id} has run since you were asked: look at it again")
    visit.client.retry(id, from_step=step)
    return Notice(f"Retried job {id} from {step}.")


def _forgotten(visit: Visit, fields: forms.Fields) -> tuple[int, str, list[CallRecord]]:
    forms.choice(fields, "action", ["retry"])
    id = forms.id_of(fields, "job")
    if (state := visit.client.get(id, max_bytes=0).state) not in FAILED:
        raise WrongState(
            f"job {id} is {state}: only a dead or cancelled job is retried from a step"
        )
    step = forms.required(fields, "step")
    return id, step, visit.client.forgotten_by(id, step, max_bytes=0)


def _digest(calls: list[CallRecord]) -> str:
    return forms.digest([(call.name, call.ended_at) for call in calls])
