"""A driver that follows Django's settings, which the test runner changes after import."""

from typing import Any
from urllib.parse import unquote, urlsplit

from django.core.signals import setting_changed
from django.db import connections

import pgqueue
from pgqueue.django.conf import Misconfigured, config, conninfo, is_private
from pgqueue.drivers import Driver


class SettingsDriver:
    """Stands for the driver of the database that the settings name at this moment."""

    def __init__(self) -> None:
        self._config: dict[str, Any] | None = None
        self._built: tuple[dict[str, Any], Driver] | None = None
        setting_changed.connect(self._forget)

    def connection(self) -> Any:
        """Django's connection to the queue's database, for this thread."""
        if self._config is None:
            self._config = config()
        return connections[self._config["DATABASE"]]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # copy, mock and doctest probe for such names
            raise AttributeError(name)
        return getattr(self._own(), name)

    def session(self, mode: Any) -> Any:
        """Spelt out because ``Client`` looks for it, before the settings may be read."""
        return self._own().session(mode)

    @property
    def statements(self) -> Any:
        return self._current().statements

    def old_snapshots(self, older_than: int) -> list[Any]:
        """On SQLite this check needs a second connection, which a test's would lock out."""
        return [] if is_private(self.connection()) else self._current().old_snapshots(older_than)

    def on(self, conn: object) -> Driver:
        return self._current().on(conn)

    def separate(self, timeout: float) -> "WorkerDriver":
        if is_private(self.connection()):
            raise Misconfigured(
                "a worker's own connections cannot see into a TestCase, or an in-memory SQLite"
                " database: use pgqueue.django.worker().work_inline(), or work_inline("
                "conn=connection). Threads need a TransactionTestCase, and on SQLite a file"
                ' ("TEST": {"NAME": "test.sqlite3"} in DATABASES)'
            )
        driver = self._current()
        return WorkerDriver(driver.separate(timeout), driver)

    def close(self) -> None:
        if self._built:
            self._built[1].close()

    def _own(self) -> Driver:
        """The driver on connections of its own, unless those would see nothing."""
        connection = self.connection()
        return self.on(connection) if is_private(connection) else self._current()

    def _current(self) -> Driver:
        if self._built and self._config:
            database, driver = self._built
            if database == connections.settings[self._config["DATABASE"]]:
                return driver
        connection = self.connection()
        self.close()
        driver = _build(connection, config())
        self._built = dict(connection.settings_dict), driver
        return driver

    def _forget(self, setting: str, **kwargs: object) -> None:
        if setting == "PGQUEUE":
            self.close()
            self._config = self._built = None


class WorkerDriver:
    """A worker's connections. Those of its handlers end with them, or no test could clean up."""

    def __init__(self, own: Driver, of_handlers: Driver) -> None:
        self._own, self._of_handlers = own, of_handlers

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def close(self) -> None:
        self._own.close()
        self._of_handlers.close()


def _build(connection: Any, config: dict[str, Any]) -> Driver:
    common = {"schema": config["SCHEMA"], "timeout": config["TIMEOUT"]}
    if connection.vendor == "postgresql":
        return pgqueue.drivers.PsycopgDriver(
            conninfo(connection), notify=config["NOTIFY"], listen_url=config["LISTEN_URL"], **common
        )
    if connection.vendor == "sqlite":
        name = str(connection.settings_dict["NAME"])
        path = unquote(urlsplit(name).path) if name.startswith("file:") else name
        return pgqueue.drivers.SqliteDriver(path, **common)
    raise Misconfigured(
        f"pgqueue needs PostgreSQL or SQLite, but DATABASES[{connection.alias!r}] is"
        f' {connection.display_name}: choose another with PGQUEUE = {{"DATABASE": alias}}'
    )
