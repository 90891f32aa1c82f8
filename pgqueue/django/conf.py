"""The ``PGQUEUE`` setting, and the database that it chooses."""

from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, connections

import pgqueue
from pgqueue.mux.options import defaults_from_settings

#: Each key, and its value if the project does not set it.
UNSET: dict[str, Any] = {
    "DATABASE": DEFAULT_DB_ALIAS,
    "SCHEMA": "pgqueue",
    "NOTIFY": True,
    "TIMEOUT": None,
    "LISTEN_URL": None,
    "KEYS": None,
    "DEFAULTS": {},
}


class Misconfigured(pgqueue.InvalidInput, ImproperlyConfigured):
    """The project's settings do not allow this."""


def config() -> dict[str, Any]:
    given = getattr(settings, "PGQUEUE", {})
    if not isinstance(given, dict):
        raise Misconfigured('the PGQUEUE setting must be a dict, such as {"DATABASE": "default"}')
    if unknown := given.keys() - UNSET.keys():
        raise Misconfigured(
            f"the PGQUEUE setting has no key {unknown.pop()!r}: its keys are {', '.join(UNSET)}"
        )
    merged = UNSET | given
    if merged["DATABASE"] not in list(connections):
        raise Misconfigured(
            f'PGQUEUE["DATABASE"] is {merged["DATABASE"]!r}, but must be an alias in DATABASES:'
            f" {', '.join(connections)}"
        )
    return merged


def task_defaults() -> dict[str, Any]:
    """``PGQUEUE["DEFAULTS"]``. A mistake in another key is left for the system check to report."""
    given = getattr(settings, "PGQUEUE", None)
    try:
        return defaults_from_settings(given.get("DEFAULTS", {}) if isinstance(given, dict) else {})
    except pgqueue.InvalidInput as error:
        raise Misconfigured(f'PGQUEUE["DEFAULTS"]: {error}') from error


def is_private(connection: Any) -> bool:
    """Whether no other connection can see what this one does: in a ``TestCase``, or in memory."""
    if connection.vendor == "sqlite" and connection.is_in_memory_db():
        return True
    return any(block._from_testcase for block in connection.atomic_blocks)
