"""Jobs of ten steps, each saved before the next begins, against DBOS and Absurd."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from statistics import median

import attrs

from benchmarks.bench import Bench
from benchmarks.measure import drain_rate
from benchmarks.report import Table, versus_peers
from benchmarks.roster import ABSURD, DBOS, PGQUEUE_DURABLE, Contender
from benchmarks.solo import THREADS

JOBS = 10_000
THREAD_COUNTS = {PGQUEUE_DURABLE: [THREADS, 48], DBOS: [4, 16, 48], ABSURD: [4, 16, 48]}
FAR_THREAD_COUNTS = {PGQUEUE_DURABLE: [100, 400], DBOS: [16, 48], ABSURD: [16, 48]}
"""Threads that mostly wait for the network pay off in greater numbers."""


def race_at_best(
    bench: Bench,
    job: str,
    run: Callable[[Bench, Contender], float],
    thread_counts: Mapping[Contender, Sequence[int]],
) -> tuple[dict[str, list[float]], str]:
    """Each contender's rates with the threads that suited it, and a note of how many those were."""
    runs = {
        (each.name, count): partial(run, bench, attrs.evolve(each, arguments=(job, str(count))))
        for each in filter(bench.wants, thread_counts)
        for count in thread_counts[each]
    }
    rates = bench.rounds(runs, usual=1)
    best = dict(sorted(rates, key=lambda tried: median(rates[tried])))
    note = ", ".join(f"{name} {count}" for name, count in best.items())
    return {name: rates[name, count] for name, count in best.items()}, f"Threads: {note}."


def run(bench: Bench) -> Iterator[Table]:
    counts = FAR_THREAD_COUNTS if bench.profile.round_trip else THREAD_COUNTS
    rates, note = race_at_best(bench, "steps", partial(drain_rate, size=JOBS), counts)
    title = f"Drain {bench.scaled(JOBS):,} jobs of ten steps"
    yield Table(title, "jobs/s", rates, versus_peers(rates, 10), f"{note} Peers get fewer jobs.")
