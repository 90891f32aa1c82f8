"""Which jobs a list, a bulk action or the search box is about."""

import hashlib
import json
from collections.abc import Collection
from typing import NamedTuple

import attrs
from werkzeug import Response
from werkzeug.utils import redirect

from pgqueue import (
    Client,
    DeadLetters,
    Filters,
    InvalidInput,
    JobNotFound,
    JobRecord,
    JobState,
    SearchPage,
    Stats,
    Unreadable,
)
from pgqueue.client.actions import Action
from pgqueue.model import masking
from pgqueue.parsing import parse_past
from pgqueue.web import forms
from pgqueue.web.forms import Fields
from pgqueue.web.secrets import secrets_around, whole_record
from pgqueue.web.visit import PAGE, ROW_BYTES, Visit

FILTERS = ("state", "kind", "queue", "tag", "group", "sequence", "workflow", "parent", "error")
#: Selected jobs are read and changed one by one. This is four pages of them.
MAX_SELECTED = 200
#: How many of the newest dead jobs of each queue and kind are grouped by error.
DEAD_SAMPLE = 1_000
#: Matches that no total covers are counted only this far, since each refresh counts them again.
MAX_COUNTED = 500
#: Seconds that one page looks for, before it says how far it has come.
PATIENCE = 1.0


def fingerprint(group: DeadLetters) -> str:
    """A hash of the group's error for use in an address, where its text might reveal a secret."""
    return hashlib.sha256(group.shape.encode()).hexdigest()[:16]


class Count(NamedTuple):
    jobs: int
    estimated: bool = False
    #: There are more, which were not counted.
    more: bool = False


@attrs.frozen
class Search:
    #: The filters as they appear in an address.
    params: dict[str, str]
    filters: Filters

    @classmethod
    def read(cls, client: Client, fields: Fields, *, besides: Collection[str]) -> "Search":
        # A misspelt filter, if it were ignored, would widen a bulk action.
        for name in fields.keys() - {*FILTERS, *besides}:
            raise forms.refuse("a filter", f"one of {', '.join(FILTERS)}", name)
        params = {name: value for name in FILTERS if (value := forms.text(fields, name))}
        if "state" in params:
            params["state"] = forms.choice(fields, "state", list(JobState)).value
        if error := params.get("error"):
            groups = client.dead_letters(sample=DEAD_SAMPLE)
            error = next((group.shape for group in groups if fingerprint(group) == error), error)
        filters = Filters(
            state=JobState(params["state"]) if "state" in params else None,
            kind=params.get("kind"),
            queue=params.get("queue"),
            tags=params.get("tag"),
            group=params.get("group"),
            sequence=params.get("sequence"),
            workflow=forms.number(fields, "workflow"),
            parent=forms.number(fields, "parent"),
            error=error,
        )
        return cls(params, filters)

    def counts(self, client: Client, stats: Stats) -> dict[JobState, Count]:
        """How many jobs would match in each state."""
        only = self.params.get("queue")
        queues = [queue for queue in stats.queues.values() if only in (None, queue.name)]

        def count(state: JobState) -> Count:
            total = sum(queue.counts[state] for queue in queues)
            if not total or self.params.keys() <= {"state", "queue"}:
                return Count(total, any(state in queue.estimated for queue in queues))
            filters: Filters = {**self.filters, "state": state}
            found = len(client.ids(limit=MAX_COUNTED + 1, **filters))
            return Count(min(found, MAX_COUNTED), more=found > MAX_COUNTED)

        return {state: count(state) for state in JobState}

    def but(self, **changes: object) -> dict[str, object]:
        return {**self.params, **changes}


def read_target(client: Client, fields: Fields, action: Action) -> list[int] | Search:
    """The ids or the search that an action is for."""
    search = Search.read(client, fields, besides=["action", "id", "seen", "among", "back"])
    ids = list(dict.fromkeys(forms.whole(id, "a job's id") for id in fields.getlist("id")))
    if len(ids) > MAX_SELECTED:
        raise InvalidInput(f"select at most {MAX_SELECTED} jobs, or act on all that match a filter")
    if ids and search.params:
        raise InvalidInput("give either ids or filters, not both")
    if ids:
        return ids
    if (state := search.params.get("state")) is None:
        raise InvalidInput("no job is selected: select some, or choose a state")
    if state not in action.states:
        raise InvalidInput(f"cannot {action.name} jobs that are {state}: choose another state")
    return search


def find(visit: Visit) -> Response:
    client, args = visit.client, visit.request.args
    text = forms.text(args, "q") or ""
    if text.startswith("#") and text[1:].isdecimal():
        job = client.get(forms.whole(text, "a job's id"), max_bytes=0)
        return redirect(visit.url("job", id=job.id), 303)
    params = {name: value for name in ("q", "kind", "since", "until") if (value := args.get(name))}
    try:
        before = forms.number(args, "before")
        filters = Filters(
            kind=forms.text(args, "kind"),
            since=forms.parsed(args, "since", parse_past),
            until=forms.parsed(args, "until", parse_past),
        )
        found = _search(client, text, before, filters) if params else None
    except (InvalidInput, Unreadable) as error:
        return visit.refused("find.html", error, params=params, found=None)
    return visit.page("find.html", params=params, found=found, before=before)


def _search(client: Client, text: str, before: int | None, filters: Filters) -> SearchPage:
    if not text:
        jobs = client.jobs(limit=PAGE, before_id=before, max_bytes=ROW_BYTES, **filters)
        if len(jobs) < PAGE:
            return SearchPage(jobs, None, None)
        return SearchPage(jobs, jobs[-1].id, jobs[-1].created_at)
    page = client.search(
        text, limit=PAGE, before_id=before, timeout=PATIENCE, max_bytes=ROW_BYTES, **filters
    )
    jobs = [job for job in page.jobs if _shows(client, job, text)]
    return SearchPage(jobs, page.before_id, page.looked_back_to)


def _shows(client: Client, job: JobRecord, text: str) -> bool:
    """Whether the text is outside the job's masks. Otherwise searches could spell out a secret."""
    if text.lstrip("0") == str(job.id):
        return True
    if (secrets := secrets_around(client, job)) is None:
        try:
            secrets = secrets_around(client, job := whole_record(client, job))
        except JobNotFound:
            return False
    errors = [part or "" for error in job.errors for part in (error.message, error.traceback)]
    shown = [
        job.tags,
        masking.masked([job.args, job.meta], secrets or ()),
        [masking.scrub(part, secrets) for part in errors],
    ]
    return _spelling(text)[1:-1] in _spelling(shown)


def _spelling(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=lambda marker: None).casefold()
