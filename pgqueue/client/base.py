"""What every part of the Client stands on."""

from collections.abc import Callable

from pgqueue.drivers import Driver


class ClientBase:
    #: The driver, on its own connections.
    driver: Driver
    _default_conn: Callable[[], object] | None

    def connection(self, conn: object = None) -> object:
        """The connection that a call given ``conn`` would join, or ``None`` if it uses our own."""
        return self._default_conn() if conn is None and self._default_conn else conn

    def _on(self, conn: object = None) -> Driver:
        conn = self.connection(conn)
        return self.driver if conn is None else self.driver.on(conn)
