"""Filters on content, over a great many jobs: a first page, and a miss."""

import time
import tracemalloc
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from statistics import median

from benchmarks.bench import Bench
from benchmarks.big_tables import FINISHED, fill
from benchmarks.process import RunFailed
from benchmarks.report import Check, Table
from benchmarks.scenarios.big_reads import REPEATS, milliseconds
from pgqueue import Client
from pgqueue.model.filters import parse_filters
from pgqueue.store.reading import search

#: One job in this many is about the order that is sought.
ONE_IN = 100
MISS = "no job says this"


def longest_step(client: Client) -> float:
    """The most milliseconds between two steps of a miss, for which an interruption may wait."""
    steps = search.scan(client.store, parse_filters({"search": MISS}), None)
    times = [time.monotonic(), *(time.monotonic() for _ in steps), time.monotonic()]
    return max(end - start for start, end in pairwise(times)) * 1000


def measure(bench: Bench, *, sqlite: bool) -> Table:
    jobs = bench.scaled(FINISHED)
    with bench.database(sqlite=sqlite) as database, Client(database.url) as client:
        client.migrate()
        fill(database, waiting=jobs // 100, finished=jobs)
        database.execute(f"""
            UPDATE pgqueue{"_" if sqlite else "."}history
            SET args = '{{"order":1042,"to":"Ada@example.com"}}' WHERE id % {ONE_IN} = 0
        """)
        database.analyze()
        pages = {
            "first page of args=": partial(client.jobs, args={"order": 1042}),
            "first page of search=": partial(client.jobs, search="ada@"),
        }
        samples = {
            name: [milliseconds(page) for _ in range(REPEATS)] for name, page in pages.items()
        }
        if not all(len(page()) == min(100, jobs // ONE_IN) for page in pages.values()):
            raise RunFailed("a first page is not full")
        checks = [
            Check(f"{name}, ms", median(ms), 100, at_most=True) for name, ms in samples.items()
        ]
        samples["a miss of args="] = [milliseconds(partial(client.jobs, args={"order": MISS}))]
        tracemalloc.start()
        samples["a miss of search="] = [milliseconds(partial(client.jobs, search=MISS))]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        checks.append(Check("memory of a miss, MB", peak / 1e6, 50, at_most=True))
        checks.append(Check("its longest step, ms", longest_step(client), 500, at_most=True))
    return Table(
        f"Search {'on SQLite ' if sqlite else ''}over {jobs:,} jobs", "ms", samples, checks
    )


def run(bench: Bench) -> Iterator[Table]:
    yield measure(bench, sqlite=False)
    yield measure(bench, sqlite=True)
