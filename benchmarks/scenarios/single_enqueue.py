"""One producer enqueues one job at a time, each with its own commit."""

import time
from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.measure import check_stored, installed
from benchmarks.report import Table, versus_peers
from benchmarks.roster import ON_POSTGRES, ON_REDIS, Contender

JOBS = 3000
WARM_UP = 200


def enqueue_rate(bench: Bench, contender: Contender) -> float:
    jobs = bench.scaled(JOBS)
    with installed(bench, contender) as (database, producer):
        producer.ask("enqueue_each", 0, WARM_UP)
        began = producer.ask("enqueue_each", WARM_UP, WARM_UP + jobs)
        seconds = time.monotonic() - began
        check_stored(database, contender, WARM_UP + jobs)
    return jobs / seconds


def run(bench: Bench) -> Iterator[Table]:
    rates = bench.race([*ON_POSTGRES, *ON_REDIS], enqueue_rate)
    checks = versus_peers(rates, 1.5)
    yield Table(f"Enqueue {bench.scaled(JOBS):,} jobs one by one", "jobs/s", rates, checks)
