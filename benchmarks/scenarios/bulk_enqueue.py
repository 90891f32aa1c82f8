"""One producer enqueues in bulk and gets the ids back. Building the args is timed too."""

import time
from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.measure import check_stored, installed
from benchmarks.report import Table, versus_peers
from benchmarks.roster import ON_POSTGRES, Contender


def enqueue_rate(bench: Bench, contender: Contender) -> float:
    jobs = bench.jobs
    with installed(bench, contender) as (database, producer):
        began = time.monotonic()
        producer.load(jobs)
        seconds = time.monotonic() - began
        check_stored(database, contender, jobs)
    return jobs / seconds


def run(bench: Bench) -> Iterator[Table]:
    rates = bench.race(ON_POSTGRES, enqueue_rate)
    yield Table(
        f"Enqueue {bench.jobs:,} jobs in bulk, ids returned",
        "jobs/s",
        rates,
        versus_peers(rates, 2),
    )
