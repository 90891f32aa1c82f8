"""Rotates encryption keys, and makes them required."""

import time
from collections import Counter

from pgqueue.client.lookup import live_workers
from pgqueue.model.errors import Error, WaitTimeout
from pgqueue.model.records import KeyUsage
from pgqueue.store import Store, fleet
from pgqueue.store.encryption import reencrypt, requirement, scan

#: Seconds before rows that a transaction held are tried again. Most are about to commit.
RETRY_AFTER = 0.2


def key_usage(store: Store) -> list[KeyUsage]:
    usage, own = scan.key_usage(store), store.keys.ids
    workers = live_workers(store)
    writers = Counter(worker.keys[0] if worker.keys else None for worker in workers)
    others = {*usage, *writers}.difference(own)
    return [
        KeyUsage(
            id=id,
            held=id in own,
            values=dict(usage.get(id, {})),
            writers=writers[id],
        )
        for id in [*own, *sorted(others, key=lambda id: (id is None, id))]
    ]


def reencrypt_all(store: Store, seconds: float) -> int:
    sweep = reencrypt.reencrypt(store)
    rewritten, deadline = sweep.rewritten, time.monotonic() + seconds
    while sweep.rewritten or sweep.missed:
        time.sleep(RETRY_AFTER if sweep.missed else 0)
        is_last = time.monotonic() >= deadline
        sweep = reencrypt.reencrypt(store)
        rewritten += sweep.rewritten
        if is_last and (left := sweep.rewritten + sweep.missed):
            raise WaitTimeout(
                f"{rewritten:,} values were rewritten, but the last pass still found {left:,}:"
                f" put key {store.keys.ids[0]} first in every process, let long transactions"
                " end, and run it again"
            )
    if error := sweep.error:
        error.args = (
            f"{rewritten:,} values were rewritten, but {sweep.unreadable:,} cannot be read:"
            f" {error}",
        )
        raise error
    return rewritten


def require(store: Store, required: bool) -> None:
    workers = fleet.workers(store, with_jobs=False) if required else []
    keyless = [worker for worker in workers if not worker.keys]
    if alive := [worker.name for worker in keyless if worker.alive]:
        raise Error(
            f"{len(alive):,} running worker(s) have no keys, such as {alive[0]}:"
            " restart them with keys first"
        )
    if keyless:
        fleet.declare_lost(store)  # Otherwise a suspended worker could wake and carry on.
    requirement.require_encryption(store, required)
