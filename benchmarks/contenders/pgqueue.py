"""pgqueue with default settings and typed args, on either database."""

import pkgutil
import time
from collections.abc import Sequence
from functools import cache
from typing import Any, get_type_hints

import attrs

import pgqueue
from benchmarks.contenders import everyday
from benchmarks.contenders.protocol import Record, Work, serve
from pgqueue import Client, Complete, Job, Mux, Request, Worker


@pgqueue.kind("noop")
@attrs.frozen
class Noop:
    number: int


def noop_mux(record: Record) -> Mux:
    mux = Mux()

    @mux.handler(Noop)
    def noop(job: Job[Noop]) -> None:
        record(job.args.number)

    return mux


@cache
def everyday_class(kind: str) -> type:
    fields = {
        name: attrs.field(type=type_) for name, type_ in get_type_hints(everyday.Args).items()
    }
    return pgqueue.kind(kind)(attrs.make_class("Order", fields, frozen=True, slots=True))


def everyday_mux(record: Record, *, rich: bool) -> Mux:
    def charge(job: Job[Any]) -> Complete:
        order = job.args
        return Complete(everyday.charge(record, order.number, order.customer, order.declined))

    def charge_plainly(job: Job[Any]) -> None:
        order = job.args
        everyday.charge_plainly(record, order.number, order.customer, order.declined)

    mux = Mux()
    for kind in everyday.KINDS:
        mux.handler(everyday_class(kind))(charge if rich else charge_plainly)
    return mux


class Pgqueue:
    def __init__(self, url: str, mux_factory: str | None = None) -> None:
        self.client = Client(url)
        self.make_mux = pkgutil.resolve_name(mux_factory) if mux_factory else noop_mux

    def migrate(self) -> None:
        self.client.migrate()

    def enqueue_each(self, numbers: range) -> None:
        for number in numbers:
            self.client.enqueue(Noop(number))

    def enqueue_many(self, numbers: range) -> Sequence[object]:
        return self.client.enqueue_many(map(Noop, numbers))

    def worker(self, record: Record) -> Work:
        return Worker(self.client, self.make_mux(record)).run

    def napping_worker(self, seconds: float, record: Record) -> Work:
        return self.worker(lambda number: (record(number), time.sleep(seconds)))

    def enqueue_everyday(self, specs: Sequence[everyday.Spec]) -> None:
        jobs = (everyday_class(spec["kind"])(**spec["args"]) for spec in specs)
        self.client.enqueue_many(jobs, max_attempts=1)

    def everyday_worker(self, record: Record) -> Work:
        everyday.start_logging()
        return Worker(self.client, everyday_mux(record, rich=False)).run


class RichPgqueue(Pgqueue):
    def enqueue_everyday(self, specs: Sequence[everyday.Spec]) -> None:
        requests = (
            Request(everyday_class(s["kind"])(**s["args"]), queue=s["queue"], group=s["group"])
            for s in specs
        )
        self.client.enqueue_many(requests, tags=[everyday.TAG], max_attempts=1)

    def everyday_worker(self, record: Record) -> Work:
        everyday.start_logging()
        return Worker(self.client, everyday_mux(record, rich=True)).run


if __name__ == "__main__":
    serve(lambda url, *rest: RichPgqueue(url) if rest == ("rich",) else Pgqueue(url, *rest))
