"""Shrinks bloated tables and indexes, on its own thread, so that no pruning or stop waits."""

import logging
import threading
from collections.abc import Callable

from pgqueue.model.checks import micros
from pgqueue.model.storage import Bloat
from pgqueue.store import Store
from pgqueue.store.upkeep import upkeep_of

logger = logging.getLogger("pgqueue")

# A rebuild would wait for such a snapshot, and copy the dead rows that it holds.
OLD_SNAPSHOT = 60
TIMEOUT = 30


class Shrinking:
    def __init__(self, store: Store, leads: Callable[[], bool]) -> None:
        self._store, self._leads = store, leads
        self._thread: threading.Thread | None = None
        self._waste_when_rebuilt: dict[str, float] = {}

    def begin(self) -> None:
        """Start a round, unless the last one goes on. It ends when the leadership does."""
        if self._thread is None or not self._thread.is_alive():
            self._thread = threading.Thread(target=self._run, name="pgqueue-shrink", daemon=True)
            self._thread.start()

    def _run(self) -> None:
        store = self._store.separate(TIMEOUT)  # the worker may close its own meanwhile
        try:
            self._round(store)
        except Exception as error:
            logger.warning(
                "Could not shrink bloated tables and indexes, and will try again: %s", error
            )
        finally:
            store.close()

    def _round(self, store: Store) -> None:
        if upkeep_of(store).old_snapshots(micros(OLD_SNAPSHOT)):
            return
        upkeep_of(store).drop_leftovers(self._leads)
        for bloat in upkeep_of(store).bloat():
            # Where the last rebuild gained nothing, the estimate is wrong: do not keep trying.
            hopeless = _waste(bloat) < 2 * self._waste_when_rebuilt.get(bloat.name, 0)
            if not bloat.rebuildable or hopeless or not self._leads():
                continue
            if upkeep_of(store).rebuild_index(bloat.name, self._leads):
                logger.info("Rebuilt index %s, which took %.0f MB", bloat.name, bloat.size / 1e6)
                self._waste_when_rebuilt[bloat.name] = max(
                    (
                        _waste(after)
                        for after in upkeep_of(store).bloat()
                        if after.name == bloat.name
                    ),
                    default=0,
                )
        upkeep_of(store).truncate_tables(self._leads)


def _waste(bloat: Bloat) -> float:
    return bloat.size / max(bloat.needed, 1)
