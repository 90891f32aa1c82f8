"""Jobs that take time: are all threads kept busy, and does an urgent job get through?"""

import math
import time
import timeit
from collections.abc import Iterator
from functools import partial
from statistics import median

from benchmarks.bench import Bench
from benchmarks.measure import check_ran_once, wait_for_handlers, wait_until
from benchmarks.naps import Nap, nap_mux
from benchmarks.report import Check, Table
from benchmarks.solo import THREADS, migrated, worker_processes

WARM_UP, SECONDS = 1, 4
WORKERS = 4
SLOW = 5.0


def real_length(nap: float) -> float:
    """A sleep overshoots, by about a tenth for 1 ms, and that is the job's time, not ours."""
    return (
        median(timeit.repeat(partial(time.sleep, nap), number=1, repeat=21)) if nap < 0.1 else nap
    )


def even_naps(bench: Bench, nap: float, workers: int) -> list[float]:
    return [nap] * (workers * THREADS * math.ceil((WARM_UP + SECONDS + 1) * bench.scale / nap))


def mixed_naps(bench: Bench, workers: int) -> list[float]:
    """Half the threads meet a 5 s job early on, each hidden among jobs of 10 ms."""
    early = ([0.01] * 5 + [SLOW]) * (workers * THREADS // 2)
    return early + even_naps(bench, 0.01, workers)


def busy_share(bench: Bench, naps: list[float], workers: int) -> float:
    """The time that threads spend on jobs in a window, over the time that they have."""
    lengths = {nap: real_length(nap) for nap in set(naps)}
    with migrated(bench) as (database, client):
        client.enqueue_many(Nap(number, nap) for number, nap in enumerate(naps))
        database.analyze()
        with worker_processes(database, nap_mux, workers) as processes:
            for worker in processes:
                worker.start_working(with_start_times=True)
            opens = time.monotonic() + WARM_UP * bench.scale
            closes = opens + SECONDS * bench.scale
            time.sleep(max(0, closes - time.monotonic()))
            starts = [start for worker in processes for start in worker.ask("start_times")]
            check_ran_once(processes, len(starts), more_waiting=True)
    spans = ((at, at + lengths[naps[number]]) for number, at in starts)
    busy = sum(max(0, min(end, closes) - max(start, opens)) for start, end in spans)
    return busy / (workers * THREADS * (closes - opens))


def busy_threads(bench: Bench) -> Table:
    workers = bench.scaled(WORKERS)
    cases = {
        "1 ms on one worker": (even_naps(bench, 0.001, 1), 1),
        f"10 ms on {workers}": (even_naps(bench, 0.01, workers), workers),
        f"10 ms with 5 s on {workers}": (mixed_naps(bench, workers), workers),
    }
    runs = {label: partial(busy_share, bench, *case) for label, case in cases.items()}
    shares = bench.rounds(runs, usual=1)
    checks = [Check(label, median(shares[label]), 0.95) for label in cases]
    title = f"Timed jobs on workers of {THREADS} threads, once they have started"
    return Table(title, "share of threads / duration", shares, checks)


def urgent_wait(bench: Bench) -> float:
    """Milliseconds until a job of higher priority starts, behind a backlog of 10 ms jobs."""
    backlog, warm_up = 5000, bench.scaled(500)
    with migrated(bench) as (database, client), worker_processes(database, nap_mux) as [worker]:
        client.enqueue_many(Nap(number, 0.01) for number in range(backlog))
        database.analyze()
        worker.start_working(with_start_times=True)
        wait_for_handlers([worker], warm_up)
        sent = time.monotonic()
        client.enqueue(Nap(backlog, 0.0), priority=1)
        wait_until(lambda: worker.ask("start_time", backlog), "the urgent job")
        check_ran_once([worker], warm_up, more_waiting=True)
        return 1000 * (worker.ask("start_time", backlog) - sent)


def run(bench: Bench) -> Iterator[Table]:
    yield busy_threads(bench)
    waits = bench.rounds({"urgent job": partial(urgent_wait, bench)})
    # A worker holds a claimed job unstarted for 100 ms at most, and that job then runs for 10.
    check = Check("longest wait", max(waits["urgent job"]), 110, at_most=True)
    yield Table("Wait behind a backlog of 10 ms jobs", "ms", waits, [check])
