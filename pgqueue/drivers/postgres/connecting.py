"""The ways to open a connection. Each asks for the credentials anew, since they may rotate."""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any, NamedTuple, TypeAlias

import psycopg
from psycopg.conninfo import conninfo_to_dict

from pgqueue.drivers.postgres.callers import plain_cursor
from pgqueue.drivers.urls import PostgresUrl, parse_url
from pgqueue.model.errors import DatabaseUnavailable, Error, InvalidInput

#: Seconds. psycopg's own 130 would outlast a lease.
CONNECT_TIMEOUT = 5

# PostgreSQL does not list custom settings such as app.tenant. Those that matter are named by the
# policies of row-level security, or by the functions that these call.
_SESSION_SETTINGS = r"""
SELECT name, current_setting(name) FROM pg_settings
WHERE source = 'session' AND NOT starts_with(name, 'transaction_')
UNION SELECT name[1], current_setting(name[1], true)
FROM (
    SELECT concat(pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid))
    FROM pg_policy
    UNION ALL SELECT concat(prosrc, pg_get_function_sqlbody(oid)) FROM pg_proc
    WHERE pronamespace <> 'pg_catalog'::regnamespace AND EXISTS (SELECT FROM pg_policy)
) AS code (text), regexp_matches(text, 'current_setting\s*\(\s*''(\w+\.[\w.]+)''', 'gi') AS name
WHERE current_setting(name[1], true) <> ''
UNION ALL SELECT 'role', current_setting('role') WHERE current_setting('role') <> 'none'
"""

#: A URL, or a function that gives a URL or a new connection.
Source: TypeAlias = str | Callable[[], Any]


class Opened(NamedTuple):
    raw: psycopg.Connection[Any]
    #: The application's settings, such as its role, that the connection may not have.
    settings: Mapping[str, str]


def opener(source: Source) -> Callable[[], Opened]:
    """A URL is checked now, and a function is not called until a connection is needed."""
    if isinstance(source, str):
        conninfo = _conninfo(source)
        return lambda: Opened(connect(conninfo), {})
    return lambda: _ask(source)


def connect(
    conninfo: str, factory: type[psycopg.Connection[Any]] = psycopg.Connection, **options: Any
) -> psycopg.Connection[Any]:
    given = {**conninfo_to_dict(conninfo), **options, "client_encoding": "utf8"}
    return factory.connect(**{**default_options(), **given})


def default_options() -> dict[str, Any]:
    """libpq's options, where the application gives none."""
    options: dict[str, Any] = {"fallback_application_name": "pgqueue"}
    if not os.environ.get("PGCONNECT_TIMEOUT"):
        options["connect_timeout"] = CONNECT_TIMEOUT
    return options


def _session_settings(conn: Any) -> dict[str, str]:
    """What ``SET`` has changed on a connection of psycopg or psycopg2."""
    with plain_cursor(conn) as cursor:
        cursor.execute(_SESSION_SETTINGS)
        return dict(cursor.fetchall())


def _ask(source: Callable[[], Any]) -> Opened:
    try:
        return _adopt(source())
    except (Error, psycopg.Error):
        raise
    except Exception as error:  # such as a vault that is down
        raise DatabaseUnavailable(f"could not connect: {type(error).__name__}: {error}") from error


def _adopt(given: Any) -> Opened:
    if isinstance(given, str):
        return Opened(connect(_conninfo(given)), {})
    if isinstance(given, psycopg.Connection):
        given.commit()  # whatever set it up may have begun a transaction
        return Opened(given, {})
    psycopg2 = sys.modules.get("psycopg2.extensions")
    if not (psycopg2 and isinstance(given, psycopg2.connection)):
        raise InvalidInput(
            f"the function that gives the database URL returned a {type(given).__name__}:"
            " it must return a str, or a new connection of psycopg or psycopg2"
        )
    with closing(given):  # only psycopg lets us talk to libpq, so connect as this one did
        password = {"password": given.info.password} if given.info.password else {}
        conninfo, settings = given.dsn, _session_settings(given)
    return Opened(connect(conninfo, **password), settings)


def _conninfo(url: str) -> str:
    parsed = parse_url(url)
    if not isinstance(parsed, PostgresUrl):
        raise InvalidInput(
            "this needs a PostgreSQL URL, such as postgresql:///shop: give SQLite's as a plain str"
        )
    return parsed.conninfo
