"""One thread runs very quick jobs alone, and the others come back when they are needed."""

import threading

from pgqueue import Complete, Request, Worker
from pgqueue.worker.pool import SOLO_BATCH, Solo


def test_sleeping_threads_come_back_for_jobs_that_need_each_other(sqlite, mux, monkeypatch):
    client, together, slept = sqlite.migrated_client(), threading.Barrier(4, timeout=30), set()
    consider, runs_alone = Solo.consider, Solo.runs_alone

    def noting_sleepers(solo, thread):
        if not (alone := runs_alone(solo, thread)):
            slept.add(thread)
        return alone

    # A busy machine would never claim enough at once.
    monkeypatch.setattr(Solo, "consider", lambda solo, tasks: consider(solo, SOLO_BATCH))
    monkeypatch.setattr(Solo, "runs_alone", noting_sleepers)
    mux.handler("job")(lambda job: Complete(together.wait() if job.args else None))
    client.enqueue_many(([Request("job", False)] * 500 + [Request("job", True)] * 4) * 2)
    assert Worker(client, mux, threads=4).drain().completed == 1008
    assert slept
