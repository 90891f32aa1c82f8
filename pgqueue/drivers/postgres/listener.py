"""Wake-ups by LISTEN."""

import math
import secrets
import time
from collections.abc import Callable

import psycopg

from pgqueue.drivers.postgres import notices
from pgqueue.drivers.postgres.connection import Connection
from pgqueue.drivers.postgres.errors import translate
from pgqueue.drivers.protocol import Driver
from pgqueue.drivers.session import Mode, Row
from pgqueue.model.work import Notice

#: Seconds for a test notice to arrive, which takes one round trip if it does at all.
TEST_WITHIN = 1.0
#: Seconds until a failed test is repeated, in case the server was only slow.
TEST_AGAIN_AFTER = 300.0
#: Tries at catching a pooler sharing or changing its server process. The first nearly always does.
SAMPLES = 8
_BACKEND = "SELECT pg_backend_pid()"


class PostgresListener:
    def __init__(self, connect: Callable[[], Connection], driver: Driver) -> None:
        self._connect, self._driver = connect, driver
        self._conn: Connection | None = None
        self._retry_at = -math.inf

    def wait(self, timeout: float) -> list[Notice]:
        if time.monotonic() < self._retry_at:
            time.sleep(timeout)
            return []
        try:
            if self._conn is None:
                self._listen()
                return [Notice()]  # for what came while nobody listened
            self._conn.ping_if_idle()
            return list(map(notices.decode, self._conn.notices(timeout)))
        except BaseException as error:
            self.close()
            if isinstance(error, psycopg.Error):
                raise translate(error) from None
            raise

    def close(self) -> None:
        if self._conn is not None:
            self._conn.close()
            self._conn = None

    def _listen(self) -> None:
        conn = self._conn = self._connect()
        if conn.direct or self._receives_test_notice(conn):
            channel = notices.channel(self._driver.statements.schema)
            conn.fetch(f"SET client_encoding = utf8; LISTEN {channel}")
        else:
            self._retry_at = time.monotonic() + TEST_AGAIN_AFTER
            self.close()

    def _receives_test_notice(self, conn: Connection) -> bool:
        """Whether LISTEN works through this pooler, as it does in session mode alone."""
        backend = conn.fetch(_BACKEND)
        # Look for transaction mode first, in which a LISTEN could stay on a shared server process.
        for _ in range(SAMPLES):
            if (
                self._run_on_another_connection(_BACKEND) == backend
                or conn.fetch(_BACKEND) != backend
            ):
                return False
        # On a channel of its own, so that a subscription which is left behind stays silent.
        channel = f"pgqueue_test_{secrets.token_hex(8)}"
        subscribed = conn.fetch(f"LISTEN {channel}; {_BACKEND}")
        self._run_on_another_connection(f"NOTIFY {channel}")
        heard, deadline = False, time.monotonic() + TEST_WITHIN
        while not heard and time.monotonic() < deadline:
            heard = bool(conn.notices(deadline - time.monotonic()))
        deadline = time.monotonic() + TEST_WITHIN
        while conn.fetch(f"UNLISTEN {channel}; {_BACKEND}") != subscribed:
            if time.monotonic() > deadline:
                return False
        return heard

    def _run_on_another_connection(self, sql: str) -> list[Row]:
        with self._driver.session(Mode.WRITE) as session:
            return session.execute(sql)
