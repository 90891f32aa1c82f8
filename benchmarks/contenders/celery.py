"""Celery on Redis, with the solo pool: for short tasks it beats the prefork and thread pools.

By default it stores no results and acknowledges early, which is fastest. With the argument
``durable`` it promises what pgqueue does: late acknowledgements, and results kept. With
``prefork`` it uses that pool, and with ``fresh`` it also runs under Django, and replaces a child
after each task.
"""

import os
from collections.abc import Sequence

from celery import Celery

from benchmarks.contenders.protocol import Record, Work, across_forks, serve

PREFETCH = 100


class CeleryOnRedis:
    record: Record

    def __init__(self, url: str, mode: str = "") -> None:
        self.mode, durable = mode, mode == "durable"
        if mode == "fresh":
            from benchmarks.contenders.django_backends import PROJECT_APPS, set_up

            set_up(url, PROJECT_APPS)
            os.environ["DJANGO_SETTINGS_MODULE"] = "configured"  # It turns on Celery's integration.
        self.app = Celery(broker=url, backend=url if durable else None)
        self.app.conf.update(
            task_acks_late=durable,
            task_ignore_result=not durable,
            worker_prefetch_multiplier=PREFETCH,
            worker_enable_remote_control=False,
            worker_redirect_stdouts=False,  # Standard output carries the protocol.
        )

        @self.app.task(name="noop")
        def noop(number: int) -> None:
            self.record(number)

        self.task = noop

    def migrate(self) -> None:
        """Redis has no schema."""

    def enqueue_each(self, numbers: range) -> None:
        for number in numbers:
            self.task.delay(number)

    def enqueue_many(self, numbers: range) -> Sequence[object]:
        """It has no bulk call, but one producer for all saves a little on each."""
        with self.app.producer_or_acquire() as producer:
            return [self.task.apply_async((n,), producer=producer).id for n in numbers]

    def worker(self, record: Record) -> Work:
        self.record, pool = record, {"pool": "solo", "concurrency": 1}
        if self.mode in ("prefork", "fresh"):
            self.record = across_forks(record)
            pool = {"pool": "prefork", "concurrency": os.cpu_count()}
            pool["max_tasks_per_child"] = 1 if self.mode == "fresh" else None
        quiet = {"without_gossip": True, "without_mingle": True, "without_heartbeat": True}
        return self.app.Worker(quiet=True, **pool, **quiet).start


if __name__ == "__main__":
    serve(CeleryOnRedis)
