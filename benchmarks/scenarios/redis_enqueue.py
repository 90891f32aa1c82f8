"""Single enqueues, against the queues that keep their jobs in Redis."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.report import Table, versus_each_peer
from benchmarks.roster import CELERY, ON_REDIS, PGQUEUE
from benchmarks.scenarios.redis_drain import NOTE
from benchmarks.scenarios.single_enqueue import enqueue_rate


def run(bench: Bench) -> Iterator[Table]:
    rates = bench.race([PGQUEUE, *ON_REDIS], enqueue_rate)
    checks = versus_each_peer(rates, {CELERY.name: 2})
    yield Table("Enqueue one by one, against Redis", "jobs/s", rates, checks, NOTE)
