"""Retry, delete, purge and reencrypt a great many jobs, while a worker serves another queue."""

import multiprocessing
import resource
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

from benchmarks.bench import Bench
from benchmarks.process import RunFailed
from benchmarks.report import Check, Table
from benchmarks.solo import migrated
from pgqueue import Client, Mux, Worker, new_key

JOBS = 1_000_000
ACTIONS = {"retry_many": "dead", "delete_many": "available", "purge": "dead", "reencrypt": "dead"}
DEAD_JOBS = """
    INSERT INTO pgqueue.history (
        id, created_at, run_at, finished_at, priority, attempt, max_attempts, crashes, watched,
        state, queue, grp, kind, args
    )
    SELECT nextval('pgqueue.job_id'), 1, 1, 1, 0, 1, 1, 0, false, 'dead', 'old', '', 'old', '{{}}'
    FROM generate_series(1, {jobs});
    INSERT INTO pgqueue.total VALUES ('dead', 'old', 'old', {jobs})
    ON CONFLICT (state, queue, kind) DO UPDATE SET kept = total.kept + {jobs}
"""


def act(url: str, key: str, action: str) -> tuple[int, float, float]:
    """In a process of its own: the jobs touched, the seconds, and how many MB its peak grew."""
    with Client(url, keys=key) as client:
        client.count(state="running")
        peak, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.monotonic()
        filters = {} if action == "reencrypt" else {"state": ACTIONS[action], "queue": "old"}
        jobs = getattr(client, action)(**filters)
        grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak
        return jobs, time.monotonic() - began, grown / 1024


def run(bench: Bench) -> Iterator[Table]:
    jobs, mux, key = bench.scaled(JOBS), Mux(), new_key()
    mux.handler("ping")(lambda job: None)
    rates, checks = {}, []
    # A forked process starts a peak of its own, and the server has none of this process's memory.
    context = multiprocessing.get_context("forkserver")
    with (
        migrated(bench) as (database, _),
        Client(database.url, keys=key) as client,
        Worker(client, mux),
    ):
        for action, state in ACTIONS.items():
            if state == "dead":
                database.execute(DEAD_JOBS.format(jobs=jobs))
                database.analyze()
            with ProcessPoolExecutor(1, context) as process:
                acting, slowest = process.submit(act, database.url, key, action), 0.0
                while not acting.done():
                    began = time.monotonic()
                    client.wait(client.enqueue("ping").id, timeout=60)
                    slowest = max(slowest, time.monotonic() - began)
                    time.sleep(0.05)
            touched, seconds, grown = acting.result()
            if touched != jobs:
                raise RunFailed(f"{action} touched {touched} of {jobs} jobs")
            rates[action] = [jobs / seconds]
            checks.append(Check(f"{action}: memory grown, MB", grown, 50, at_most=True))
            checks.append(Check(f"{action}: slowest other job, s", slowest, 1, at_most=True))
    yield Table(f"Bulk actions on {jobs:,} jobs", "jobs/s", rates, checks)
