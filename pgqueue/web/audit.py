"""Records who did what, which also makes a form that is sent twice act once."""

import time
from collections.abc import Callable

from werkzeug.exceptions import Forbidden

from pgqueue import Client, DatabaseError, Error, WrongState
from pgqueue.web import forms, masking
from pgqueue.web.visit import Notice, Visit

#: The fields of a form that say nothing about what it acts on.
PLUMBING = ("action", "among", "back", "editing", "previewed", "seen")
#: Those that hold a job's data, which has no place in a log that outlives the job.
DATA = ("args", "meta", "payload")
#: Seconds that a repeat waits for the outcome of the first, and between its looks.
PATIENCE, LOOK_EVERY = 10.0, 0.1
REFUSED = "Refused: "


def recorded(visit: Visit, act: Callable[[Visit], Notice]) -> Notice:
    """The entry is written first, so that an action which is cut off still leaves one."""
    client, form = visit.client, visit.request.form
    action, key = forms.required(form, "action").lower(), _key(visit)
    try:
        entry = client.record_action(action, _target(visit), actor=visit.access.name, key=key)
    except WrongState:
        return _repeated(client, key)
    try:
        notice = act(visit)
    except DatabaseError:
        raise  # nobody knows how much of it was done
    except (Error, Forbidden) as error:
        client.record_outcome(entry, REFUSED + masking.scrub(str(error)))
        raise
    client.record_outcome(entry, notice.text)
    return notice


def _key(visit: Visit) -> str | None:
    """The same for one form of one showing of a page. It does not depend on a job's data."""
    once = forms.text(visit.request.args, "once")
    fields = [field for field in visit.request.form.lists() if field[0] not in DATA]
    return once and forms.digest([once, visit.request.path, fields])


def _repeated(client: Client, key: str | None) -> Notice:
    """The browser shows the answer to the repeat, so that must say what the first one did."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        for first in client.actions(key=key):
            if first.outcome is not None:
                return Notice(
                    f"That was sent twice, and only the first counts. {first.outcome}", True
                )
        time.sleep(LOOK_EVERY)
    return Notice("That was sent twice. The first is under way, or was cut off: see the Log.", True)


def _target(visit: Visit) -> str:
    """Such as ``jobs: state dead, kind charge``."""
    fields = [
        f"{name} {' '.join(values)}"
        for name, values in visit.request.form.lists()
        if name not in (*PLUMBING, *DATA) and any(values)
    ]
    return masking.scrub(f"{visit.request.path.rpartition('/')[2]}: {', '.join(fields)}")
