"""The page of schedules, and the forms that fire, pause, edit and delete one."""

from collections.abc import Mapping
from typing import Any

from werkzeug import Response
from werkzeug.datastructures import MultiDict

from pgqueue import Client, InvalidInput, NotFound, Request, ScheduleRecord, WrongState
from pgqueue.client import actions
from pgqueue.client.actions import Action
from pgqueue.client.operators import locked
from pgqueue.model import masking
from pgqueue.parsing import parse_duration, parse_json, parse_time
from pgqueue.store.schedules import placement_of
from pgqueue.web import forms
from pgqueue.web.forms import as_text
from pgqueue.web.secrets import check_still_masked, restored
from pgqueue.web.visit import PAGE, PAGE_BYTES, Flash, Visit
from pgqueue.web.workers import queue_warning

#: The form of a new schedule.
BLANK = {
    **dict.fromkeys(["name", "kind", "queue", "priority", "group"], ""),
    **dict.fromkeys(["cron", "every", "start", "end", "jitter"], ""),
    "tz": "UTC",
    "args": "{}",
}


def schedules(visit: Visit) -> Response:
    after = forms.text(visit.request.args, "after")
    found = visit.client.schedules(after=after, limit=PAGE + 1)
    return visit.page(
        "schedules.html", schedules=found[:PAGE], after=after, more=len(found) > PAGE, seen=_seen
    )


def fire_schedule(visit: Visit, action: Action) -> Flash:
    name = forms.required(visit.request.form, "name")
    with locked(visit.client, action, name) as client:
        _check_seen(_existing(client, name), visit.request.form)
        id, duplicate = client.fire_schedule(name)
    if duplicate:
        text = f"Nothing was added: {name} is unique, and job {id} holds its key."
        return Flash(text, warning=True)
    return Flash(action.report(name, id))


def pause_or_resume_schedule(visit: Visit, action: Action) -> Flash:
    client, name = visit.client, forms.required(visit.request.form, "name")
    (client.pause_schedule if action is actions.PAUSE_SCHEDULE else client.resume_schedule)(name)
    return Flash(action.report(name))


def confirm_schedule(visit: Visit, action: Action) -> Response:
    name = forms.required(visit.request.args, "name")
    fields = {"name": name, "seen": _seen(_stored(visit.client, name))}
    return visit.question(action, f"Delete schedule {name}", fields, section="schedules")


def edit_schedule(visit: Visit) -> Response:
    visit.require(actions.SAVE_SCHEDULE)
    editing = forms.text(visit.request.args, "editing")
    shown = _form_of(_stored(visit.client, editing)) if editing else BLANK
    form = forms.fill(shown, visit.typed)
    runs, previewed = [], ""
    try:
        if editing or visit.typed:
            timing = _timing(MultiDict(form.values))
            runs, previewed = visit.client.next_runs(**timing), forms.digest(timing)
            if not runs:
                raise InvalidInput("it has no more ticks: give a later end, or none")
    except InvalidInput as error:
        visit.problem = visit.problem or str(error)
    return visit.page(
        "edit_schedule.html",
        editing=editing,
        form=form,
        runs=runs,
        previewed=previewed,
        placement=_placement(visit.client, form.values["kind"].strip()),
    )


def preview_schedule(visit: Visit) -> Response:
    """Show the form again with its next runs. It is a POST, to keep args out of the address."""
    page = visit.path("edit_schedule", editing=forms.text(visit.request.form, "editing"))
    return edit_schedule(visit.sent_back(page, ""))


def delete_schedule(visit: Visit, action: Action) -> Flash:
    name = forms.required(visit.request.form, "name")
    with locked(visit.client, action, name) as client:
        _check_seen(_stored(client, name), visit.request.form)
        client.delete_schedule(name)
    return Flash(action.report(name), page=visit.path("schedules"))


def save_schedule(visit: Visit, action: Action) -> Flash:
    form = visit.request.form
    name = forms.required(form, "name")
    with locked(visit.client, action, name) as client:
        if old := _stored(client, name) if forms.text(form, "editing") else None:
            forms.check_unchanged(_form_of(old), form, f"schedule {name}")
        elif _find(client, name):
            raise WrongState(f"there is already a schedule {name!r}: edit it, or use another name")
        timing, item = _timing(form), _item(client, form, old)
        if forms.text(form, "previewed") != forms.digest(timing):
            raise InvalidInput("its timing has changed: check the next runs, then save it again")
        jitter = forms.parsed(form, "jitter", parse_duration) or 0
        client.set_schedule(name, item, jitter=jitter, **timing)
    said = f"{'Changed' if old else 'Created'} schedule {name}."
    warning = queue_warning(visit, item.queue, item.kind)
    return Flash(said + warning, bool(warning), visit.path("schedules"))


def _seen(schedule: ScheduleRecord) -> str:
    return forms.digest(_form_of(schedule))


def _check_seen(schedule: ScheduleRecord, form: forms.Fields) -> None:
    if forms.text(form, "seen") not in (None, _seen(schedule)):
        raise WrongState(f"schedule {schedule.name} has changed since you saw it: check it again")


def _find(client: Client, name: str) -> ScheduleRecord | None:
    return next((s for s in client.schedules(prefix=name, limit=1) if s.name == name), None)


def _existing(client: Client, name: str) -> ScheduleRecord:
    if (schedule := _find(client, name)) is None:
        raise NotFound(f"there is no schedule {name!r}")
    return schedule


def _stored(client: Client, name: str) -> ScheduleRecord:
    schedule = _existing(client, name)
    if not schedule.stored:
        raise WrongState(f"schedule {name} is declared in a worker's code: change it there")
    if masking.is_marker(schedule.args):
        raise WrongState(f"the args of schedule {name} cannot be read with this client's keys")
    return schedule


def _form_of(schedule: ScheduleRecord) -> Mapping[str, str]:
    """Args that are too large are left out, and stay as they are."""
    form = {
        "name": schedule.name,
        "kind": schedule.kind,
        "queue": schedule.queue,
        "priority": str(schedule.options.get("priority")),
        "group": schedule.options.get("group") or "",
        "cron": schedule.cron or "",
        "every": _duration(schedule.every),
        "tz": schedule.tz,
        "start": str(schedule.start or ""),
        "end": str(schedule.end or ""),
        "jitter": _duration(schedule.jitter),
    }
    secrets = None if masking.is_marker(schedule.args) else masking.secrets_in(schedule.args)
    if secrets is not None and len(as_text(schedule.args)) <= PAGE_BYTES:
        form["args"] = as_text(masking.masked(schedule.args, secrets))
    return form


def _duration(seconds: float | None) -> str:
    return f"{seconds:f}".rstrip("0").rstrip(".") + "s" if seconds else ""


def _timing(form: forms.Fields) -> dict[str, Any]:
    cron, every = forms.text(form, "cron"), forms.parsed(form, "every", parse_duration)
    bounds = {name: forms.parsed(form, name, parse_time) for name in ("start", "end")}
    return {"cron": cron, "every": every, "tz": forms.text(form, "tz") or "UTC", **bounds}


def _placement(client: Client, kind: str) -> dict[str, Any]:
    """What a blank queue and a blank priority stand for."""
    declared = placement_of(client.store.on(client.connection()), kind) if kind else {}
    return {"queue": "default", "priority": 0} | declared


def _item(client: Client, form: forms.Fields, old: ScheduleRecord | None) -> Request:
    """Options that the form lacks, such as tags, stay as they are."""
    args = old.args if old else {}
    if "args" in form:
        typed = forms.required_as(form, "args", parse_json)
        args = restored(typed, masking.masked(args, masking.secrets_in(args) or ()), args)
        # Its secrets are looked for anew, since the edit may have renamed the key of one.
        check_still_masked(typed, args, masking.secrets_in(args) or ())
    placement = _placement(client, kind := forms.required(form, "kind"))
    if forms.text(form, "priority"):
        placement["priority"] = forms.integer(form, "priority")
    options: dict[str, Any] = {
        **(old.options if old else {}),
        "queue": forms.text(form, "queue") or placement["queue"],
        "priority": placement["priority"],
        "group": forms.text(form, "group"),
    }
    return Request(kind, args, **options)
