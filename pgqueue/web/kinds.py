"""The pages that say how each kind has been doing."""

from collections.abc import Callable

from werkzeug import Response

from pgqueue import KindStats
from pgqueue.model.kinds import WINDOWS, Period
from pgqueue.web import charts, forms
from pgqueue.web.pages import PAGE
from pgqueue.web.visit import Visit

#: A kind that takes this many times as long as before is marked. Less may be chance.
SLOWER = 1.5

#: What each column is sorted by, highest first. Ties go to the busiest.
ORDERS: dict[str, Callable[[KindStats], float]] = {
    "change": lambda kind: change if (change := kind.slowdown or 0) >= SLOWER else 0,
    "completed": lambda kind: kind.completed,
    "failed": lambda kind: kind.failure_rate or 0,
    "run": lambda kind: kind.run.p95 if kind.run else 0,
    "wait": lambda kind: kind.wait.p95 if kind.wait else 0,
}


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
