"""Helpers for scenarios that compare pgqueue with itself."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from benchmarks.bench import Bench, Database
from benchmarks.contenders.pgqueue import Noop, noop_mux
from benchmarks.contenders.protocol import Record
from benchmarks.measure import TIME_CAP, capped_drain_rate
from benchmarks.process import Process, processes
from benchmarks.report import Check, Table
from benchmarks.roster import PGQUEUE
from pgqueue import Client, Mux, Request

MuxFactory = Callable[[Record], Mux]
"""A module-level function. Its handlers call `record` once per job, with numbers from 0."""

DAY = 86_400
THREADS = 10
"""A worker's default."""


def noops(count: int) -> Iterator[Noop]:
    return map(Noop, range(count))


def held_mux(record: Record) -> Mux:
    """It also knows the kind "held", for jobs that a scenario keeps from running."""
    mux = noop_mux(record)
    mux.handler("held")(lambda job: None)
    return mux


def in_groups(count: int, groups: int) -> Iterator[Request]:
    return (Request(job, group=f"g{job.number % groups}") for job in noops(count))


@contextmanager
def migrated(bench: Bench) -> Iterator[tuple[Database, Client]]:
    with bench.database() as database, Client(database.url) as client:
        client.migrate()
        yield database, client


def worker_processes(
    database: Database, mux: MuxFactory = noop_mux, count: int = 1
) -> AbstractContextManager[list[Process]]:
    """Workers with default settings, imported and waiting to be told to work."""
    return processes(count, PGQUEUE, database.url, f"{mux.__module__}:{mux.__name__}")


def drain(
    database: Database,
    jobs: int,
    *,
    mux: MuxFactory = noop_mux,
    workers: int = 1,
    more_waiting: bool = False,
    cap: float = TIME_CAP,
) -> float:
    """Jobs a second until `jobs` of those already enqueued are in the history."""
    finished = f"SELECT count(*) >= {jobs} FROM pgqueue.history"
    with worker_processes(database, mux, workers) as started:
        return capped_drain_rate(
            database, started, jobs, finished, more_waiting=more_waiting, cap=cap
        )


def drain_items(
    bench: Bench, items: Iterable[Any], *, mux: MuxFactory = noop_mux, workers: int = 1
) -> float:
    """Jobs a second for these args objects or Requests, on a fresh database."""
    with migrated(bench) as (database, client):
        jobs = len(client.enqueue_many(items))
        database.analyze()
        return drain(database, jobs, mux=mux, workers=workers)


def plain_drain(bench: Bench) -> float:
    return drain_items(bench, noops(bench.jobs))


def versus_plain_drain(
    bench: Bench, title: str, cases: Mapping[str, Callable[[Bench], float]], *, target: float | None
) -> Table:
    """Interleave the cases, each returning jobs a second, with a plain drain."""
    runs = {"plain drain": plain_drain, **cases}
    rates = bench.rounds({label: partial(run, bench) for label, run in runs.items()})
    checks = [Check.ratio(rates, label, "plain drain", target) for label in cases]
    return Table(title, "jobs/s", rates, checks)
