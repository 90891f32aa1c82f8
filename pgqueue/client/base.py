"""What every part of the Client stands on."""

from collections.abc import Callable

from pgqueue.store import Store


class ClientBase:
    #: The store, on its own connections.
    store: Store
    _default_conn: Callable[[], object] | None

    def connection(self, conn: object = None) -> object:
        """The connection that a call given ``conn`` would join, or ``None`` if it uses our own."""
        return self._default_conn() if conn is None and self._default_conn else conn

    def _on(self, conn: object = None) -> Store:
        conn = self.connection(conn)
        return self.store if conn is None else self.store.on(conn)
