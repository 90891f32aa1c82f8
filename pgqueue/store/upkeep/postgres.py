"""The upkeep of PostgreSQL's tables and indexes.

Truncating a table, and rebuilding or dropping an index, each take an exclusive lock, even if they
are done concurrently. A standby replays that lock, so it first waits for its own readers of the
table, such as a backup, and then cancels them. The primary cannot see those readers. So where there
is a standby nothing is shrunk, and ``bloat`` tells the operator what to run.
"""

import json
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from pgqueue.drivers.session import Mode, Row
from pgqueue.store import Store
from pgqueue.store.encryption.columns import PRIMARY_KEYS
from pgqueue.store.upkeep.findings import Advice, Bloat, Blocker, OldSnapshot

# The tables whose rows come and go. The schema may hold the application's tables too.
TABLES = (
    "job",
    "history",
    "note",
    "unique_key",
    "edge",
    "settler_inbox",
    "rate_start",
    "tally",
    "timing",
)
#: Bytes. A smaller table or index fits in memory however empty it is.
LEAST_BLOAT = 16 * 2**20
#: How many times its contents either may take: a queue's size swings with its backlog.
BLOAT_FACTOR = 4
#: A replication slot's snapshot has no time, so it is old after this many transactions. A busy
#: queue makes them in minutes.
OLD_TRANSACTIONS = 1_000_000
#: Seconds for a test notice, which takes one round trip if it arrives at all.
LISTEN_PATIENCE = 3.0
# A rebuild keeps vacuum off its table, so it may not wait for other transactions for ever.
REBUILD_TIMEOUT = 600.0
# An upsert can fail while its index is rebuilt concurrently, so such an index is rebuilt under a
# lock: only if it needs so few bytes that this is brief, and never for longer than these timeouts.
BRIEF_REBUILD = 8 * 2**20
_BRIEFLY = "BEGIN; SET LOCAL lock_timeout = 100; SET LOCAL statement_timeout = 500; {}; COMMIT"

_SPARE_STANDBY = "Choose a time when no backup or long query runs on a standby. "

_END_BLOCKER = (
    "End its transaction or, as its role or a superuser, run SELECT pg_terminate_backend({});"
)
_END_PREPARED = "Find it in pg_prepared_xacts, and commit it or run ROLLBACK PREPARED."
_HOLDERS = {
    "session": ("session", "End its transaction, or run SELECT pg_terminate_backend({});"),
    "prepared": ("prepared transaction", "Commit it, or run ROLLBACK PREPARED {};"),
    "slot": ("replication slot", "Revive its replica, or run SELECT pg_drop_replication_slot({});"),
}
_SYSTEM_VIEW = re.compile(r"(?:FROM|JOIN) (pg_\w+)\b(?!\()")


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

    def as_bloat(self, has_standby: bool) -> Bloat:
        when = " and at a quiet time, since it blocks writers" if self.upserted else ""
        remedy = f"{_SPARE_STANDBY if has_standby else ''}As its owner{when}, run {self.reindex};"
        return Bloat(
            self.name, self.size, self.needed, remedy, self.rebuildable and not has_standby
        )


class PostgresUpkeep:
    def __init__(self, store: Store) -> None:
        self._store, self._driver = store, store.driver

    def blockers(self, older_than: int) -> list[Blocker]:
        found: dict[int, Blocker] = {}
        rows = self._if_allowed("blockers", seconds=older_than / 1e6)
        for pid, about, waiter, seconds in rows:
            holder, remedy = f"session {pid} ({about})", _END_BLOCKER.format(pid)
            if pid == 0:
                holder, remedy = "a prepared transaction", _END_PREPARED
            found.setdefault(pid, Blocker(holder, [], seconds, remedy)).blocked.append(waiter)
        return list(found.values())

    def old_snapshots(self, older_than: int, blocked: Sequence[int] = ()) -> list[OldSnapshot]:
        """:param blocked: the process ids of sessions to leave out, as they are not to blame."""
        limits = {"seconds": older_than / 1e6, "transactions": OLD_TRANSACTIONS, "blocked": blocked}
        rows, found = self._if_allowed("old_snapshots", **limits), []
        for source, name, about, seconds in rows:
            label, remedy = _HOLDERS[source]
            age = "" if seconds is None else f" for {seconds:,.0f} s"
            found.append(OldSnapshot(f"{label} {name} ({about}){age}", remedy.format(name)))
        return found

    def bloat(self) -> list[Bloat]:
        has_standby = self._has_standby()
        found = [
            index.as_bloat(has_standby)
            for index in self._indexes(larger_than=LEAST_BLOAT)
            if index.size > BLOAT_FACTOR * index.needed
        ]
        for name, size, live in self._catalogue("unvacuumed_tables"):
            remedy = f"Check that autovacuum is on; run VACUUM {name};"
            found.append(Bloat(name, size, round(size * live), remedy))
        for name, size, needed in self._hollow_tables() if has_standby else ():
            found.append(
                Bloat(name, size, needed, f"{_SPARE_STANDBY}Run VACUUM (TRUNCATE) {name};")
            )
        return found

    def advice(self) -> Iterator[Advice]:
        if not all(map(self._may_run, ("blockers", "old_snapshots", "has_standby"))):
            yield Advice(
                "This role may not see the server's sessions, so `doctor` may miss an old snapshot"
                " or a session that blocks others.",
                "Grant it SELECT on pg_stat_activity, pg_locks and the views of replication.",
            )
        schema, tables = self._driver.statements.schema, list(PRIMARY_KEYS)
        sampled = self._store.once(Mode.REPORT, "sampled_columns", schema=schema, tables=tables)
        for table, column, indexes in sampled:
            steps = "; ".join(_clear_samples(table, column, json.loads(indexes or "{}")))
            yield Advice(
                f"The statistics of {table}.{column} hold old samples, which no purge erases.",
                f"As its owner, with no view on that column, run one at a time: {steps};",
            )

    def hears_notices(self) -> bool:
        """Whether a listener hears a notice that is sent now."""
        with closing(self._driver.listener()) as listener:
            listener.wait(0)  # subscribes
            with self._driver.session(Mode.WRITE) as session:
                session.run("send_test_notice")
            deadline = time.monotonic() + LISTEN_PATIENCE
            while time.monotonic() < deadline:
                if listener.wait(0.1):
                    return True
        return False

    def drop_leftovers(self, go_on: Callable[[], bool]) -> None:
        """Remove what interrupted rebuilds have left behind, as far as this role may."""
        for (name,) in self._catalogue("rebuild_leftovers"):
            self._run_alone(f"DROP INDEX CONCURRENTLY IF EXISTS {name}", go_on)

    def rebuild_index(self, name: str, go_on: Callable[[], bool]) -> bool:
        """Rebuild it, blocking no job, and return whether it did. Gives up unless ``go_on()``."""
        for index in self._indexes(larger_than=0):
            if index.name == name and index.rebuildable:
                statement = _BRIEFLY.format(index.reindex) if index.upserted else index.reindex
                return self._run_alone(statement, go_on)
        return False

    def truncate_tables(self, go_on: Callable[[], bool]) -> None:
        """Cut the empty end off the tables that a backlog or an old snapshot has left hollow.

        That takes a lock, which vacuum gives up within about 20 ms of another session's asking.
        """
        for name, _, _ in self._hollow_tables():
            self._run_alone(f"VACUUM (TRUNCATE, SKIP_LOCKED) {name}", go_on)

    def _hollow_tables(self) -> list[Row]:
        return self._catalogue("hollow_tables", least=LEAST_BLOAT, factor=BLOAT_FACTOR)

    def _has_standby(self) -> bool:
        """If the server does not tell, there may be one."""
        return all(found for (found,) in self._if_allowed("has_standby"))

    def _may_run(self, statement: str) -> bool:
        """It asks first, since a refusal would abort a caller's transaction."""
        views = _SYSTEM_VIEW.findall(self._driver.statements[statement])
        return bool(self._store.column(Mode.REPORT, "sees_sessions", views=views)[0])

    def _if_allowed(self, statement: str, **params: object) -> list[Row]:
        return (
            self._store.once(Mode.REPORT, statement, **params) if self._may_run(statement) else []
        )

    def _indexes(self, larger_than: int) -> list[_Index]:
        return [_Index(*row) for row in self._catalogue("index_sizes", least=larger_than)]

    def _catalogue(self, statement: str, **params: object) -> list[Row]:
        schema = self._driver.statements.schema
        return self._store.once(Mode.REPORT, statement, schema=schema, tables=TABLES, **params)

    def _run_alone(self, statement: str, go_on: Callable[[], bool]) -> bool:
        """Run it outside any transaction, unless there is a standby. Returns whether it finished.

        Behind a pooler no timeout can be set for such a statement, so it is cancelled from here.
        """
        if self._has_standby():
            return False
        deadline = time.monotonic() + REBUILD_TIMEOUT
        rows = self._driver.run_alone(statement, lambda: go_on() and time.monotonic() < deadline)
        return rows is not None


def _clear_samples(table: str, column: str, indexes: dict[str, str]) -> Iterator[str]:
    """Setting a column's type drops its statistics. That is instant while it has no index."""
    yield from (f"DROP INDEX CONCURRENTLY {name}" for name in indexes)
    yield f"ALTER TABLE {table} ALTER {column} TYPE text"
    for name, definition in indexes.items():
        yield definition.replace("CREATE INDEX", "CREATE INDEX CONCURRENTLY", 1)
        if column == "tags":  # an index on an expression has statistics of its own
            yield f"ALTER INDEX {name} ALTER 1 SET STATISTICS 0"
