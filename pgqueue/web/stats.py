"""The overview, and the pages that say how each kind has been doing."""

from collections.abc import Callable

from werkzeug import Response

from pgqueue import JobState, KindStats, QueueStats
from pgqueue.model.statistics import WINDOWS, Period
from pgqueue.web import charts, forms
from pgqueue.web.visit import PAGE, ROW_BYTES, Visit

#: The most queues that a page shows, to keep it quick.
MAX_QUEUES = 200
#: A kind that takes this many times as long as before is marked. Less may be chance.
SLOWER = 1.5

#: In seconds: how far back a period goes, and its step.
PERIODS = {"hour": (3600, 60), "day": (86400, 1200)}


#: What each column is sorted by, highest first. Ties go to the busiest.
ORDERS: dict[str, Callable[[KindStats], float]] = {
    "change": lambda kind: change if (change := kind.slowdown or 0) >= SLOWER else 0,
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
        slower=SLOWER,
    )


def kind(visit: Visit) -> Response:
    name, period = forms.required(visit.request.args, "name"), _period(visit)
    history = visit.client.kind_history(name, period)
    whole = visit.client.kinds(period, kind=name).get(name)
    return visit.page("kind.html", name=name, period=period, charts=charts.of_kind(history, whole))


def _period(visit: Visit) -> Period:
    return forms.choice(visit.request.args, "period", WINDOWS, "hour")
