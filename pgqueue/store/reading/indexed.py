"""Finding and counting jobs by the filters that an index serves, and by their error.

A common match is among the newest jobs, and a rare one is in a small part of some index. The
database's planner cannot tell which a filter is. So a search first reads a window of the newest
ids, and uses an index only if that does not fill its page.

A cell is the jobs of one state, queue and kind, which the history's index keeps in id order.
"""

import heapq
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, Self

import attrs

from pgqueue.drivers.session import Mode, Row, Session, to_json
from pgqueue.model.checks import MAX_ID, MAX_INT
from pgqueue.model.filters import Selection
from pgqueue.model.states import FAILED, FINAL, LIVE, WAITING, JobState
from pgqueue.model.text import WILDCARD, shape_of
from pgqueue.model.work import Cell
from pgqueue.store import Store
from pgqueue.store.encryption import requirement
from pgqueue.store.encryption.columns import HEADLINE
from pgqueue.store.reading.counts import queues_and_kinds, read_totals

#: How many errors are read at once in search of a shape: a megabyte at most.
ERROR_PAGE = 2_000

#: How many of the newest ids are looked through for each match that is wanted.
WINDOW = 30
#: The same for a tag. It is larger, since a tag's index must read and sort every match.
TAGS_WINDOW = 300
#: The most ids in a window, however large the page is.
MAX_WINDOW = 100_000
#: Up to this many jobs, it costs little to read them all.
FEW_JOBS = 2_000
#: Cells that hold over one job in this many are too common to narrow a search by their index.
COMMON = 10
#: Each queue and kind takes a statement to read, which costs as much as sorting so many rows.
ROWS_PER_READ = 300
#: Up to this many of those statements are quick anyway. A default page needs no more.
FEW_READS = 100

LIVE_TABLE, HISTORY = "pgqueue.job", "pgqueue.history"


class Where(NamedTuple):
    table: str
    condition: str
    params: dict[str, Any]

    def also(self, condition: str, **params: Any) -> Self:
        both = f"{self.condition} AND {condition}"
        return self._replace(condition=both, params=self.params | params)

    def among(self, columns: Sequence[str], rows: Sequence[Row]) -> Self:
        """Each column has one of the values that it has in these rows, which an index can seek."""
        values = {f"any_{name}": list({row[n] for row in rows}) for n, name in enumerate(columns)}
        return self.also(" AND ".join(f"{name} @in(:any_{name})" for name in columns), **values)


def find(store: Store, selection: Selection, before_id: int | None, limit: int) -> list[int]:
    """The ids of matching jobs, highest first."""
    if needs_error_scan(store, selection.error):
        return list(islice(of_shape(store, selection, before_id), limit))
    page = {"before": MAX_ID if before_id is None else before_id, "limit": limit}
    ids: list[int] = []
    with store.session(Mode.REPORT) as session:
        # The live table first, so that a job which is just ending is seen at least once.
        for table, search in (LIVE_TABLE, _in_live_table), (HISTORY, _in_history):
            if where := _where(selection, table, by_state=False):
                where.params.update(page)
                found = _in_window(session, selection, where)
                ids += search(session, selection, where) if found is None else found
    return sorted(set(ids), reverse=True)[:limit]


def find_among(store: Store, selection: Selection, ids: Sequence[int]) -> list[int]:
    """Those of these jobs that match, in no order."""
    shape = selection.error if needs_error_scan(store, selection.error) else None
    exact = selection if shape is None else attrs.evolve(selection, error=None)
    page = {"ids": ids, "before": MAX_ID, "limit": len(ids)}
    found: set[int] = set()
    with store.session(Mode.REPORT) as session:
        for table in (LIVE_TABLE, HISTORY):
            if where := _where(exact, table, by_state=False):
                found.update(_newest(session, where.also("id @in(:ids)", **page)))
    if shape is not None:
        found = set(with_shape(store, shape, list(found)))
    return list(found)


def needs_error_scan(store: Store, error: str | None) -> bool:
    """Whether Python must match this error, as it has a wildcard or errors may be encrypted."""
    return error is not None and bool(
        WILDCARD in error or store.keys or requirement.encryption_facts(store)
    )


def of_shape(store: Store, selection: Selection, before_id: int | None) -> Iterator[int]:
    """The ids of the matches, highest first, by reading the errors of all the other matches."""
    failed = tuple(s for s in selection.states if s in FAILED)
    others = attrs.evolve(selection, states=failed, error=None)
    while ids := find(store, others, before_id, ERROR_PAGE):
        yield from with_shape(store, selection.error, ids)
        before_id = ids[-1]


def with_shape(store: Store, shape: str | None, ids: list[int]) -> Iterator[int]:
    """Those of these jobs whose error has this shape, highest first."""
    for id, stored in store.once(Mode.READ, "headlines", ids=ids)[::-1]:
        error = HEADLINE.open(store.keys, stored, id=id)
        if error is not None and shape in (error, shape_of(error)):
            yield id


def count(store: Store, selection: Selection) -> int:
    if needs_error_scan(store, selection.error):
        return sum(1 for _ in of_shape(store, selection, None))
    counts = ["0"]
    params: dict[str, Any] = {}
    for table in (LIVE_TABLE, HISTORY):
        if where := _where(selection, table, by_state=not _has_own_index(selection)):
            counts.append(f"(SELECT count(*) FROM {table} WHERE {where.condition})")
            params |= where.params
    # One statement, so that a job which is just moving between the tables counts once.
    with store.session(Mode.REPORT) as session:
        return int(_run(session, f"SELECT {' + '.join(counts)}", **params)[0][0])


def next_due(
    store: Store, selection: Selection, within: int, *, unreadable: bool = True
) -> int | None:
    """How long until a job of these queues and kinds is due, or its wait for a signal ends.

    ``unreadable`` says whether the jobs that were put back for another worker count.
    """
    which = {"within": within, **queues_and_kinds(selection)}
    with store.session(Mode.READ) as session:
        times = session.column("next_due", **which, unreadable=unreadable)
        times += session.column("next_timeout", **which)
    return min(times, default=None)


def _in_window(session: Session, selection: Selection, where: Where) -> list[int] | None:
    """The page, if the newest ids fill it or are all that there is. Otherwise ``None``."""
    if selection.tags and not session.statements.dialect.indexes_json:
        # Our own index of tags is in the order of the ids, so it serves a common one too.
        return None
    highest = f"SELECT max(id) FROM {where.table} WHERE id < :before"
    [(top,)] = _run(session, highest, before=where.params["before"])
    if top is None:
        return []
    limit = where.params["limit"]
    start = top + 1 - min((TAGS_WINDOW if selection.tags else WINDOW) * limit, MAX_WINDOW)
    ids = _newest(session, where.also("id >= :start", start=start))
    whole = len(ids) == limit or _run(session, highest, before=start) == [(None,)]
    return ids if whole else None


def _in_live_table(session: Session, selection: Selection, where: Where) -> list[int]:
    if _has_own_index(selection):
        return _by_own_index(session, selection, where)
    ids = []
    for state in set(selection.states).intersection(WAITING):
        # With every queue named, the index of lanes can seek a kind.
        if queues := selection.queues or session.column("queues", state=state, limit=MAX_INT):
            in_state = where.also("state <> 'running' AND state = :state", state=state)
            ids += _sorted(session, in_state.among(["queue"], [(q,) for q in queues]))
    if JobState.RUNNING in selection.states:  # they are few, and in an index of their own
        ids += _sorted(session, where.also("state = 'running'"))
    return ids


def _in_history(session: Session, selection: Selection, where: Where) -> list[int]:
    states = _states(selection, HISTORY)
    cells = [cell for cell in read_totals(session, selection) if cell.state in states]

    def jobs_in(states: Sequence[JobState]) -> int:
        """Of every queue and kind."""
        return sum(cell.jobs for cell in read_totals(session, Selection()) if cell.state in states)

    if not cells or not _has_own_index(selection):
        before, limit = where.params["before"], where.params["limit"]
        reads = min(len(cells), limit) if selection.error is None else len(cells)
        if reads > FEW_READS and jobs_in(states) <= reads * ROWS_PER_READ:
            by_state = where.also("state @in(:final) AND queue IS NOT NULL")
            return _sorted(session, by_state)
        return _merge_cells(session, cells, selection.error, before, limit)
    jobs = sum(cell.jobs for cell in cells)
    can_intersect = session.statements.dialect.indexes_json
    if jobs <= FEW_JOBS or (can_intersect and jobs * COMMON < jobs_in(FINAL)):
        return _sorted(session, where.among(("state", "queue", "kind"), cells))
    return _by_own_index(session, selection, where)


def _by_own_index(session: Session, selection: Selection, where: Where) -> list[int]:
    if selection.sequence or selection.workflow is not None or selection.parent is not None:
        return _sorted(session, where)
    if selection.group:  # its index is in the order of the ids
        return _newest(session, where)
    return _by_tags(session, where, selection.tags)


def _by_tags(session: Session, where: Where, tags: Sequence[str]) -> list[int]:
    if session.statements.dialect.indexes_json:
        return _sorted(session, where)
    many = f"SELECT 1 FROM {where.table} WHERE tags IS NOT NULL LIMIT 1 OFFSET {FEW_JOBS}"
    if not _run(session, many):
        return _newest(session, where)
    [last] = session.column("tags_indexed_to")
    [tag] = session.column("rarest_tag", tags=tags, enough=FEW_JOBS)
    indexed = where._replace(table=f"pgqueue.tag CROSS JOIN {where.table} USING (id)")
    in_range = f"id >= (SELECT min(id) FROM {where.table})"
    return [
        *_newest(session, where.also("id > :last", last=last)),
        *_newest(session, indexed.also(f"tag = :tag AND {in_range}", tag=tag)),
    ]


def _newest(session: Session, where: Where, id: str = "id") -> list[int]:
    """A page, by walking down the ids."""
    sql = f"SELECT id FROM {where.table} WHERE {where.condition} AND {id} < :before"
    sql += f" ORDER BY {id} DESC LIMIT :limit"
    return [id for (id,) in _run(session, sql, **where.params)]


def _run(session: Session, sql: str, /, **params: Any) -> list[Row]:
    return session.execute(session.statements.compile(sql), params)


def _sorted(session: Session, where: Where) -> list[int]:
    """A page, by sorting all the matches that some other index gives."""
    return _newest(session, where, id="id + 0")


def _where(selection: Selection, table: str, by_state: bool) -> Where | None:
    """The filters as SQL, or ``None`` if nothing in the table can match.

    With ``by_state``, the condition is written so that the index of states can be used.
    """
    if not (states := _states(selection, table)):
        return None
    name = "live" if table == LIVE_TABLE else "final"
    if not by_state:
        in_states = f"state || '' @in(:{name})"
    elif table == HISTORY:  # its index is offered only to statements that name the queue
        in_states = "state @in(:final) AND queue IS NOT NULL"
    elif JobState.RUNNING in states:  # running jobs have an index of their own
        in_states = "(state = 'running' OR state <> 'running' AND state @in(:live))"
    else:
        in_states = "state @in(:live)"
    conditions = {
        name: (in_states, states),
        "queues": ("queue @in(:queues)", selection.queues),
        "kinds": ("kind @in(:kinds)", selection.kinds),
        "tags": ("@has_tags(:tags)", to_json(selection.tags) if selection.tags else None),
        "group": ("grp <> '' AND grp = :group", selection.group),
        "sequence": ("sequence = :sequence", selection.sequence),
        "workflow": ("workflow_id = :workflow", selection.workflow),
        "parent": ("parent_id = :parent", selection.parent),
        "error": ("error = :error", selection.error),
    }
    given = {name: pair for name, pair in conditions.items() if pair[1] is not None}
    condition = " AND ".join(sql for sql, _ in given.values())
    return Where(table, condition, {name: value for name, (_, value) in given.items()})


def _states(selection: Selection, table: str) -> list[JobState]:
    """Those of the selected states that a match in this table can have."""
    possible = LIVE if table == LIVE_TABLE else FINAL
    if selection.error is not None:
        possible = () if table == LIVE_TABLE else FAILED
    return [state for state in selection.states if state in possible]


def _merge_cells(
    session: Session, cells: list[Cell], error: str | None, before: int, limit: int
) -> list[int]:
    """Merge the cells' ids, highest first, reading each cell only as far as the page needs."""
    statement = "cell_ids" if error is None else "cell_ids_with_error"
    if error is None and len(cells) > limit:  # no more than that can have a job on the page
        rows = [{"place": place, **cell._asdict()} for place, cell in enumerate(cells)]
        newest = session.run_rows("newest_cells", rows, before_id=before, limit=limit)
        cells = [cells[place] for (place,) in newest]

    def ids_of(cell: Cell, before: int) -> Iterator[int]:
        where = {"state": cell.state, "queue": cell.queue, "kind": cell.kind, "error": error}
        size = min(limit, 2 * limit // len(cells) + 1)
        while True:
            ids = session.column(statement, **where, before_id=before, limit=size)
            yield from ids
            if len(ids) < size:
                return
            before, size = ids[-1], 2 * size

    return list(islice(heapq.merge(*(ids_of(c, before) for c in cells), reverse=True), limit))


def _has_own_index(selection: Selection) -> bool:
    rare = selection.tags or selection.group or selection.sequence
    return bool(rare) or selection.workflow is not None or selection.parent is not None
