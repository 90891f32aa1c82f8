"""A no-op task through ``django.tasks``, on pgqueue or django-ox.

Each uses its own worker. django-ox runs four tasks at once.
"""

import sys
from collections.abc import Sequence
from functools import partial
from urllib.parse import urlsplit

import django
from django.conf import settings
from django.core.management import call_command
from django.db import transaction

from benchmarks.contenders.protocol import Record, Work, serve

#: For each backend, its app and its worker's command.
BACKENDS = {
    "pgqueue.django.Backend": ("pgqueue.django", ["pgqueue", "work"]),
    "django_ox.backend.OxBackend": ("django_ox", ["ox_worker", "--concurrency=4"]),
}

#: What a new project has installed, as far as it needs no further settings.
PROJECT_APPS = [f"django.contrib.{app}" for app in ("auth", "contenttypes", "sessions", "messages")]


def set_up(url: str, apps: Sequence[str], **more: object) -> None:
    parts = urlsplit(url)
    database = {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": parts.path[1:],
        "USER": parts.username,
        "PASSWORD": parts.password,
        "HOST": parts.hostname,
        "PORT": parts.port,
        "CONN_MAX_AGE": None,
    }
    settings.configure(DATABASES={"default": database}, INSTALLED_APPS=apps, **more)
    django.setup()


class DjangoTasks:
    def __init__(self, url: str, backend: str) -> None:
        app, self.command = BACKENDS[backend]
        set_up(
            url, [app, "benchmarks.contenders.noop_app"], TASKS={"default": {"BACKEND": backend}}
        )
        from benchmarks.contenders.noop_app import tasks

        self.tasks = tasks

    def migrate(self) -> None:
        call_command("migrate", verbosity=0)

    def enqueue_each(self, numbers: range) -> None:
        for number in numbers:
            self.tasks.noop.enqueue(number)

    def enqueue_many(self, numbers: range) -> Sequence[object]:
        with transaction.atomic():
            return [self.tasks.noop.enqueue(number).id for number in numbers]

    def worker(self, record: Record) -> Work:
        self.tasks.record = record
        # Standard output carries the protocol. pgqueue writes nothing there, and would divert it.
        output = {} if self.command[0] == "pgqueue" else {"stdout": sys.stderr}
        return partial(call_command, *self.command, verbosity=0, **output)


if __name__ == "__main__":
    serve(DjangoTasks)
