"""How the cost of one function grows with its waits, each of which replays the earlier ones."""

import time
from collections.abc import Iterator
from functools import partial

from benchmarks.bench import Bench
from benchmarks.report import Check, Table
from benchmarks.solo import migrated
from pgqueue import Job, Mux, Worker

SHORT, LONG = 500, 2_000


def cpu_per_wait(bench: Bench, waits: int) -> float:
    """Milliseconds of the worker's CPU time."""
    mux = Mux()

    @mux.handler("poll")
    def poll(job: Job[dict]) -> None:
        for n in range(waits):
            job.wait(f"nap-{n}", 0.001)

    with migrated(bench) as (_, client), Worker(client, mux):
        began = time.process_time()
        client.wait(client.enqueue("poll").id)
        return 1000 * (time.process_time() - began) / waits


def run(bench: Bench) -> Iterator[Table]:
    runs = {
        f"{waits:,} waits": partial(cpu_per_wait, bench, waits)
        for waits in map(bench.scaled, (SHORT, LONG))
    }
    times = bench.rounds(runs, usual=1)
    short, long = times
    check = Check.ratio(times, long, short, 1.5, at_most=True)
    yield Table("The worker's CPU time for each wait", "ms", times, [check])
