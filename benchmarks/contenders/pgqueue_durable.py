"""pgqueue, running the jobs of ``durable.py``."""

from collections.abc import Sequence

from benchmarks.contenders.durable import STEPS
from benchmarks.contenders.pgqueue import Noop, Pgqueue
from benchmarks.contenders.protocol import Record, Work, serve
from pgqueue import Complete, Job, Mux, Request, Worker


def durable_mux(record: Record) -> Mux:
    mux = Mux()

    @mux.handler("steps")
    def steps(job: Job[dict[str, int]]) -> None:
        number = job.args["number"]
        for name in STEPS:
            job.step(name, lambda: number)
        record(number)

    @mux.handler(Noop)
    def child(job: Job[Noop]) -> Complete:
        record(job.args.number)
        return Complete(job.args.number)

    @mux.handler("parent")
    def parent(job: Job[dict[str, int]]) -> None:
        count = job.args["number"]
        if job.map("children", map(Noop, range(count))) == list(range(count)):
            record(count)

    return mux


class PgqueueDurable(Pgqueue):
    def __init__(self, url: str, job: str, threads: str) -> None:
        super().__init__(url)
        self.job, self.threads = job, int(threads)

    def enqueue_many(self, numbers: range) -> Sequence[object]:
        return self.client.enqueue_many(Request(self.job, {"number": n}) for n in numbers)

    def worker(self, record: Record) -> Work:
        return Worker(self.client, durable_mux(record), threads=self.threads).run


if __name__ == "__main__":
    serve(PgqueueDurable)
