"""PgQueuer on asyncpg and uvloop, with its default, durable tables."""

import asyncio
import json
from collections.abc import Sequence
from functools import cached_property

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Job, Queries, QueueManager

from benchmarks.contenders import everyday
from benchmarks.contenders.protocol import Record, Work, serve

BATCH_SIZE = 1000


def payload(number: int) -> bytes:
    # Payloads are bytes, so the cheapest encoding will do.
    return b"%d" % number


class PgQueuer:
    def __init__(self, url: str) -> None:
        self.url = url
        self.run = asyncio.Runner(loop_factory=uvloop.new_event_loop).run

    @cached_property
    def connection(self) -> asyncpg.Connection:
        return self.run(asyncpg.connect(self.url))

    @cached_property
    def queries(self) -> Queries:
        async def wrap(connection: asyncpg.Connection) -> Queries:
            return Queries(AsyncpgDriver(connection))

        return self.run(wrap(self.connection))

    def migrate(self) -> None:
        self.run(self.queries.install())

    def enqueue_each(self, numbers: range) -> None:
        queries = self.queries

        async def enqueue() -> None:
            for number in numbers:
                await queries.enqueue("noop", payload(number))

        self.run(enqueue())

    def enqueue_many(self, numbers: range) -> Sequence[object]:
        count = len(numbers)
        payloads = [payload(number) for number in numbers]
        return self.run(self.queries.enqueue(["noop"] * count, payloads, [0] * count))

    def worker(self, record: Record) -> Work:
        manager = QueueManager(self.queries)

        @manager.entrypoint("noop")
        async def noop(job: Job) -> None:
            record(int(job.payload))

        return lambda: self.run(manager.run(batch_size=BATCH_SIZE))

    def napping_worker(self, seconds: float, record: Record) -> Work:
        manager = QueueManager(self.queries)

        @manager.entrypoint("noop")
        async def nap(job: Job) -> None:
            record(int(job.payload))
            await asyncio.sleep(seconds)

        return lambda: self.run(manager.run(batch_size=BATCH_SIZE))

    def enqueue_everyday(self, specs: Sequence[everyday.Spec]) -> None:
        payloads = [json.dumps(spec["args"]).encode() for spec in specs]
        self.run(self.queries.enqueue([spec["kind"] for spec in specs], payloads, [0] * len(specs)))

    def everyday_worker(self, record: Record) -> Work:
        async def charge(job: Job) -> None:
            args = json.loads(job.payload)
            everyday.charge_plainly(record, args["number"], args["customer"], args["declined"])

        everyday.start_logging()
        manager = QueueManager(self.queries)
        for kind in everyday.KINDS:
            manager.entrypoint(kind)(charge)
        return lambda: self.run(manager.run(batch_size=BATCH_SIZE))


if __name__ == "__main__":
    serve(PgQueuer)
