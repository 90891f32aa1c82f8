"""What the shared operations need of a database."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from enum import Enum, auto
from typing import Any, Self, TypeAlias

from pgqueue.drivers.pool import Closable
from pgqueue.drivers.statements import Statements
from pgqueue.model.options import Spec
from pgqueue.model.states import JobState
from pgqueue.model.work import ClaimedRow, LaneHead, LaneKey, Take, Token

Row: TypeAlias = tuple[Any, ...]

to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def as_text(row: Iterable[Any]) -> Row:
    """For a caller's connection that gives text as bytes."""
    return tuple(value.decode() if isinstance(value, bytes) else value for value in row)


class Mode(Enum):
    READ = auto()
    REPORT = auto()  # reads whose best plan depends on their parameters
    WRITE = auto()  # one statement
    ENQUEUE = auto()  # one plain job
    ATOMIC = auto()  # several statements: all or none

    @property
    def writes(self) -> bool:
        return self in (Mode.WRITE, Mode.ENQUEUE, Mode.ATOMIC)


class Session(ABC):
    """A connection, for one operation. Lists may be given as parameters."""

    statements: Statements

    def run(self, statement: str, /, **params: Any) -> list[Row]:
        return self.execute(self.statements[statement], params)

    def run_rows(
        self, statement: str, rows: Sequence[Mapping[str, Any]], /, **params: Any
    ) -> list[Row]:
        """Run a statement that reads ``:rows``, unless there are none."""
        return self.run(statement, rows=to_json(rows), **params) if rows else []

    def column(self, statement: str, /, **params: Any) -> list[Any]:
        return [row[0] for row in self.run(statement, **params)]

    def announce_rows(self, rows: Iterable[Row]) -> None:
        """Wake workers for rows that begin with state, queue, priority, group, kind and run_at."""
        lanes: dict[Row, int] = {}
        for row in rows:
            if row[0] == JobState.AVAILABLE:
                since: int = row[5]
                lanes[row[1:5]] = min(since, lanes.get(row[1:5], since))
        if lanes:
            self.announce({LaneKey(*key): since for key, since in lanes.items()})

    @abstractmethod
    def execute(self, sql: str, params: dict[str, Any] | None = None) -> list[Row]: ...

    @abstractmethod
    def announce(self, lanes: Mapping[LaneKey, int] | None = None) -> None:
        """On commit, tell workers from when these lanes have jobs, or else to look everywhere."""

    @abstractmethod
    def lock_migrations(self) -> None: ...

    @abstractmethod
    def reserve_ids(self, count: int) -> list[int]: ...

    def insert_plain_job(self, spec: Spec, args: str) -> int:
        return self.insert_jobs([spec], [args], None)[0]

    @abstractmethod
    def insert_jobs(
        self,
        specs: Sequence[Spec],
        args: Sequence[str],
        workflow: int | None,
        ids: Sequence[int] = (),
        keys: Sequence[str | None] = (),
    ) -> Sequence[int]:
        """Insert and announce jobs, with reserved ids and unique keys if given; return the ids."""

    @abstractmethod
    def lanes(
        self, queues: Collection[str] | None, resume: Mapping[str, LaneKey], limit: int
    ) -> list[LaneHead]: ...

    @abstractmethod
    def claim(
        self, token: Token, rules_version: int, takes: Sequence[Take], max_bytes: int
    ) -> list[ClaimedRow]: ...

    @abstractmethod
    def peek(self, takes: Sequence[Take]) -> list[tuple[int, int, int]]: ...

    @abstractmethod
    def complete(
        self,
        worker: int,
        claims: Mapping[int, Sequence[int]],
        outputs: Mapping[int, str],
        keep: bool,
    ) -> tuple[Collection[int], bool]: ...


class Database(ABC):
    """The source of sessions."""

    statements: Statements
    #: The condition that a job has all of the JSON array ``:tags``.
    has_tags: str
    #: The caller's connection, if this is a view from ``on``.
    _conn: object = None
    _pool: Closable
    _timeout: float

    def on(self, conn: object) -> Self:
        view = object.__new__(type(self))  # far faster than copy.copy
        view.__dict__ = {**self.__dict__, "_conn": conn}
        return view

    def separate(self, timeout: float) -> Self:
        twin = self.on(None)
        twin._pool, twin._timeout = self._new_pool(timeout), timeout
        return twin

    def close(self) -> None:
        self._pool.close()

    def session(self, mode: Mode) -> AbstractContextManager[Session]:
        return self._own_session(mode) if self._conn is None else self._callers_session(mode)

    @abstractmethod
    def _new_pool(self, timeout: float) -> Closable: ...

    @abstractmethod
    def _own_session(self, mode: Mode) -> AbstractContextManager[Session]: ...

    @abstractmethod
    def _callers_session(self, mode: Mode) -> AbstractContextManager[Session]: ...

    def _once(self, mode: Mode, statement: str, /, **params: Any) -> list[Row]:
        with self.session(mode) as session:
            return session.run(statement, **params)
