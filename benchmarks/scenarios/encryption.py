"""Encrypted jobs against plain ones."""

import os
import time
from collections.abc import Iterator
from functools import partial
from unittest.mock import patch

from benchmarks.bench import Bench
from benchmarks.contenders.pgqueue import Noop
from benchmarks.measure import check_stored
from benchmarks.report import Check, Table
from benchmarks.roster import PGQUEUE
from benchmarks.solo import drain, migrated
from pgqueue import new_key

CALL = 5_000
SINGLES = 5_000


def rates(bench: Bench, keys: str) -> tuple[float, float, float]:
    """Jobs a second: enqueued in bulk, drained, and enqueued one by one."""
    jobs, singles = bench.jobs, bench.scaled(SINGLES)
    # The worker's process inherits the keys.
    with patch.dict(os.environ, PGQUEUE_KEYS=keys), migrated(bench) as (database, client):
        began = time.monotonic()
        for start in range(0, jobs, CALL):
            client.enqueue_many(map(Noop, range(start, min(start + CALL, jobs))))
        bulk = jobs / (time.monotonic() - began)
        check_stored(database, PGQUEUE, jobs)
        database.analyze()
        drained, began = drain(database, jobs), time.monotonic()
        for number in range(singles):
            client.enqueue(Noop(number))
        return bulk, drained, singles / (time.monotonic() - began)


def run(bench: Bench) -> Iterator[Table]:
    runs = {"plain": partial(rates, bench, ""), "encrypted": partial(rates, bench, new_key())}
    results = bench.rounds(runs)
    for index, title in enumerate(("Bulk enqueue", "Drain", "Single enqueue")):
        samples = {label: [each[index] for each in rounds] for label, rounds in results.items()}
        yield Table(title, "jobs/s", samples, [Check.ratio(samples, "encrypted", "plain", 0.6)])
