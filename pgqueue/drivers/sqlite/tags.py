"""An index of tags, since SQLite has none for the items of an array.

A trigger would slow every job, tagged or not, so the leader fills it afterwards, in id order. With
one writer, that is the order of the commits. A search reads the jobs above its last id one by one.
"""

from collections.abc import Sequence

from pgqueue.drivers.sql.counting import Counting
from pgqueue.drivers.sql.finding import FEW_JOBS, Finding, Where
from pgqueue.drivers.sql.session import Mode, Session
from pgqueue.model.filters import Selection

BATCH = 2_000


class TagIndex(Counting, Finding):
    intersects_indexes = False
    #: How far the search for the rows of jobs that have gone has come.
    _swept_to = 0

    def tidy(self) -> bool:
        return any([super().tidy(), self._index_new_jobs(), self._sweep()])

    def _index_new_jobs(self) -> bool:
        ids = [id for (id,) in self._once(Mode.READ, "tags_to_index", limit=BATCH)]
        if ids:
            self._once(Mode.WRITE, "index_tags", ids=ids)
        return len(ids) == BATCH

    def _sweep(self) -> bool:
        rows = self._once(Mode.READ, "indexed_jobs", after_id=self._swept_to, limit=BATCH)
        self._swept_to = rows[-1][0] if len(rows) == BATCH else 0
        if gone := [id for id, has_gone in rows if has_gone]:
            self._once(Mode.WRITE, "unindex_tags", ids=gone)
        return len(gone) > BATCH // 2

    def _in_window(self, session: Session, selection: Selection, where: Where) -> list[int] | None:
        # This index is in the order of the ids, so it serves a common tag too.
        return None if selection.tags else super()._in_window(session, selection, where)

    def _by_tags(self, session: Session, where: Where, tags: Sequence[str]) -> list[int]:
        many = f"SELECT 1 FROM {where.table} WHERE tags IS NOT NULL LIMIT 1 OFFSET {FEW_JOBS}"
        if not session.execute(self.statements.compile(many)):
            return self._newest(session, where)
        [last] = session.column("tags_indexed_to")
        [tag] = session.column("rarest_tag", tags=tags, enough=FEW_JOBS)
        indexed = where._replace(table=f"pgqueue.tag CROSS JOIN {where.table} USING (id)")
        in_range = f"id >= (SELECT min(id) FROM {where.table})"
        return [
            *self._newest(session, where.also("id > :last", last=last)),
            *self._newest(session, indexed.also(f"tag = :tag AND {in_range}", tag=tag)),
        ]
