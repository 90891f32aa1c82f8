"""Which jobs a list, a bulk action or the search box is about."""

import hashlib
import json
import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta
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
from pgqueue.model import checks, masking
from pgqueue.model.filters import Content, Texts
from pgqueue.parsing import parse_past
from pgqueue.web import forms
from pgqueue.web.display import exact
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
    params = {name: value for name in ("q", "kind", "since", "until") if (value := args.get(name))}
    if number := re.fullmatch("#([0-9]+)", text):
        text = number[1]  # an order's number may be written so too
        if args.keys() == {"q"}:  # from the box in the header
            with suppress(JobNotFound, InvalidInput):
                return redirect(visit.url("job", id=client.get(text, max_bytes=0).id), 303)
    try:
        before = forms.number(args, "before")
        since, until = forms.parsed(args, "since", _start), forms.parsed(args, "until", _end)
        # An address must mean the same to whoever opens it later, so "2h ago" becomes a time.
        times = {name: exact(at) for name, at in (("since", since), ("until", until)) if at}
        if not times.items() <= params.items():
            return redirect(visit.url("find", **(params | times), before=before), 303)
        filters = Filters(kind=forms.text(args, "kind"), since=since, until=until)
        earlier = [forms.whole(id, "a job's id") for id in args.get("found", "").split()]
        found = _search(visit, text, before, earlier[: PAGE - 1], filters) if params else None
    except (InvalidInput, Unreadable) as error:
        return visit.refused("find.html", error, params=params, found=None)
    # Until they fill a page, the matches go along as the search goes further back.
    kept = [str(job.id) for job in found.jobs] if found and len(found.jobs) < PAGE else []
    return visit.page(
        "find.html", params=params, found=found, before=before, kept=" ".join(kept) or None
    )


def _start(text: str) -> datetime:
    """Without a zone, it is in UTC, as all times on these pages are."""
    return checks.to_datetime(checks.moment(parse_past(text, UTC), "the time"))


def _end(text: str) -> datetime:
    """A date with no time of day includes that day."""
    is_date = re.fullmatch(r"[0-8][0-9]{3}-[0-9]{2}-[0-9]{2}( +[A-Za-z].*)?", text)
    return _start(text) + timedelta(days=1 if is_date else 0)


def _search(
    visit: Visit, text: str, before: int | None, earlier: list[int], filters: Filters
) -> SearchPage:
    client = visit.client
    if not text:
        jobs = client.jobs(limit=PAGE, before_id=before, max_bytes=ROW_BYTES, **filters)
        if len(jobs) < PAGE:
            return SearchPage(jobs, None, None)
        return SearchPage(jobs, jobs[-1].id, jobs[-1].created_at)
    room = PAGE - len(earlier)
    page = client.search(
        text, limit=room, before_id=before, timeout=PATIENCE, max_bytes=ROW_BYTES, **filters
    )
    kept = visit.jobs(earlier, ROW_BYTES)
    jobs = [job for job in (*kept, *page.jobs) if _shows(client, job, text)]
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
    values = [job.args, job.meta]
    # An order's number may look like a card's. Only the whole of it matches, which spells nothing.
    is_card = masking.scrub(text) == masking.MASK
    if not is_card or secrets is None or any(text in secret for secret in secrets):
        values = [masking.masked(value, secrets or ()) for value in values]
    errors = [
        (
            None,
            None,
            *(masking.scrub(part or "", secrets) for part in (each.message, each.traceback)),
        )
        for each in job.errors
    ]
    shown = (json.dumps(part, default=lambda marker: None) for part in (*values, job.tags, errors))
    return Content(search=text.casefold()).matches(Texts(*shown))
