"""Tasks, with a plain argument and with a pydantic model, against an args class."""

from collections.abc import Iterator

import attrs

from benchmarks.bench import Bench
from benchmarks.measure import drain_rate
from benchmarks.report import Check, Table
from benchmarks.roster import PGQUEUE
from benchmarks.scenarios import bulk_enqueue

TARGETS = {"task": 0.9, "pydantic": 0.5}
STYLES = [
    attrs.evolve(PGQUEUE, name="args class"),
    *(
        attrs.evolve(PGQUEUE, name=style, program="pgqueue_tasks.py", arguments=(style,))
        for style in TARGETS
    ),
]


def run(bench: Bench) -> Iterator[Table]:
    for title, measure in {
        f"Drain {bench.jobs:,} jobs": drain_rate,
        f"Enqueue {bench.jobs:,} jobs in bulk": bulk_enqueue.enqueue_rate,
    }.items():
        rates = attrs.evolve(bench, only=frozenset()).race(STYLES, measure)
        checks = [Check.ratio(rates, style, "args class", at) for style, at in TARGETS.items()]
        yield Table(title, "jobs/s", rates, checks)
