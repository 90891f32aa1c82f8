"""Drains under a limit that applies to each group apart."""

from collections.abc import Iterator
from functools import partial

from benchmarks.bench import Bench
from benchmarks.contenders.pgqueue import Noop
from benchmarks.report import Check, Table
from benchmarks.solo import drain, in_groups, migrated, plain_drain
from pgqueue import Limit

JOBS = 100_000
ONE_AT_A_TIME = Limit(concurrency=1, per_group=True)
ONE_A_SECOND = Limit(rate=1, per_group=True)


def limited_rate(bench: Bench, limit: Limit, jobs: int, groups: int) -> float:
    with migrated(bench) as (database, client):
        client.set_limit(limit, kind=Noop)
        client.enqueue_many(in_groups(jobs, groups))
        database.analyze()
        return drain(database, jobs)


def run(bench: Bench) -> Iterator[Table]:
    jobs, many_groups, rated_groups = bench.scaled(JOBS), bench.scaled(10_000), bench.scaled(JOBS)
    few, many = "concurrency 1, 100 groups", f"concurrency 1, each of {many_groups:,} groups"
    rated = f"a rate for each of {rated_groups:,} groups"
    rates = bench.rounds(
        {
            "plain drain": partial(plain_drain, bench),
            few: partial(limited_rate, bench, ONE_AT_A_TIME, jobs, 100),
            many: partial(limited_rate, bench, ONE_AT_A_TIME, jobs, many_groups),
            # Two jobs each, so that every group is held back once and must be come back to.
            rated: partial(limited_rate, bench, ONE_A_SECOND, 2 * rated_groups, rated_groups),
        }
    )
    checks = [
        Check.ratio(rates, many, "plain drain", 0.2),
        Check.ratio(rates, many, few, 1),
        Check.ratio(rates, rated, "plain drain", 0.2),
    ]
    yield Table("Drain under a limit for each group", "jobs/s", rates, checks)
