"""Groups, limits, sequences and workflows, each against the same jobs without them."""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

from benchmarks.bench import Bench
from benchmarks.contenders.pgqueue import Noop, noop_mux
from benchmarks.measure import wait_for_handlers, wait_until
from benchmarks.naps import Nap, nap_mux
from benchmarks.report import Check, Table
from benchmarks.roster import PGQUEUE
from benchmarks.scenarios.pickup import pickup_times
from benchmarks.solo import (
    DAY,
    THREADS,
    drain,
    drain_items,
    held_mux,
    migrated,
    noops,
    versus_plain_drain,
    worker_processes,
)
from pgqueue import Batch, Client, Limit, Request, Worker, Workflow

MILLION = 1_000_000
NAP = 0.05

Enqueue = Callable[[Client, int], object]


def many_sequences(bench: Bench) -> float:
    names = bench.scaled(10_000)
    items = (Request(job, sequence=f"s{job.number % names}") for job in noops(bench.jobs))
    return drain_items(bench, items)


def wait_behind_a_flood(bench: Bench) -> Table:
    waits = []
    with migrated(bench) as (database, client):
        flood = bench.scaled(MILLION)
        client.enqueue_many([Nap(-1, NAP)] * flood, group="flood")
        database.analyze()
        with worker_processes(database, nap_mux) as [worker]:
            worker.start_working(with_start_times=True)
            wait_for_handlers([worker], 2 * THREADS)
            for number in range(10):
                time.sleep(NAP * (1 + number / 10))  # so as to arrive at each point of a job
                sent = time.monotonic()
                client.enqueue(Nap(number, NAP), group="other")
                wait_until(partial(worker.ask, "start_time", number), "the other group's job")
                waits.append(1000 * (worker.ask("start_time", number) - sent))
    check = Check("longest wait / a job's duration", max(waits) / 1000 / NAP, 1.5, at_most=True)
    return Table(f"Wait behind {flood:,} jobs of one group", "ms", {"other group": waits}, [check])


def hold_by_limit(client: Client, jobs: int) -> None:
    client.set_limit(Limit(rate=1, per=DAY), kind="held")
    client.enqueue_many([Request("held")] * jobs, priority=1)


def hold_by_parent(client: Client, jobs: int) -> None:
    client.enqueue_many([Request("held")] * jobs, after=[client.enqueue("held", delay=DAY).id])
    Worker(client, noop_mux([].append)).drain()  # Nothing runs, but it settles the new jobs.


def beside_held(hold: Enqueue, bench: Bench) -> float:
    with migrated(bench) as (database, client):
        hold(client, bench.scaled(MILLION))
        client.enqueue_many(noops(bench.jobs))
        database.analyze()
        return drain(database, bench.jobs, mux=held_mux)


def plain(client: Client, jobs: int) -> None:
    client.enqueue_many(noops(jobs))


def by_batch(client: Client, jobs: int) -> None:
    client.start(Batch("fan", noops(jobs - 1), on_success=Noop(jobs - 1)))


def by_names(client: Client, jobs: int) -> None:
    """One job, then all but one side by side, then the last."""
    workflow, parts = Workflow("fan"), {f"part {n}": n for n in range(1, jobs - 1)}
    workflow.add(Noop(0), name="split")
    for name, number in parts.items():
        workflow.add(Noop(number), name=name, after=["split"])
    workflow.add(Noop(jobs - 1), after=parts)
    client.start(workflow)


def microseconds_a_job(bench: Bench, enqueue: Enqueue, jobs: int) -> float:
    """To build, enqueue and drain."""
    with migrated(bench) as (database, client):
        began = time.monotonic()
        enqueue(client, jobs)
        enqueuing = time.monotonic() - began
        database.analyze()
        return 1e6 * (enqueuing / jobs + 1 / drain(database, jobs, cap=math.inf))


def fan_out_and_in(bench: Bench) -> Table:
    jobs, fans = max(3, bench.scaled(100_000)), {"batch": by_batch, "after= names": by_names}
    ways = {"plain": plain, **fans}
    costs = bench.rounds(
        {label: partial(microseconds_a_job, bench, way, jobs) for label, way in ways.items()}
    )
    checks = [Check.ratio(costs, label, "plain", 3, at_most=True) for label in fans]
    return Table(f"Fan out and in, {jobs:,} jobs", "µs a job", costs, checks)


def chain(bench: Bench) -> Table:
    steps = max(2, bench.scaled(1_000))

    def step_time() -> float:
        workflow = Workflow("chain")
        for n in range(steps):
            workflow.add(Noop(n), name=str(n), after=[str(n - 1)] if n else [])
        with migrated(bench) as (database, client):
            client.start(workflow)
            return 1000 / drain(database, steps)

    runs = {"pick-up": lambda: median(pickup_times(bench, PGQUEUE)), "step": step_time}
    times = bench.rounds(runs, usual=1)
    checks = [Check.ratio(times, "step", "pick-up", 2, at_most=True)]
    return Table(f"A step in a chain of {steps:,}", "ms", times, checks)


def run(bench: Bench) -> Iterator[Table]:
    many = {"sequences": many_sequences}
    title = f"Drain {bench.scaled(10_000):,} sequences"
    yield versus_plain_drain(bench, title, many, target=0.3)
    yield wait_behind_a_flood(bench)
    held = {
        "held by a limit": partial(beside_held, hold_by_limit),
        "held by a parent": partial(beside_held, hold_by_parent),
    }
    title = f"Drain beside {bench.scaled(MILLION):,} held jobs"
    yield versus_plain_drain(bench, title, held, target=0.9)
    yield fan_out_and_in(bench)
    yield chain(bench)
