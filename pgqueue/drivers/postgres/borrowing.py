"""Connections from the application's own ``psycopg_pool``."""

from typing import TYPE_CHECKING, Any

import psycopg

from pgqueue.drivers.postgres.connection import Connection
from pgqueue.drivers.urls import PostgresUrl

if TYPE_CHECKING:
    from psycopg_pool import ConnectionPool


class BorrowedPool:
    """Lends as our ``Pool`` does. Its connections are never ``direct``, so no state is left."""

    def __init__(self, pool: "ConnectionPool[Any]", timeout: float) -> None:
        self._pool, self._timeout = pool, timeout

    def take(self) -> Connection:
        conn = Connection(self._pool.getconn(), self._timeout)
        try:
            if conn.is_alive():
                return conn
        except BaseException:
            self.give_back(conn, sound=False)
            raise
        self.give_back(conn, sound=False)
        self._pool.check()  # it died while idle, and so may have the others
        return Connection(self._pool.getconn(), self._timeout)

    def give_back(self, conn: Connection, *, sound: bool = True) -> None:
        if not sound:
            conn.close()
        self._pool.putconn(conn.raw)

    def close(self) -> None:
        """The pool is the application's to close."""


def connect_like(pool: "ConnectionPool[Any]", timeout: float) -> Connection:
    """Open a connection of our own with the pool's settings."""
    conninfo = pool.conninfo() if callable(pool.conninfo) else pool.conninfo
    given = (pool.kwargs() if callable(pool.kwargs) else pool.kwargs) or {}
    for_libpq = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
    options = {name: value for name, value in given.items() if name in for_libpq}
    return Connection.open(PostgresUrl(conninfo), timeout, **options)
