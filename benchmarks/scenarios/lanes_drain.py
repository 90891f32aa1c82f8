"""A drain of plain jobs beside 100,000 lanes that the worker can take nothing from."""

from collections.abc import Iterator, Sequence
from functools import partial

from benchmarks.bench import Bench
from benchmarks.lanes import FILLS, LANES, Fill, held_mux
from benchmarks.measure import capped_drain_rate
from benchmarks.report import Table
from benchmarks.solo import migrated, noops, versus_plain_drain, worker_processes


def rate_beside(fill: Fill, queues: Sequence[str], bench: Bench) -> float:
    finished = f"SELECT count(*) >= {bench.jobs} FROM pgqueue.history"
    with migrated(bench) as (database, client):
        fill(client, bench.scaled(LANES))
        client.enqueue_many(noops(bench.jobs))
        database.analyze()
        with worker_processes(database, held_mux, queues=queues) as workers:
            return capped_drain_rate(database, workers, bench.jobs, finished)


def run(bench: Bench) -> Iterator[Table]:
    cases = {label: partial(rate_beside, *how) for label, how in FILLS.items()}
    yield versus_plain_drain(
        bench, f"Drain beside {bench.scaled(LANES):,} lanes", cases, target=0.9
    )
