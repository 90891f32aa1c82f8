"""Absurd, running the jobs of ``durable.py`` with a client and a connection for each thread."""

import threading
from collections.abc import Sequence

import psycopg
from absurd_sdk import Absurd, TaskContext
from absurdctl import BUNDLED_SCHEMA_SQL

from benchmarks.contenders.durable import STEPS
from benchmarks.contenders.protocol import Record, Work, serve

POLL = 0.01
BATCH_SIZES = {"steps": 2, "parent": 10}  # Large batches of long jobs leave threads idle.


class AbsurdTasks:
    def __init__(self, url: str, job: str, threads: str) -> None:
        self.url, self.job, self.threads = url, job, int(threads)
        self.connection = psycopg.connect(url, autocommit=True)
        self.client = Absurd(self.connection, "jobs")

    def migrate(self) -> None:
        self.connection.execute(BUNDLED_SCHEMA_SQL)
        self.client.create_queue("jobs")
        self.client.create_queue("parents")  # A task may not wait for one in its own queue.

    def enqueue_each(self, numbers: range) -> None:
        self.enqueue_many(numbers)

    def enqueue_many(self, numbers: range) -> Sequence[object]:
        queue = "parents" if self.job == "parent" else "jobs"
        with self.connection.transaction():
            return [self.client.spawn(self.job, number, queue=queue) for number in numbers]

    def thread(self, queue: str, record: Record) -> threading.Thread:
        client = Absurd(self.url, queue)

        @client.register_task("steps")
        def steps(number: int, task: TaskContext) -> None:
            for name in STEPS:
                task.step(name, lambda: number)
            record(number)

        @client.register_task("child")
        def child(number: int, task: TaskContext) -> int:
            record(number)
            return number

        def spawn_children(count: int) -> list[str]:
            """In one transaction, with keys so that a crash before the step is saved adds none."""
            with self.connection.transaction():
                spawned = [
                    self.client.spawn("child", n, queue="jobs", idempotency_key=f"child-{n}")
                    for n in range(count)
                ]
            return [str(each["task_id"]) for each in spawned]

        @client.register_task("parent")
        def parent(children: int, task: TaskContext) -> None:
            for task_id in task.step("spawn", lambda: spawn_children(children)):
                task.await_task_result(task_id, "jobs")
            record(children)

        settings = {"batch_size": BATCH_SIZES[self.job], "poll_interval": POLL}
        return threading.Thread(target=client.start_worker, kwargs=settings)

    def worker(self, record: Record) -> Work:
        queues = ["jobs"] * self.threads + (["parents"] if self.job == "parent" else [])
        threads = [self.thread(queue, record) for queue in queues]

        def work() -> None:
            for thread in threads:
                thread.start()
            threading.Event().wait()

        return work


if __name__ == "__main__":
    serve(AbsurdTasks)
