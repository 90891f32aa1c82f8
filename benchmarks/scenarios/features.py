"""Each feature of a plain job and each way to work it, in this process, against a plain drain."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from benchmarks.bench import Bench
from benchmarks.contenders.pgqueue import Noop
from benchmarks.process import RunFailed
from benchmarks.report import Check, Table
from benchmarks.solo import migrated, noops
from pgqueue import Complete, Job, Mux, Request, Result, Retry, Worker

JOBS = 40_000
SIZES = {"10 kB": 10_000, "1 MB": 1_000_000}
PAYLOAD_BYTES = 100_000_000
TARGETS = dict.fromkeys(["progress", "one retry each"], 0.5)


def jobs_per_second(
    bench: Bench,
    items: Iterable[object],
    handler: Callable[[Job[Any]], Result] = lambda job: None,
    work: Callable[[Worker], object] = Worker.drain,
) -> float:
    mux = Mux()
    mux.handler(Noop)(handler)
    mux.handler("untyped")(handler)
    with migrated(bench) as (database, client):
        jobs = len(client.enqueue_many(items))
        database.analyze()
        worker = Worker(client, mux)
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
        "tags and meta": untyped(jobs, lambda n: {"n": n}, tags=["a"], meta={"tenant": "b"}),
        "unique jobs": untyped(jobs, lambda n: {"n": n}, unique=True),
        "an output": case(handler=lambda job: Complete({"number": job.args.number})),
        "progress": case(0.5, handler=lambda job: job.progress(1, 1)),
        "one retry each": lambda: case(0.5, handler=once_then_done(Retry(0)))(),
        "dead by an exception": lambda: jobs_per_second(
            bench, (Request(job, max_attempts=1) for job in noops(jobs // 10 + 1)), fail
        ),
        "work_one": case(0.005, work=one_by_one),
    }
    for label, size in SIZES.items():
        count = min(jobs, bench.scaled(PAYLOAD_BYTES // size))
        cases[f"args of {label}"] = untyped(count, lambda n, size=size: {"text": f"{n:x>{size}}"})
    rates = bench.rounds(cases, usual=1)
    checks = [
        Check.ratio(rates, each, "plain drain", TARGETS.get(each)) for each in list(cases)[1:]
    ]
    return Table(f"Drain up to {jobs:,} jobs with each feature", "jobs/s", rates, checks)


def run(bench: Bench) -> Iterator[Table]:
    logging.getLogger("pgqueue").addHandler(logging.NullHandler())
    yield drains(bench)
