"""A script drains CPU-bound jobs in two processes, against one. Both have default settings."""

import time
from collections.abc import Iterator
from functools import partial

from benchmarks.bench import Bench
from benchmarks.process import RunFailed, in_fresh_process
from benchmarks.report import Check, Table
from benchmarks.solo import migrated
from pgqueue import Client, Mux, Worker

JOBS = 400
#: Some tens of milliseconds of pure Python.
SQUARES = 500_000

mux = Mux()


@mux.task
def crunch(count: int) -> int:
    return sum(n * n for n in range(count))


def timed_drain(url: str, processes: int) -> tuple[int, float]:
    with Client(url) as client:
        began = time.monotonic()
        summary = Worker(client, mux).drain(processes=processes)
        return summary.completed, time.monotonic() - began


def rate(bench: Bench, processes: int) -> float:
    jobs = bench.scaled(JOBS)
    with migrated(bench) as (database, client):
        client.enqueue_many([crunch.request(SQUARES)] * jobs)
        completed, seconds = in_fresh_process(timed_drain, database.url, processes)
    if completed != jobs:
        raise RunFailed(f"{processes} process(es) completed {completed} of {jobs} jobs")
    return jobs / seconds


def run(bench: Bench) -> Iterator[Table]:
    rates = bench.rounds({"one": partial(rate, bench, 1), "two": partial(rate, bench, 2)})
    title = f"Drain {bench.scaled(JOBS):,} CPU-bound jobs, by number of processes"
    yield Table(title, "jobs/s", rates, [Check.ratio(rates, "two", "one", 1.8)])
