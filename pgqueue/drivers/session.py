"""What a driver lends for one operation: statements by name, and the hot paths."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from itertools import repeat
from typing import Any, TypeAlias

from pgqueue.codec.keys import NO_KEYS, Keyring
from pgqueue.drivers.statements import Statements
from pgqueue.model.options import Spec
from pgqueue.model.states import JobState
from pgqueue.model.work import Attempts, ClaimedRow, LaneKey, Notice, Take, Token

Row: TypeAlias = tuple[Any, ...]

# ``json.dumps`` would spend most of each small call on building this encoder.
_write_json = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    None, None, json.encoder.encode_basestring, None, ":", ",", False, False, True
)


def to_json(value: object) -> str:
    return "".join(_write_json(value, 0))


def as_text(row: Iterable[Any]) -> Row:
    """For a caller's connection that gives text as bytes."""
    return tuple(value.decode() if isinstance(value, bytes) else value for value in row)


def as_claimed(rows: Iterable[Row]) -> Iterator[ClaimedRow]:
    """This avoids the constructor of a NamedTuple, which is Python code and would slow a claim."""
    return map(tuple.__new__, repeat(ClaimedRow), rows)


class Mode(Enum):
    """What a session is for."""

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
    #: Set by the store, which seals and opens values. To a driver they are only text.
    keys: Keyring = NO_KEYS
    #: Whether statements send PostgreSQL's notices.
    notify = False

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

    def is_lock_timeout(self, error: Exception) -> bool:
        """Whether a statement gave up waiting for a row that another transaction has locked."""
        return False

    def announce_inbox(self) -> None:
        """On commit, tell workers that there is something to settle."""
        self.send(Notice(inbox=True))

    def send(self, notice: Notice) -> None:
        """On commit, send a notice that is not about new jobs."""
        if not notice.busy:
            self.announce()

    @abstractmethod
    def execute(self, sql: str, params: dict[str, Any] | None = None) -> list[Row]:
        """Run one statement, and return its rows."""

    @abstractmethod
    def announce(self, lanes: Mapping[LaneKey, int] | None = None) -> None:
        """On commit, tell workers from when these lanes have jobs, or else to look everywhere."""

    @abstractmethod
    def reserve_ids(self, count: int) -> list[int]:
        """Ids for new jobs, in rising order. None is ever given out twice."""

    def insert_plain_job(self, spec: Spec, args: str) -> int:
        """The usual enqueue: one job that is neither unique nor dependent."""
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
    def claim(
        self,
        token: Token,
        rules_version: int,
        takes: Sequence[Take],
        mixed: Collection[str],
        max_bytes: int,
        attempts: Mapping[str, Attempts],
    ) -> list[ClaimedRow]:
        """Mark jobs running. ``attempts`` has only the kinds that differ from the default."""

    @abstractmethod
    def complete(
        self,
        worker: int,
        claims: Mapping[int, Sequence[int]],
        outputs: Mapping[int, str],
        keep: bool,
    ) -> tuple[Collection[int], bool]:
        """The short way to complete jobs, given as the ids of each claim number.

        Without ``keep``, it may leave no history. Returns the ids that it did not complete, and
        whether other jobs wait on any that it did.
        """
