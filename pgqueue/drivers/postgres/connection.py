"""The connections on which pgqueue runs its own transactions.

They talk to libpq directly: a cursor costs as much as a short statement does, and has no deadline.
"""

import re
import selectors
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, Self, TypeAlias

import psycopg
from psycopg import errors
from psycopg.abc import Buffer
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

from pgqueue.drivers.postgres.settings import for_session, set_all
from pgqueue.drivers.session import Row

#: Runs a statement, with its parameters if it takes any, and returns its rows.
Fetch: TypeAlias = Callable[[str, dict[str, Any] | None], list[Row]]

#: Seconds of idleness after which a connection is tested before use, and for that test.
PING_AFTER = 5.0
PING_TIMEOUT = 2.0
#: Bounds the server's memory for one connection. There are fewer statements than this.
MAX_PREPARED = 500
#: Seconds between looks at a silent socket, which bounds a stall that ``_read`` fails to foresee.
LONGEST_SILENCE = 0.25

_PLACEHOLDER = re.compile(r"%\((\w+)\)s")
_SUCCESS = (ExecStatus.TUPLES_OK, ExecStatus.COMMAND_OK)


def is_direct(conn: psycopg.Connection[Any], fetch: Fetch) -> bool:
    """A pooler answers the handshake with a process id that it made up."""
    return fetch("SELECT pg_backend_pid()", {}) == [(conn.info.backend_pid,)]


class Connection:
    """No call waits for longer than ``timeout``.

    Server-side timeouts and TCP keepalives do not notice a proxy that has stopped forwarding.
    """

    def __init__(self, raw: psycopg.Connection[Any], timeout: float) -> None:
        self.raw, self._pgconn = raw, raw.pgconn
        self._timeout = timeout + 1  # the server's own timeout has the clearer error
        self._socket = self._pgconn.socket
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._socket, selectors.EVENT_READ)
        self._encrypted, self._undrained = self._pgconn.ssl_in_use, False
        #: The server's last warning, such as that it is shutting down, until ``is_alive`` sees it.
        self._warnings: deque[object] = deque(maxlen=1)
        raw.add_notice_handler(self._warnings.append)
        self._codec = Transformer()
        self._prepared: dict[object, bytes] = {}
        self._used_at = -PING_AFTER
        #: Whether it reaches a server process of its own, so that session state is safe to use.
        self.direct = False
        #: The application's settings, which each transaction needs unless it is direct.
        self.settings: Mapping[str, str] = {}

    @classmethod
    def own(cls, raw: psycopg.Connection[Any], timeout: float, settings: Mapping[str, str]) -> Self:
        """Take over a new connection."""
        conn = cls(raw, timeout)
        try:
            conn.direct = is_direct(raw, conn.fetch)
            if conn.direct:
                conn.fetch(for_session(timeout, settings))
            else:
                conn.settings = settings
        except BaseException:
            conn.close()
            raise
        return conn

    def let_go(self) -> None:
        """Leave the connection open, for its owner."""
        self._selector.close()
        self.raw.remove_notice_handler(self._warnings.append)

    def close(self) -> None:
        self._selector.close()
        self._pgconn.finish()  # raw.close() may only hand it back to the application's pool

    def cancel(self) -> None:
        """End the statement that is under way: a server goes on with one whose client has left."""
        with suppress(psycopg.Error):
            if self._pgconn.transaction_status == TransactionStatus.ACTIVE:
                self.raw.cancel_safe(timeout=PING_TIMEOUT)

    def fetch(self, sql: str, params: Mapping[str, Any] | None = None) -> list[Row]:
        """Run a statement written with psycopg's ``%(name)s``, or several without ``params``."""
        if params is None:
            self._pgconn.send_query(sql.encode())
        else:
            query, values = self._bind(sql, params)
            self._pgconn.send_query_params(query, values, self._codec.types, self._codec.formats)
        return self._answer(self._timeout)

    def fetch_prepared(self, sql: str, params: Mapping[str, Any] | None = None) -> list[Row]:
        """As ``fetch``, but the server keeps the plan if the connection is direct."""
        if params is not None and self.direct:
            query, values = self._bind(sql, params)
            if name := self._prepared.get((query, self._codec.types)) or self._prepare(query):
                self._pgconn.send_query_prepared(name, values, self._codec.formats)
                return self._answer(self._timeout)
        return self.fetch(sql, params)

    def run_while(self, sql: str, go_on: Callable[[], bool]) -> list[Row] | None:
        """Run a long statement, and cancel it unless ``go_on``."""
        if self.settings:
            return self._run_pinned(sql, go_on)
        self._pgconn.send_query(sql.encode())
        return self._answer(self._timeout) if self._wait_while(go_on) else None

    def _run_pinned(self, sql: str, go_on: Callable[[], bool]) -> list[Row] | None:
        """Run it with the settings, behind a pooler. The connection must then be closed.

        VACUUM cannot run in a transaction, so ``SET LOCAL ROLE`` cannot reach it. But a pooler
        keeps a server process for one client until a pipeline ends, and this one never does. When
        the client leaves, the pooler discards the process, and the role with it.
        """
        statements = [*set_all(self.settings, "SESSION"), "COMMIT", *sql.split("; "), "COMMIT"]
        self._pgconn.enter_pipeline_mode()
        for statement in statements:
            self._pgconn.send_query_params(statement.encode(), None)
        self._pgconn.send_flush_request()
        for _ in statements:
            if not self._wait_while(go_on):
                return None
            self._answer(self._timeout)
        return []

    def _wait_while(self, go_on: Callable[[], bool]) -> bool:
        while self._pgconn.flush() or self._pgconn.is_busy():
            if not go_on():
                self.cancel()
                return False
            self._read(LONGEST_SILENCE)
        return True

    def notices(self, timeout: float) -> list[bytes]:
        """The payloads of the notifications that have come, or come soon: within ``timeout``."""
        if not (notice := self._pgconn.notifies()):
            self._read(timeout)
            notice = self._pgconn.notifies()
        return [n.extra for n in (notice, *iter(self._pgconn.notifies, None))] if notice else []

    def ping_if_idle(self) -> None:
        """A socket that is only read never finds out that its peer has gone."""
        if time.monotonic() - self._used_at > PING_AFTER:
            self._ping()

    def is_alive(self) -> bool:
        """Whether it has survived being idle. A server that ends a session says so first.

        Unlike a ``select``, these calls keep the GIL, which a busy worker takes 5 ms to give back.
        """
        try:
            self._pgconn.consume_input()
            self._pgconn.get_result()  # there is none, but it parses what has come
            if self._warnings:
                self._warnings.clear()
                self._ping()
            self.ping_if_idle()
        except psycopg.Error:
            return False
        return True

    def _ping(self) -> None:
        self._pgconn.send_query(b"SELECT 1")
        self._answer(PING_TIMEOUT)

    def _bind(self, sql: str, params: Mapping[str, Any]) -> tuple[bytes, Sequence[Buffer | None]]:
        query, names, formats = _numbered(sql)
        return query, self._codec.dump_sequence([params[name] for name in names], formats)

    def _prepare(self, query: bytes) -> bytes | None:
        if len(self._prepared) >= MAX_PREPARED:
            return None
        name = b"pgqueue_%d" % len(self._prepared)
        self._pgconn.send_prepare(name, query, self._codec.types)
        self._answer(self._timeout)
        self._prepared[query, self._codec.types] = name
        return name

    def _answer(self, timeout: float) -> list[Row]:
        pgconn, deadline = self._pgconn, time.monotonic() + timeout
        while pgconn.flush():
            self._selector.modify(self._socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
            self._read_by(deadline, timeout)
            self._selector.modify(self._socket, selectors.EVENT_READ)
        long_answer, lock_timeout = False, None
        while True:
            while pgconn.is_busy():
                self._read_by(deadline, timeout)
                if long_answer:
                    # Reading again before anything is parsed makes libpq enlarge a full buffer.
                    # Otherwise each 16 kB would be another wait for the GIL.
                    pgconn.consume_input()
                long_answer = True
            if (result := pgconn.get_result()) is None:
                break
            # Any result may be the error: a commit can fail after its rows were returned.
            if result.status not in _SUCCESS:
                error = errors.error_from_result(result)
                if not isinstance(error, errors.LockNotAvailable):
                    raise error
                lock_timeout = error  # Read to the end, so that the caller can undo a savepoint.
            last = result
        if lock_timeout:
            raise lock_timeout
        self._used_at = time.monotonic()
        return self._rows(last) if last.ntuples else []

    def _rows(self, result: PGresult) -> list[Row]:
        self._codec.set_pgresult(result)
        rows = self._codec.load_rows(0, result.ntuples, tuple)
        self._codec.set_pgresult(None)
        return rows

    def _read_by(self, deadline: float, timeout: float) -> None:
        if not self._read(deadline - time.monotonic()) and time.monotonic() >= deadline:
            # No timeout of the server's ends a commit that waits for a standby.
            self.cancel()
            self.close()
            raise psycopg.OperationalError(f"no answer within {timeout:g} s")

    def _read(self, seconds: float) -> bool:
        """Wait for the socket, and take in what has come.

        An older libpq may leave the end of a TLS record in OpenSSL's buffer, where the socket does
        not show it. So after any read of an encrypted connection, read again before waiting.
        """
        wait = 0 if self._undrained else min(max(seconds, 0), LONGEST_SILENCE)
        ready = bool(self._selector.select(wait))
        if ready or self._encrypted:
            self._pgconn.consume_input()
        self._undrained = ready and self._encrypted
        return ready


@lru_cache(MAX_PREPARED)
def _numbered(sql: str) -> tuple[bytes, list[str], list[PyFormat]]:
    names = list(dict.fromkeys(_PLACEHOLDER.findall(sql)))
    query = sql % {name: f"${n}" for n, name in enumerate(names, 1)}
    return query.encode(), names, [PyFormat.AUTO] * len(names)
