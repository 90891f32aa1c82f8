"""Finds the project's handlers and tasks when Django starts."""

from functools import cache, partial
from importlib import import_module

from django.apps import AppConfig, apps
from django.conf import settings
from django.core import checks
from django.db.models.signals import post_migrate
from django.utils.module_loading import import_string, module_has_submodule

from pgqueue import Mux
from pgqueue.django.checks import check_cron_zones, check_settings
from pgqueue.django.lifecycle import like_a_request, wrap_job
from pgqueue.django.operations import create_without_migrations
from pgqueue.django.project import mux


class PgqueueConfig(AppConfig):
    name = "pgqueue.django"
    label = "pgqueue"
    verbose_name = "pgqueue"

    def ready(self) -> None:
        checks.register(check_settings)
        checks.register(check_cron_zones)
        post_migrate.connect(create_without_migrations, sender=self)
        _discover()


@cache  # a test that changes INSTALLED_APPS calls ready() again
def _discover() -> None:
    modules = [
        import_module(f"{app.name}.jobs")
        for app in apps.get_app_configs()
        if module_has_submodule(app.module, "jobs")
    ]
    found = [vars(module).get("mux") for module in modules]
    for own in dict.fromkeys(each for each in found if isinstance(each, Mux) and each is not mux):
        mux.include(own)
        own.hosted = partial(_wrapped, own)
    if _has_task_backend():
        from pgqueue.django.task_handler import add_handlers

        add_handlers(mux)


def _wrapped(own: Mux) -> Mux:
    """An app's Mux for a worker of its own, as in ``manage.py pgqueue work shop.jobs:mux``."""
    outer = Mux()
    outer.call_hook = like_a_request
    outer.use(wrap_job)
    outer.include(own)
    return outer


def _has_task_backend() -> bool:
    """Whether ``TASKS`` names our backend, or a subclass."""
    backends = [import_string(each["BACKEND"]) for each in getattr(settings, "TASKS", {}).values()]
    return any(
        base.__module__ == "pgqueue.django.backend" for each in backends for base in each.__mro__
    )
