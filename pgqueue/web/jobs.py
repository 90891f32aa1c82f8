"""The pages of jobs and of dead letters, and the forms that retry, cancel, delete and edit jobs."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from operator import itemgetter
from typing import Any

from werkzeug import Response

from pgqueue import (
    Client,
    EndedWorker,
    InvalidInput,
    JobError,
    JobNotFound,
    JobRecord,
    Unreadable,
    WrongState,
)
from pgqueue.client import actions, bulk
from pgqueue.client.actions import Action, JobAction
from pgqueue.client.operators import (
    act_on_job,
    act_on_matches,
    act_on_seen_job,
    check_seen,
    locked,
    report,
)
from pgqueue.model import masking
from pgqueue.parsing import parse_json, parse_object
from pgqueue.store.jobs.deadlocks import repeated_after_deadlock
from pgqueue.store.jobs.operate import key_source
from pgqueue.web import forms
from pgqueue.web.durable import retriable_steps
from pgqueue.web.forms import as_text
from pgqueue.web.search import DEAD_SAMPLE, Search, fingerprint, read_target
from pgqueue.web.secrets import all_secrets, check_still_masked, differ, restored
from pgqueue.web.visit import PAGE, PAGE_BYTES, ROW_BYTES, Flash, Visit, paged
from pgqueue.web.workers import queue_warning

#: The most named calls that a page shows, to keep it quick.
MAX_CALLS = 200
#: A chain of dependants takes a statement for each, so they are followed only this far.
MAX_DEPENDANTS = 1_000


def jobs(visit: Visit) -> Response:
    client, args = visit.client, visit.request.args
    try:
        search = Search.read(client, args, besides=["before"])
        before = forms.number(args, "before")
        found = client.jobs(limit=PAGE + 1, before_id=before, max_bytes=ROW_BYTES, **search.filters)
    except (InvalidInput, Unreadable) as error:
        return visit.refused("filters.html", error)
    rows, older = paged(found)
    counts = search.counts(client, visit.stats)
    return visit.page(
        "jobs.html", search=search, jobs=rows, before=before, older=older, counts=counts
    )


def job(visit: Visit, id: str) -> Response:
    client, before = visit.client, forms.number(visit.request.args, "before")
    record = client.get(forms.whole(id, "a job's id"), max_bytes=PAGE_BYTES)
    calls = client.timeline(record.id, limit=MAX_CALLS + 1, before=before, max_bytes=PAGE_BYTES)
    live = not record.state.is_final
    return visit.page(
        "job.html",
        job=record,
        why=client.why_waiting(record.id) if live else None,
        waiting=client.waiting_for(record.id) if live else None,
        secrets=all_secrets(client, record),
        mishaps=_mishaps(client, record),
        calls=calls[-MAX_CALLS:],
        no_retry=client.why_no_retry(record.id),
        no_delete=bulk.refusals(client.store, actions.DELETE, [record.id], by_id=True),
        retriable=retriable_steps(client, record, calls[-MAX_CALLS:]),
        before=before,
        older=calls[1].place if len(calls) > MAX_CALLS else None,
    )


def _mishaps(client: Client, job: JobRecord) -> list[JobError | EndedWorker]:
    """A job's errors, and the ends of the workers that it was rescued from, latest first."""
    events: list[tuple[datetime, JobError | EndedWorker]] = [
        *((worker.ended_at, worker) for worker in client.ended_workers(job=job.id)),
        *((error.at, error) for error in reversed(job.errors)),
    ]
    return [event for _, event in sorted(events, key=itemgetter(0), reverse=True)]


def dead(visit: Visit) -> Response:
    skip = forms.number(visit.request.args, "skip") or 0
    groups = visit.client.dead_letters(sample=DEAD_SAMPLE)
    # The kinds take turns, each with its largest group first, so that none crowds the others out.
    turns, jobs_of, turn_of = Counter[str](), Counter[str](), {}
    for group in groups:
        turn_of[group] = turns[group.kind]
        turns[group.kind] += 1
        jobs_of[group.kind] += group.count
    shown = sorted(groups, key=turn_of.__getitem__)[skip : skip + PAGE]
    # A group's latest job has the whole error, and the secrets that it may quote.
    latest = {job.id: job for job in visit.jobs([group.latest_id for group in shown], PAGE_BYTES)}
    return visit.page(
        "dead.html",
        groups=[
            (group, fingerprint(group), latest.get(group.latest_id))
            for group in sorted(shown, key=lambda group: -group.count)
        ],
        sampled={kind for kind, jobs in jobs_of.items() if jobs >= DEAD_SAMPLE},
        skip=skip,
        rest=len(groups) - skip - len(shown),
    )


def confirm_jobs(visit: Visit, action: JobAction) -> Response:
    client = visit.client
    target = read_target(client, visit.request.args, action)
    if isinstance(target, Search):
        search, jobs = target, client.jobs(limit=1, max_bytes=PAGE_BYTES, **target.filters)
        matches = client.ids(limit=forms.MAX_CONFIRMED + 1, **target.filters)
    else:
        search, jobs = None, list(_existing(client, target))
        matches = [job.id for job in jobs]
    ids = matches[: forms.MAX_CONFIRMED]
    left_out = bulk.refusals(client.store, action, ids, by_id=not search)
    if not search:
        left_out |= {job.id: f"it is {job.state}" for job in jobs if job.state not in action.states}
        jobs = [job for job in jobs if job.id not in left_out]
    ids = [id for id in ids if id not in left_out]
    return visit.page(
        "confirm.html",
        action=action,
        effects=[
            effect for effect in action.effects if any(job.state in effect.states for job in jobs)
        ],
        count=len(ids),
        more=len(matches) > forms.MAX_CONFIRMED,
        left_out=left_out,
        among=forms.pack_ids(ids),
        search=search,
        jobs=jobs,
        **dependants_of(client, action, ids),
    )


def dependants_of(client: Client, action: Action, ids: list[int]) -> dict[str, object]:
    """What a question says of the other jobs that the action would cancel or undo."""
    found = (
        []
        if action in (actions.RETRY, actions.RETRY_WORKFLOW)
        else client.dependants(ids, limit=MAX_DEPENDANTS)
    )
    # A delete runs no undos of the jobs that it names, only those of the dependants it cancels.
    cancelled = [*ids, *found] if action in (actions.CANCEL, actions.CANCEL_WORKFLOW) else found
    return {
        "dependants": found,
        "more_dependants": len(found) == MAX_DEPENDANTS,
        "undone": client.with_undos(cancelled),
    }


def _existing(client: Client, ids: list[int]) -> Iterator[JobRecord]:
    for id in ids:
        with suppress(JobNotFound):
            yield client.get(id, max_bytes=0)


def change_jobs(visit: Visit, action: JobAction) -> Flash:
    client, form = visit.client, visit.request.form
    target = read_target(client, form, action)
    reasons: dict[int, str] = {}
    seen = dict(zip(form.getlist("id", int), form.getlist("seen"), strict=False))
    if isinstance(target, Search):
        ids = forms.unpack_ids(forms.text(form, "among"))
        done = act_on_matches(client, action, target.filters, ids, skipped=reasons.update)
    elif len(target) == 1:
        [id] = target
        return Flash(act_on_seen_job(client, action, id, seen.get(id)).done.format(f"job {id}"))
    else:
        ids, done = target, Counter()
        # Children first: the end of a parent would cancel them, and they would count as skipped.
        for id in sorted(ids, reverse=action is not actions.RETRY):
            try:
                done[act_on_seen_job(client, action, id, seen.get(id))] += 1
            except (JobNotFound, WrongState) as error:
                reasons[id] = str(error)
    if skipped := len(ids) - done.total():
        why = ": gone, or in another state by now"
        if reasons:
            why = ", such as job {}: {}".format(*min(reasons.items()))
        return Flash(f"{report(done)} Skipped {skipped:,}{why}.", warning=True)
    return Flash(report(done))


PARSERS = {"args": parse_json, "meta": parse_object}


def edit_job(visit: Visit, id: str) -> Response:
    visit.require(actions.EDIT)
    client = visit.client
    job, shown = _editable_fields(client, forms.whole(id, "a job's id"))
    return visit.page(
        "edit_job.html",
        job=job,
        form=forms.fill(_as_texts(shown), visit.typed),
        has_steps=bool(client.timeline(job.id, limit=1, max_bytes=0)),
        key=key_source(client.store, job.id),
        no_retry=client.why_no_retry(job.id),
    )


@repeated_after_deadlock
def change_job(visit: Visit, action: Action) -> Flash:
    form, said = visit.request.form, []
    id = forms.id_of(form, "job")
    with locked(visit.client, action, id) as client:
        job, shown = _editable_fields(client, id)
        forms.check_unchanged(_as_texts(shown), form, f"job {id}")
        if retry := "retry" in form:
            visit.require(actions.RETRY)
            check_seen(actions.RETRY, job, form["retry"])
        if changes := _changes(client, job, shown, form):
            job = client.update(id, force="warned" in form, **changes)
            said.append(f"Changed the {', '.join(changes).replace('_', ' ')} of job {id}.")
        if retry:
            said.append(act_on_job(client, actions.RETRY, id).done.format(f"job {id}"))
    text = " ".join(said) or "Nothing was changed."
    warning = queue_warning(visit, job.queue, job.kind) if "queue" in changes else ""
    return Flash(text + warning, bool(warning), visit.path("job", id=id))


def _as_texts(shown: Mapping[str, Any]) -> dict[str, str]:
    return {name: (as_text if name in PARSERS else str)(value) for name, value in shown.items()}


def _editable_fields(client: Client, id: int) -> tuple[JobRecord, dict[str, Any]]:
    """A job, and the fields that its form shows. A value that cannot be shown is left out."""
    job = client.get(id, max_bytes=PAGE_BYTES)
    if job.state not in actions.EDIT.states:
        raise WrongState(f"job {id} is {job.state}, so it cannot be edited")
    secrets = all_secrets(client, job)
    shown = {name: getattr(job, name) for name in ("queue", "priority", "max_attempts")}
    for name in PARSERS:
        if secrets is not None and not masking.is_marker(value := getattr(job, name)):
            shown[name] = masking.masked(value, secrets)
    return job, shown


def _changes(
    client: Client, job: JobRecord, shown: Mapping[str, Any], form: forms.Fields
) -> dict[str, Any]:
    """The fields that differ from what the form showed, since only those are written."""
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
    secrets = all_secrets(client, job, **{name: changes[name] for name in edited})
    for name in PARSERS.keys() & shown.keys():
        new = changes.get(name, getattr(job, name))
        check_still_masked(typed.get(name, shown[name]), new, secrets or ())
    return changes
