"""A great many stored schedules: all due on one tick, and none due."""

import time
from collections.abc import Iterator
from functools import partial

import psycopg

from benchmarks.bench import Bench
from benchmarks.report import Check, Table
from benchmarks.solo import migrated
from pgqueue import Client, Mux, Request, Worker
from tests.support.waiting import eventually

SCHEDULES = 100_000
#: Seconds for which an idle worker is watched.
IDLE = 20


def store_schedules(url: str, client: Client, count: int) -> None:
    with psycopg.connect(url) as conn:
        for n in range(count):
            client.set_schedule(f"digest:{n}", Request("digest", n), cron="@yearly", conn=conn)


def one_tick(bench: Bench) -> tuple[float, float]:
    """Seconds until every job is enqueued, and the most by which another timer was late."""
    count, mux = bench.scaled(SCHEDULES), Mux()
    mux.handler("timer")(lambda job: None)
    with migrated(bench) as (database, client):
        store_schedules(database.url, client, count)
        database.execute("UPDATE pgqueue.schedule SET next_at = pgqueue.now(), fired_until = 0")
        database.analyze()
        began, late = time.monotonic(), 0.0
        with Worker(client, mux):
            while True:
                timer = client.wait(client.enqueue("timer", delay=0.1).id, timeout=60)
                late = max(late, (timer.started_at - timer.run_at).total_seconds())
                if client.count(kind="digest") == count:
                    return time.monotonic() - began, late


def idle_cost(bench: Bench, count: int) -> float:
    """Buffers that the database reads in a second, for an idle worker."""
    seconds = max(IDLE * bench.scale, 3)
    reads = "SELECT blks_hit + blks_read FROM pg_stat_database WHERE datname = current_database()"
    others = """
        SELECT count(*) FROM pg_stat_activity
        WHERE datname = current_database() AND pid <> pg_backend_pid()
    """

    def reads_so_far() -> int:
        # A session reports its counts at the latest when it ends.
        client.close()
        eventually(lambda: database.value(others) == 0)
        return int(database.value(reads))

    with migrated(bench) as (database, client):
        store_schedules(database.url, client, count)
        database.analyze()
        time.sleep(1)  # until this session may report the reads of that
        before = reads_so_far()
        with Worker(client, Mux()):
            time.sleep(seconds)
        return (reads_so_far() - before) / seconds


def run(bench: Bench) -> Iterator[Table]:
    count = bench.scaled(SCHEDULES)
    took, late = one_tick(bench)
    checks = [
        Check("all enqueued, s", took, 10, at_most=True),
        Check("another timer late by, s", late, 1, at_most=True),
    ]
    yield Table(
        f"{count:,} stored schedules on one tick", "jobs/s", {"fired": [count / took]}, checks
    )

    runs = {f"{n:,} schedules": partial(idle_cost, bench, n) for n in (0, count)}
    reads = bench.rounds(runs, usual=1)
    none, many = runs
    check = Check.ratio(reads, many, none, 1.2, at_most=True)
    yield Table("An idle worker beside stored schedules", "buffers/s", reads, [check])
