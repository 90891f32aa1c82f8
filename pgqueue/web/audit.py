"""Records who did what."""

from collections.abc import Callable

from pgqueue import DatabaseError, Error
from pgqueue.web import forms, masking
from pgqueue.web.visit import Notice, Visit

#: The fields of a form that say nothing about what it acts on.
PLUMBING = ("action", "among", "back", "editing")


def recorded(visit: Visit, act: Callable[[Visit], Notice]) -> Notice:
    """The entry is written first, so that an action which is cut off still leaves one."""
    client, form = visit.client, visit.request.form
    action = forms.required(form, "action").lower()
    entry = client.record_action(action, _target(visit), actor=visit.access.name)
    try:
        notice = act(visit)
    except DatabaseError:
        raise  # nobody knows how much of it was done
    except Error as error:
        client.record_outcome(entry, f"Refused: {masking.scrub(str(error))}")
        raise
    client.record_outcome(entry, notice.text)
    return notice


def _target(visit: Visit) -> str:
    """Such as ``jobs: state dead, kind charge``."""
    fields = [
        f"{name} {' '.join(values)}"
        for name, values in visit.request.form.lists()
        if name not in PLUMBING and any(values)
    ]
    return masking.scrub(f"{visit.request.path.rpartition('/')[2]}: {', '.join(fields)}")
