"""The search box: a job by its id, or by any text in it."""

import json

from werkzeug import Response
from werkzeug.utils import redirect

from pgqueue import Client, Filters, InvalidInput, JobNotFound, JobRecord, SearchPage, Unreadable
from pgqueue.parsing import parse_past
from pgqueue.web import forms, masking, quoted
from pgqueue.web.pages import PAGE, ROW_BYTES
from pgqueue.web.visit import Visit

#: Seconds that one page looks for, before it says how far it has come.
PATIENCE = 1.0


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
    """A match in a masked value does not count, or a search could spell a secret out."""
    if text.lstrip("0") == str(job.id):
        return True
    if (secrets := quoted.secrets_around(client, job)) is None:
        try:
            secrets = quoted.secrets_around(client, job := quoted.whole(client, job))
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
