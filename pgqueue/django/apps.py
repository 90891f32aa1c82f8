"""Finds the project's handlers and tasks when Django starts."""

import logging
import pkgutil
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from types import ModuleType

from django.apps import AppConfig, apps
from django.conf import settings
from django.core import checks
from django.db import DEFAULT_DB_ALIAS
from django.db.models.signals import post_migrate
from django.utils.module_loading import import_string, module_has_submodule

from pgqueue import Mux
from pgqueue.django.checks import check_cron_zones, check_settings
from pgqueue.django.conf import Misconfigured, config, task_defaults
from pgqueue.django.lifecycle import hosting_mux
from pgqueue.django.operations import create_without_migrations
from pgqueue.django.project import mux
from pgqueue.model import commands

logger = logging.getLogger("pgqueue")


class PgqueueConfig(AppConfig):
    name = "pgqueue.django"
    label = "pgqueue"
    verbose_name = "pgqueue"

    def ready(self) -> None:
        checks.register(check_settings)
        checks.register(check_cron_zones)
        post_migrate.connect(create_without_migrations, sender=self)
        _name_commands()
        _discover()


def _name_commands() -> None:
    commands.program, commands.migrate = "manage.py pgqueue", "manage.py migrate"
    with suppress(Misconfigured):  # the system check reports it
        if (alias := config()["DATABASE"]) != DEFAULT_DB_ALIAS:
            commands.migrate += f" --database {alias}"


@cache  # a test that changes INSTALLED_APPS calls ready() again
def _discover() -> None:
    mux.defaults = task_defaults()
    modules = list(_job_modules())
    named = [vars(module).get("mux") for module in modules]
    found = dict.fromkeys(each for each in named if isinstance(each, Mux) and each is not mux)
    for own in found:
        if not any(other.includes(own) for other in (mux, *found)):
            mux.include(own)
        own.hosted = partial(_wrapped, own)
    if _has_task_backend():
        from pgqueue.django.task_handler import add_handlers

        add_handlers(mux, modules)


def _job_modules() -> Iterator[ModuleType]:
    """Each app's ``jobs`` module, and its ``tasks`` module or package."""
    for name in ("jobs", "tasks"):
        for app in apps.get_app_configs():
            if module_has_submodule(app.module, name):
                path = f"{app.name}.{name}"
                yield from [import_module(path)] if name == "jobs" else _importable(path)


def _importable(name: str) -> Iterator[ModuleType]:
    try:
        module = import_module(name)
    except ImportError as error:
        # Some apps ship tasks for a queue that is not installed, and must not stop the project.
        logger.warning("The tasks in %s will wait, as it cannot be imported: %s", name, error)
        return
    yield module
    for child in pkgutil.iter_modules(getattr(module, "__path__", ())):
        if child.name != "__main__":
            yield from _importable(f"{name}.{child.name}")


def _wrapped(own: Mux) -> Mux:
    """An app's Mux for a worker of its own, as in ``manage.py pgqueue work shop.jobs:mux``."""
    outer = hosting_mux(defaults=own.defaults)
    outer.include(own)
    return outer


def _has_task_backend() -> bool:
    """Whether ``TASKS`` names our backend, or a subclass."""
    backends = [import_string(each["BACKEND"]) for each in getattr(settings, "TASKS", {}).values()]
    return any(
        base.__module__ == "pgqueue.django.backend" for each in backends for base in each.__mro__
    )
