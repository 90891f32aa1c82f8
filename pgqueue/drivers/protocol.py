"""The contract between pgqueue and a database library.

A driver connects, and runs statements. What the tables mean is the business of ``pgqueue.store``.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from pgqueue.drivers.session import Mode, Row, Session
from pgqueue.drivers.statements import Statements
from pgqueue.model.work import Notice


class Listener(Protocol):
    """A source of wake-ups. They are hints: polling finds every job without them."""

    def wait(self, timeout: float) -> list[Notice]:
        """Block until there are notices, or for ``timeout`` seconds.

        The first call subscribes, as does the one after an error, and returns a bare ``Notice()``
        for whatever was missed.
        """

    def close(self) -> None: ...


class Driver(Protocol):
    """Everything that pgqueue asks of a database library. Thread-safe and fork-safe."""

    @property
    def statements(self) -> Statements:
        """The SQL of its database and schema, spelt for its library."""

    def session(self, mode: Mode, conn: object = None) -> AbstractContextManager[Session]:
        """A connection for one operation, which commits at its end unless it raises.

        Given the caller's ``conn``, it joins that connection's transaction instead, and never
        commits, closes or reconfigures it.
        """

    def in_transaction(self, conn: object) -> bool:
        """Whether a write on ``conn`` would now join a transaction that the caller ends."""

    def run_alone(self, sql: str, go_on: Callable[[], bool]) -> list[Row] | None:
        """Run a statement of upkeep outside any transaction, for as long as ``go_on()``.

        Returns ``None`` if it gave up, or could not get a lock.
        """

    def separate(self, timeout: float) -> "Driver":
        """This driver on new connections of its own, each call limited to ``timeout`` seconds."""

    def listener(self) -> Listener: ...

    def close(self) -> None:
        """Close the idle connections. A later call opens new ones."""
