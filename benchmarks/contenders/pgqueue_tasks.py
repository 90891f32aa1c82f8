"""pgqueue's other ways to describe a job: a task, and a task that takes a pydantic model."""

from collections.abc import Iterator, Sequence

import pydantic

from benchmarks.contenders.pgqueue import Pgqueue
from benchmarks.contenders.protocol import Record, Work, serve
from pgqueue import Mux, Request, Worker


class Numbered(pydantic.BaseModel):
    number: int


class PgqueueTasks(Pgqueue):
    def __init__(self, url: str, style: str) -> None:
        super().__init__(url)
        self.mux, self.with_model = Mux(client=self.client), style == "pydantic"

        @self.mux.task(name="noop")
        def noop(number: int) -> None:
            self.record(number)

        @self.mux.task(name="model")
        def model(args: Numbered) -> None:
            self.record(args.number)

        self.task = model if self.with_model else noop

    def arguments(self, numbers: range) -> Iterator[object]:
        return (Numbered(number=n) for n in numbers) if self.with_model else iter(numbers)

    def enqueue_each(self, numbers: range) -> None:
        for argument in self.arguments(numbers):
            self.task.enqueue(argument)

    def enqueue_many(self, numbers: range) -> Sequence[object]:
        requests: Iterator[Request] = map(self.task.request, self.arguments(numbers))
        return self.client.enqueue_many(requests)

    def worker(self, record: Record) -> Work:
        self.record = record
        return Worker(self.client, self.mux).run


if __name__ == "__main__":
    serve(PgqueueTasks)
