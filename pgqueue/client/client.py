"""The Client's life cycle and schema."""

import copy
from collections.abc import Callable, Iterable
from typing import Self

from pgqueue.client.auditing import Auditing
from pgqueue.client.commanding import Commanding
from pgqueue.client.doctor import Doctor
from pgqueue.client.encrypting import Encrypting
from pgqueue.client.enqueuing import EnqueueMiddleware, Enqueuing
from pgqueue.client.explaining import Explaining
from pgqueue.client.functions import Functions
from pgqueue.client.operating import Operating
from pgqueue.client.purging import Purging
from pgqueue.client.scheduling import Scheduling
from pgqueue.client.searching import Searching
from pgqueue.client.updating import Updating
from pgqueue.client.waiting import Waiters
from pgqueue.codec.keys import Keyring, Keys
from pgqueue.drivers import Driver, open_driver
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.errors import InvalidInput
from pgqueue.model.records import SchemaStatus
from pgqueue.store import Store
from pgqueue.store.migrations import check_schema, migrate, migration_script, schema_status


class Client(
    Enqueuing,
    Functions,
    Explaining,
    Operating,
    Purging,
    Updating,
    Commanding,
    Scheduling,
    Searching,
    Auditing,
    Encrypting,
    Doctor,
):
    """The way to a queue. It is thread-safe and fork-safe, and opens nothing until first use.

    A method that is given ``conn`` joins that connection's transaction; without it, the call
    commits by itself.

    :param url_or_driver: a PostgreSQL or SQLite URL, or a ``Driver``. Where passwords rotate, give
        a function that returns a PostgreSQL URL: it is called for each new connection.
    :param schema: the PostgreSQL schema, or the prefix of the SQLite tables.
    :param middleware: enqueue middleware, outermost first.
    :param notify: whether an enqueue wakes PostgreSQL workers, rather than leave it to their poll.
    :param timeout: how long a statement may take, or wait for a connection or a lock.
    :param listen_url: a direct URL for wake-ups, when the main one leads through a pooler.
    :param keys: encryption keys: the first writes, and any of them reads. The default is those in
        ``PGQUEUE_KEYS``. A function that returns them is called at first use.
    """

    def __init__(
        self,
        url_or_driver: str | Callable[[], str] | Driver,
        *,
        schema: str = "pgqueue",
        middleware: Iterable[EnqueueMiddleware] = (),
        notify: bool = True,
        timeout: Duration | None = None,
        listen_url: str | Callable[[], str] | None = None,
        keys: Keys | Callable[[], Keys | None] | None = None,
    ) -> None:
        keyring = Keyring(keys)
        if isinstance(url_or_driver, str) or callable(url_or_driver):
            self.driver = open_driver(url_or_driver, schema, notify, timeout, listen_url)
        elif not hasattr(url_or_driver, "session"):
            given = type(url_or_driver).__name__
            raise InvalidInput(f"Client takes a database URL or a Driver, not a {given}")
        elif (schema, notify, timeout, listen_url) != ("pgqueue", True, None, None):
            raise InvalidInput("give schema, notify, timeout and listen_url to the driver itself")
        else:
            self.driver = url_or_driver
        self.store = Store(self.driver, keys=keyring)
        self._default_conn = None
        self._middleware = list(middleware)
        self._waiters = Waiters()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the client's own connections. A later call opens new ones."""
        self.driver.close()

    def joining(self, conn: Callable[[], object] | None) -> Self:
        """This client, but using the connection that ``conn()`` returns wherever none is given.

        The two share their connections and middleware. With ``None``, it joins nothing.
        """
        view = copy.copy(self)
        view._default_conn = conn
        return view

    def migrate(self, *, target: int | None = None, conn: object = None) -> list[int]:
        """Create or upgrade the tables, and return the versions that were run.

        Many processes may call it at once. A lower ``target`` goes down: 0 drops every job.
        """
        return migrate(self._on(conn), _version(target, "target"))

    def migration_sql(self, *, current: int = 0, target: int | None = None) -> list[str]:
        """The statements that lead from version ``current`` to ``target``. Connects to nothing."""
        return migration_script(
            self.store, checks.integer(current, "current", 0), _version(target, "target")
        )

    def schema_status(self, *, conn: object = None) -> SchemaStatus:
        """Which migrations the database has."""
        return schema_status(self._on(conn))

    def check_schema(self, *, conn: object = None) -> None:
        """Raise ``SchemaError`` if a migration is missing. A newer schema is fine."""
        check_schema(self._on(conn))


def _version(value: int | None, what: str) -> int | None:
    return None if value is None else checks.integer(value, what, 0)
