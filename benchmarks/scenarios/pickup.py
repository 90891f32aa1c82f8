"""From the call to enqueue in one process to the handler's start in another, idle one."""

import random
import time
from collections.abc import Iterator
from statistics import median, quantiles

from benchmarks.bench import Bench
from benchmarks.measure import (
    TIME_CAP,
    check_ran_once,
    installed,
    wait_for_handlers,
)
from benchmarks.process import Process
from benchmarks.report import Table, versus_peers
from benchmarks.roster import ON_POSTGRES, Contender

JOBS = 200
WARM_UP = 20
GAP = (0.015, 0.025)
"""Seconds between jobs: enough to fall idle, and uneven so as not to beat time with a poll."""


def time_pickups(bench: Bench, producer: Process, worker: Process) -> list[float]:
    """Milliseconds for each job. Very slow pick-ups are cut short, and none is then left out."""
    gaps = random.Random(0)
    milliseconds: list[float] = []
    worker.start_working(with_start_times=True)
    deadline = time.monotonic() + TIME_CAP
    for number in range(WARM_UP + max(2, bench.scaled(JOBS))):
        sent = producer.ask("enqueue_each", number, number + 1)
        time.sleep(gaps.uniform(*GAP))
        wait_for_handlers([worker], number + 1)
        milliseconds.append(1000 * (worker.ask("start_time", number) - sent))
        if time.monotonic() > deadline:
            break
    check_ran_once([worker], len(milliseconds))
    return milliseconds[WARM_UP:] or milliseconds


def pickup_times(bench: Bench, contender: Contender) -> list[float]:
    with (
        installed(bench, contender) as (database, producer),
        Process(contender, database.url) as worker,
    ):
        return time_pickups(bench, producer, worker)


def p99(values: list[float]) -> float:
    return quantiles(values, n=100, method="inclusive")[-1] if len(values) > 1 else values[0]


def run(bench: Bench) -> Iterator[Table]:
    times = bench.race(ON_POSTGRES, pickup_times)
    for title, statistic, target in (("median", median, 0.5), ("p99", p99, None)):
        samples = {name: [statistic(each) for each in rounds] for name, rounds in times.items()}
        checks = versus_peers(samples, target, at_most=True)
        yield Table(f"Pick-up when idle, {title}", "ms", samples, checks)
