"""Finding and counting the jobs that match filters."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, Self

from pgqueue.drivers.sql.counting import read_totals
from pgqueue.drivers.sql.session import Database, Mode, Row, Session, to_json
from pgqueue.model.checks import MAX_ID, to_datetime
from pgqueue.model.filters import Selection
from pgqueue.model.records import DeadLetters
from pgqueue.model.states import FINAL, LIVE, WAITING, JobState
from pgqueue.model.work import Cell

MAX_LANES = 2_000
#: How many of the newest ids are looked through for each match that is wanted.
WINDOW = 30
TAGS_WINDOW = 300
MAX_WINDOW = 100_000
#: So few jobs that it costs little to read them all.
FEW_JOBS = 2_000
#: A part of the history that is not worth an index holds at least one job in this many.
COMMON = 10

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
        return self.also(" AND ".join(f"{name} = ANY(:any_{name})" for name in columns), **values)


class Finding(Database):
    """A common match is among the newest jobs, and a rare one is in a small part of some index.

    The planner cannot tell which it has, so each search tries the first and then the second.
    """

    #: Whether the database can use two indexes of a table at once.
    intersects_indexes = True

    def find(self, selection: Selection, before_id: int | None, limit: int) -> list[int]:
        page = {"before": MAX_ID if before_id is None else before_id, "limit": limit}
        ids: list[int] = []
        with self.session(Mode.REPORT) as session:
            # The live table first, so that a job which is just ending is seen at least once.
            for table, search in (LIVE_TABLE, self._in_live_table), (HISTORY, self._in_history):
                if where := self._where(selection, table, by_state=False):
                    where.params.update(page)
                    found = self._in_window(session, selection, where)
                    ids += search(session, selection, where) if found is None else found
        return sorted(set(ids), reverse=True)[:limit]

    def count(self, selection: Selection) -> int:
        counts = ["0"]
        params: dict[str, Any] = {}
        for table in (LIVE_TABLE, HISTORY):
            if where := self._where(selection, table, by_state=not _has_own_index(selection)):
                counts.append(f"(SELECT count(*) FROM {table} WHERE {where.condition})")
                params |= where.params
        # One statement, so that a job which is just moving between the tables counts once.
        with self.session(Mode.REPORT) as session:
            sql = self.statements.compile(f"SELECT {' + '.join(counts)}")
            return int(session.execute(sql, params)[0][0])

    def next_due(self, selection: Selection, within: int) -> int | None:
        rows = self._once(
            Mode.READ,
            "next_due",
            within=within,
            any_queue=selection.queues is None,
            queues=selection.queues or (),
            any_kind=selection.kinds is None,
            kinds=selection.kinds or (),
        )
        return rows[0][0] if rows else None

    def dead_letters(self, sample: int) -> list[DeadLetters]:
        groups: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)
        with self.session(Mode.READ) as session:
            for state, queue, kind, *_ in read_totals(session):
                if state == JobState.DEAD:
                    newest = {"queue": queue, "kind": kind, "before_id": MAX_ID, "limit": sample}
                    for error, ended_at, id in session.run("dead_letters", **newest):
                        groups[kind, error].append((ended_at, id))
        letters = [
            DeadLetters(
                kind=kind,
                error=error,
                count=len(ends),
                latest_id=(latest := max(ends))[1],
                latest_at=to_datetime(latest[0]),
            )
            for (kind, error), ends in groups.items()
        ]
        return sorted(letters, key=lambda group: (-group.count, group.kind, group.error))

    def _in_window(self, session: Session, selection: Selection, where: Where) -> list[int] | None:
        """The page, if the newest ids fill it or there are no others."""
        highest = self.statements.compile(f"SELECT max(id) FROM {where.table} WHERE id < :before")
        [(top,)] = session.execute(highest, {"before": where.params["before"]})
        if top is None:
            return []
        limit = where.params["limit"]
        start = top + 1 - min((TAGS_WINDOW if selection.tags else WINDOW) * limit, MAX_WINDOW)
        ids = self._newest(session, where.also("id >= :start", start=start))
        whole = len(ids) == limit or session.execute(highest, {"before": start}) == [(None,)]
        return ids if whole else None

    def _in_live_table(self, session: Session, selection: Selection, where: Where) -> list[int]:
        if _has_own_index(selection):
            return self._by_own_index(session, selection, where)
        lanes: list[Row] = []
        for state in set(selection.states).intersection(WAITING):
            for queue in selection.queues or session.column("queues", state=state):
                heads = session.run("lane_heads", state=state, queue=queue, limit=MAX_LANES)
                lanes += [(state, queue, *head) for head in heads]
                if len(lanes) >= MAX_LANES:
                    return self._newest(session, where)
        ids = []
        if lanes := [lane for lane in lanes if selection.admits(lane[1], lane[4])]:
            in_lanes = where.among(("state", "queue", "priority", "grp", "kind"), lanes)
            ids += self._sorted(session, in_lanes)
        if JobState.RUNNING in selection.states:  # they are few, and in an index of their own
            ids += self._sorted(session, where.also("state = 'running'"))
        return ids

    def _in_history(self, session: Session, selection: Selection, where: Where) -> list[int]:
        totals, states = read_totals(session), _states(selection, HISTORY)
        cells = [c for c in totals if c.state in states and selection.admits(c.queue, c.kind)]
        if not cells or not _has_own_index(selection):
            before, limit = where.params["before"], where.params["limit"]
            return _merge_cells(session, cells, selection.error, before, limit)
        jobs = sum(cell.jobs for cell in cells)
        rare = jobs * COMMON < sum(cell.jobs for cell in totals)
        if jobs <= FEW_JOBS or (rare and self.intersects_indexes):
            return self._sorted(session, where.among(("state", "queue", "kind"), cells))
        return self._by_own_index(session, selection, where)

    def _by_own_index(self, session: Session, selection: Selection, where: Where) -> list[int]:
        if selection.sequence or selection.workflow is not None:
            return self._sorted(session, where)
        if selection.group:  # its index is in the order of the ids
            return self._newest(session, where)
        return self._by_tags(session, where, selection.tags)

    def _by_tags(self, session: Session, where: Where, tags: Sequence[str]) -> list[int]:
        return self._sorted(session, where)

    def _newest(self, session: Session, where: Where, id: str = "id") -> list[int]:
        """A page, by walking down the ids."""
        sql = f"SELECT id FROM {where.table} WHERE {where.condition} AND {id} < :before"
        sql += f" ORDER BY {id} DESC LIMIT :limit"
        return [row[0] for row in session.execute(self.statements.compile(sql), {**where.params})]

    def _sorted(self, session: Session, where: Where) -> list[int]:
        """A page, by sorting all the matches that some other index gives."""
        return self._newest(session, where, id="id + 0")

    def _where(self, selection: Selection, table: str, by_state: bool) -> Where | None:
        """``None`` if nothing in the table can match. ``by_state`` offers the state's index."""
        if not (states := _states(selection, table)):
            return None
        name = "live" if table == LIVE_TABLE else "final"
        if not by_state:
            in_states = f"state || '' = ANY(:{name})"
        elif table == HISTORY:  # its index is offered only to statements that name the queue
            in_states = "state = ANY(:final) AND queue IS NOT NULL"
        elif JobState.RUNNING in states:  # running jobs have an index of their own
            in_states = "(state = 'running' OR state <> 'running' AND state = ANY(:live))"
        else:
            in_states = "state = ANY(:live)"
        conditions = {
            name: (in_states, states),
            "queues": ("queue = ANY(:queues)", selection.queues),
            "kinds": ("kind = ANY(:kinds)", selection.kinds),
            "tags": (self.has_tags, to_json(selection.tags) if selection.tags else None),
            "group": ("grp <> '' AND grp = :group", selection.group),
            "sequence": ("sequence = :sequence", selection.sequence),
            "workflow": ("workflow_id = :workflow", selection.workflow),
            "error": ("error = :error", selection.error),
        }
        given = {name: pair for name, pair in conditions.items() if pair[1] is not None}
        condition = " AND ".join(sql for sql, _ in given.values())
        return Where(table, condition, {name: value for name, (_, value) in given.items()})


def _states(selection: Selection, table: str) -> list[JobState]:
    """Those of the selected states that a match in this table can have."""
    possible = LIVE if table == LIVE_TABLE else FINAL
    if selection.error is not None:
        possible = () if table == LIVE_TABLE else (JobState.CANCELLED, JobState.DEAD)
    return [state for state in selection.states if state in possible]


def _merge_cells(
    session: Session, cells: list[Cell], error: str | None, before: int, limit: int
) -> list[int]:
    """Each state, queue and kind has its own run of ids, read only as far as it is needed."""
    statement = "cell_ids" if error is None else "cell_ids_with_error"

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
    return bool(rare) or selection.workflow is not None
