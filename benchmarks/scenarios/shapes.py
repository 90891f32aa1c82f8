"""Drains from tables whose shape could mislead the claim."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.contenders.pgqueue import Noop
from benchmarks.report import Table
from benchmarks.solo import drain, drain_items, migrated, noops, versus_plain_drain
from pgqueue import Request

DAY = 86_400


def big_backlog(bench: Bench) -> float:
    with migrated(bench) as (database, client):
        client.enqueue_many(noops(bench.scaled(2_000_000)))
        database.analyze()
        return drain(database, bench.jobs, more_waiting=True)


def many_queues(bench: Bench) -> float:
    items = (Request(Noop(n), queue=f"queue-{n % 100}") for n in range(bench.jobs))
    return drain_items(bench, items)


def future_jobs_ahead(bench: Bench) -> float:
    with migrated(bench) as (database, client):
        client.enqueue_many([Noop(-1)] * bench.scaled(1_000_000), delay=DAY, priority=1)
        client.enqueue_many(noops(bench.jobs))
        database.analyze()
        return drain(database, bench.jobs)


def stale_statistics(bench: Bench) -> float:
    """The planner last saw a table with ten jobs, none of them due."""
    with migrated(bench) as (database, client):
        database.execute("ALTER TABLE pgqueue.job SET (autovacuum_enabled = false)")
        client.enqueue_many([Noop(-1)] * 10, delay=DAY)
        database.analyze()
        client.enqueue_many(noops(bench.jobs))
        return drain(database, bench.jobs)


def run(bench: Bench) -> Iterator[Table]:
    cases = {
        f"backlog of {bench.scaled(2_000_000):,}": big_backlog,
        "100 queues": many_queues,
        f"{bench.scaled(1_000_000):,} future jobs ahead": future_jobs_ahead,
        "stale statistics": stale_statistics,
    }
    title = f"Drain {bench.jobs:,} jobs from awkward tables"
    yield versus_plain_drain(bench, title, cases, target=0.8)
