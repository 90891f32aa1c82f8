"""One worker process empties a backlog of no-op jobs."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.measure import drain_rate
from benchmarks.report import Table, versus_peers
from benchmarks.roster import CELERY, ON_POSTGRES, ON_REDIS, PGQUEUER


def run(bench: Bench) -> Iterator[Table]:
    rates = bench.race([*ON_POSTGRES, *ON_REDIS], drain_rate)
    yield Table(
        f"Drain {bench.jobs:,} no-op jobs",
        "jobs/s",
        rates,
        versus_peers(rates, 2, named={PGQUEUER.name: 4, CELERY.name: 10}),
        "Celery gets fewer jobs. Only as celery-durable does it write to disk.",
    )
