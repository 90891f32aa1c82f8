"""Editing a job."""

import json
from collections.abc import Mapping
from typing import Any

from werkzeug import Response

from pgqueue import Client, InvalidInput, JobRecord, WrongState
from pgqueue.actions import act_on_job
from pgqueue.parsing import parse_json, parse_object
from pgqueue.web import forms, masking, quoted
from pgqueue.web.pages import PAGE_BYTES
from pgqueue.web.search import ALLOWED, EDITABLE
from pgqueue.web.unmasking import check_still_masked, differ, restored
from pgqueue.web.visit import Notice, Visit

PARSERS = {"args": parse_json, "meta": parse_object}


def edit_job(visit: Visit, id: str) -> Response:
    visit.require("edit")
    job, shown = _read(visit.client, forms.whole(id, "a job's id"))
    form = {name: as_text(value) if name in PARSERS else value for name, value in shown.items()}
    form |= {name: value for name, value in visit.typed.items() if name in form}
    has_steps = bool(visit.client.timeline(job.id, limit=1, max_bytes=0))
    return visit.page(
        "edit_job.html", job=job, has_steps=has_steps, form=form, seen=forms.digest(shown)
    )


def change_job(visit: Visit) -> Notice:
    client, form = visit.client, visit.request.form
    forms.choice(form, "action", ["edit"])
    if retry := "retry" in form:
        visit.require("retry")
    job, shown = _read(client, forms.id_of(form, "job"))
    if forms.text(form, "seen") != forms.digest(shown):
        raise WrongState(f"job {job.id} has changed since this form was opened: look at it again")
    if retry and job.state not in ALLOWED["retry"]:
        raise WrongState(f"job {job.id} is {job.state} by now, so it cannot be retried")
    if changes := _changes(client, job, shown, form):
        client.update(job.id, force="warned" in form, **changes)
    said = f"Changed the {', '.join(changes)} of job {job.id}." if changes else ""
    if not retry:
        return Notice(said or "Nothing was changed.", page=visit.path("job", id=job.id))
    try:
        notice = Notice(f"{said} {act_on_job(client, 'retry', job.id)}".strip())
    except WrongState as error:
        notice = Notice(f"{said} It was not retried: {error}.".strip(), warning=True)
    return notice._replace(page=visit.path("job", id=job.id))


def as_text(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def _read(client: Client, id: int) -> tuple[JobRecord, dict[str, Any]]:
    """A job, and the fields that its form shows. A value that cannot be shown is left out."""
    job = client.get(id, max_bytes=PAGE_BYTES)
    if job.state not in EDITABLE:
        raise WrongState(f"job {id} is {job.state}, so it cannot be edited")
    secrets = quoted.all_secrets(client, job)
    shown = {name: getattr(job, name) for name in ("queue", "priority", "max_attempts")}
    for name in PARSERS:
        if secrets is not None and not masking.is_marker(value := getattr(job, name)):
            shown[name] = masking.masked(value, secrets)
    return job, shown


def _changes(
    client: Client, job: JobRecord, shown: Mapping[str, Any], form: forms.Fields
) -> dict[str, Any]:
    """Only what was changed is written."""
    typed: dict[str, Any] = {
        "queue": forms.required(form, "queue"),
        "priority": forms.integer(form, "priority"),
        "max_attempts": forms.integer(form, "max_attempts"),
    }
    for name in PARSERS.keys() & form.keys():
        if name not in shown:
            raise InvalidInput(f"its {name} cannot be shown here, so cannot be edited here")
        typed[name] = forms.required_as(form, name, PARSERS[name])
    changes = {name: typed[name] for name in sorted(typed) if differ(typed[name], shown[name])}
    if "args" in changes and changes["args"] is None:
        raise InvalidInput("args cannot be changed to null: write {}")
    edited = [name for name in PARSERS if name in changes]
    for name in edited:
        changes[name] = restored(typed[name], shown[name], getattr(job, name))
    secrets = quoted.all_secrets(client, job, **{name: changes[name] for name in edited})
    for name in PARSERS.keys() & shown.keys():
        new = changes.get(name, getattr(job, name))
        check_still_masked(typed.get(name, shown[name]), new, secrets or ())
    return changes
