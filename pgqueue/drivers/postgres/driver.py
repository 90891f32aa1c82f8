"""The PostgreSQL driver."""

import copy
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import psycopg

from pgqueue.drivers.dialects import POSTGRES
from pgqueue.drivers.elastic import ElasticPool, PoolGroup
from pgqueue.drivers.postgres import callers
from pgqueue.drivers.postgres.borrowing import BorrowedPool
from pgqueue.drivers.postgres.connecting import Opened, Source, opener
from pgqueue.drivers.postgres.connection import Connection
from pgqueue.drivers.postgres.errors import translate
from pgqueue.drivers.postgres.listener import PostgresListener
from pgqueue.drivers.postgres.session import PostgresSession
from pgqueue.drivers.postgres.settings import begin
from pgqueue.drivers.session import Mode, Row
from pgqueue.drivers.statements import Statements
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.errors import Interrupted, InvalidInput

if TYPE_CHECKING:
    from psycopg_pool import ConnectionPool

#: Seconds for a statement. The slowest that pgqueue sends takes a few.
DEFAULT_TIMEOUT = 60.0
#: One for each of a worker's default threads.
DEFAULT_CONNECTIONS = 10
#: Seconds for the listener's statements, which touch no table.
LISTENER_TIMEOUT = 2.0
#: Seconds for a statement of upkeep, if its caller does not give up first.
UPKEEP_TIMEOUT = 3600.0


class PsycopgDriver:
    """PostgreSQL, through psycopg. The options not listed are those of ``Client``.

    A worker always opens its own few connections, so that handlers cannot starve its heartbeat.

    :param source: a URL; a function that gives a URL or a new connection, and is called whenever
        one is needed; or a ``psycopg_pool.ConnectionPool`` that you already have.
    :param max_connections: how many connections it opens at most, unless it is given a pool.
    :param role: the role to assume after logging in. It holds behind a pooler too.
    """

    def __init__(
        self,
        source: "Source | ConnectionPool[Any]",
        *,
        schema: str = "pgqueue",
        notify: bool = True,
        timeout: Duration | None = None,
        listen_url: Source | None = None,
        max_connections: int = DEFAULT_CONNECTIONS,
        role: str | None = None,
    ) -> None:
        self.statements = Statements(POSTGRES, schema, parameter="%({})s")
        self.schema, self._notify = schema, notify
        self._role = {"role": role} if role else {}
        self._callers, self._group = callers.CallersSessions(self.statements, notify), PoolGroup()
        limit = DEFAULT_TIMEOUT if timeout is None else timeout
        self._timeout = checks.seconds(limit, "timeout", positive=True)
        size = checks.integer(max_connections, "max_connections")
        self._pool: ElasticPool[Connection] | BorrowedPool
        if isinstance(source, str) or callable(source):
            self._open = opener(source)
            self._pool = self._new_pool(self._timeout, size)
        elif hasattr(source, "getconn"):
            self._pool = BorrowedPool(source, self._timeout)
            self._open = opener(self._pool.open_alike)
        else:
            raise InvalidInput(
                "PsycopgDriver takes a URL, a function that gives one,"
                " or a psycopg_pool.ConnectionPool"
            )
        listen_url = listen_url or os.environ.get("PGQUEUE_LISTEN_URL", "").strip()
        self._open_listener = opener(listen_url) if listen_url else self._open

    def session(self, mode: Mode, conn: object = None) -> AbstractContextManager[PostgresSession]:
        return self._own_session(mode) if conn is None else self._callers.on(conn, mode)

    def in_transaction(self, conn: object) -> bool:
        return conn is not None and callers.in_transaction(conn)

    def run_alone(self, sql: str, go_on: Callable[[], bool]) -> list[Row] | None:
        try:
            with closing(_connect(self._open, self._role, UPKEEP_TIMEOUT)) as conn:
                return conn.run_while(sql, go_on)
        except (psycopg.errors.LockNotAvailable, psycopg.errors.QueryCanceled):
            return None
        except psycopg.Error as error:
            raise translate(error) from None

    def separate(self, timeout: float) -> Self:
        twin = copy.copy(self)
        twin._pool, twin._timeout = self._new_pool(timeout, DEFAULT_CONNECTIONS), timeout
        return twin

    def listener(self) -> PostgresListener:
        return PostgresListener(partial(_connect, self._open_listener, {}, LISTENER_TIMEOUT), self)

    def close(self) -> None:
        self._pool.close()

    def _new_pool(self, timeout: float, size: int) -> ElasticPool[Connection]:
        connect = partial(_connect, self._open, self._role, timeout)
        alive = Connection.is_alive
        return ElasticPool(connect, self._group, size=size, timeout=timeout, alive=alive)

    @contextmanager
    def _own_session(self, mode: Mode) -> Iterator[PostgresSession]:
        try:
            conn, sound = self._pool.take(), False
            try:
                fetch = conn.fetch if mode is Mode.REPORT else conn.fetch_prepared
                if start := self._begin(conn, mode):
                    conn.fetch(start)
                yield PostgresSession(fetch, self.statements, self._notify, commits=True)
                if start:
                    conn.fetch("COMMIT")
                sound = True
            except (KeyboardInterrupt, SystemExit, Interrupted):
                conn.cancel()
                raise
            finally:
                self._pool.give_back(conn, sound=sound)
        except psycopg.Error as error:
            raise translate(error) from None

    def _begin(self, conn: Connection, mode: Mode) -> str | None:
        if conn.direct and mode is not Mode.REPORT:
            return "BEGIN" if mode is Mode.ATOMIC else None
        # Behind a pooler, or on a borrowed connection, settings last for one transaction.
        return begin(mode, self._timeout, {**conn.settings, **self._role})


def _connect(open: Callable[[], Opened], role: dict[str, str], timeout: float) -> Connection:
    try:
        raw, settings = open()
        return Connection.own(raw, timeout, {**settings, **role})
    except psycopg.Error as error:
        raise translate(error) from None
