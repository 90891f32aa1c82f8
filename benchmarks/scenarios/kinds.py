"""A drain of jobs that are spread over a thousand kinds."""

from collections.abc import Iterator

import attrs

import pgqueue
from benchmarks.bench import Bench
from benchmarks.contenders.pgqueue import Noop
from benchmarks.contenders.protocol import Record
from benchmarks.report import Table
from benchmarks.solo import drain_items, versus_plain_drain
from pgqueue import Job, Mux


def thousand_classes() -> list[type]:
    return [
        pgqueue.kind(f"kind-{n}")(attrs.make_class(f"Kind{n}", {"number": attrs.field(type=int)}))
        for n in range(1000)
    ]


def many_kinds_mux(record: Record) -> Mux:
    def noop(job: Job[Noop]) -> None:
        record(job.args.number)

    mux = Mux()
    for args_class in thousand_classes():
        mux.handler(args_class)(noop)
    return mux


def many_kinds(bench: Bench) -> float:
    classes = thousand_classes()
    items = (classes[n % len(classes)](n) for n in range(bench.jobs))
    return drain_items(bench, items, mux=many_kinds_mux)


def run(bench: Bench) -> Iterator[Table]:
    title = f"Drain {bench.jobs:,} jobs of many kinds"
    yield versus_plain_drain(bench, title, {"1,000 kinds": many_kinds}, target=0.7)
