"""Running each job as it is enqueued."""

from collections.abc import Iterator
from contextlib import contextmanager

from pgqueue.client import Client
from pgqueue.mux import Mux
from pgqueue.worker import Worker

__tracebackhide__ = True


@contextmanager
def eager(client: Client, mux: Mux, *, raise_errors: bool = True) -> Iterator[None]:
    """Inside this block, each job that is due runs before its enqueue returns.

    It runs on the enqueuer's thread, and in any transaction that the enqueue joined. A handler's
    exception is stored and then raised from the enqueue, unless ``raise_errors`` is false.
    """

    def run_due_jobs(conn: object) -> None:
        # A drain could wait for ever, for a slot that the enqueueing job holds.
        worker = Worker(client, mux)
        while worker.work_one(conn=conn, raise_errors=raise_errors):
            pass

    client.after_enqueue.append(run_due_jobs)
    try:
        yield
    finally:
        client.after_enqueue.remove(run_due_jobs)
