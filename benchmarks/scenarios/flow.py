"""Groups, limits, sequences and workflows, each against the same jobs without them."""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

from benchmarks.bench import Bench, Database
from benchmarks.contenders.pgqueue import Noop, noop_mux
from benchmarks.cpu import cpu_seconds
from benchmarks.lanes import DAY, held_mux
from benchmarks.measure import wait_for_handlers, wait_until
from benchmarks.naps import Nap, nap_mux
from benchmarks.report import Check, Table
from benchmarks.roster import PGQUEUE
from benchmarks.scenarios.pickup import pickup_times
from benchmarks.solo import (
    THREADS,
    drain,
    drain_items,
    migrated,
    noops,
    plain_drain,
    versus_plain_drain,
    worker_processes,
)
from pgqueue import Batch, Client, Limit, Request, Worker, Workflow

MILLION = 1_000_000
NAP = 0.05
IDLE_SECONDS = 3
NEVER_REACHED = Limit(concurrency=1_000, rate=MILLION)

Enqueue = Callable[[Client, int], object]


def beside_flow_control(bench: Bench) -> float:
    with migrated(bench) as (database, client):
        client.set_limit(NEVER_REACHED, kind="held")
        client.start(Batch("later", [Request("held")], on_success=Request("held"), delay=DAY))
        client.enqueue_many([Request("held")] * 2, sequence="later", delay=DAY)
        client.enqueue_many(noops(bench.jobs))
        database.analyze()
        return drain(database, bench.jobs, mux=held_mux)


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


def limit_never_reached(bench: Bench) -> Table:
    jobs = bench.scaled(2_000)

    def rate(limit: Limit | None) -> float:
        with migrated(bench) as (database, client):
            client.set_limit(limit, kind=Nap)
            client.enqueue_many(Nap(number, 0.01) for number in range(jobs))
            database.analyze()
            return drain(database, jobs, mux=nap_mux)

    rates = bench.rounds({"none": partial(rate, None), "limit": partial(rate, NEVER_REACHED)})
    checks = [Check.ratio(rates, "limit", "none", 0.9)]
    return Table("Jobs of 10 ms under a limit that is never reached", "jobs/s", rates, checks)


def hold_by_limit(client: Client, jobs: int) -> None:
    client.set_limit(Limit(rate=1, per=DAY), kind="held")
    client.enqueue_many([Request("held")] * jobs, priority=1)


def hold_by_parent(client: Client, jobs: int) -> None:
    client.enqueue_many([Request("held")] * jobs, after=[client.enqueue("held", delay=DAY).id])
    Worker(client, noop_mux([].append)).drain()  # Nothing runs, but it settles the new jobs.


def idle_load(database: Database) -> float:
    """The percentage of one core that an idle worker and its server processes use."""
    with worker_processes(database, held_mux) as [worker]:
        worker.start_working()
        time.sleep(IDLE_SECONDS)  # it looks less and less often at first
        backends = database.value(
            "SELECT array_agg(pid) FROM pg_stat_activity WHERE application_name = 'pgqueue'"
        )
        before = cpu_seconds([worker.pid, *backends])
        time.sleep(IDLE_SECONDS)
        return 100 * (cpu_seconds([worker.pid, *backends]) - before) / IDLE_SECONDS


def held_jobs(bench: Bench) -> Iterator[Table]:
    held = bench.scaled(MILLION)
    holds = {"held by a limit": hold_by_limit, "held by a parent": hold_by_parent}
    loads: dict[str, list[float]] = {label: [] for label in holds}

    def rate(label: str) -> float:
        with migrated(bench) as (database, client):
            holds[label](client, held)
            client.enqueue_many(noops(bench.jobs))
            database.analyze()
            jobs_a_second = drain(database, bench.jobs, mux=held_mux)
            loads[label].append(idle_load(database))
            return jobs_a_second

    runs = {"plain drain": partial(plain_drain, bench)}
    rates = bench.rounds(runs | {label: partial(rate, label) for label in holds}, usual=1)
    checks = [Check.ratio(rates, label, "plain drain", 0.9) for label in holds]
    yield Table(f"Drain beside {held:,} held jobs", "jobs/s", rates, checks)
    checks = [Check(label, median(loads[label]), 3, at_most=True) for label in holds]
    yield Table(f"An idle worker beside {held:,} held jobs", "% of a core", loads, checks)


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


def fan_out_and_in(bench: Bench) -> Iterator[Table]:
    jobs, fans = max(3, bench.scaled(100_000)), {"batch": by_batch, "after= names": by_names}

    def runs(ways: dict[str, Enqueue], jobs: int) -> dict[str, Callable[[], float]]:
        return {label: partial(microseconds_a_job, bench, way, jobs) for label, way in ways.items()}

    costs = bench.rounds(runs({"plain": plain, **fans}, jobs))
    checks = [Check.ratio(costs, label, "plain", 3, at_most=True) for label in fans]
    yield Table(f"Fan out and in, {jobs:,} jobs", "µs a job", costs, checks)

    large = bench.rounds(runs({**fans}, 10 * jobs), usual=1)
    growth = {label: median(large[label]) / median(costs[label]) for label in fans}
    checks = [Check(f"{label} / at {jobs:,}", growth[label], 1.5, at_most=True) for label in fans]
    yield Table(f"Fan out and in, {10 * jobs:,} jobs", "µs a job", large, checks)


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
    unused = {"others use it": beside_flow_control}
    yield versus_plain_drain(bench, "Jobs that use no flow control", unused, target=0.95)
    many = {"sequences": many_sequences}
    title = f"Drain {bench.scaled(10_000):,} sequences"
    yield versus_plain_drain(bench, title, many, target=0.3)
    yield wait_behind_a_flood(bench)
    yield limit_never_reached(bench)
    yield from held_jobs(bench)
    yield from fan_out_and_in(bench)
    yield chain(bench)
