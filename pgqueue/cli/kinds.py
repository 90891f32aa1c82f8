"""``kinds``."""

from collections.abc import Iterable

import click
from rich.console import RenderableType

from pgqueue import KindStats, Percentiles
from pgqueue.cli.app import Command, open_client
from pgqueue.cli.options import json_option
from pgqueue.cli.output import cell, display, duration, print_json, table
from pgqueue.model.kinds import WINDOWS, Period


@click.command(cls=Command)
@click.option(
    "--period",
    type=click.Choice(list(WINDOWS), case_sensitive=False),
    default="hour",
    show_default=True,
    help="How far back to look.",
)
@json_option
def kinds(period: Period, as_json: bool) -> None:
    """Show each kind's throughput, failures, and p50, p95 and p99 of run and wait time.

    CHANGE is the p95 of run time as a multiple of what it was in the rest of the week.
    """
    records = list(open_client().kinds(period).values())
    if as_json:
        print_json(records)
    else:
        display(kinds_table(records) if records else cell(f"No job has run in the last {period}."))


def kinds_table(records: Iterable[KindStats]) -> RenderableType:
    rows = [
        (
            record.kind,
            f"{record.completed:,}",
            f"{record.throughput * 60:,.2f}",
            cell(f"{record.failure_rate:.1%}", "red") if record.failure_rate else None,
            _times(record.run),
            _times(record.wait),
            record.slowdown and f"{record.slowdown:.1f}x",
        )
        for record in records
    ]
    times = [">RUN p50/95/99", ">WAIT p50/95/99"]
    return table(["KIND", ">COMPLETED", ">A MINUTE", ">FAILED", *times, ">CHANGE"], rows)


def _times(times: Percentiles | None) -> str | None:
    return "/".join(map(_time, (times.p50, times.p95, times.p99))) if times else None


def _time(seconds: float) -> str:
    if seconds >= 60:
        return duration(seconds, 2)
    return f"{seconds:.2g}s" if seconds >= 0.0995 else f"{seconds * 1000:.2g}ms"
