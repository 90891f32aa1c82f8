"""Reads from big tables, against the same reads with a tenth of the rows."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

from benchmarks.bench import Bench
from benchmarks.big_tables import FILTERS, FINISHED, WAITING, fill
from benchmarks.report import Check, Table
from pgqueue import Client
from pgqueue.store.upkeep import tidy

REPEATS = 9


def milliseconds(read: Callable[[], object]) -> float:
    began = time.monotonic()
    read()
    return (time.monotonic() - began) * 1000


def costs(bench: Bench, share: float, sqlite: bool) -> dict[str, float]:
    waiting, finished = bench.scaled(WAITING * share), bench.scaled(FINISHED * share)
    with bench.database(sqlite=sqlite) as database, Client(database.url) as client:
        client.migrate()
        fill(database, waiting=waiting, finished=finished)
        while tidy.tidy(client.store):  # as a leader would have
            pass
        reads = {
            "get": partial(client.get, finished),
            "stats": client.stats,
            "demand": client.demand,
        }
        reads |= {f"jobs: {name}": partial(client.jobs, **given) for name, given in FILTERS.items()}
        return {
            name: median(milliseconds(read) for _ in range(REPEATS)) for name, read in reads.items()
        }


def compare_sizes(bench: Bench, *, sqlite: bool) -> Table:
    runs = {"tenth": partial(costs, bench, 0.1, sqlite), "all": partial(costs, bench, 1, sqlite)}
    results = bench.rounds(runs, usual=1)
    names = list(results["all"][0])
    samples = {f"{n} ({size})": [r[n] for r in results[size]] for n in names for size in runs}
    checks = [Check.ratio(samples, f"{n} (all)", f"{n} (tenth)", 3, at_most=True) for n in names]
    sizes = f"{bench.scaled(WAITING):,} waiting and {bench.scaled(FINISHED):,} finished jobs"
    return Table(f"Reads {'on SQLite ' if sqlite else ''}with {sizes}", "ms", samples, checks)


def run(bench: Bench) -> Iterator[Table]:
    yield compare_sizes(bench, sqlite=False)
    yield compare_sizes(bench, sqlite=True)
