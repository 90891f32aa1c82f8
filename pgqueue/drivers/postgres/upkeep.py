"""Checks and repairs of the storage itself."""

import time
from abc import abstractmethod
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import psycopg

from pgqueue.drivers.postgres.connection import Connection
from pgqueue.drivers.postgres.errors import translate
from pgqueue.drivers.protocol import Listener
from pgqueue.drivers.session import Database, Mode, Row
from pgqueue.model.storage import Bloat, OldSnapshot

# The tables whose rows come and go. The schema may hold the application's tables too.
TABLES = ("job", "history", "note", "unique_key", "edge", "settler_inbox", "rate_start", "tally")
LEAST_BLOAT = 16 * 2**20
BLOAT_FACTOR = 4
OLD_TRANSACTIONS = 1_000_000
LISTEN_PATIENCE = 3.0
# A rebuild keeps vacuum off its table, so it may not wait for other transactions for ever.
REBUILD_TIMEOUT = 600.0
# An upsert can fail while its index is rebuilt concurrently, so such an index is rebuilt under a
# lock: only if it needs so few bytes that this is brief, and never for longer than these timeouts.
BRIEF_REBUILD = 8 * 2**20
_BRIEFLY = "BEGIN; SET LOCAL lock_timeout = 100; SET LOCAL statement_timeout = 500; {}; COMMIT"

_HOLDERS = {
    "session": ("session", "End its transaction, or run SELECT pg_terminate_backend({});"),
    "prepared": ("prepared transaction", "Commit it, or run ROLLBACK PREPARED {};"),
    "slot": ("replication slot", "Revive its replica, or run SELECT pg_drop_replication_slot({});"),
}


class _Index(NamedTuple):
    name: str  # quoted by the catalogue
    size: int
    needed: int
    ours: bool
    upserted: bool

    @property
    def rebuildable(self) -> bool:
        return self.ours and (not self.upserted or self.needed < BRIEF_REBUILD)

    @property
    def reindex(self) -> str:
        return f"REINDEX INDEX {'' if self.upserted else 'CONCURRENTLY '}{self.name}"

    def as_bloat(self) -> Bloat:
        when = " and at a quiet time, since it blocks writers" if self.upserted else ""
        remedy = f"As its owner{when}, run {self.reindex};"
        return Bloat(self.name, self.size, self.needed, remedy, self.rebuildable)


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
            index.as_bloat()
            for index in self._indexes(larger_than=LEAST_BLOAT)
            if index.size > BLOAT_FACTOR * index.needed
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
        for index in self._indexes(larger_than=0):
            if index.name == name and index.rebuildable:
                statement = _BRIEFLY.format(index.reindex) if index.upserted else index.reindex
                return self._run_alone(statement, go_on)
        return False

    def _indexes(self, larger_than: int) -> list[_Index]:
        return [_Index(*row) for row in self._catalogue("index_sizes", least=larger_than)]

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
        except (psycopg.errors.LockNotAvailable, psycopg.errors.QueryCanceled):
            return False
        except psycopg.Error as error:
            raise translate(error) from None
