"""What a job costs the application's own transactions, when each commit takes 2 ms."""

from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

import attrs

from benchmarks.bench import CLOUD, Bench
from benchmarks.measure import check_ran_once, wait_for_finish
from benchmarks.process import in_fresh_process
from benchmarks.report import Check, Table
from benchmarks.solo import migrated, worker_processes
from benchmarks.web_app import serve_all, through_django, through_psycopg

PROCESSES = 48
SECONDS = 5
SHORTEST = 0.2
"""Seconds in which every process commits several times, however small the scale."""
WAYS = {
    "two rows": (through_psycopg, "row"),
    "a row and a job, conn=": (through_psycopg, "job"),
    "two rows, Django": (through_django, "row"),
    "a row and a job, Django": (through_django, "job"),
}


def transaction_times(bench: Bench, seconds: float, way: Callable, second: str) -> list[float]:
    """A worker listens and works meanwhile, as it would in production."""
    with migrated(bench) as (database, _), worker_processes(database) as [worker]:
        database.execute("CREATE TABLE orders (id bigserial PRIMARY KEY, number integer)")
        worker.start_working()
        times = in_fresh_process(
            serve_all, database.url, way, second, seconds, bench.scaled(PROCESSES)
        )
        if second != "row":
            jobs = database.value("SELECT count(*) FROM orders")
            wait_for_finish(database, [worker], jobs)
            check_ran_once([worker], jobs, more_waiting=True)
    return times


def run(bench: Bench) -> Iterator[Table]:
    profile = attrs.evolve(bench.profile, commit=CLOUD.commit)
    slow, seconds = attrs.evolve(bench, profile=profile), max(SHORTEST, SECONDS * bench.scale)
    times = slow.rounds(
        {label: partial(transaction_times, slow, seconds, *how) for label, how in WAYS.items()}
    )
    rates = {label: [len(each) / seconds for each in times[label]] for label in WAYS}
    checks = [
        Check.ratio(rates, label, "two rows, Django" if way is through_django else "two rows", 0.9)
        for label, (way, second) in WAYS.items()
        if second != "row"
    ]
    yield Table(
        f"{bench.scaled(PROCESSES)} web processes with 2 ms commits", "commits/s", rates, checks
    )
    medians = {label: [median(each) for each in times[label]] for label in WAYS}
    yield Table("Their median transaction", "ms", medians)
