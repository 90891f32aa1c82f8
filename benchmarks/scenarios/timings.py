"""What the run and wait times of each kind cost a plain drain."""

from collections.abc import Iterator
from functools import partial

import attrs

from benchmarks.bench import Bench
from benchmarks.measure import drain_rate
from benchmarks.report import Check, Table
from benchmarks.roster import PGQUEUE

WITHOUT = attrs.evolve(PGQUEUE, program="pgqueue_without_timings.py")


def run(bench: Bench) -> Iterator[Table]:
    runs = {"with timings": PGQUEUE, "without": WITHOUT}
    # Many rounds, since the aim is closer to 1 than two drains are to each other.
    rates = bench.rounds({name: partial(drain_rate, bench, c) for name, c in runs.items()}, usual=9)
    checks = [Check.ratio(rates, "with timings", "without", 0.97)]
    yield Table(f"Drain {bench.jobs:,} no-op jobs", "jobs/s", rates, checks)
