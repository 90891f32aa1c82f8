"""Finding and counting the jobs that match filters.

No index serves the filters on a job's content or on when it was enqueued, since an index on JSON
would slow every enqueue. For those, a scan walks down the ids in windows, each one short statement,
in which the database only rules out the jobs that cannot match. ``Content`` judges the others, so
the answers are the same on every database.
"""

import time
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

from pgqueue.codec.keys import SEALED, Keyring
from pgqueue.drivers.session import Mode, Row
from pgqueue.model.batches import batches_by_bytes
from pgqueue.model.checks import MAX_ID
from pgqueue.model.filters import Content, Selection, Texts, clues
from pgqueue.store import Store
from pgqueue.store.encryption.columns import ARGS, ERRORS
from pgqueue.store.reading import indexed

#: Ids in a window: at first, so that recent matches come at once, and at most, to bound memory.
FIRST_WINDOW, LARGEST_WINDOW = 1_000, 50_000
#: The fewest ids in a window, which a slow network would otherwise shrink to nothing.
SMALLEST_WINDOW = 100
#: Seconds that a window should take, and so about how long an interruption waits.
WINDOW_TIME = 0.1
#: The most jobs, and about the most bytes, whose content is read at once.
READ_JOBS, READ_BYTES = 250, 8 * 2**20
#: Microseconds by which a job may be older than one with a lower id, as when a clock is corrected.
DISORDER = 3_600_000_000

_SIZE = "@bytes(args) + coalesce(@bytes(meta), 0) + coalesce(@bytes(errors), 0)"


class Stretch(NamedTuple):
    """One step of a scan."""

    #: The matches, highest first.
    ids: list[int]
    #: It has now looked at every job from this id up.
    down_to: int
    #: About when the job with that id was enqueued.
    back_to: int


class _Candidate(NamedTuple):
    id: int
    created_at: int
    size: int


def find(store: Store, selection: Selection, before_id: int | None, limit: int) -> list[int]:
    """The ids of matching jobs, highest first."""
    if selection == selection.indexed:
        return indexed.find(store, selection, before_id, limit)
    return list(islice(_scanned(store, selection, before_id), limit))


def count(store: Store, selection: Selection) -> int:
    if selection == selection.indexed:
        return indexed.count(store, selection)
    return sum(1 for _ in _scanned(store, selection, None))


def _scanned(store: Store, selection: Selection, before_id: int | None) -> Iterator[int]:
    """The ids of the matches, highest first."""
    return (id for stretch in scan(store, selection, before_id) for id in stretch.ids)


def scan(store: Store, selection: Selection, before_id: int | None) -> Iterator[Stretch]:
    """Walk down the ids. Between two steps it holds no transaction, and no connection."""
    before = _start(store, selection, MAX_ID if before_id is None else before_id)
    windows, newest = _Windows(store, selection), _newest_below(store, before)
    while newest:
        before, candidates = windows.read(newest[0])
        for part in _parts(candidates):
            yield Stretch(_judge(store, selection.content, part), part[-1].id, part[-1].created_at)
        newest = _newest_below(store, before)
        if not newest or (selection.since is not None and newest[1] < selection.since - DISORDER):
            return
        yield Stretch([], before, newest[1])


def find_among(store: Store, selection: Selection, ids: Sequence[int]) -> list[int]:
    """Those of these jobs that match, highest first."""
    ids = indexed.find_among(store, selection, ids)
    parts = _parts(_candidates(store, selection, "id @in(:ids)", ids=ids))
    return [id for part in parts for id in _judge(store, selection.content, part)]


def _newest_below(store: Store, before: int) -> Row | None:
    """The id of the next job down, and when it was enqueued."""
    return max(store.once(Mode.READ, "newest_below", before=before), default=None)


def _start(store: Store, selection: Selection, before: int) -> int:
    """Pass over the ids that are far too new for ``until``, by bisection."""
    if selection.until is None or not (newest := _newest_below(store, before)):
        return before
    low, high = 0, int(newest[0]) + 1
    while high - low > LARGEST_WINDOW:
        job = _newest_below(store, middle := (low + high) // 2)
        if job and job[1] > selection.until + DISORDER:
            high = job[0]
        else:
            low = middle
    return high


class _Windows:
    """Reads the ids of a scan a window at a time: a range, or the matches of its other filters."""

    def __init__(self, store: Store, selection: Selection) -> None:
        self._store, self._selection = store, selection
        self._size = self._page = FIRST_WINDOW
        self._listed: list[int] = []
        self._all_listed = False

    def read(self, top: int) -> tuple[int, list[_Candidate]]:
        """The lowest id of the window that begins at ``top``, and its jobs that may match."""
        if self._selection.indexed == Selection():
            low = max(top + 1 - self._size, 0)
            return low, self._timed("id >= :low AND id <= :top", low=low, top=top)
        if not self._listed:
            # A page may cost much the same whatever its size, so pages only grow.
            self._listed = indexed.find(self._store, self._selection.indexed, top + 1, self._page)
            self._all_listed = len(self._listed) < self._page
            self._page = min(8 * self._page, LARGEST_WINDOW)
        ids, self._listed = self._listed[: self._size], self._listed[self._size :]
        low = 0 if self._all_listed and not self._listed else ids[-1]
        return low, self._timed("id @in(:ids)", ids=ids)

    def _timed(self, window: str, **bounds: Any) -> list[_Candidate]:
        began = time.monotonic()
        candidates = _candidates(self._store, self._selection, window, **bounds)
        if (took := time.monotonic() - began) < WINDOW_TIME / 2:
            self._size = min(2 * self._size, LARGEST_WINDOW)
        elif took > 2 * WINDOW_TIME:
            self._size = max(self._size // 2, SMALLEST_WINDOW)
        return candidates


def _candidates(store: Store, selection: Selection, window: str, **bounds: Any) -> list[_Candidate]:
    conditions, params = _prefilter(selection)
    conditions.insert(0, window)
    # One snapshot, so that a job which is just moving between the tables is seen in one.
    sql = " UNION ALL ".join(
        f"SELECT id, created_at, {_SIZE} FROM pgqueue.{table} WHERE {' AND '.join(conditions)}"
        for table in ("job", "history")
    )
    with store.session(Mode.REPORT) as session:
        rows = session.execute(store.driver.statements.compile(sql), params | bounds)
    return sorted(map(_Candidate._make, rows), reverse=True)


def _prefilter(selection: Selection) -> tuple[list[str], dict[str, Any]]:
    """Conditions that every match meets."""
    conditions: list[str] = []
    params: dict[str, Any] = {}
    if selection.since is not None:
        conditions.append("created_at >= :since")
        params["since"] = selection.since
    if selection.until is not None:
        conditions.append("created_at < :until")
        params["until"] = selection.until
    columns = (["args"], ["meta"], ["args", "meta", "tags", "errors"])
    for name, wanted, places in zip(Content._fields, selection.content, columns, strict=True):
        # A parameter's name has no digits.
        patterns = {f"{name}_{'abc'[n]}": f"%{clue}%" for n, clue in enumerate(clues(wanted))}
        if patterns:
            params |= patterns | {"escaped": "%\\u%", "sealed": f"%{SEALED}%"}
            conditions.append(f"({' OR '.join(_may_hold(place, [*patterns]) for place in places)})")
    return conditions, params


def _may_hold(column: str, patterns: Sequence[str]) -> str:
    """A condition that the column has every clue, or is escaped or encrypted, which hides them."""
    has_clues = " AND ".join(f"@lower({column}) LIKE :{pattern}" for pattern in patterns)
    hides = f"{column} LIKE :escaped ESCAPE '!' OR {column} LIKE :sealed OR @not_ascii({column})"
    return f"{has_clues} OR {hides}"


def _parts(candidates: list[_Candidate]) -> Iterator[list[_Candidate]]:
    return batches_by_bytes(candidates, attrgetter("size"), READ_BYTES, READ_JOBS)


def _judge(store: Store, content: Content, candidates: list[_Candidate]) -> list[int]:
    ids = [candidate.id for candidate in candidates]
    if content == Content():
        return ids
    jobs = {row[0]: row for row in store.once(Mode.READ, "contents", ids=ids)}
    return [id for id in ids if id in jobs and _matches(store.keys, content, jobs[id])]


def _matches(keys: Keyring, content: Content, row: Row) -> bool:
    """It opens only what the filters look at, since a value that it cannot open is an error."""
    id, kind, job = row[0], row[1], Texts(*row[2:])
    if content.args is not None or content.search is not None:
        job = job._replace(args=ARGS.open(keys, job.args, kind=kind))
    if content.search is not None:
        job = job._replace(errors=ERRORS.open(keys, job.errors, id=id))
    return content.matches(job)
