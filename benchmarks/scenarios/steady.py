"""Two producers and a worker run together, while pgqueue prunes its history.

The producers take turns, and pause while the backlog is full, so the rate is the one that the
whole system can keep up.
"""

import time
from collections.abc import Iterator
from itertools import cycle
from statistics import mean, median

from benchmarks.bench import Bench
from benchmarks.measure import check_ran_once, installed, wait_for_finish
from benchmarks.process import Process
from benchmarks.report import Check, Table, versus_peers
from benchmarks.roster import FASTEST, PGQUEUE, Contender

SECONDS = 300
BATCH = 1000
BACKLOG = 20_000
WINDOWS = 10
PAUSE = 0.01


def keep_history_for(url: str, seconds: float) -> None:
    from pgqueue import Client

    with Client(url) as client:
        client.set_retention(completed=seconds)


def window_rates(bench: Bench, contender: Contender) -> list[float]:
    window = bench.scale * SECONDS / WINDOWS
    rates = []
    with (
        installed(bench, contender) as (database, first_producer),
        Process(contender, database.url) as second_producer,
        Process(contender, database.url) as worker,
    ):
        if contender is PGQUEUE:
            keep_history_for(database.url, window)
        producers = cycle([first_producer, second_producer])
        enqueued = ran = 0
        worker.start_working()
        for _ in range(WINDOWS):
            began, ran_before = time.monotonic(), ran
            while (elapsed := time.monotonic() - began) < window:
                if enqueued - ran < BACKLOG:
                    enqueued += next(producers).ask("enqueue_many", enqueued, enqueued + BATCH)
                else:
                    time.sleep(PAUSE)
                ran = worker.ask("count")
            rates.append((ran - ran_before) / elapsed)
        wait_for_finish(database, [worker], enqueued)
        check_ran_once([worker], enqueued)
    return rates


def late_over_early(rates: list[float]) -> float:
    # The first window is left out: it includes the start, and nothing is old enough to prune.
    return mean(rates[-3:]) / mean(rates[1:4])


def run(bench: Bench) -> Iterator[Table]:
    windows = bench.race(FASTEST, window_rates, usual=1)
    rates = {name: [mean(each) for each in rounds] for name, rounds in windows.items()}
    title = f"Steady state for {SECONDS * bench.scale:g} s"
    yield Table(title, "jobs/s", rates, versus_peers(rates, 2))
    kept = {name: [late_over_early(each) for each in rounds] for name, rounds in windows.items()}
    checks = [Check(name, median(kept[name]), 0.95) for name in kept if name == PGQUEUE.name]
    yield Table("Decay in the steady state", "last three tenths / second to fourth", kept, checks)
