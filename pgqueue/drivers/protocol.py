"""The contract between pgqueue and a database.

Each method is one whole operation, atomic unless it says otherwise. Policy lives above. Times and
durations are microseconds by the database's clock. ``pgqueue.testing`` has the conformance suite.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol, Self

from pgqueue.drivers.session import Mode, Session
from pgqueue.drivers.statements import Statements
from pgqueue.model.storage import Bloat, OldSnapshot
from pgqueue.model.work import (
    Notice,
)


class Listener(Protocol):
    """A source of wake-ups. They are hints: polling finds every job without them."""

    def wait(self, timeout: float) -> list[Notice]:
        """Block until there are notices, or for ``timeout`` seconds. Reconnects after an error."""

    def close(self) -> None: ...


class Connecting(Protocol):
    """Connections."""

    statements: Statements
    has_tags: str
    #: Whether the database can index the items of a JSON array, and intersect indexes.
    indexes_json: bool

    def on(self, conn: object) -> Self:
        """This driver on the caller's connection, which it never commits, closes or changes."""

    def in_transaction(self) -> bool:
        """Whether a write would now join a transaction that the caller ends."""

    def separate(self, timeout: float) -> Self:
        """This driver on new connections of its own, each call limited to ``timeout`` seconds."""

    def listener(self) -> Listener: ...

    def close(self) -> None:
        """Close the idle connections. A later call opens new ones."""

    def session(self, mode: Mode) -> AbstractContextManager[Session]: ...


class Upkeep(Protocol):
    """The storage itself. The checks read no job, so they cost the same at any size."""

    def old_snapshots(self, older_than: int) -> list[OldSnapshot]: ...

    def bloat(self) -> list[Bloat]: ...

    def hears_notices(self) -> bool:
        """Whether a listener hears a notice that is sent now."""

    def drop_leftovers(self, go_on: Callable[[], bool]) -> None:
        """Remove what interrupted rebuilds have left behind, as far as this role may."""

    def rebuild_index(self, name: str, go_on: Callable[[], bool]) -> bool:
        """Rebuild it, blocking no job, and return whether it did. Gives up unless ``go_on()``."""


class Driver(Connecting, Upkeep, Protocol):
    """Everything that pgqueue asks of a database. Thread-safe and fork-safe."""
