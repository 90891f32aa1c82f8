"""The ``PGQUEUE`` setting, and the database that it chooses."""

from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, connections

import pgqueue

DEFAULTS: dict[str, Any] = {
    "DATABASE": DEFAULT_DB_ALIAS,
    "SCHEMA": "pgqueue",
    "NOTIFY": True,
    "TIMEOUT": None,
    "LISTEN_URL": None,
    "KEYS": None,
}


class Misconfigured(pgqueue.InvalidInput, ImproperlyConfigured):
    """The project's settings do not allow this."""


def config() -> dict[str, Any]:
    given = getattr(settings, "PGQUEUE", {})
    if not isinstance(given, dict):
        raise Misconfigured('the PGQUEUE setting must be a dict, such as {"DATABASE": "default"}')
    if unknown := given.keys() - DEFAULTS.keys():
        raise Misconfigured(
            f"the PGQUEUE setting has no key {unknown.pop()!r}: its keys are {', '.join(DEFAULTS)}"
        )
    merged = DEFAULTS | given
    if merged["DATABASE"] not in list(connections):
        raise Misconfigured(
            f'PGQUEUE["DATABASE"] is {merged["DATABASE"]!r}, but must be an alias in DATABASES:'
            f" {', '.join(connections)}"
        )
    return merged


def is_private(connection: Any) -> bool:
    """Whether no other connection can see what this one does: in a ``TestCase``, or in memory."""
    if connection.vendor == "sqlite" and connection.is_in_memory_db():
        return True
    return any(block._from_testcase for block in connection.atomic_blocks)
