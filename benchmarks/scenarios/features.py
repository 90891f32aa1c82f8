"""Each feature of a plain job and each way to work it, in this process, against a plain drain."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import psycopg

from benchmarks.bench import Bench
from benchmarks.contenders.pgqueue import Noop
from benchmarks.process import RunFailed
from benchmarks.report import Check, Table
from benchmarks.solo import migrated, noops
from pgqueue import Complete, Job, MoveToDlq, Mux, Request, Result, Retry, Snooze, Worker, events

JOBS = 40_000
PRODUCERS = 32
SIZES = {"100 B": 100, "10 kB": 10_000, "1 MB": 1_000_000}
PAYLOAD_BYTES = 100_000_000


def jobs_per_second(
    bench: Bench,
    items: Iterable[object],
    handler: Callable[[Job[Any]], Result] = lambda job: None,
    work: Callable[[Worker], object] = Worker.drain,
    prepare: Callable[[Worker], object] = lambda worker: None,
) -> float:
    mux = Mux()
    mux.handler(Noop)(handler)
    mux.handler("untyped")(handler)
    with migrated(bench) as (database, client):
        jobs = len(client.enqueue_many(items))
        database.analyze()
        worker = Worker(client, mux)
        prepare(worker)
        began = time.monotonic()
        work(worker)
        seconds = time.monotonic() - began
        if (ended := client.count(state=["completed", "dead"])) != jobs:
            raise RunFailed(f"{ended} of {jobs} jobs ended")
    return jobs / seconds


def once_then_done(first: Result) -> Callable[[Job[Noop]], Result]:
    runs: Counter[int] = Counter()

    def handler(job: Job[Noop]) -> Result:
        runs[job.id] += 1
        return first if runs[job.id] == 1 else None

    return handler


def fail(job: Job[Noop]) -> None:
    raise ConnectionError("the provider is down")


def one_by_one(worker: Worker) -> None:
    while worker.work_one():
        pass


def drains(bench: Bench) -> Table:
    jobs = bench.scaled(JOBS)

    def case(share: float = 1, **options: Any) -> Callable[[], float]:
        return lambda: jobs_per_second(bench, noops(max(1, int(jobs * share))), **options)

    def untyped(count: int, args: Callable[[int], object], **options: Any) -> Callable[[], float]:
        requests = lambda: (Request("untyped", args(n), **options) for n in range(count))  # noqa: E731
        return lambda: jobs_per_second(bench, requests())

    cases = {
        "plain drain": case(),
        "untyped args": untyped(jobs, lambda n: {"number": n}),
        "tags and meta": untyped(jobs, lambda n: {"n": n}, tags=["a"], meta={"tenant": "b"}),
        "an output": case(handler=lambda job: Complete({"number": job.args.number})),
        "middleware": case(prepare=lambda w: w.mux.use(lambda job, call_next: call_next(job))),
        "a subscriber": case(prepare=lambda w: w.subscribe(lambda _: None, events.JobEvent)),
        "progress": case(0.5, handler=lambda job: job.progress(1, 1)),
        "one retry each": lambda: case(0.5, handler=once_then_done(Retry(0)))(),
        "one snooze each": lambda: case(0.5, handler=once_then_done(Snooze(0)))(),
        "dead letters": case(0.5, handler=lambda job: MoveToDlq("no")),
        "dead by an exception": lambda: jobs_per_second(
            bench, (Request(job, max_attempts=1) for job in noops(jobs // 10 + 1)), fail
        ),
        "work_inline": case(work=Worker.work_inline),
        "work_one": case(0.005, work=one_by_one),
    }
    for label, size in SIZES.items():
        count = min(jobs, bench.scaled(PAYLOAD_BYTES // size))
        cases[f"args of {label}"] = untyped(count, lambda n, size=size: {"text": f"{n:x>{size}}"})
    rates = bench.rounds(cases, usual=1)
    checks = [Check.ratio(rates, label, "plain drain", None) for label in list(cases)[1:]]
    return Table(f"Drain up to {jobs:,} jobs with each feature", "jobs/s", rates, checks)


def transactions_per_second(bench: Bench, *, with_job: bool) -> float:
    each = bench.scaled(200)
    with migrated(bench) as (database, client):
        database.execute("CREATE TABLE orders (id bigserial PRIMARY KEY)")

        def produce(_: int) -> None:
            with psycopg.connect(database.url) as conn:
                for number in range(each):
                    conn.execute("INSERT INTO orders DEFAULT VALUES")
                    if with_job:
                        client.enqueue(Noop(number), conn=conn)
                    else:
                        conn.execute("INSERT INTO orders DEFAULT VALUES")
                    conn.commit()

        began = time.monotonic()
        with ThreadPoolExecutor(PRODUCERS) as producers:
            list(producers.map(produce, range(PRODUCERS)))
        return PRODUCERS * each / (time.monotonic() - began)


def run(bench: Bench) -> Iterator[Table]:
    logging.getLogger("pgqueue").addHandler(logging.NullHandler())
    yield drains(bench)
    rates = bench.rounds(
        {
            "a row and a job": partial(transactions_per_second, bench, with_job=True),
            "two rows": partial(transactions_per_second, bench, with_job=False),
        },
        usual=1,
    )
    checks = [Check.ratio(rates, "a row and a job", "two rows", None)]
    yield Table(f"{PRODUCERS} producers in their own transactions", "commits/s", rates, checks)
