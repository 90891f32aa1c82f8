"""What a job costs, and what an idle worker costs. It reads CPU time from Linux's /proc."""

import time
from collections.abc import Callable, Iterator

from benchmarks.bench import Bench, Database
from benchmarks.contenders.pgqueue import Noop
from benchmarks.cpu import postgres_cpu_seconds
from benchmarks.measure import wait_until
from benchmarks.report import Table
from benchmarks.solo import migrated, noops
from pgqueue import Client, Mux, Worker

IDLE_SECONDS = 10
LONE_JOBS = 500
UNITS = ("Python µs", "PostgreSQL µs", "WAL bytes", "transactions")


def meters(bench: Bench, database: Database) -> list[float]:
    return [
        time.process_time() * 1e6,
        postgres_cpu_seconds(bench, database) * 1e6,
        float(database.value("SELECT pg_current_wal_lsn() - '0/0'")),
        float(database.value("SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint")),
    ]


def measure(bench: Bench, database: Database, client: Client) -> dict[str, list[float]]:
    ran: list[int] = []
    mux = Mux()
    mux.handler(Noop)(lambda job: ran.append(job.id))
    jobs, lone, idle = bench.jobs, bench.scaled(LONE_JOBS), IDLE_SECONDS * bench.scale

    def cost(count: float, action: Callable[[], object]) -> list[float]:
        before = meters(bench, database)
        action()
        after = meters(bench, database)
        return [(last - first) / count for first, last in zip(before, after, strict=True)]

    def drain() -> None:
        worker.start()
        while len(ran) < jobs:
            time.sleep(0.02)
        wait_until(lambda: not client.count(state="running"), "the last results")

    def trickle() -> None:
        for job in noops(lone):
            client.enqueue(job)
            time.sleep(0.01)

    worker = Worker(client, mux)
    costs = {"a job, enqueued in bulk": cost(jobs, lambda: client.enqueue_many(noops(jobs)))}
    database.analyze()
    try:
        costs["a job, drained"] = cost(jobs, drain)
        database.analyze()
        costs["a second of idling"] = cost(idle, lambda: time.sleep(idle))
        costs["a lone job, enqueued and worked"] = cost(lone, trickle)
    finally:
        worker.stop()
    return costs


def run(bench: Bench) -> Iterator[Table]:
    with migrated(bench) as (database, client):
        costs = measure(bench, database, client)
    for what, figures in costs.items():
        samples = {unit: [figure] for unit, figure in zip(UNITS, figures, strict=True)}
        if what == "a job, drained":
            samples["transactions per 1,000 jobs"] = [samples.pop("transactions")[0] * 1000]
        yield Table(f"The cost of {what}", "CPU time, log and writing transactions", samples)
