"""Drivers: the only code that imports a database library, and only once it is needed."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from pgqueue.drivers.dialects import POSTGRES, SQLITE
from pgqueue.drivers.pool import Pool
from pgqueue.drivers.protocol import Driver, Listener
from pgqueue.drivers.session import Mode, Session
from pgqueue.drivers.statements import Statements
from pgqueue.drivers.urls import SqliteUrl, parse_url
from pgqueue.model.checks import Duration
from pgqueue.model.work import Notice

if TYPE_CHECKING:
    from pgqueue.drivers.postgres import PsycopgDriver
    from pgqueue.drivers.sqlite import SqliteDriver

__all__ = [
    "POSTGRES",
    "SQLITE",
    "Driver",
    "Listener",
    "Mode",
    "Notice",
    "Pool",
    "PsycopgDriver",
    "Session",
    "SqliteDriver",
    "Statements",
    "open_driver",
]


def open_driver(
    url: str | Callable[[], str],
    schema: str,
    notify: bool,
    timeout: Duration | None,
    listen_url: str | Callable[[], str] | None,
) -> Driver:
    """The driver for a URL. It connects to nothing yet."""
    if isinstance(url, str) and isinstance(parsed := parse_url(url), SqliteUrl):
        from pgqueue.drivers.sqlite import SqliteDriver

        return SqliteDriver(parsed.path, schema=schema, timeout=timeout)
    from pgqueue.drivers.postgres import PsycopgDriver

    return PsycopgDriver(url, schema=schema, notify=notify, timeout=timeout, listen_url=listen_url)


def __getattr__(name: str) -> object:
    if name == "PsycopgDriver":
        from pgqueue.drivers.postgres import PsycopgDriver

        return PsycopgDriver
    if name == "SqliteDriver":
        from pgqueue.drivers.sqlite import SqliteDriver

        return SqliteDriver
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
