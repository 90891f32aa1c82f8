"""One parent starts 10,000 children and gathers their outputs, against DBOS and Absurd."""

import math
from collections.abc import Iterator
from functools import partial

import attrs

from benchmarks.bench import Bench
from benchmarks.measure import capped_drain_rate, installed
from benchmarks.process import Process
from benchmarks.report import Check, Table, versus_peers
from benchmarks.roster import ABSURD, DBOS, PGQUEUE, PGQUEUE_DURABLE, Contender
from benchmarks.scenarios.steps import race_at_best
from benchmarks.solo import THREADS, plain_drain

CHILDREN = 10_000
PEERS_CHILDREN = 1000
THREAD_COUNTS = {PGQUEUE_DURABLE: [THREADS], DBOS: [4, 16], ABSURD: [4, 16]}


def child_rate(bench: Bench, contender: Contender, ours: int = CHILDREN) -> float:
    """Children a second, from the worker's start until the parent has finished."""
    children = bench.scaled(ours if contender.name == PGQUEUE.name else PEERS_CHILDREN)
    with installed(bench, contender) as (database, producer):
        producer.ask("enqueue_many", children, children + 1)
        with Process(contender, database.url) as worker:
            return capped_drain_rate(database, [worker], children + 1, cap=math.inf)


def run(bench: Bench) -> Iterator[Table]:
    rates, note = race_at_best(bench, "parent", child_rate, THREAD_COUNTS)
    checks = versus_peers(rates, 10)
    if PGQUEUE.name in rates:
        parent = attrs.evolve(PGQUEUE_DURABLE, arguments=("parent", str(THREADS)))
        larger = partial(child_rate, bench, parent, 10 * CHILDREN)
        runs = {"plain drain": partial(plain_drain, bench), "ten times as many": larger}
        rates |= bench.rounds(runs, usual=1)
        checks.append(Check.ratio(rates, "ten times as many", PGQUEUE.name, 0.9))
        checks.append(Check.ratio(rates, PGQUEUE.name, "plain drain", 0.5))
    note += f" A peer's parent has {bench.scaled(PEERS_CHILDREN):,} children."
    title = f"A parent of {bench.scaled(CHILDREN):,} children"
    yield Table(title, "children/s", rates, checks, note)
