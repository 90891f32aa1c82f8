"""pgqueue, running the jobs of ``durable.py``."""

from collections.abc import Sequence

from benchmarks.contenders.durable import STEPS
from benchmarks.contenders.pgqueue import Noop, Pgqueue
from benchmarks.contenders.protocol import Record, Work, serve
from pgqueue import Complete, Job, Mux, Request, Worker


def durable_mux(record: Record, messages: int = 0) -> Mux:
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

    recorded = set()

    @mux.handler("receiver")
    def receiver(job: Job[dict[str, int]]) -> None:
        key = f"mailbox-{job.args['number']}"
        for n in range(messages):
            if (number := job.receive(f"message-{n}", key)) not in recorded:
                recorded.add(number)
                record(number)

    return mux


class PgqueueDurable(Pgqueue):
    def __init__(self, url: str, job: str, threads: str, boxes: str = "0", each: str = "0") -> None:
        super().__init__(url)
        self.job, self.threads = job, int(threads)
        self.mailboxes, self.messages = int(boxes), int(each)

    def enqueue_each(self, numbers: range) -> None:
        for number in numbers:
            self.client.send(f"mailbox-{number % self.mailboxes}", number)

    def enqueue_many(self, numbers: range) -> Sequence[object]:
        return self.client.enqueue_many(Request(self.job, {"number": n}) for n in numbers)

    def worker(self, record: Record) -> Work:
        return Worker(self.client, durable_mux(record, self.messages), threads=self.threads).run


if __name__ == "__main__":
    serve(PgqueueDurable)
