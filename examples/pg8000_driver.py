"""A driver for pg8000, a PostgreSQL library in pure Python.

Use it as ``pgqueue.Client(Pg8000Driver(user="shop", password=..., host="db", database="shop"))``.
Its ``conn=`` is a connection from ``pg8000.dbapi.connect``.
"""

import re
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from functools import partial

import pg8000.dbapi
import pg8000.exceptions
from pg8000.native import BIGINT, BOOLEAN, FLOAT

from pgqueue import DatabaseUnavailable
from pgqueue.drivers import POSTGRES, Mode, Notice, Pool, Statements
from pgqueue.drivers.postgres import PostgresSession, begin, channel, decode, for_sqlstate

#: pg8000's cursors take parameters by position.
NAMED = re.compile(r"%\((\w+)\)s")
#: Any other parameter goes with no type, for the server to infer.
TYPES = {bool: BOOLEAN, int: BIGINT, float: FLOAT}
INFERRED = 0
#: The SQLSTATEs of a lock that timed out, and of a statement that was cancelled.
GAVE_UP = ("55P03", "57014")
#: Seconds. pg8000 receives notifications only while it runs a statement, so the listener asks.
ASK_EVERY = 0.05


class Pg8000Driver:
    """``options`` are those of ``pg8000.dbapi.connect``."""

    def __init__(self, *, schema="pgqueue", timeout=60.0, **options):
        self.statements = Statements(POSTGRES, schema, parameter="%({})s")
        self._schema, self._timeout, self._options = schema, timeout, options
        # The server's own timeout has the clearer error, so the socket's comes later.
        self._connect = partial(connect, timeout + 1, options)
        self._pool = Pool(self._connect, size=10, timeout=timeout)

    def session(self, mode, conn=None):
        return self._own_session(mode) if conn is None else self._callers_session(mode, conn)

    def in_transaction(self, conn):
        """In autocommit mode, a transaction that was begun with SQL goes unnoticed."""
        return conn is not None and not conn.autocommit

    def run_alone(self, sql, go_on):
        with our_errors(), closing(connect(None, self._options)) as conn:
            [(pid,)] = fetch(conn, "SELECT pg_backend_pid()")
            with ThreadPoolExecutor(1) as thread:
                running = thread.submit(fetch, conn, sql)
                while wait([running], ASK_EVERY).not_done:
                    if not go_on():
                        with self._pool.connection() as other:
                            fetch(other, f"SELECT pg_cancel_backend({pid})")
            try:
                return running.result()
            except pg8000.exceptions.DatabaseError as error:
                if error.args[0]["C"] in GAVE_UP:
                    return None
                raise

    def separate(self, timeout):
        return Pg8000Driver(schema=self._schema, timeout=timeout, **self._options)

    def listener(self):
        return Pg8000Listener(self._connect, channel(self._schema))

    def close(self):
        self._pool.close()

    @contextmanager
    def _own_session(self, mode):
        # After an error the pool closes the connection, which rolls its transaction back.
        with our_errors(), self._pool.connection() as conn:
            fetch(conn, begin(mode, self._timeout))
            yield PostgresSession(partial(fetch, conn), self.statements)
            fetch(conn, "COMMIT")

    @contextmanager
    def _callers_session(self, mode, conn):
        session = PostgresSession(partial(fetch, conn), self.statements)
        if mode is not Mode.ATOMIC or self.in_transaction(conn):
            yield session
            return
        fetch(conn, "BEGIN")
        try:
            yield session
        except BaseException:
            fetch(conn, "ROLLBACK")
            raise
        fetch(conn, "COMMIT")


class Pg8000Listener:
    def __init__(self, connect, channel):
        self._connect, self._channel, self._conn = connect, channel, None

    def wait(self, timeout):
        try:
            with our_errors():
                return self._subscribe() if self._conn is None else self._receive(timeout)
        except BaseException:
            self.close()
            raise

    def close(self):
        conn, self._conn = self._conn, None
        if conn is not None:
            conn.close()

    def _subscribe(self):
        self._conn = self._connect()
        fetch(self._conn, f"LISTEN {self._channel}")
        return [Notice()]

    def _receive(self, timeout):
        deadline, received = time.monotonic() + timeout, self._conn.notifications
        while not received and time.monotonic() < deadline:
            time.sleep(min(timeout, ASK_EVERY))
            fetch(self._conn, "SELECT 1")
        # pg8000 keeps only the newest, so a full queue may have lost some.
        notices = [Notice()] if len(received) == received.maxlen else []
        notices += [decode(payload.encode()) for _, _, payload in received]
        received.clear()
        return notices


class Connection(pg8000.dbapi.Connection):
    def close(self):
        with suppress(pg8000.exceptions.InterfaceError):  # it was broken already
            super().close()


def connect(timeout, options):
    conn = Connection(timeout=timeout, **options)
    conn.autocommit = True
    return conn


def fetch(conn, sql, params=None):
    cursor, values = conn.cursor(), []
    if params is not None:
        names = list(dict.fromkeys(NAMED.findall(sql)))
        sql = NAMED.sub(lambda found: f"${names.index(found[1]) + 1}", sql)
        values = [params[name] for name in names]
        cursor.setinputsizes(*(TYPES.get(type(value), INFERRED) for value in values))
    cursor.execute(sql, values)
    return [tuple(row) for row in cursor.fetchall()] if cursor.description else []


@contextmanager
def our_errors():
    try:
        yield
    except pg8000.exceptions.DatabaseError as error:
        raise for_sqlstate(error.args[0]["C"], error.args[0]["M"]) from None
    except (pg8000.exceptions.InterfaceError, OSError) as error:
        raise DatabaseUnavailable(f"PostgreSQL: {error}") from None
