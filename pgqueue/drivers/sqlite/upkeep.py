"""Checks and repairs of the storage itself."""

import sqlite3
from collections.abc import Callable

from pgqueue.drivers.session import Database, Mode
from pgqueue.drivers.sqlite.errors import is_busy
from pgqueue.drivers.sqlite.file import KEPT_LOG, File
from pgqueue.model.storage import Bloat, OldSnapshot

LEAST_BLOAT = 64 * 2**20
BLOAT_FACTOR = 4
# SQLite tries to empty its log at every 1,000 pages.
PINNED_PAGES = 10_000


class Upkeep(Database):
    """The part of the driver that looks after its file. Its indexes never need rebuilding."""

    _file: File

    def old_snapshots(self, older_than: int) -> list[OldSnapshot]:
        # SQLite tells neither who reads nor since when. Only a checkpoint tells how much of the log
        # is held back, and none can run in a transaction. It is a last resort, too: before SQLite
        # 3.51.3, a checkpoint beside a commit could, very rarely, corrupt the file.
        if self._file.log_size() <= KEPT_LOG:
            return []
        # The connection first and then the turn, as every writer takes them.
        with self.session(Mode.READ) as session, self._file.turn_to_write(self._timeout):
            try:
                [(_, logged, copied)] = session.run("checkpoint")
            except sqlite3.OperationalError as error:
                if is_busy(error):
                    return []
                raise
        if logged - copied < PINNED_PAGES:
            return []
        holder = f"a reader, which keeps {logged - copied:,} pages in the write-ahead log"
        return [OldSnapshot(holder, "End its transaction. `fuser` lists who has the file open.")]

    def bloat(self) -> list[Bloat]:
        [(size, needed)] = self._once(Mode.READ, "file_size")
        if size < max(LEAST_BLOAT, BLOAT_FACTOR * needed):
            return []
        remedy = "New jobs reuse the room. To give it back, stop the workers and run VACUUM;"
        return [Bloat("the database file", size, needed, remedy)]

    def hears_notices(self) -> bool:
        return True  # workers watch the file itself

    def drop_leftovers(self, go_on: Callable[[], bool]) -> None:
        pass

    def rebuild_index(self, name: str, go_on: Callable[[], bool]) -> bool:
        return False
