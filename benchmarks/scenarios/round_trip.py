"""The drain with the database a network away."""

from collections.abc import Iterator

import attrs

from benchmarks.bench import Bench
from benchmarks.measure import drain_rate
from benchmarks.report import Table, versus_peers
from benchmarks.roster import FASTEST


def run(bench: Bench) -> Iterator[Table]:
    profile = attrs.evolve(bench.profile, round_trip=0.002)
    half = attrs.evolve(bench, scale=bench.scale / 2, profile=profile)
    rates = half.race(FASTEST, drain_rate)
    title = f"Drain {half.jobs:,} no-op jobs over a 2 ms round trip"
    yield Table(title, "jobs/s", rates, versus_peers(rates, 2))
