"""What fixed pieces of work cost when the counts that a user controls are raised tenfold."""

import itertools
import random
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from timeit import repeat

from benchmarks.bench import Bench, Database
from benchmarks.cpu import cpu_seconds
from benchmarks.measure import wait_until
from benchmarks.process import RunFailed
from benchmarks.report import Check, Table
from pgqueue import Client, Job, Limit, Mux, Request, Worker

Counts = Mapping[str, int]

JOBS = 4_000
#: For cases with workers, or the cost would be that of each one's first look at the queues.
FLEET_JOBS = 20_000
#: N for each count. One that a case does not name is left as small as it can be.
N = {
    **dict.fromkeys(["groups", "kinds", "queues", "priorities", "limits"], 30),
    **dict.fromkeys(["schedules", "holds", "signals"], 50),
    "workers": 1,
}
CASES = [*itertools.combinations(N, 1), *itertools.combinations(N, 2)]
#: Seconds after which a drain is judged by the jobs that it has started.
CAP = 4
#: The growth that is let pass, since noise and shorter batches alone can come near it.
SLACK = 3
#: Seconds that every read is given to begin with, so that the noise in a quicker one is no growth.
FLOOR = 0.002
#: The counts of what ``stats`` and ``doctor`` report on one by one.
LISTED = {"queues", "kinds", "limits", "holds", "workers"}
#: Each read, given a job's id, and the counts that its work is in proportion to.
READS: dict[str, tuple[Callable[[Client, int], object], set[str]]] = {
    "stats": (lambda client, id: client.stats(), LISTED),
    "doctor": (
        lambda client, id: client.doctor(listen=False),
        LISTED,
    ),
    "why_waiting": (lambda client, id: client.why_waiting(id), {"workers"}),
    "jobs": (lambda client, id: client.jobs(kind="k0", limit=10), set()),
    "groups": (lambda client, id: client.groups(limit=10), set()),
}


def requests(counts: Counts, jobs: int) -> Iterator[Request]:
    """Each job draws its kind, queue, priority and group by itself, so that pairs of them cross."""
    draw = random.Random(0).randrange
    for number in range(jobs):
        kind, queue, priority, group = (
            draw(counts.get(name, 1)) for name in ("kinds", "queues", "priorities", "groups")
        )
        yield Request(f"k{kind}", number, queue=f"q{queue}", priority=priority, group=f"g{group}")


def add_the_rest(client: Client, counts: Counts) -> None:
    """Limits that are never reached, and jobs and schedules that stay waiting."""
    wide = Limit(concurrency=10_000)
    for n in range(counts.get("limits", 0)):
        on = [
            {"kind": f"k{n // 3}"},
            {"queue": f"q{n // 3}"},
            {"kind": "k0", "group": f"g{n // 3}"},
        ]
        client.set_limit(wide, **on[n % 3])
    for n, request in enumerate(requests(counts, counts.get("schedules", 0))):
        client.set_schedule(f"s{n}", request, cron="@yearly")
    for n in range(counts.get("holds", 0)):
        client.pause(group=f"held{n}")
    held = requests(counts, counts.get("holds", 0))
    client.enqueue_many(job.with_options(group=f"held{n}") for n, job in enumerate(held))
    waiting = requests(counts, counts.get("signals", 0))
    client.enqueue_many(job.with_args(f"awaited{n}") for n, job in enumerate(waiting))
    for n in range(counts.get("signals", 0)):
        client.signal(f"sent{n}")


def make_mux(counts: Counts, record: Callable[[int], object]) -> Mux:
    def handle(job: Job[int | str]) -> None:
        if isinstance(job.args, str):
            job.wait_for(job.args)
        record(job.args)

    mux = Mux()
    for kind in range(counts.get("kinds", 1)):
        mux.handler(f"k{kind}")(handle)
    return mux


def processor_time(bench: Bench, database: Database) -> float:
    """Of this process, which has the workers, and of the server."""
    if database.url.startswith("sqlite"):
        return time.process_time()
    server = bench.postgres.pid
    backends = Path(f"/proc/{server}/task/{server}/children").read_text().split()
    return time.process_time() + cpu_seconds([server, *map(int, backends)])


def costs(bench: Bench, counts: Counts, sqlite: bool) -> dict[str, float]:
    """Seconds for each read, beside the backlog and then the history, and for a job of a drain."""
    jobs = bench.scaled(FLEET_JOBS if "workers" in counts else JOBS)
    ran, all_ran = [], threading.Event()
    mux = make_mux(counts, lambda number: ran.append(number) or len(ran) < jobs or all_ran.set())
    found = dict.fromkeys(READS, FLOOR)

    def time_reads(id: int) -> None:
        for name, (read, _) in READS.items():
            found[name] += min(repeat(partial(read, client, id), number=1, repeat=3))

    with ExitStack() as stack:
        database = stack.enter_context(bench.database(sqlite=sqlite))
        client = stack.enter_context(Client(database.url))
        client.migrate()
        add_the_rest(client, counts)
        if "signals" in counts:
            Worker(client, mux).drain()
        last = client.enqueue_many(requests(counts, jobs))[-1].id
        database.analyze()
        # Workers start before the clock does, and are then given the queues.
        new_worker = partial(Worker, client, mux, queues={"none": 1})
        workers = [stack.enter_context(new_worker()) for _ in range(counts.get("workers", 1))]
        time_reads(last)
        began = processor_time(bench, database)
        for worker in workers:
            worker.add_queue("q*")
        all_ran.wait(CAP)
        for worker in workers:
            worker.quiet()
        wait_until(lambda: not client.count(state="running"), "the last results")
        drain = (processor_time(bench, database) - began) / max(len(ran), 1)
        time_reads(last)
    if not ran or len(ran) != len(set(ran)):
        raise RunFailed(f"with {counts}, {len(set(ran))} jobs ran, in {len(ran)} runs")
    return {**found, "drain": drain}


def growth(bench: Bench, case: tuple[str, ...], sqlite: bool) -> dict[str, float]:
    few = {name: N[name] if name == "workers" else bench.scaled(N[name]) for name in case}
    many = {name: 10 * count for name, count in few.items()}
    before, after = costs(bench, few, sqlite), costs(bench, many, sqlite)
    return {work: after[work] / before[work] for work in before}


def allowed(work: str, case: tuple[str, ...]) -> float:
    """A read that gives a line for each queue has ten times the work with ten times the queues."""
    return 10 + SLACK if work in READS and READS[work][1].intersection(case) else SLACK


def table(title: str, works: list[str], results: Mapping[tuple[str, ...], list[Counts]]) -> Table:
    """For each case, the piece of work that comes nearest to what is allowed, or furthest past."""
    samples, checks = {}, []
    for case, rounds in results.items():
        work = max(works, key=lambda work: rounds[0][work] / allowed(work, case))
        label = f"{' and '.join(case)}: {work}"
        samples[label] = [each[work] for each in rounds]
        if (least := min(samples[label])) > allowed(work, case):
            checks.append(Check(label, least, allowed(work, case), at_most=True))
    return Table(title, "cost at 10 N / at N", samples, checks, f"{len(checks)} grow too fast.")


def run(bench: Bench) -> Iterator[Table]:
    for name, sqlite in ("PostgreSQL", False), ("SQLite", True):
        runs = {case: partial(growth, bench, case, sqlite) for case in CASES}
        results = bench.rounds(runs, usual=1)
        yield table(f"The CPU time of a drain on {name}", ["drain"], results)
        yield table(f"The operator's reads on {name}", list(READS), results)
