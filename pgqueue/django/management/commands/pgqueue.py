"""``manage.py pgqueue``: the whole command line, on the project's database and handlers."""

import argparse
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO

import click
from django.conf import settings
from django.core.management.base import BaseCommand, CommandError

from pgqueue.cli import App, main
from pgqueue.django.project import client, worker
from pgqueue.model import commands


class Command(BaseCommand):
    help = "Run workers, and see and operate the queue. `manage.py pgqueue --help` lists how."
    #: What was typed in a shell, as opposed to given to ``call_command``.
    _typed: list[str] | None = None

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("args", nargs=argparse.REMAINDER)

    def run_from_argv(self, argv: list[str]) -> None:
        djangos = argparse.ArgumentParser(commands.program, add_help=False, allow_abbrev=False)
        djangos.add_argument("--settings")  # Django has acted on these two already
        djangos.add_argument("--pythonpath")
        djangos.add_argument("--skip-checks", action="store_true")
        known, self._typed = djangos.parse_known_args(argv[2:])
        super().run_from_argv([*argv[:2], *["--skip-checks"] * known.skip_checks])

    def handle(self, *args: str, **options: Any) -> None:
        with _quiet_tasks():
            if self._typed is None:
                self._call(args, options.get("stdout") or sys.stdout)
            else:
                # On pgqueue's own connections, which have timeouts and outlive a database restart.
                app = App(client=lambda: client.joining(None), worker=worker)
                main.main(self._typed, commands.program, obj=app)

    def _call(self, args: tuple[str, ...], stdout: TextIO) -> None:
        app = App(client=lambda: client, worker=worker, supervised=False)
        try:
            with redirect_stdout(stdout):
                status = main.main(args, commands.program, obj=app, standalone_mode=False)
        except click.ClickException as error:
            raise CommandError(error.format_message(), returncode=error.exit_code) from error
        if status:
            raise CommandError(f"pgqueue ended with status {status}", returncode=status)


@contextmanager
def _quiet_tasks() -> Iterator[None]:
    """Django's two INFO lines for each task cost more than a short task: send them if asked."""
    loggers = [logging.getLogger(name) for name in ("django.tasks", "django_tasks")]
    unset = [each for each in loggers if each.level == logging.NOTSET and not settings.DEBUG]
    for logger in unset:
        logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        for logger in unset:
            logger.setLevel(logging.NOTSET)
