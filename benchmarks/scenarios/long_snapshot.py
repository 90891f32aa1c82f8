"""2,000 jobs a second before, during and after a snapshot that is held for 15 minutes.

It reads CPU time from Linux's /proc. Autovacuum comes by once a minute whatever the scale, so a
short run says little about the tables' size afterwards.
"""

import time
from collections.abc import Iterator

import psycopg

from benchmarks.bench import Bench, Database
from benchmarks.contenders.pgqueue import Noop
from benchmarks.cpu import cpu_seconds
from benchmarks.measure import check_ran_once, wait_for_finish
from benchmarks.process import Process
from benchmarks.report import Check, Table
from benchmarks.solo import migrated, worker_processes
from pgqueue import Client

RATE = 2000
BATCH = 20
MINUTES_BEFORE, MINUTES_HELD, MINUTES_AFTER = 2, 15, 6
SIZE = """
SELECT sum(pg_total_relation_size(oid))::float8 / 1e6 FROM pg_class
WHERE relnamespace = 'pgqueue'::regnamespace AND relkind = 'r'
"""


class Load:
    def __init__(self, bench: Bench, database: Database, client: Client, worker: Process) -> None:
        self.database, self.client, self.worker = database, client, worker
        self.postmaster = bench.postgres.pid
        self.jobs_a_minute = bench.scaled(60 * RATE / BATCH) * BATCH
        self.sent = 0

    def cpu(self) -> float:
        backends = self.database.value("SELECT array_agg(pid) FROM pg_stat_activity")
        return cpu_seconds([self.worker.pid, self.postmaster, *backends])

    def minute(self) -> float:
        """Return the microseconds of CPU time that the worker and the server used for each job."""
        began, before = time.monotonic(), self.cpu()
        for done in range(0, self.jobs_a_minute, BATCH):
            time.sleep(max(0, began + done / RATE - time.monotonic()))
            self.client.enqueue_many(map(Noop, range(self.sent, self.sent + BATCH)))
            self.sent += BATCH
        wait_for_finish(self.database, [self.worker], self.sent)
        return 1e6 * (self.cpu() - before) / self.jobs_a_minute

    def minutes(self, count: int) -> list[float]:
        return [self.minute() for _ in range(count)]


def run(bench: Bench) -> Iterator[Table]:
    with migrated(bench) as (database, client), worker_processes(database) as [worker]:
        client.set_retention(completed=60 * bench.scale)  # so that the history has a steady size
        worker.start_working()
        load = Load(bench, database, client, worker)
        load.minutes(MINUTES_BEFORE)
        sizes = {"before": [database.value(SIZE)]}
        with psycopg.connect(database.url) as report:
            report.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            report.execute("SELECT 1")
            held = load.minutes(MINUTES_HELD)
        sizes["when it ends"] = [database.value(SIZE)]
        after = load.minutes(MINUTES_AFTER)
        sizes["afterwards"] = [database.value(SIZE)]
        check_ran_once([worker], load.sent)

    title = f"A snapshot held for {MINUTES_HELD * bench.scale:g} minutes at {RATE:,} jobs a second"
    costs = {"first fifteenth": held[:1], "last fifteenth": held[-1:], "afterwards": after[-1:]}
    checks = [Check.ratio(costs, "last fifteenth", "first fifteenth", 1.5, at_most=True)]
    yield Table(title, "CPU µs a job", costs, checks)
    checks = [Check.ratio(sizes, "afterwards", "before", 2, at_most=True)]
    yield Table("The tables and their indexes", "MB", sizes, checks)
