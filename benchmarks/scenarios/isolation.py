"""Jobs in child processes, against Celery's prefork pool. It reads CPU time from Linux's /proc."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import attrs

from benchmarks.bench import Bench
from benchmarks.cpu import cpu_seconds, family
from benchmarks.measure import (
    check_ran_once,
    installed,
    set_to_work,
    wait_for_finish,
    wait_for_handlers,
)
from benchmarks.process import Process
from benchmarks.report import Table, versus_peers
from benchmarks.roster import CELERY_UNDER_DJANGO, PGQUEUE, PREFORK_CELERY, Contender

REUSED_JOBS = 40_000
FRESH_JOBS = 800

REUSED = attrs.evolve(PGQUEUE, program="isolated.py")
FRESH = attrs.evolve(REUSED, arguments=("fresh",))


class Figures(NamedTuple):
    jobs_per_second: float
    cpu_ms_per_job: float


def measure(size: int, bench: Bench, contender: Contender) -> Figures:
    """The CPU time is that of the worker and its children, from when the first job has run."""
    jobs = bench.scaled(size * contender.share)
    with installed(bench, contender) as (database, producer):
        producer.load(jobs)
        database.analyze()
        with Process(contender, database.url) as worker:
            began = set_to_work([worker])
            early = wait_for_handlers([worker], 1)
            before = cpu_seconds(family(worker.pid))
            seconds = wait_for_finish(database, [worker], jobs) - began
            cpu = cpu_seconds(family(worker.pid)) - before
            check_ran_once([worker], jobs)
    return Figures(jobs / seconds, 1000 * cpu / max(1, jobs - early))


def race(bench: Bench, size: int, *contenders: Contender) -> list[dict[str, list[float]]]:
    """Each contender's samples, for each of the `Figures`."""
    results = bench.race(contenders, partial(measure, size))
    return [
        {name: [getattr(each, field) for each in rounds] for name, rounds in results.items()}
        for field in Figures._fields
    ]


def run(bench: Bench) -> Iterator[Table]:
    title = "No-op jobs in reused children, one child for each core"
    rates, cpu = race(bench, REUSED_JOBS, REUSED, PREFORK_CELERY)
    yield Table(title, "jobs/s", rates, versus_peers(rates, 2))
    yield Table(title, "CPU ms a job", cpu, versus_peers(cpu, None, at_most=True))

    title = "A fresh child for each no-op job, under Django"
    rates, cpu = race(bench, FRESH_JOBS, FRESH, CELERY_UNDER_DJANGO)
    yield Table(title, "jobs/s", rates, versus_peers(rates, None))
    yield Table(title, "CPU ms a job", cpu, versus_peers(cpu, 0.5, at_most=True))
