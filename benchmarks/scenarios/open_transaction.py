"""Pick-up while another connection, which has enqueued, keeps its transaction open."""

from collections.abc import Iterator
from functools import partial
from statistics import median

import psycopg

from benchmarks.bench import Bench
from benchmarks.contenders.pgqueue import Noop
from benchmarks.process import Process
from benchmarks.report import Check, Table
from benchmarks.roster import PGQUEUE
from benchmarks.scenarios.pickup import p99, pickup_times, time_pickups
from benchmarks.solo import migrated, worker_processes

NOISE = 1.2
"""The aim is no slower, and two runs of the same pick-up differ by up to this much."""


def beside_open_transaction(bench: Bench) -> list[float]:
    with (
        migrated(bench) as (database, client),
        Process(PGQUEUE, database.url) as producer,
        worker_processes(database) as [worker],
        psycopg.connect(database.url) as conn,
        conn.transaction(force_rollback=True),
    ):
        client.enqueue(Noop(-1), conn=conn)
        return time_pickups(bench, producer, worker)


def run(bench: Bench) -> Iterator[Table]:
    times = bench.rounds(
        {
            "alone": partial(pickup_times, bench, PGQUEUE),
            "beside it": partial(beside_open_transaction, bench),
        }
    )
    for title, statistic, target in (("median", median, NOISE), ("p99", p99, None)):
        samples = {name: [statistic(each) for each in rounds] for name, rounds in times.items()}
        checks = [Check.ratio(samples, "beside it", "alone", target, at_most=True)]
        yield Table(f"Pick-up and an open transaction, {title}", "ms", samples, checks)
