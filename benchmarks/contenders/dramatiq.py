"""Dramatiq on Redis, with no middleware and no results."""

import os
import threading
from collections.abc import Sequence

from benchmarks.contenders.protocol import Record, Work, serve

THREADS = 1  # More threads only contend for the interpreter.
PREFETCH = 1000


class Dramatiq:
    record: Record

    def __init__(self, url: str) -> None:
        os.environ["dramatiq_queue_prefetch"] = str(PREFETCH)  # noqa: SIM112 (read on import)
        from dramatiq import Worker, actor
        from dramatiq.brokers.redis import RedisBroker

        broker = RedisBroker(url=url, middleware=[])

        @actor(broker=broker)
        def noop(number: int) -> None:
            self.record(number)

        self.actor = noop
        self.threads = Worker(broker, worker_threads=THREADS)

    def migrate(self) -> None:
        """Redis has no schema."""

    def enqueue_each(self, numbers: range) -> None:
        self.enqueue_many(numbers)

    def enqueue_many(self, numbers: range) -> Sequence[object]:
        return [self.actor.send(number).message_id for number in numbers]

    def worker(self, record: Record) -> Work:
        def work() -> None:
            self.threads.start()
            threading.Event().wait()

        self.record = record
        return work


if __name__ == "__main__":
    serve(Dramatiq)
