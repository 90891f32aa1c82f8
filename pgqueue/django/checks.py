"""System checks. None of them touches the database."""

from typing import Any

from django.conf import settings
from django.core import checks

import pgqueue
from pgqueue.django.project import client, mux, queue_connection

UTC_NAMES = (None, "UTC", "Etc/UTC", "GMT", "Etc/GMT")


def check_settings(**kwargs: object) -> list[Any]:
    try:
        connection = queue_connection()
        client.migration_sql()  # builds the driver, which checks its options
        bool(client.store.keys)  # and this loads the keys
    except pgqueue.Error as error:
        return [checks.Error(str(error), id="pgqueue.E001")]
    mode = connection.settings_dict["OPTIONS"].get("transaction_mode") or ""
    if connection.vendor == "sqlite" and mode.upper() not in ("IMMEDIATE", "EXCLUSIVE"):
        warning = checks.Warning(
            f'The SQLite database {connection.alias!r} lacks transaction_mode = "IMMEDIATE". Beside'
            ' a worker, an atomic() that reads and then writes can fail with "database is locked".',
            hint='Add "OPTIONS": {"transaction_mode": "IMMEDIATE"} to its entry in DATABASES.',
            id="pgqueue.W001",
        )
        return [warning]
    return []


def check_cron_zones(**kwargs: object) -> list[Any]:
    zone = settings.TIME_ZONE
    return [
        checks.Warning(
            f"The schedule {name!r} has no tz, so {cron.expression!r} is read in UTC, not in"
            f" TIME_ZONE ({zone}).",
            hint='Give mux.cron() tz=settings.TIME_ZONE, or tz="UTC" if that is what you mean.',
            id="pgqueue.W003",
        )
        for name, cron in mux.crons_without_tz().items()
        if zone not in UTC_NAMES and not _fires_every_hour(cron.expression)
    ]


def _fires_every_hour(expression: str) -> bool:
    return expression == "@hourly" or expression.split()[-4:] == ["*"] * 4
