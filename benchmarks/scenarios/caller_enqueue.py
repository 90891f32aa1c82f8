"""One job for each transaction, on the application's own connection: BEGIN, enqueue, COMMIT."""

from collections.abc import Iterator
from functools import partial
from statistics import median

import attrs

from benchmarks.bench import Bench
from benchmarks.report import Check, Table
from benchmarks.roster import GRAPHILE_WORKER, PGQUEUER, PROCRASTINATE
from benchmarks.scenarios.frameworks import WRAPPED
from benchmarks.scenarios.single_enqueue import enqueue_rate

OURS = {
    f"pgqueue, {way}": attrs.evolve(WRAPPED, arguments=(way,))
    for way in ("psycopg", "django", "sqlalchemy")
}
PEERS = (GRAPHILE_WORKER, PGQUEUER, PROCRASTINATE)


def run(bench: Bench) -> Iterator[Table]:
    far = bench.profile.round_trip > 0
    sized = attrs.evolve(bench, scale=bench.scale / 5) if far else bench
    contenders = OURS | {peer.name: peer for peer in PEERS}
    rates = bench.rounds(
        {
            label: partial(enqueue_rate, sized, contender, "enqueue_in_transactions")
            for label, contender in contenders.items()
            if bench.wants(contender)
        }
    )
    best = sorted(rates.keys() - OURS.keys(), key=lambda peer: median(rates[peer]))[-1:]
    target = 1 if far else 1.5  # Over a network, the three round trips are nearly all of it.
    checks = [
        Check.ratio(rates, way, peer, target) for way in rates if way in OURS for peer in best
    ]
    note = "The peers use node-postgres, asyncpg and psycopg, with no framework."
    yield Table("Enqueue in the caller's transaction", "jobs/s", rates, checks, note)
