"""Checks and repairs of the storage itself."""

import time
from abc import abstractmethod
from collections.abc import Callable
from contextlib import closing

import psycopg

from pgqueue.drivers.postgres.connection import Connection
from pgqueue.drivers.postgres.errors import translate
from pgqueue.drivers.protocol import Listener
from pgqueue.drivers.sql.session import Database, Mode, Row
from pgqueue.model.storage import Bloat, OldSnapshot

# The tables whose rows come and go. The schema may hold the application's tables too.
TABLES = ("job", "history", "note", "unique_key", "edge", "inbox", "rate_start", "tally")
LEAST_BLOAT = 16 * 2**20
BLOAT_FACTOR = 4
OLD_TRANSACTIONS = 1_000_000
LISTEN_PATIENCE = 3.0
# A rebuild keeps vacuum off its table, so it may not wait for other transactions for ever.
REBUILD_TIMEOUT = 600.0

_HOLDERS = {
    "session": ("session", "End its transaction, or run SELECT pg_terminate_backend({});"),
    "prepared": ("prepared transaction", "Commit it, or run ROLLBACK PREPARED {};"),
    "slot": ("replication slot", "Revive its replica, or run SELECT pg_drop_replication_slot({});"),
}


class Upkeep(Database):
    """The part of the driver that looks after its tables."""

    schema: str
    _connect: Callable[[float], Connection]

    @abstractmethod
    def listener(self) -> Listener: ...

    def old_snapshots(self, older_than: int) -> list[OldSnapshot]:
        limits = {"seconds": older_than / 1e6, "transactions": OLD_TRANSACTIONS}
        found = []
        for source, name, about, seconds in self._once(Mode.REPORT, "old_snapshots", **limits):
            label, remedy = _HOLDERS[source]
            age = "" if seconds is None else f" for {seconds:,.0f} s"
            found.append(OldSnapshot(f"{label} {name} ({about}){age}", remedy.format(name)))
        return found

    def bloat(self) -> list[Bloat]:
        indexes = [
            Bloat(name, size, needed, f"As its owner, run REINDEX INDEX CONCURRENTLY {name};", ours)
            for name, size, needed, ours in self._catalogue("index_sizes", least=LEAST_BLOAT)
            if size > BLOAT_FACTOR * needed
        ]
        return indexes + [
            Bloat(
                name, size, round(size * live), f"Check that autovacuum is on; run VACUUM {name};"
            )
            for name, size, live in self._catalogue("unvacuumed_tables")
        ]

    def hears_notices(self) -> bool:
        deadline = time.monotonic() + LISTEN_PATIENCE
        with closing(self.listener()) as listener:
            listener.wait(0)  # subscribes
            self.on(None)._once(Mode.WRITE, "announce", payloads=[""])
            while time.monotonic() < deadline:
                if listener.wait(0.1):
                    return True
        return False

    def drop_leftovers(self, go_on: Callable[[], bool]) -> None:
        for (name,) in self._catalogue("rebuild_leftovers"):
            self._run_alone(f"DROP INDEX CONCURRENTLY IF EXISTS {name}", go_on)

    def rebuild_index(self, name: str, go_on: Callable[[], bool]) -> bool:
        # Only a name that the catalogue has quoted reaches the statement.
        known = {index for index, *_, ours in self._catalogue("index_sizes", least=0) if ours}
        return name in known and self._run_alone(f"REINDEX INDEX CONCURRENTLY {name}", go_on)

    def _catalogue(self, statement: str, **params: object) -> list[Row]:
        return self._once(Mode.REPORT, statement, schema=self.schema, tables=TABLES, **params)

    def _run_alone(self, statement: str, go_on: Callable[[], bool]) -> bool:
        """Run it outside any transaction, and return whether it ran to its end.

        Behind a pooler no timeout can be set for such a statement, so it is cancelled from here.
        """
        deadline = time.monotonic() + REBUILD_TIMEOUT
        try:
            with closing(self._connect(REBUILD_TIMEOUT)) as conn:
                return conn.run_while(statement, lambda: go_on() and time.monotonic() < deadline)
        except psycopg.Error as error:
            raise translate(error) from None
