"""A drain in which every handler raises, and each failure is logged."""

from collections.abc import Iterator
from functools import partial
from statistics import median

from benchmarks.bench import Bench
from benchmarks.contenders import everyday
from benchmarks.contenders.pgqueue import Noop
from benchmarks.contenders.protocol import Record
from benchmarks.measure import capped_drain_rate
from benchmarks.report import Check, Table
from benchmarks.solo import migrated, noops, worker_processes
from pgqueue import Job, Mux

JOBS = 50_000
HOUR = 3600


def raising_mux(record: Record) -> Mux:
    everyday.start_logging()
    mux = Mux()

    @mux.handler(Noop, backoff=HOUR)  # so that no retry falls within the run
    def fail(job: Job[Noop]) -> None:
        record(job.args.number)
        raise ConnectionError(f"the bank declined order {job.args.number}")

    return mux


def failure_rate(bench: Bench, max_attempts: int) -> float:
    jobs = bench.scaled(JOBS)
    finished = "SELECT NOT EXISTS (SELECT FROM pgqueue.job WHERE state <> 'retryable')"
    with migrated(bench) as (database, client):
        client.enqueue_many(noops(jobs), max_attempts=max_attempts)
        database.analyze()
        with worker_processes(database, raising_mux) as workers:
            return capped_drain_rate(database, workers, jobs, finished)


def run(bench: Bench) -> Iterator[Table]:
    attempts = {"to be retried": 2, "dead": 1}
    rates = bench.rounds({label: partial(failure_rate, bench, n) for label, n in attempts.items()})
    checks = [Check(label, median(rates[label]), 10_000) for label in rates]
    yield Table(f"Drain {bench.scaled(JOBS):,} jobs that raise", "jobs/s", rates, checks)
