"""pgqueue with isolated jobs, and as many children as Celery's prefork pool has by default.

With the argument ``fresh`` it runs under Django, and replaces a child after each job.
"""

import os

from benchmarks.contenders.pgqueue import Noop, Pgqueue
from benchmarks.contenders.protocol import Record, Work, across_forks, serve
from pgqueue import Isolate, Mux, Worker


class Isolated(Pgqueue):
    def __init__(self, url: str, mode: str = "") -> None:
        super().__init__(url)
        self.fresh = mode == "fresh"
        if self.fresh:
            from benchmarks.contenders.django_backends import PROJECT_APPS, set_up

            set_up(url, [*PROJECT_APPS, "pgqueue.django"])

    def worker(self, record: Record) -> Work:
        client, mux, record = self.client, Mux(), across_forks(record)
        if self.fresh:
            from pgqueue.django import client, mux
        isolate = Isolate(max_jobs=1 if self.fresh else None)
        mux.handler(Noop, isolate=isolate)(lambda job: record(job.args.number))
        return Worker(client, mux, threads=os.cpu_count()).run


if __name__ == "__main__":
    serve(Isolated)
