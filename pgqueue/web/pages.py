"""The pages that only read."""

from collections import Counter
from collections.abc import Sequence
from typing import Protocol, TypeVar

from werkzeug import Response
from werkzeug.utils import redirect

from pgqueue import DeadLetters, JobNotFound, JobState, QueueStats, Stats
from pgqueue.actions import FAILED
from pgqueue.web import charts, confirmed, forms, graph, masking
from pgqueue.web.visit import Visit

PAGE = 50
#: The most bytes of one value that are read for a row of a list, and for a job's own page.
ROW_BYTES, PAGE_BYTES = 8 * 1024, 64 * 1024
MAX_QUEUES = 200
MAX_GROUPS = 50
MAX_GRAPH = 200
MAX_HELD = 200
#: In seconds: how far back a period goes, and its step.
PERIODS = {"hour": (3600, 60), "day": (86400, 1200)}


class HasId(Protocol):
    @property
    def id(self) -> int: ...


T = TypeVar("T", bound=HasId)


def overview(visit: Visit) -> Response:
    client, args = visit.client, visit.request.args
    period, queue = forms.choice(args, "period", PERIODS, "hour"), forms.text(args, "queue")
    span, step = PERIODS[period]
    return visit.page(
        "overview.html",
        period=period,
        queue=queue,
        queues=_queues(visit.stats, queue),
        charts=charts.of(client.activity(period=span, step=step, queue=queue)),
        findings=client.doctor(listen=False),
        failing=client.jobs(state=("retryable", "dead"), queue=queue, limit=3, max_bytes=ROW_BYTES),
    )


def _queues(stats: Stats, only: str | None) -> list[QueueStats]:
    queues = [queue for queue in stats.queues.values() if only in (None, queue.name)]
    queues.sort(key=lambda queue: (not queue.paused, -(queue.oldest_due_age or 0)))
    return sorted(queues[:MAX_QUEUES], key=lambda queue: queue.name)


def jobs(visit: Visit) -> Response:
    args = visit.request.args
    search = forms.Search.read(visit.client, args, besides=["before"])
    before = forms.number(args, "before")
    found = visit.client.jobs(
        limit=PAGE + 1, before_id=before, max_bytes=ROW_BYTES, **search.filters
    )
    rows, older = _paged(found)
    return visit.page(
        "jobs.html",
        search=search,
        jobs=rows,
        before=before,
        older=older,
        counts=search.counts(visit.stats),
        secrets=masking.secrets_of(*rows[:1]),
    )


def find(visit: Visit) -> Response:
    id = forms.whole(forms.required(visit.request.args, "id"), "a job's id")
    return redirect(visit.url("job", id=id), 303)


def job(visit: Visit, id: str) -> Response:
    record = visit.client.get(forms.whole(id, "a job's id"), max_bytes=PAGE_BYTES)
    why = None if record.state.is_final else visit.client.why_waiting(record.id)
    if (secrets := masking.secrets_of(record)) is None:
        secrets = masking.secrets_of(visit.client.get(record.id))
    return visit.page("job.html", job=record, why=why, secrets=secrets)


def dead(visit: Visit) -> Response:
    groups = visit.client.dead_letters(sample=forms.DEAD_SAMPLE)

    def described(group: DeadLetters) -> tuple[DeadLetters, dict[str, str], list[str] | None]:
        params = {"state": "dead", "kind": group.kind, "error": forms.fingerprint(group)}
        try:  # the error may quote a secret from the args
            example = visit.client.get(group.latest_id, max_bytes=PAGE_BYTES)
        except JobNotFound:
            return group, params, None
        return group, params, masking.secrets_of(example)

    shown = groups[:MAX_GROUPS]
    return visit.page(
        "dead.html",
        groups=[described(group) for group in shown],
        grouped=sum(group.count for group in shown),
    )


def workers(visit: Visit) -> Response:
    running = visit.client.jobs(state=JobState.RUNNING, limit=MAX_HELD, max_bytes=0)
    return visit.page(
        "workers.html", workers=visit.client.workers(), jobs={job.id: job for job in running}
    )


def schedules(visit: Visit) -> Response:
    return visit.page("schedules.html", schedules=visit.client.schedules())


def limits(visit: Visit) -> Response:
    return visit.page("limits.html")


def workflows(visit: Visit) -> Response:
    before = forms.number(visit.request.args, "before")
    rows, older = _paged(visit.client.workflows(limit=PAGE + 1, before_id=before))
    return visit.page("workflows.html", workflows=rows, before=before, older=older)


def workflow(visit: Visit, id: str) -> Response:
    record = visit.client.workflow(forms.whole(id, "a workflow's id"))
    members = visit.client.jobs(workflow=record.id, limit=MAX_GRAPH, max_bytes=ROW_BYTES)
    sizes = Counter(record.counts) + Counter(record.callbacks.values())
    failed = sum(sizes[state] for state in FAILED)
    # Part of a graph cannot be retried, since a job would come back without its parents.
    offered = 0 < failed <= confirmed.MAX_JOBS and not visit.read_only
    ids = visit.client.ids(workflow=record.id, state=FAILED) if offered else []
    return visit.page(
        "workflow.html",
        workflow=record,
        jobs=members[:PAGE],
        size=sizes.total(),
        failed=failed,
        to_retry=len(ids),
        among=confirmed.pack(ids),
        unfinished=any(not state.is_final for state in sizes),
        graph=graph.lay_out(members) if any(job.after for job in members) else None,
    )


def _paged(found: Sequence[T]) -> tuple[Sequence[T], int | None]:
    """A page, and the id that the next one starts before, if there is a next."""
    return found[:PAGE], found[PAGE - 1].id if len(found) > PAGE else None
