"""Procrastinate, with an async task so that no job pays for a thread hop."""

import asyncio
from collections.abc import Coroutine, Sequence
from functools import cached_property
from typing import Any

import psycopg
import uvloop
from procrastinate import App, PsycopgConnector

from benchmarks.contenders import everyday
from benchmarks.contenders.protocol import Record, Work, serve

CONCURRENCY = 4  # From 1 to 100 it makes little difference.


class Procrastinate:
    record: Record

    def __init__(self, url: str) -> None:
        self.url = url
        self.runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)
        self.app = App(connector=PsycopgConnector(conninfo=url))

        @self.app.task(name="noop")
        async def noop(number: int) -> None:
            self.record(number)

        async def charge(**args: Any) -> object:
            return everyday.charge_args(self.record, args)

        self.task = noop
        self.everyday_tasks = {kind: self.app.task(name=kind)(charge) for kind in everyday.KINDS}

    def run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        async def opened() -> Any:
            await self.app.open_async()  # Does nothing once the pool is open.
            return await coroutine

        return self.runner.run(opened())

    def migrate(self) -> None:
        self.run(self.app.schema_manager.apply_schema_async())

    def enqueue_each(self, numbers: range) -> None:
        async def enqueue() -> None:
            for number in numbers:
                await self.task.defer_async(number=number)

        self.run(enqueue())

    @cached_property
    def connection(self) -> psycopg.AsyncConnection[Any]:
        return self.run(psycopg.AsyncConnection.connect(self.url))

    def enqueue_in_transactions(self, numbers: range) -> None:
        deferrer = self.task.configure(connection=self.connection)

        async def enqueue() -> None:
            for number in numbers:
                async with self.connection.transaction():
                    await deferrer.defer_async(number=number)

        self.run(enqueue())

    def enqueue_many(self, numbers: range) -> Sequence[object]:
        return self.run(self.task.batch_defer_async(*({"number": n} for n in numbers)))

    def worker(self, record: Record) -> Work:
        self.record = record
        return lambda: self.run(self.app.run_worker_async(concurrency=CONCURRENCY))

    def enqueue_everyday(self, specs: Sequence[everyday.Spec]) -> None:
        """It has no groups or tags, and stores no output."""
        for spec in specs:
            task = self.everyday_tasks[spec["kind"]].configure(queue=spec["queue"])
            self.run(task.defer_async(**spec["args"]))

    def everyday_worker(self, record: Record) -> Work:
        everyday.start_logging()
        return self.worker(record)


if __name__ == "__main__":
    # Procrastinate warns about an App that is made in the main module.
    from benchmarks.contenders import procrastinate

    serve(procrastinate.Procrastinate)
