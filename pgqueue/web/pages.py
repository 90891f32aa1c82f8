"""The pages that only read."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from operator import itemgetter
from typing import Literal, Protocol, TypeVar

import attrs
from werkzeug import Response

from pgqueue import (
    Client,
    DeadLetters,
    EndedWorker,
    InvalidInput,
    JobError,
    JobNotFound,
    JobRecord,
    JobState,
    QueueStats,
    Unreadable,
)
from pgqueue.actions import FAILED
from pgqueue.model.rules import Scope
from pgqueue.web import charts, forms, graph, quoted
from pgqueue.web.search import DEAD_SAMPLE, Search, fingerprint
from pgqueue.web.visit import Visit

#: Rows in a list: a screen or two.
PAGE = 50
#: The most bytes of one value that are read for a row of a list, and for a job's own page.
ROW_BYTES, PAGE_BYTES = 8 * 1024, 64 * 1024
#: The most queues, jobs of a graph, running jobs and steps that a page shows, to keep it quick.
MAX_QUEUES = MAX_GRAPH = MAX_HELD = MAX_CALLS = 200
#: In seconds: how far back a period goes, and its step.
PERIODS = {"hour": (3600, 60), "day": (86400, 1200)}
SCOPES: list[Literal["queue", "kind"]] = ["queue", "kind"]


class HasId(Protocol):
    @property
    def id(self) -> int: ...


T = TypeVar("T", bound=HasId)


def overview(visit: Visit) -> Response:
    client, args = visit.client, visit.request.args
    period, queue = forms.choice(args, "period", PERIODS, "hour"), forms.text(args, "queue")
    span, step = PERIODS[period]
    queues = [row for row in visit.stats.queues.values() if queue in (None, row.name)]
    available = sum(row.counts[JobState.AVAILABLE] for row in queues)
    estimated = any(JobState.AVAILABLE in row.estimated for row in queues)
    return visit.page(
        "overview.html",
        period=period,
        queue=queue,
        queues=_most_urgent(queues),
        charts=charts.of(
            client.activity(period=span, step=step, queue=queue), available, estimated
        ),
        findings=client.doctor(listen=False),
        failing=client.jobs(state=("retryable", "dead"), queue=queue, limit=3, max_bytes=ROW_BYTES),
    )


def _most_urgent(queues: list[QueueStats]) -> list[QueueStats]:
    queues = sorted(queues, key=lambda queue: (not queue.paused, -(queue.oldest_due_age or 0)))
    return sorted(queues[:MAX_QUEUES], key=lambda queue: queue.name)


def jobs(visit: Visit) -> Response:
    client, args = visit.client, visit.request.args
    try:
        search = Search.read(client, args, besides=["before"])
        before = forms.number(args, "before")
        found = client.jobs(limit=PAGE + 1, before_id=before, max_bytes=ROW_BYTES, **search.filters)
    except (InvalidInput, Unreadable) as error:
        return visit.refused("filters.html", error)
    rows, older = _paged(found)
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
        secrets=quoted.all_secrets(client, record),
        mishaps=_mishaps(client, record),
        calls=calls[-MAX_CALLS:],
        no_retry=client.why_no_retry(record.id) if record.state in FAILED else None,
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
    # Each kind's largest group, then each kind's second: no kind can crowd the others out.
    turns, jobs_of, turn_of = Counter[str](), Counter[str](), {}
    for group in groups:
        turn_of[group] = turns[group.kind]
        turns[group.kind] += 1
        jobs_of[group.kind] += group.count
    shown = sorted(groups, key=turn_of.__getitem__)[skip : skip + PAGE]
    return visit.page(
        "dead.html",
        groups=[
            (group, fingerprint(group), _latest(visit.client, group))
            for group in sorted(shown, key=lambda group: -group.count)
        ],
        sampled={kind for kind, jobs in jobs_of.items() if jobs >= DEAD_SAMPLE},
        skip=skip,
        rest=len(groups) - skip - len(shown),
    )


def _latest(client: Client, group: DeadLetters) -> JobRecord | None:
    """It has the whole error, and the secrets which that may quote."""
    with suppress(JobNotFound):
        return client.get(group.latest_id, max_bytes=PAGE_BYTES)
    return None


def workers(visit: Visit) -> Response:
    running = visit.client.jobs(state=JobState.RUNNING, limit=MAX_HELD, max_bytes=0)
    return visit.page(
        "workers.html",
        workers=visit.client.workers(),
        ended=visit.client.ended_workers(),
        jobs={job.id: job for job in running},
    )


def schedules(visit: Visit) -> Response:
    after = forms.text(visit.request.args, "after")
    found = visit.client.schedules(after=after, limit=PAGE + 1)
    return visit.page("schedules.html", schedules=found[:PAGE], after=after, more=len(found) > PAGE)


def groups(visit: Visit) -> Response:
    skip = forms.number(visit.request.args, "skip") or 0
    holds = visit.client.holds(limit=PAGE + 1, offset=skip)
    return visit.page(
        "groups.html",
        groups=visit.client.groups(limit=PAGE),
        holds=holds[:PAGE],
        skip=skip,
        more=len(holds) > PAGE,
    )


def limits(visit: Visit) -> Response:
    args = visit.request.args
    on = forms.choice(args, "on", SCOPES, "queue")
    name, group = forms.text(args, "name") or "", forms.text(args, "group")
    form: dict[str, object] = {"on": on, "name": name, "group": group}
    if "editing" in visit.typed:
        form.update(visit.typed.to_dict())
    elif limit := visit.limit_on(on, name, group):
        form.update(attrs.asdict(limit), editing=str(Scope(on, name, group)))
        form["per"] = str(limit.window).removesuffix(".0")
    skip = forms.number(args, "skip") or 0
    of_groups = visit.client.group_limits(group=group, limit=PAGE + 1, offset=skip)
    return visit.page(
        "limits.html",
        form=form,
        group=group,
        of_groups=of_groups[:PAGE],
        skip=skip,
        more=len(of_groups) > PAGE,
    )


def log(visit: Visit) -> Response:
    before = forms.number(visit.request.args, "before")
    rows, older = _paged(visit.client.actions(limit=PAGE + 1, before_id=before))
    return visit.page("log.html", entries=rows, before=before, older=older)


def workflows(visit: Visit) -> Response:
    before = forms.number(visit.request.args, "before")
    rows, older = _paged(visit.client.workflows(limit=PAGE + 1, before_id=before))
    return visit.page("workflows.html", workflows=rows, before=before, older=older)


def workflow(visit: Visit, id: str) -> Response:
    client = visit.client
    record = client.workflow(forms.whole(id, "a workflow's id"))
    newest = client.jobs(workflow=record.id, limit=MAX_GRAPH, max_bytes=ROW_BYTES)
    failing = [
        job
        for state in (JobState.DEAD, JobState.RETRYABLE)
        for job in client.jobs(workflow=record.id, state=state, limit=PAGE, max_bytes=ROW_BYTES)
    ][:PAGE]
    drawn = list({job.id: job for job in failing + newest}.values())[:MAX_GRAPH]
    has_edges = any(job.after for job in drawn)
    sizes = Counter(record.counts) + Counter(record.callbacks.values())
    return visit.page(
        "workflow.html",
        workflow=record,
        failing=failing,
        jobs=newest[:PAGE],
        sizes=sizes,
        failed=any(sizes[state] for state in FAILED),
        unfinished=any(not state.is_final for state in sizes),
        has_edges=has_edges,
        graph=graph.lay_out(drawn) if has_edges else None,
    )


def _paged(found: Sequence[T]) -> tuple[Sequence[T], int | None]:
    """A page, and the id that the next one starts before, if there is a next."""
    return found[:PAGE], found[PAGE - 1].id if len(found) > PAGE else None
