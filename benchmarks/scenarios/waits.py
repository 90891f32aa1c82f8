"""What jobs that wait cost the others, and how soon a signal wakes one, or very many."""

import random
import re
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.bench import Bench, Database
from benchmarks.contenders.pgqueue import noop_mux
from benchmarks.contenders.protocol import Record
from benchmarks.measure import check_ran_once, time_drain, wait_for_handlers
from benchmarks.report import Check, Table
from benchmarks.roster import PGQUEUE
from benchmarks.scenarios.pickup import GAP, JOBS, WARM_UP, pickup_times
from benchmarks.solo import drain, migrated, noops, versus_plain_drain, worker_processes
from pgqueue import Client, Job, Mux, Request, Worker

WOKEN = 100_000
WAITING = 1_000_000
YEAR = 365 * 86400


def waiting_mux(record: Record) -> Mux:
    mux = noop_mux(record)

    @mux.handler("waiter")
    def waiter(job: Job[dict]) -> None:
        if key := job.args["key"]:
            job.wait_for(key, timeout=YEAR)
        else:
            job.wait("nap", YEAR)
        record(job.args["number"])

    return mux


def park(database: Database, client: Client, keys: list[str | None]) -> None:
    """Leave one job waiting for each key, or for time."""
    client.enqueue_many(Request("waiter", {"key": key, "number": n}) for n, key in enumerate(keys))
    Worker(client, waiting_mux(lambda _: None)).drain()
    database.analyze()


def wake_up_times(bench: Bench) -> list[float]:
    """Milliseconds from the call to ``signal``, as a pick-up is from the call to ``enqueue``."""
    keys = [f"key-{n}" for n in range(WARM_UP + max(2, bench.scaled(JOBS)))]
    gaps, milliseconds = random.Random(0), []
    with migrated(bench) as (database, client), worker_processes(database, waiting_mux) as [worker]:
        park(database, client, keys)
        worker.start_working(with_start_times=True)
        for number, key in enumerate(keys):
            sent = time.monotonic()
            client.signal(key)
            time.sleep(gaps.uniform(*GAP))
            wait_for_handlers([worker], number + 1)
            milliseconds.append(1000 * (worker.ask("start_time", number) - sent))
        check_ran_once([worker], len(keys))
    return milliseconds[WARM_UP:]


def woken_rate(bench: Bench) -> float:
    jobs = bench.scaled(WOKEN)
    with migrated(bench) as (database, client):
        park(database, client, ["go"] * jobs)
        client.signal("go")
        return drain(database, jobs, mux=waiting_mux)


def beside_waiting(bench: Bench, waiting: int) -> tuple[float, float, float]:
    """The rate of a plain drain, and before it the idle worker's megabytes and threads."""
    with migrated(bench) as (database, client):
        park(database, client, [f"key-{n}" if n % 2 else None for n in range(waiting)])
        with worker_processes(database, waiting_mux) as [idle]:
            idle.start_working()
            time.sleep(2 * bench.scale)
            status = dict(
                re.findall(r"(\w+):\s*(\d+)", Path(f"/proc/{idle.pid}/status").read_text())
            )
        client.enqueue_many(noops(bench.jobs))
        database.analyze()
        finished = f"SELECT count(*) >= {bench.jobs} FROM pgqueue.history"
        with worker_processes(database, waiting_mux) as workers:
            seconds = time_drain(database, workers, bench.jobs, finished)
    return bench.jobs / seconds, int(status["VmHWM"]) * 1024 / 1e6, int(status["Threads"])


def run(bench: Bench) -> Iterator[Table]:
    runs = {
        "pick-up": partial(pickup_times, bench, PGQUEUE),
        "signal": partial(wake_up_times, bench),
    }
    times = {label: list(map(median, each)) for label, each in bench.rounds(runs).items()}
    check = Check.ratio(times, "signal", "pick-up", 3, at_most=True)
    yield Table("From a signal to the handler going on, median", "ms", times, [check])

    title = f"One signal wakes {bench.scaled(WOKEN):,} jobs"
    yield versus_plain_drain(bench, title, {"woken": woken_rate}, target=0.3)

    many = f"{bench.scaled(WAITING):,} waiting"
    counts = {"none waiting": 0, many: bench.scaled(WAITING)}
    results = bench.rounds(
        {k: partial(beside_waiting, bench, n) for k, n in counts.items()}, usual=1
    )
    measures = [("A plain drain", "jobs/s", 0.9), ("An idle worker", "MB", 1.05)]
    for n, (title, unit, target) in enumerate([*measures, ("An idle worker", "threads", 1)]):
        samples = {label: [each[n] for each in rounds] for label, rounds in results.items()}
        check = Check.ratio(samples, many, "none waiting", target, at_most=unit != "jobs/s")
        yield Table(f"{title} beside jobs that wait for signals or time", unit, samples, [check])
