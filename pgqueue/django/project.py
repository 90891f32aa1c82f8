"""The project's one client and Mux."""

from typing import Any, cast

from django.core.signals import setting_changed

from pgqueue import Client, JobRecord, Summary, Worker
from pgqueue.django.conf import config, is_private, task_defaults
from pgqueue.django.driver import SettingsDriver
from pgqueue.django.lifecycle import hosting_mux
from pgqueue.drivers import Driver

_driver = SettingsDriver()

#: Django's connection to the queue's database, for the calling thread.
queue_connection = _driver.connection

#: Works on Django's own connection: it joins ``atomic()``, and commits by itself outside one.
client = Client(cast(Driver, _driver), keys=lambda: config()["KEYS"]).joining(queue_connection)

#: The handlers of every app's ``jobs.py`` and ``tasks.py``.
mux = hosting_mux(client=client)


def _follow_setting(setting: str, **kwargs: object) -> None:
    if setting == "PGQUEUE":
        client.store.keys.reload()
        mux.defaults = task_defaults()


setting_changed.connect(_follow_setting)


class DjangoWorker(Worker):
    """Works inline on Django's connection whenever no other could see the jobs."""

    def drain(self, *, processes: int = 1, progress: bool = False, **options: Any) -> Summary:
        if _private_connection():
            return self.work_inline(**options)
        return super().drain(processes=processes, progress=progress, **options)

    def work_inline(self, *, conn: object = None, **options: Any) -> Summary:
        return super().work_inline(conn=conn or _private_connection(), **options)

    def work_one(self, *, conn: object = None, **options: Any) -> JobRecord | None:
        return super().work_one(conn=conn or _private_connection(), **options)


def _private_connection() -> object:
    connection = queue_connection()
    return connection if connection.in_atomic_block or is_private(connection) else None


def worker(**options: Any) -> Worker:
    """A ``Worker`` for the project. It can drain and work inline in any kind of test."""
    return DjangoWorker(client, mux, **options)
