"""RQ, with the worker that does not fork for each job, and no results kept."""

from collections.abc import Sequence
from functools import partial

from redis import Redis
from rq import Queue, SimpleWorker

from benchmarks.contenders.protocol import Record, Work, serve

NOOP = "benchmarks.contenders.rq.noop"


def noop(number: int) -> None:
    Rq.record(number)


class Rq:
    record: Record

    def __init__(self, url: str) -> None:
        self.queue = Queue(connection=Redis.from_url(url))

    def migrate(self) -> None:
        """Redis has no schema."""

    def enqueue_each(self, numbers: range) -> None:
        for number in numbers:
            self.queue.enqueue(NOOP, number, result_ttl=0)

    def enqueue_many(self, numbers: range) -> Sequence[object]:
        jobs = [Queue.prepare_data(NOOP, (number,), result_ttl=0) for number in numbers]
        return self.queue.enqueue_many(jobs)

    def worker(self, record: Record) -> Work:
        Rq.record = staticmethod(record)
        worker = SimpleWorker([self.queue], connection=self.queue.connection)
        return partial(worker.work, logging_level="ERROR")


if __name__ == "__main__":
    # RQ imports a job's function by name, which would make a second copy of the main module.
    from benchmarks.contenders import rq

    serve(rq.Rq)
