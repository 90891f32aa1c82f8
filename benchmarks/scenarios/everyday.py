"""The everyday load of ``contenders/everyday.py``, and the ceiling that its handler sets."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice

import attrs

from benchmarks.bench import Bench
from benchmarks.contenders import everyday
from benchmarks.measure import capped_drain_rate, check_stored, installed
from benchmarks.process import Process, in_fresh_process
from benchmarks.report import Table, versus_each_peer, versus_peers
from benchmarks.roster import ON_POSTGRES, PGQUEUE, Contender
from benchmarks.solo import THREADS

JOBS = 100_000


def everyday_rate(bench: Bench, contender: Contender) -> float:
    jobs = bench.scaled(JOBS * contender.share)
    specs = everyday.specs(jobs)
    with installed(bench, contender) as (database, producer):
        while batch := list(islice(specs, contender.bulk_size)):
            producer.ask("enqueue_everyday", batch)
        check_stored(database, contender, jobs)
        database.analyze()
        with Process(contender, database.url) as worker:
            worker.ask("expect_everyday", everyday.KINDS)
            return capped_drain_rate(database, [worker], jobs)


def handler_rate(jobs: int, threads: int) -> float:
    """The handler, and the log record of each failure, with no queue and no JSON."""
    everyday.start_logging()
    all_args = [spec["args"] for spec in everyday.specs(jobs)]
    record = [].append

    def work(first: int) -> None:
        for args in all_args[first::threads]:
            try:
                everyday.charge(record, args["number"], args["customer"], args["declined"])
            except ConnectionError:
                everyday.logger.exception("Job %d failed", args["number"])

    began = time.monotonic()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, range(threads)))
    return jobs / (time.monotonic() - began)


def run(bench: Bench) -> Iterator[Table]:
    jobs = bench.scaled(JOBS)
    rates = bench.race(ON_POSTGRES, everyday_rate)
    title = f"Drain {jobs:,} plain everyday jobs"
    yield Table(title, "jobs/s", rates, versus_peers(rates, 2), "Slow peers get fewer jobs.")

    runs = {"pgqueue": partial(everyday_rate, bench, attrs.evolve(PGQUEUE, arguments=("rich",)))}
    for name, threads in ("1 thread", 1), (f"{THREADS} threads", THREADS):
        runs[f"handler alone, {name}"] = partial(in_fresh_process, handler_rate, jobs, threads)
    rates = bench.rounds(runs)
    note = "No peer has groups, tags and outputs. No Python queue can beat the handler alone."
    title = f"Drain {jobs:,} rich everyday jobs"
    yield Table(title, "jobs/s", rates, versus_each_peer(rates, {}), note)
