"""Rotating keys, and requiring them."""

import time
from collections import Counter

from pgqueue.client.base import ClientBase
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.errors import Error, InvalidInput, WaitTimeout
from pgqueue.model.records import KeyUsage
from pgqueue.store import Store, fleet
from pgqueue.store.encryption import places, reencrypt, requirement

#: Seconds before rows that a transaction held are tried again. Most are about to commit.
RETRY_AFTER = 0.2


class Encrypting(ClientBase):
    def key_usage(self, *, conn: object = None) -> list[KeyUsage]:
        """What each key protects: this client's in their order, any others, and what is plain.

        It reads every row, a page at a time.
        """
        store = self._on(conn)
        usage, own = places.key_usage(store), store.keys.ids
        workers = [worker for worker in fleet.workers(store, with_jobs=False) if worker.alive]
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

    def reencrypt(self, *, patience: Duration = 60, conn: object = None) -> int:
        """Put everything under the first key, and return how many values were rewritten.

        It works in small batches beside running workers, and may be interrupted and run again.
        It returns only once a whole pass has found nothing left, and otherwise raises.

        :param patience: for how long after its first pass it goes on with rows that other
            transactions hold, or that other processes still write under another key.
        """
        store, seconds = self._with_keys(conn, "reencrypt"), checks.seconds(patience, "patience")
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

    def require_encryption(self, required: bool = True, *, conn: object = None) -> None:
        """Refuse from now on every enqueue, signal and worker that has no key, SQL's included.

        Like a migration, it needs the owner of the tables. It is refused while such a worker runs.
        """
        checks.flag(required, "required")
        store = self._with_keys(conn, "requiring encryption")
        workers = fleet.workers(store, with_jobs=False) if required else []
        keyless = [worker for worker in workers if not worker.keys]
        if alive := [worker.name for worker in keyless if worker.alive]:
            raise Error(
                f"{len(alive):,} running worker(s) have no keys, such as {alive[0]}:"
                " restart them with keys first"
            )
        if keyless:
            fleet.declare_lost(store)  # or one that is only suspended could carry on
        requirement.require_encryption(store, required)

    def encryption_required(self, *, conn: object = None) -> bool:
        """Whether ``require_encryption`` is in force."""
        return "required" in requirement.encryption_facts(self._on(conn))

    def _with_keys(self, conn: object, what: str) -> Store:
        if not self.store.keys:
            raise InvalidInput(f"{what} needs a key: give Client(keys=), or set PGQUEUE_KEYS")
        return self._on(conn)
