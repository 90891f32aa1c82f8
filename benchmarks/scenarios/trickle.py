"""Jobs of 20 ms that arrive one by one, at random: what they cost, and how soon they start."""

import random
import time
from collections.abc import Iterator
from functools import partial
from itertools import accumulate

from benchmarks.bench import Bench
from benchmarks.cpu import exact_cpu_seconds, postgres_cpu_seconds
from benchmarks.measure import check_ran_once, installed, wait_for_finish
from benchmarks.process import Process
from benchmarks.report import Table, versus_peers
from benchmarks.roster import ON_POSTGRES, Contender
from benchmarks.scenarios.pickup import p99

NAP = 0.02
SECONDS = 8
WARM_UP = 100
"""Jobs that are not measured, so that connections are open and statements are planned."""
TARGETS = {200: 2, 20: 1.3}


def trickle(rate: int, bench: Bench, contender: Contender) -> tuple[float, float]:
    """Jobs for each second of CPU time of the worker and PostgreSQL, and the p99 to start in ms."""
    chance, warm_up = random.Random(0), bench.scaled(WARM_UP)
    jobs = bench.scaled(rate * SECONDS)
    with (
        installed(bench, contender) as (database, producer),
        Process(contender, database.url) as worker,
    ):

        def offer(numbers: range, rate: int) -> dict[int, float]:
            gaps = (chance.expovariate(rate) for _ in numbers)
            times = accumulate(gaps, initial=time.monotonic())
            commits = producer.ask("enqueue_at", list(zip(numbers, times, strict=False)))
            wait_for_finish(database, [worker], numbers.stop)
            return dict(commits)

        def cpu() -> float:
            return exact_cpu_seconds([worker.pid]) + postgres_cpu_seconds(bench, database)

        worker.ask("expect_naps", NAP)
        worker.start_working(with_start_times=True)
        offer(range(warm_up), max(TARGETS))
        before = cpu()
        commits = offer(range(warm_up, warm_up + jobs), rate)
        used = cpu() - before
        starts = dict(worker.ask("start_times"))
        check_ran_once([worker], warm_up + jobs)
    return jobs / used, 1000 * p99([starts[number] - at for number, at in commits.items()])


def run(bench: Bench) -> Iterator[Table]:
    for rate, target in TARGETS.items():
        results = bench.race(ON_POSTGRES, partial(trickle, rate))
        costs, delays = ({name: [r[n] for r in results[name]] for name in results} for n in (0, 1))
        title = f"Jobs of 20 ms, {rate} a second"
        yield Table(title, "jobs for each second of CPU", costs, versus_peers(costs, target))
        yield Table(
            title, "p99 ms from commit to start", delays, versus_peers(delays, 1, at_most=True)
        )
