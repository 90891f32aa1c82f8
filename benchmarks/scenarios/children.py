"""One parent starts 10,000 children and gathers their outputs, against DBOS and Absurd."""

import math
from collections.abc import Iterator
from functools import partial

from benchmarks.bench import Bench
from benchmarks.measure import capped_drain_rate, installed
from benchmarks.process import Process
from benchmarks.report import Check, Table, versus_peers
from benchmarks.roster import ABSURD, DBOS, PGQUEUE, Contender
from benchmarks.scenarios.steps import race_at_best
from benchmarks.solo import plain_drain

CHILDREN = 10_000
PEERS_CHILDREN = 1000
THREAD_COUNTS = {DBOS: [4, 16], ABSURD: [4, 16]}


def child_rate(bench: Bench, contender: Contender) -> float:
    """Children a second, from the worker's start until the parent has finished."""
    children = bench.scaled(CHILDREN if contender.name == PGQUEUE.name else PEERS_CHILDREN)
    with installed(bench, contender) as (database, producer):
        producer.ask("enqueue_many", children, children + 1)
        with Process(contender, database.url) as worker:
            return capped_drain_rate(database, [worker], children + 1, cap=math.inf)


def run(bench: Bench) -> Iterator[Table]:
    rates, note = race_at_best(bench, "parent", child_rate, THREAD_COUNTS)
    checks = versus_peers(rates, 10)
    if PGQUEUE.name in rates:
        rates |= bench.rounds({"plain drain": partial(plain_drain, bench)}, usual=1)
        checks.append(Check.ratio(rates, PGQUEUE.name, "plain drain", 0.5))
    note += f" A peer's parent has {bench.scaled(PEERS_CHILDREN):,} children."
    title = f"A parent of {bench.scaled(CHILDREN):,} children"
    yield Table(title, "children/s", rates, checks, note)
