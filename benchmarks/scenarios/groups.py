"""Drains of jobs that are spread over very many groups."""

from collections.abc import Iterator
from functools import partial

from benchmarks.bench import Bench
from benchmarks.report import Table
from benchmarks.solo import drain, in_groups, migrated, versus_plain_drain


def groups_rate(groups: int, bench: Bench) -> float:
    """With more groups than a drain has jobs, each has one, and the drain leaves most waiting."""
    with migrated(bench) as (database, client):
        client.enqueue_many(in_groups(max(bench.jobs, groups), groups))
        database.analyze()
        return drain(database, bench.jobs, more_waiting=groups > bench.jobs)


def run(bench: Bench) -> Iterator[Table]:
    counts = bench.scaled(10_000), bench.scaled(1_000_000)
    cases = {f"{groups:,} groups": partial(groups_rate, groups) for groups in counts}
    yield versus_plain_drain(bench, f"Drain {bench.jobs:,} jobs of many groups", cases, target=0.7)
