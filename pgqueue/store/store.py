"""The Store: a driver, the encryption keys, and the connection to join."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from pgqueue.codec.keys import NO_KEYS, Keyring
from pgqueue.drivers import Driver
from pgqueue.drivers.dialects import Dialect
from pgqueue.drivers.session import Mode, Row, Session
from pgqueue.store.encryption.session import SealingSession


class Store:
    """The first argument of each operation, which is a function in the module of its subject.

    An operation is atomic unless it says otherwise. Times and durations are microseconds by the
    database's clock.
    """

    def __init__(self, driver: Driver, conn: object = None, keys: Keyring = NO_KEYS) -> None:
        self.driver = driver
        #: Values come in and go out plain. ``encryption/columns.py`` lists those that are sealed.
        self.keys = keys
        #: The caller's connection, whose transaction every operation joins.
        self.conn = conn
        #: How far the search for the tags of jobs that have gone has come.
        self.tags_swept_to = 0

    @property
    def dialect(self) -> Dialect:
        return self.driver.statements.dialect

    def on(self, conn: object) -> "Store":
        """This store on the caller's connection, which it never commits, closes or changes."""
        return conn if isinstance(conn, Transaction) else Store(self.driver, conn, self.keys)

    def separate(self, timeout: float) -> "Store":
        """This store on new connections of its own, each call limited to ``timeout`` seconds."""
        return Store(self.driver.separate(timeout), keys=self.keys)

    def in_transaction(self) -> bool:
        """Whether a write would now join a transaction that the caller ends."""
        return self.driver.in_transaction(self.conn)

    def close(self) -> None:
        self.driver.close()

    def session(self, mode: Mode) -> AbstractContextManager[Session]:
        return self._keyed_session(mode) if self.keys else self.driver.session(mode, self.conn)

    @contextmanager
    def _keyed_session(self, mode: Mode) -> Iterator[Session]:
        with self.driver.session(mode, self.conn) as session:
            yield SealingSession(session, self.keys)

    def once(self, mode: Mode, statement: str, /, **params: Any) -> list[Row]:
        """Run one named statement."""
        with self.session(mode) as session:
            return session.run(statement, **params)

    def column(self, mode: Mode, statement: str, /, **params: Any) -> list[Any]:
        """The first value of each row that ``once`` gives."""
        return [row[0] for row in self.once(mode, statement, **params)]


class Transaction(Store):
    """A store whose operations all join one atomic session. It can be given as ``conn``."""

    def __init__(self, store: Store, session: Session) -> None:
        super().__init__(store.driver, self, store.keys)
        self._session = session

    def in_transaction(self) -> bool:
        return True

    def session(self, mode: Mode) -> AbstractContextManager[Session]:
        return nullcontext(self._session)
