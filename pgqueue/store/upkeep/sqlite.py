"""The upkeep of a SQLite file. Its indexes never need rebuilding."""

import os
from collections.abc import Callable, Iterator, Sequence

from pgqueue.drivers.session import Mode
from pgqueue.store import Store
from pgqueue.store.upkeep.findings import Advice, Bloat, Blocker, OldSnapshot

#: Bytes. A smaller file is not worth an operator's time.
LEAST_BLOAT = 64 * 2**20
#: How many times its contents a file may take: a queue's size swings with its backlog.
BLOAT_FACTOR = 4
#: SQLite tries to empty its log at every 1,000 pages, so at ten times that something holds it.
PINNED_PAGES = 10_000
#: Bytes. A log of that many pages, at the usual 4 kB each, is larger than this.
LARGE_LOG = 32 * 2**20
#: Before this version, a checkpoint beside a commit could, very rarely, corrupt a file in WAL mode.
SAFE_WAL = (3, 51, 3)


class SqliteUpkeep:
    def __init__(self, store: Store) -> None:
        self._store = store

    def blockers(self, older_than: int) -> list[Blocker]:
        """SQLite does not tell who holds its lock, or who waits for it."""
        return []

    def old_snapshots(self, older_than: int, blocked: Sequence[int] = ()) -> list[OldSnapshot]:
        # SQLite tells neither who reads nor since when. Only a checkpoint tells how much of the log
        # is held back, and that is a last resort: see SAFE_WAL.
        [(path, _, _)] = self._store.once(Mode.READ, "file")
        if not os.path.exists(log := f"{path}-wal") or os.path.getsize(log) <= LARGE_LOG:
            return []
        driver = self._store.driver
        rows = driver.run_alone(driver.statements["checkpoint"], lambda: True)
        held = sum(logged - copied for _, logged, copied in rows or ())
        if held < PINNED_PAGES:
            return []
        holder = f"a reader, which keeps {held:,} pages in the write-ahead log"
        return [OldSnapshot(holder, "End its transaction. `fuser` lists who has the file open.")]

    def bloat(self) -> list[Bloat]:
        [(size, needed)] = self._store.once(Mode.READ, "file_size")
        if size < max(LEAST_BLOAT, BLOAT_FACTOR * needed):
            return []
        remedy = "New jobs reuse the room. To give it back, stop the workers and run VACUUM;"
        return [Bloat("the database file", size, needed, remedy)]

    def advice(self) -> Iterator[Advice]:
        [(path, journal, version)] = self._store.once(Mode.READ, "file")
        if path and journal != "wal":
            yield Advice(
                f"The journal mode is {journal}, in which readers and the writer wait for each"
                " other.",
                "If every process sees the file's whole folder, on a local disk, run"
                " PRAGMA journal_mode = WAL; once. Never where the file alone is mounted.",
            )
        elif path and tuple(map(int, version.split("."))) < SAFE_WAL:
            yield Advice(
                f"SQLite {version} can, very rarely, corrupt a file in WAL mode that several"
                " connections write to.",
                "Use SQLite 3.51.3 or later, unless your build has that fix backported.",
            )

    def hears_notices(self) -> bool:
        return True  # workers watch the file itself

    def drop_leftovers(self, go_on: Callable[[], bool]) -> None:
        """There are no rebuilds to leave any."""

    def truncate_tables(self, go_on: Callable[[], bool]) -> None:
        """Free pages belong to the file, and any table may use them again."""

    def rebuild_index(self, name: str, go_on: Callable[[], bool]) -> bool:
        return False
