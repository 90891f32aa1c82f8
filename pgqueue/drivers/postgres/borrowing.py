"""Connections from the application's own ``psycopg_pool``."""

from typing import TYPE_CHECKING, Any

from pgqueue.drivers.postgres.connecting import connect
from pgqueue.drivers.postgres.connection import Connection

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
        if sound:
            conn.let_go()
        else:
            conn.close()
        self._pool.putconn(conn.raw)

    def close(self) -> None:
        """The pool is the application's to close."""

    def open_alike(self) -> Any:
        """A connection outside the pool, made as the pool would make one now."""
        pool = self._pool
        conninfo = pool.conninfo() if callable(pool.conninfo) else pool.conninfo
        options = (pool.kwargs() if callable(pool.kwargs) else pool.kwargs) or {}
        conn = connect(conninfo, pool.connection_class, **options)
        try:
            # The pool has no public name for this function. Copying its effects would miss custom
            # settings, such as a tenant for row-level security, which PostgreSQL does not list.
            if configure := pool._configure:
                configure(conn)
        except BaseException:
            conn.close()
            raise
        return conn
