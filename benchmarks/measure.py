"""Timing and checking, done the same way for every contender."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from benchmarks.bench import DRAIN_JOBS, Bench, Database
from benchmarks.process import Process, RunFailed
from benchmarks.roster import Contender

PATIENCE = 60
"""Seconds without progress after which a run has failed."""
TIME_CAP = 15
"""Seconds after which a slow drain is judged by the jobs that it has started."""
SHORTEST_PAUSE = 0.002
LONGEST_PAUSE = 0.1


@contextmanager
def installed(bench: Bench, contender: Contender) -> Iterator[tuple[Database, Process]]:
    """A fresh database with the contender's tables, and a process to enqueue with."""
    with (
        bench.store(contender.store) as database,
        Process(contender, database.url) as producer,
    ):
        producer.ask("migrate")
        yield database, producer


def wait_until(condition: Callable[[], object], what: str) -> float:
    """Return when the first successful look began: a query sees the data as of its start."""
    deadline = time.monotonic() + PATIENCE
    while (now := time.monotonic()) < deadline:
        if condition():
            return now
        time.sleep(SHORTEST_PAUSE)
    raise RunFailed(f"waited {PATIENCE} s for {what}")


def wait_for_handlers(workers: Sequence[Process], jobs: int, cap: float = math.inf) -> int:
    """Return how many handlers have started, once `jobs` have or `cap` seconds have passed.

    It watches the workers' own counters, which costs the database nothing; seldom until the end.
    """
    began = progressed = time.monotonic()
    previous = 0
    while (count := sum(worker.ask("count") for worker in workers)) < jobs:
        now = time.monotonic()
        if now - began > cap and count:
            break
        if count > previous:
            previous, progressed = count, now
        elif now - progressed > PATIENCE:
            raise RunFailed(f"{workers[0].contender.name} stalled at {count} of {jobs} jobs")
        time_left = (now - began) * (jobs - count) / max(count, 1)
        time.sleep(min(max(time_left / 4, SHORTEST_PAUSE), LONGEST_PAUSE))
    return count


def wait_for_finish(
    database: Database, workers: Sequence[Process], jobs: int, finished: str | None = None
) -> float:
    """Return when the query `finished` became true; by default, when no job was left."""
    wait_for_handlers(workers, jobs)
    query = finished or workers[0].contender.none_unfinished
    return wait_until(lambda: database.value(query), query)


def set_to_work(workers: Sequence[Process]) -> float:
    """Return when the first was told to go."""
    for worker in workers:
        worker.ask("prepare", False)
    began = time.monotonic()
    for worker in workers:
        worker.ask("work")
    return began


def time_drain(
    database: Database, workers: Sequence[Process], jobs: int, finished: str | None = None
) -> float:
    """Seconds from telling the workers to go until the database shows the jobs finished."""
    began = set_to_work(workers)
    return wait_for_finish(database, workers, jobs, finished) - began


def check_ran_once(workers: Sequence[Process], jobs: int, *, more_waiting: bool = False) -> None:
    """Check that the jobs numbered from 0 ran once each; of a larger backlog, any so many."""
    numbers = [number for worker in workers for number in worker.ask("numbers")]
    distinct = set(numbers)
    repeated = len(numbers) - len(distinct)
    ran = len(distinct) if more_waiting else sum(number in distinct for number in range(jobs))
    if repeated or ran < jobs:
        name = workers[0].contender.name
        raise RunFailed(f"{name} ran {ran} of {jobs} jobs, and repeated {repeated}")


def capped_drain_rate(
    database: Database,
    workers: Sequence[Process],
    jobs: int,
    finished: str | None = None,
    *,
    more_waiting: bool = False,
    cap: float = TIME_CAP,
) -> float:
    """Jobs a second, checked, for a drain that is given up after `cap` seconds."""
    began = set_to_work(workers)
    started = wait_for_handlers(workers, jobs, cap)
    if started < jobs:
        ended, jobs, more_waiting = time.monotonic(), started, True
    else:
        ended = wait_for_finish(database, workers, jobs, finished)
    check_ran_once(workers, jobs, more_waiting=more_waiting)
    return jobs / (ended - began)


def check_stored(database: Database, contender: Contender, jobs: int) -> None:
    stored = database.value(contender.count_unfinished)
    if stored != jobs:
        raise RunFailed(f"{contender.name} stored {stored} of {jobs} jobs")


def drain_rate(bench: Bench, contender: Contender, size: int = DRAIN_JOBS) -> float:
    """Jobs a second for one worker process."""
    jobs = bench.scaled(size * contender.share)
    with installed(bench, contender) as (database, producer):
        producer.load(jobs)
        database.analyze()
        with Process(contender, database.url) as worker:
            return capped_drain_rate(database, [worker], jobs)
