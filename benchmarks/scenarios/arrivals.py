"""The highest rate of single jobs, from 48 web processes to four workers, that starts promptly."""

import itertools
import math
import random
import time
from collections.abc import Iterator, Sequence

from benchmarks.bench import Bench, Database
from benchmarks.measure import check_ran_once, installed, wait_for_finish
from benchmarks.process import Process, processes
from benchmarks.report import Table, versus_peers
from benchmarks.roster import ON_POSTGRES, Contender
from benchmarks.scenarios.pickup import p99

PRODUCERS = 48
WORKERS = 4
PROMPT = 0.05
"""Seconds from commit to start, for 99 jobs in 100."""
TRIAL = 2
"""Seconds for which each rate is offered."""
FIRST_RATE = 500
LOWEST_RATE = 50
"""Jobs a second below which the search gives up."""
HIGHEST_RATE = 100_000
"""Jobs a second at which it stops. A run at a tiny scale reaches this at once."""
PRECISION = 1.1
"""The search ends when a rate that fails is within this factor of one that holds."""
HEAD_START = 0.1
"""Seconds for every producer to be told its times before the first is due."""


class Fleet:
    def __init__(
        self, database: Database, producers: Sequence[Process], workers: Sequence[Process]
    ) -> None:
        self.database, self.producers, self.workers = database, producers, workers
        self.sent = 0

    def holds(self, rate: float, seconds: float) -> bool:
        """Offer jobs at random times. The producers must keep up, as well as the workers."""
        chance, start = random.Random(0), time.monotonic() + HEAD_START
        each = math.ceil(rate * seconds / len(self.producers))
        numbers = itertools.count(self.sent)
        for producer in self.producers:
            times = sorted(start + chance.uniform(0, seconds) for _ in range(each))
            producer.send("enqueue_at", [(next(numbers), due) for due in times])
        commits = dict(pair for producer in self.producers for pair in producer.receive())
        self.sent += len(commits)
        wait_for_finish(self.database, self.workers, self.sent)
        starts = dict(pair for worker in self.workers for pair in worker.ask("start_times"))
        kept_up = max(commits.values()) < start + seconds + 2 * PROMPT
        return kept_up and p99([starts[number] - commits[number] for number in commits]) < PROMPT

    def highest_rate(self, seconds: float, limit: float) -> float:
        """Double the rate until it fails, then close in. A failure must happen twice to count."""
        good, bad, rate = 0.0, math.inf, FIRST_RATE
        while bad > max(good * PRECISION, LOWEST_RATE):
            if good >= limit:
                break
            if self.holds(rate, seconds) or self.holds(rate, seconds):
                good = rate
            else:
                bad = rate
            rate = min(2 * rate, (good + bad) / 2)
        return good


def prompt_rate(bench: Bench, contender: Contender) -> float:
    seconds = TRIAL * bench.scale
    with (
        installed(bench, contender) as (database, _),
        processes(bench.scaled(PRODUCERS), contender, database.url) as producers,
        processes(bench.scaled(WORKERS), contender, database.url) as workers,
    ):
        for worker in workers:
            worker.start_working(with_start_times=True)
        fleet = Fleet(database, producers, workers)
        fleet.holds(FIRST_RATE, seconds)  # Everyone connects and warms up.
        rate = fleet.highest_rate(seconds, HIGHEST_RATE * bench.scale)
        check_ran_once(workers, fleet.sent)
    return rate


def run(bench: Bench) -> Iterator[Table]:
    rates = bench.race(ON_POSTGRES, prompt_rate, usual=1)
    title = f"Single jobs from {bench.scaled(PRODUCERS)} processes, with p99 to start under 50 ms"
    yield Table(title, "jobs/s", rates, versus_peers(rates, 2))
