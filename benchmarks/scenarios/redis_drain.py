"""The drain, against the queues that keep their jobs in Redis."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.measure import drain_rate
from benchmarks.report import Table, versus_each_peer
from benchmarks.roster import CELERY, ON_REDIS, PGQUEUE

NOTE = "Only pgqueue and celery-durable write to disk."


def run(bench: Bench) -> Iterator[Table]:
    rates = bench.race([PGQUEUE, *ON_REDIS], drain_rate)
    checks = versus_each_peer(rates, {CELERY.name: 10})
    note = f"{NOTE} The peers get fewer jobs."
    yield Table(f"Drain {bench.jobs:,} no-op jobs, against Redis", "jobs/s", rates, checks, note)
