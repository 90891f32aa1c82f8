"""When a child with a stuck handler should end. Only its end can stop that handler."""

import math
import time

from pgqueue.client import Client
from pgqueue.model.errors import DatabaseError
from pgqueue.worker.reports import Health


class Neighbours:
    """The other jobs of such a child, whose worker has this name and has gone quiet.

    They may finish, but not take for ever: one may need a lock that the stuck job holds.
    """

    def __init__(self, client: Client, name: str, grace: float) -> None:
        self._client, self._name, self._grace = client.joining(None), name, grace
        self._grace_ends_at = math.inf

    def are_out_of_time(self, health: Health) -> bool:
        """Ask often. The grace begins anew whenever no handler is stuck."""
        now = time.monotonic()
        ends_at = min(self._grace_ends_at, now + self._grace)
        self._grace_ends_at = ends_at if health.stuck else math.inf
        return now >= self._grace_ends_at

    def have_finished(self, health: Health) -> bool:
        """It asks the database, whose list of stuck jobs decides which ones use an attempt."""
        try:
            return health.running <= health.stuck and any(
                record.name == self._name
                and record.state != "running"
                and set(record.running) <= set(record.stuck)
                for record in self._client.workers()
            )
        except DatabaseError:
            return False
