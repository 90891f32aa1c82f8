"""Telling workers, through the database, to go quiet or to stop."""

from pgqueue.client.base import ClientBase
from pgqueue.model import checks
from pgqueue.model.errors import NotFound
from pgqueue.model.records import Order
from pgqueue.store import fleet


class Commanding(ClientBase):
    def quiet_worker(self, id: int | str, *, conn: object = None) -> None:
        """Make a worker finish its jobs and claim no more. It hears within two seconds."""
        self._order("quiet", id, conn)

    def stop_worker(self, id: int | str, *, conn: object = None) -> None:
        """Make a worker stop, as SIGTERM would. A supervisor does not replace it."""
        self._order("stop", id, conn)

    def quiet_all_workers(self, *, conn: object = None) -> int:
        """``quiet_worker`` for those that there are now. Returns how many."""
        return fleet.order_workers(self._on(conn), "quiet", None)

    def stop_all_workers(self, *, conn: object = None) -> int:
        """``stop_worker`` for those that there are now. Returns how many."""
        return fleet.order_workers(self._on(conn), "stop", None)

    def _order(self, order: Order, id: int | str, conn: object) -> None:
        if not fleet.order_workers(self._on(conn), order, id := checks.identifier(id)):
            raise NotFound(f"there is no worker {id}: it has ended, or that is not its id")
