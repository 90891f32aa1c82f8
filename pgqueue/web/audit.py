"""The log of who did what, which also makes a form that is sent twice act once."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from werkzeug import Response

from pgqueue import ActionRecord, Client, WrongState
from pgqueue.client.actions import ACTIONS, Action
from pgqueue.client.operators import DATA_FIELDS, logged_refusal, logged_target, logging_outcome
from pgqueue.web import forms
from pgqueue.web.access import NotPermitted
from pgqueue.web.visit import PAGE, Flash, Visit, paged

#: The fields of a form that say nothing about what it acts on.
PLUMBING = ("action", "among", "back", "editing", "previewed", "retry", "seen", "shown")
#: Seconds that a repeat waits for the outcome of the first, and between its looks.
PATIENCE, LOOK_EVERY = 10.0, 0.1
#: The subjects whose ids are those of jobs.
JOB_SUBJECTS = ("jobs", "job", "step", "signal", "message")


def log(visit: Visit) -> Response:
    args = visit.request.args
    before = forms.number(args, "before")
    actor, action = forms.text(args, "actor"), forms.text(args, "action")
    found = visit.client.actions(limit=PAGE + 1, before_id=before, actor=actor, action=action)
    rows, older = paged(found)
    return visit.page(
        "log.html",
        entries=[(entry, list(dict.fromkeys(_named_in(entry)))) for entry in rows],
        filters={"actor": actor or "", "action": action or ""},
        names=sorted({each.name for each in ACTIONS}),
        before=before,
        older=older,
    )


def _named_in(entry: ActionRecord) -> Iterator[tuple[str, str]]:
    """The page and the id of each job or workflow that an entry names."""
    subject, _, fields = entry.target.partition(": ")
    if subject in (*JOB_SUBJECTS, "workflow") and (ids := re.search(r"\bids? ([0-9 ]+)", fields)):
        yield from (("job" if subject in JOB_SUBJECTS else subject, id) for id in ids[1].split())
    yield from re.findall(r"\b(job|workflow) ([0-9]{1,18})\b", entry.outcome or "")


def record_refusal(visit: Visit, action: Action, error: NotPermitted) -> None:
    """Log an action that the visitor may not take.

    One entry a minute is kept for each, or someone who may only look could push out all the rest.
    """
    client, actor = visit.client, visit.access.name
    key = forms.digest([actor, action.subject, action.name, time.time() // 60])
    with suppress(WrongState):
        entry = client.record_action(action.name, _target(visit, action), actor=actor, key=key)
        client.record_outcome(entry, logged_refusal(error))


def recorded(visit: Visit, action: Action, act: Callable[[Visit, Action], Flash]) -> Flash:
    """Take an action. It is logged first, so that one which is cut off still leaves an entry."""
    client, key, target = visit.client, _key(visit), _target(visit, action)
    try:
        entry = client.record_action(action.name, target, actor=visit.access.name, key=key)
    except WrongState:
        return _repeated(client, key)
    said: list[str] = []
    with logging_outcome(client, entry, said):
        flash = act(visit, action)
        said.append(flash.text)
    return flash


def _key(visit: Visit) -> str | None:
    """Identifies one form on one showing of a page, without depending on a job's data."""
    once = forms.text(visit.request.args, "once")
    fields = [field for field in visit.request.form.lists() if field[0] not in DATA_FIELDS]
    return once and forms.digest([once, visit.request.path, fields])


def _repeated(client: Client, key: str | None) -> Flash:
    """Answer a form that was sent twice with the first one's outcome, which the browser lost."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        for first in client.actions(key=key):
            if first.outcome is not None:
                return Flash(
                    f"That was sent twice, and only the first counts. {first.outcome}", True
                )
        time.sleep(LOOK_EVERY)
    return Flash("That was sent twice. The first is under way, or was cut off: see the Log.", True)


def _target(visit: Visit, action: Action) -> str:
    left_out, fields = (*PLUMBING, *DATA_FIELDS), visit.request.form.lists()
    return logged_target(
        action, {n: values for n, values in fields if n not in left_out and any(values)}
    )
