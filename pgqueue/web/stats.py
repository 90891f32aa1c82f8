"""The overview, and the pages that say how each kind has been doing."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping

from werkzeug import Response

from pgqueue import Client, JobRecord, JobState, KindStats, QueueStats
from pgqueue.client import doctor
from pgqueue.model.checks import micros
from pgqueue.model.statistics import WINDOWS, Period
from pgqueue.web import charts, forms
from pgqueue.web.visit import PAGE, ROW_BYTES, Visit

#: The most queues that a page shows, to keep it quick.
MAX_QUEUES = 200
#: The most failing kinds that the overview names.
MAX_FAILING = 5

#: In seconds: how far back a period goes, and its step.
PERIODS: dict[Period, tuple[int, int]] = {"hour": (3600, 60), "day": (86400, 1200)}


#: What each column is sorted by, highest first. Ties go to the busiest.
ORDERS: dict[str, Callable[[KindStats], float]] = {
    "change": lambda kind: kind.slowdown or 0,
    "completed": lambda kind: kind.completed,
    "failed": lambda kind: kind.failure_rate or 0,
    "run": lambda kind: kind.run.p95 if kind.run else 0,
    "wait": lambda kind: kind.wait.p95 if kind.wait else 0,
}


def overview(visit: Visit) -> Response:
    client, args = visit.client, visit.request.args
    period, queue = forms.choice(args, "period", PERIODS, "hour"), forms.text(args, "queue")
    span, step = PERIODS[period]
    queues = [row for row in visit.stats.queues.values() if queue in (None, row.name)]
    available = sum(row.counts[JobState.AVAILABLE] for row in queues)
    estimated = any(JobState.AVAILABLE in row.estimated for row in queues)
    store, recent = client.store, client.kinds(period)
    failing = _failing_kinds(queues, recent)
    return visit.page(
        "overview.html",
        period=period,
        queue=queue,
        queues=_most_urgent(queues),
        charts=charts.of(
            client.activity(period=span, step=step, queue=queue), available, estimated
        ),
        findings=doctor.examine(store, micros(doctor.OLD_AFTER), listen=False, stats=visit.stats),
        running=sum(row.counts[JobState.RUNNING] for row in queues),
        failing=[
            (kind, jobs, _example(client, kind, queue)) for kind, jobs in failing[:MAX_FAILING]
        ],
        other_failing=len(failing[MAX_FAILING:]),
        recent=recent,
    )


def _failing_kinds(
    queues: list[QueueStats], recent: Mapping[str, KindStats]
) -> list[tuple[str, Counter[JobState]]]:
    """Their retryable and dead jobs. Recent failures come first, so that old ones hide none."""
    jobs: dict[str, Counter[JobState]] = defaultdict(Counter)
    for queue in queues:
        for kind, counts in queue.failing.items():
            jobs[kind].update(counts)

    def urgency(kind: str) -> tuple[int, int, int]:
        dead, retried = (recent[kind].dead, recent[kind].retried) if kind in recent else (0, 0)
        return min(dead, jobs[kind][JobState.DEAD]), retried, jobs[kind].total()

    return [(kind, jobs[kind]) for kind in sorted(jobs, key=urgency, reverse=True)]


def _example(client: Client, kind: str, queue: str | None) -> JobRecord | None:
    found = client.jobs(
        state=("retryable", "dead"), kind=kind, queue=queue, limit=1, max_bytes=ROW_BYTES
    )
    return found[0] if found else None


def _most_urgent(queues: list[QueueStats]) -> list[QueueStats]:
    queues = sorted(queues, key=lambda queue: (not queue.paused, -(queue.oldest_due_age or 0)))
    return sorted(queues[:MAX_QUEUES], key=lambda queue: queue.name)


def kinds(visit: Visit) -> Response:
    args, period = visit.request.args, _period(visit)
    order, skip = forms.choice(args, "order", ORDERS, "change"), forms.number(args, "skip") or 0
    found = list(visit.client.kinds(period).values())
    found.sort(key=lambda kind: (-ORDERS[order](kind), -kind.completed))
    return visit.page(
        "kinds.html",
        period=period,
        order=order,
        kinds=found[skip : skip + PAGE],
        total=len(found),
        skip=skip,
        rest=len(found[skip + PAGE :]),
    )


def kind(visit: Visit) -> Response:
    name, period = forms.required(visit.request.args, "name"), _period(visit)
    history = visit.client.kind_history(name, period)
    whole = visit.client.kinds(period, kind=name).get(name)
    figures = charts.of_kind(history, whole)
    return visit.page("kind.html", name=name, period=period, whole=whole, charts=figures)


def _period(visit: Visit) -> Period:
    return forms.choice(visit.request.args, "period", WINDOWS, "hour")
