"""DBOS Transact, running the jobs of ``durable.py`` from a queue that it polls often."""

import threading
from collections.abc import Sequence
from functools import cached_property

from dbos import DBOS, DBOSClient

from benchmarks.contenders.durable import STEPS
from benchmarks.contenders.protocol import Record, Work, serve

POLL = 0.01  # It refills its threads only when it polls, by default once a second.
SPARE_CONNECTIONS = 5


class Dbos:
    def __init__(self, url: str, job: str, threads: str, boxes: str = "0", each: str = "0") -> None:
        self.url, self.job, self.threads = url, job, int(threads)
        self.mailboxes, self.messages = int(boxes), int(each)

    @cached_property
    def client(self) -> DBOSClient:
        return DBOSClient(system_database_url=self.url)

    def migrate(self) -> None:
        DBOS.migrate(self.url)

    def enqueue_each(self, numbers: range) -> None:
        for number in numbers:
            self.client.send(f"job-{number % self.mailboxes}", number)

    def enqueue_many(self, numbers: range) -> Sequence[object]:
        options = {"workflow_name": self.job, "queue_name": "jobs"}
        return [self.client.enqueue(options | {"workflow_id": f"job-{n}"}, n) for n in numbers]

    def worker(self, record: Record) -> Work:
        @DBOS.step()
        def step(number: int) -> int:
            return number

        @DBOS.workflow(name="steps")
        def steps(number: int) -> None:
            for _ in STEPS:
                step(number)
            record(number)

        @DBOS.workflow()
        def child(number: int) -> int:
            record(number)
            return number

        @DBOS.workflow(name="parent")
        def parent(children: int) -> None:
            handles = [DBOS.enqueue_workflow("children", child, n) for n in range(children)]
            for handle in handles:
                handle.get_result(polling_interval_sec=POLL)
            record(children)

        @DBOS.workflow(name="receiver")
        def receiver(mailbox: int) -> None:
            for _ in range(self.messages):
                record(DBOS.recv(timeout_seconds=3600))

        def work() -> None:
            DBOS.launch()
            threading.Event().wait()

        settings = {"log_level": "ERROR", "sys_db_pool_size": self.threads + SPARE_CONNECTIONS}
        DBOS(config={"name": "benchmark", "system_database_url": self.url, **settings})
        for queue in "jobs", "children":
            self.client.register_queue(
                queue, worker_concurrency=self.threads, polling_interval_sec=POLL
            )
        return work


if __name__ == "__main__":
    serve(Dbos)
