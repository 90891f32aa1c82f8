"""Pick-up beside 100,000 lanes that the worker can take nothing from."""

from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median

from benchmarks.bench import Bench
from benchmarks.lanes import FILLS, LANES, Fill, held_mux
from benchmarks.process import Process
from benchmarks.report import Check, Table
from benchmarks.roster import PGQUEUE
from benchmarks.scenarios.pickup import pickup_times, time_pickups
from benchmarks.solo import migrated, worker_processes


def pickup_beside(fill: Fill, queues: Sequence[str], bench: Bench) -> float:
    with migrated(bench) as (database, client):
        fill(client, bench.scaled(LANES))
        database.analyze()
        with (
            Process(PGQUEUE, database.url) as producer,
            worker_processes(database, held_mux, queues=queues) as [worker],
        ):
            return median(time_pickups(bench, producer, worker))


def run(bench: Bench) -> Iterator[Table]:
    runs = {label: partial(pickup_beside, *how, bench) for label, how in FILLS.items()}
    times = bench.rounds({"alone": lambda: median(pickup_times(bench, PGQUEUE)), **runs})
    checks = [Check.ratio(times, label, "alone", 2, at_most=True) for label in runs]
    yield Table(f"Median pick-up beside {bench.scaled(LANES):,} lanes", "ms", times, checks)
