"""A driver that follows Django's settings, which the test runner changes after import."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from django.core.signals import setting_changed
from django.db import connections

import pgqueue
from pgqueue.django.conf import Misconfigured, config, is_private
from pgqueue.drivers import Driver, Listener, Mode, Session, Statements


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

    @property
    def statements(self) -> Statements:
        return self._current().statements

    def session(self, mode: Mode, conn: object = None) -> AbstractContextManager[Session]:
        return self._current().session(mode, self._joined(conn))

    def in_transaction(self, conn: object) -> bool:
        return self._current().in_transaction(self._joined(conn))

    def run_alone(self, sql: str, go_on: Callable[[], bool]) -> list[Any] | None:
        return self._current().run_alone(sql, go_on)

    def separate(self, timeout: float) -> Any:
        if is_private(self.connection()):
            raise Misconfigured(
                "a worker's own connections cannot see into a TestCase, or an in-memory SQLite"
                " database: use pgqueue.django.worker().work_inline(), or work_inline("
                "conn=connection). Threads need a TransactionTestCase, and on SQLite a file"
                ' ("TEST": {"NAME": "test.sqlite3"} in DATABASES)'
            )
        driver = self._current()
        return WorkerDriver(driver.separate(timeout), driver)

    def listener(self) -> Listener:
        return self._current().listener()

    def close(self) -> None:
        if self._built:
            self._built[1].close()

    def _joined(self, conn: object) -> object:
        """Django's connection stands in for the driver's own where those would see nothing."""
        return self.connection() if conn is None and is_private(self.connection()) else conn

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
    """Closes the handlers' connections with the worker's, so that tests can drop the database."""

    def __init__(self, own: Driver, of_handlers: Driver) -> None:
        self._own, self._of_handlers = own, of_handlers

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def close(self) -> None:
        self._own.close()
        self._of_handlers.close()


def _build(connection: Any, config: dict[str, Any]) -> Driver:
    database = connection.settings_dict
    common = {"schema": config["SCHEMA"], "timeout": config["TIMEOUT"]}
    if connection.vendor == "postgresql":
        return pgqueue.drivers.PsycopgDriver(
            partial(_connect, type(connection), connection.alias, database["NAME"]),
            notify=config["NOTIFY"],
            listen_url=config["LISTEN_URL"],
            role=database["OPTIONS"].get("assume_role"),
            **common,
        )
    if connection.vendor == "sqlite":
        return pgqueue.drivers.SqliteDriver(database["NAME"], **common)
    raise Misconfigured(
        f"pgqueue needs PostgreSQL or SQLite, but DATABASES[{connection.alias!r}] is"
        f' {connection.display_name}: choose another with PGQUEUE = {{"DATABASE": alias}}'
    )


def _connect(backend: Any, alias: str, name: str) -> object:
    """A new connection, made by the project's own backend from its settings as they are now.

    The name stays, or a worker that outlived a test would move on to the real database.
    """
    from pgqueue.drivers.postgres.connecting import default_options

    database = connections.settings[alias]
    # Handlers may exhaust Django's pool, and Django's SET ROLE would stay behind in a pooler.
    options = {**default_options(), **database["OPTIONS"], "pool": None, "assume_role": None}
    wrapper = backend({**database, "NAME": name, "OPTIONS": options}, alias)
    try:
        wrapper.connect()
    except BaseException:
        wrapper.close()
        raise
    raw, wrapper.connection = wrapper.connection, None
    return raw
