"""Turns rolled-up activity into the shapes of charts."""

import math
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import partial
from operator import attrgetter

import attrs

from pgqueue import Activity, KindStats, Percentiles
from pgqueue.web.display import compact, duration, number, rate

#: A chart is drawn 100 high and ``STEP`` wide for each value; the browser stretches it.
STEP = 10
ROUND_SECONDS = (0.01, 0.1, 0.2, 1, 2, 10, 30, 60, 240, 600, 1800, 3600, 14400, 43200, 86400)

Values = Sequence[float | None]


@attrs.frozen
class Series:
    name: str
    fill: str
    line: str = ""


@attrs.frozen
class Chart:
    title: str
    figure: str
    caption: str
    shapes: list[Series]
    #: The labels of the top and middle grid lines, unless there is nothing to draw.
    scale: tuple[str, str] | None
    times: list[datetime]
    tips: list[str]
    step = STEP

    @property
    def width(self) -> int:
        return len(self.times) * STEP


def of(activity: Sequence[Activity], available: int, estimated: bool = False) -> list[Chart]:
    """``available`` is the backlog now. Only a leader samples it, and there may be none."""
    chart = partial(_chart, [point.at for point in activity])
    waits = [point.mean_wait for point in activity]
    backlog = [point.backlog for point in activity]
    backlog[-1] = max(backlog[-1] or 0, available)
    completed = sum(point.completed for point in activity)
    failures = sum(point.retried + point.dead for point in activity)
    waited = sum((point.mean_wait or 0) * point.completed for point in activity)
    mean_wait = duration(waited / completed) if completed else "none"
    peak = max((jobs for jobs in backlog if jobs is not None), default=0)
    return [
        *_of_endings(chart, activity, number(failures)),
        chart("Wait time", mean_wait, "mean, due to start", {"wait": waits}, _areas, True),
        chart(
            "Backlog",
            f"≈{compact(available)}" if estimated else number(available),
            "available now" + (f", peak at least {compact(peak)}" if peak > available else ""),
            {"available": backlog},
            _areas,
        ),
    ]


def of_kind(history: Sequence[KindStats], whole: KindStats | None) -> list[Chart]:
    chart = partial(_chart, [step.since for step in history])

    def times(title: str, of: Callable[[KindStats], Percentiles | None]) -> Chart:
        steps = [of(step) for step in history]
        series = {p: [getattr(step, p, None) for step in steps] for p in ("p99", "p95", "p50")}
        if whole is None or (overall := of(whole)) is None:
            return chart(title, "none", "no runs", series, _areas, True)
        caption = f"at p95; {duration(overall.p50)} at p50, {duration(overall.p99)} at p99"
        return chart(title, duration(overall.p95), caption, series, _areas, True)

    failure_rate = f"{rate(100 * (whole.failure_rate or 0))}%" if whole else "none"
    return [
        times("Run time", attrgetter("run")),
        times("Wait time", attrgetter("wait")),
        *_of_endings(chart, history, failure_rate),
    ]


def _of_endings(
    chart: Callable[..., Chart], steps: Sequence[Activity | KindStats], failures: str
) -> tuple[Chart, Chart]:
    completed = [step.completed for step in steps]
    retried, dead = [step.retried for step in steps], [step.dead for step in steps]
    total = number(sum(completed))
    failed = f"{number(sum(retried))} retried, {number(sum(dead))} dead"
    return (
        chart("Throughput", total, "jobs completed", {"completed": completed}, _bars),
        chart("Failures", failures, failed, {"dead": dead, "retried": retried}, _bars),
    )


def _chart(
    times: list[datetime],
    title: str,
    figure: str,
    caption: str,
    series: Mapping[str, Values],
    draw: Callable[[Mapping[str, Values], float], list[Series]],
    in_seconds: bool = False,
) -> Chart:
    columns = list(zip(*series.values(), strict=True))
    height = sum if draw is _bars else max  # only bars are stacked
    highest = max(height([value or 0 for value in column]) for column in columns)
    top = _round_seconds(highest) if in_seconds else _round_count(highest)
    label, tip = (duration, duration) if in_seconds else (compact, number)
    tips = [
        ", ".join(
            "no data" if value is None else f"{tip(value)} {name}"
            for name, value in zip(series, column, strict=True)
        )
        for column in columns
    ]
    scale = (label(top), label(top / 2)) if highest else None
    return Chart(title, figure, caption, draw(series, top), scale, times, tips)


def _round_count(highest: float) -> float:
    """The top of a scale: even, so that the middle line is a whole number too."""
    power: float = 10 ** math.floor(math.log10(max(highest, 1)))
    return next(n * power for n in (2, 4, 6, 8, 10) if n * power >= highest)


def _round_seconds(highest: float) -> float:
    days = (_round_count(highest / 86400) * 86400,)
    return next(top for top in ROUND_SECONDS + days if top >= highest)


def _bars(series: Mapping[str, Values], top: float) -> list[Series]:
    shapes = []
    floors: dict[int, float] = {}
    for name, values in series.items():
        path = ""
        for place, value in enumerate(values):
            if value:
                height = max(100 * value / top, 1.5)  # one failure among thousands still shows
                floor = floors.get(place, 100)
                path += f"M{place * STEP + 1} {floor:.1f}v{-height:.1f}h{STEP - 2}v{height:.1f}z"
                floors[place] = floor - height
        shapes.append(Series(name, path))
    return shapes


def _areas(series: Mapping[str, Values], top: float) -> list[Series]:
    shapes = []
    for name, values in series.items():
        runs: list[list[tuple[int, float]]] = [[]]  # unbroken stretches of data
        for place, value in enumerate(values):
            if value is None:
                runs.append([])
            else:
                runs[-1].append((place * STEP, 100 - 100 * value / top))
        fill = line = ""
        for run in filter(None, runs):
            middles = "".join(f"L{x + STEP // 2} {y:.1f}" for x, y in run)
            outline = f"M{run[0][0]} {run[0][1]:.1f}{middles}h{STEP // 2}"
            line += outline
            fill += f"{outline}V100H{run[0][0]}z"
        shapes.append(Series(name, fill, line))
    return shapes
