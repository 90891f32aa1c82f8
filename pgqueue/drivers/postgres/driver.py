"""The PostgreSQL driver."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import psycopg

from pgqueue.drivers.pool import Pool
from pgqueue.drivers.postgres import callers
from pgqueue.drivers.postgres.borrowing import BorrowedPool, connect_like
from pgqueue.drivers.postgres.connection import Connection
from pgqueue.drivers.postgres.errors import translate
from pgqueue.drivers.postgres.notices import PostgresListener, Throttle
from pgqueue.drivers.postgres.session import PostgresSession, statements_for
from pgqueue.drivers.postgres.settings import BEGIN, FREE_PLANS, PINNED_PLANS, settings
from pgqueue.drivers.postgres.upkeep import Upkeep
from pgqueue.drivers.session import Mode
from pgqueue.drivers.statements import check_schema_name
from pgqueue.drivers.urls import PostgresUrl, parse_url
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.errors import InvalidInput

if TYPE_CHECKING:
    from psycopg_pool import ConnectionPool

DEFAULT_TIMEOUT = 60.0
DEFAULT_CONNECTIONS = 10


class PsycopgDriver(Upkeep):
    """PostgreSQL, by URL or over a ``psycopg_pool.ConnectionPool`` that you already have.

    A worker always opens its own few connections, with the pool's settings, so that handlers
    cannot starve its heartbeat. The other options are those of ``Client``.

    :param max_connections: how many connections it opens at most, if it is given a URL.
    """

    has_tags = "tags IS NOT NULL AND tags::jsonb @> CAST(:tags AS jsonb)"
    indexes_json = True
    _pool: Pool[Connection] | BorrowedPool

    def __init__(
        self,
        source: "str | ConnectionPool[Any]",
        *,
        schema: str = "pgqueue",
        notify: bool = True,
        timeout: Duration | None = None,
        listen_url: str | None = None,
        max_connections: int = DEFAULT_CONNECTIONS,
    ) -> None:
        self.schema = check_schema_name(schema)
        self.statements = statements_for(schema)
        self._throttle = Throttle() if notify else None
        self._preparing = callers.Preparing()
        limit = DEFAULT_TIMEOUT if timeout is None else timeout
        self._timeout = checks.seconds(limit, "timeout", positive=True)
        size = checks.integer(max_connections, "max_connections")
        if isinstance(source, str):
            self._connect = partial(Connection.open, _parse(source))
            self._pool = self._new_pool(self._timeout, size)
        elif hasattr(source, "getconn"):
            self._connect = partial(connect_like, source)
            self._pool = BorrowedPool(source, self._timeout)
        else:
            raise InvalidInput("PsycopgDriver takes a URL or a psycopg_pool.ConnectionPool")
        self._connect_listener = (
            partial(Connection.open, _parse(listen_url)) if listen_url else self._connect
        )

    def _new_pool(self, timeout: float, size: int = DEFAULT_CONNECTIONS) -> Pool[Connection]:
        connect = partial(self._connect, timeout)
        return Pool(connect, size=size, timeout=timeout, alive=Connection.is_alive)

    def listener(self) -> PostgresListener:
        return PostgresListener(partial(self._connect_listener, 2), self.schema)

    def in_transaction(self) -> bool:
        return self._conn is not None and callers.in_transaction(self._conn)

    @contextmanager
    def _own_session(self, mode: Mode) -> Iterator[PostgresSession]:
        try:
            conn, sound = self._pool.take(), False
            try:
                fetch = conn.fetch if mode is Mode.REPORT else conn.fetch_prepared
                if begin := self._begin(conn, mode):
                    conn.fetch(begin)
                yield PostgresSession(fetch, self.statements, self._throttle)
                if begin:
                    conn.fetch("COMMIT")
                sound = True
            except (KeyboardInterrupt, SystemExit):
                conn.cancel()
                raise
            finally:
                self._pool.give_back(conn, sound=sound)
        except psycopg.Error as error:
            raise translate(error) from None

    def _begin(self, conn: Connection, mode: Mode) -> str | None:
        if conn.direct and mode is not Mode.REPORT:
            return BEGIN if mode is Mode.ATOMIC else None
        # Behind a pooler, or on a borrowed connection, settings last for one transaction.
        plans = FREE_PLANS if mode is Mode.REPORT else PINNED_PLANS
        return f"{BEGIN}; {settings(plans, self._timeout, 'LOCAL')}"

    @contextmanager
    def _callers_session(self, mode: Mode) -> Iterator[PostgresSession]:
        with callers.cursor_on(self._conn, mode) as cursor:
            # Only an enqueue is prepared on a caller's connection: its plan cannot go stale.
            prepare = mode is Mode.ENQUEUE and self._preparing.suits(cursor)
            fetch = partial(callers.fetch, cursor, prepare)
            yield PostgresSession(fetch, self.statements, self._throttle)


def _parse(url: str) -> PostgresUrl:
    parsed = parse_url(url)
    if not isinstance(parsed, PostgresUrl):
        raise InvalidInput("PsycopgDriver needs a PostgreSQL URL, such as postgresql:///shop")
    return parsed
