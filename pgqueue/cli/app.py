"""What every command stands on: its class, and the Client from an application or from a URL."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import click

import pgqueue

if TYPE_CHECKING:
    from pgqueue import Client, Mux, Worker

_DATABASE_OPTIONS = {
    "database_url": ("URL", "A PostgreSQL or SQLite URL."),
    "schema": ("NAME", "The schema, or SQLite's table prefix, if not pgqueue."),
    "listen_url": ("URL", "A direct URL for wake-ups, behind a pooler."),
}


class App(NamedTuple):
    """An application that embeds the command line: ``main.main(args, obj=App(...))``.

    :param client: gives the Client, in place of ``--database-url``.
    :param mux: gives the Mux for ``work``, in place of ``module:attribute``.
    :param worker: builds the Worker for ``work``, from the ``Worker`` keywords that were typed.
    :param supervised: whether ``work`` may run this process's command line again for its children.
        If not, as when a test calls it, it works in this process.
    """

    client: "Callable[[], Client]"
    mux: "Callable[[], Mux] | None" = None
    worker: "Callable[..., Worker] | None" = None
    supervised: bool = True


class DatabaseCommand(click.Command):
    """Takes the database's options, so that they may stand anywhere on the line."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params += [
            _DatabaseOption(
                [f"--{name.replace('_', '-')}"],
                metavar=metavar,
                help=f"{about} [env: PGQUEUE_{name.upper()}]",
                expose_value=False,
                callback=_remember,
            )
            for name, (metavar, about) in _DATABASE_OPTIONS.items()
        ]


class Group(DatabaseCommand, click.Group):
    command_class = DatabaseCommand


class Topic(Group):
    """A group that does ``list`` when no command is named, with any of its options."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        named = any(arg in self.commands or arg in ctx.help_option_names for arg in args)
        implied = not named and (not args or args[0].startswith("-"))
        return super().parse_args(ctx, ["list", *args] if implied else args)


class _DatabaseOption(click.Option):
    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        return None if ctx.find_object(App) else super().get_help_record(ctx)


def _remember(ctx: click.Context, option: click.Parameter, value: str | None) -> None:
    if value is not None:
        ctx.meta.setdefault(__name__, {})[option.name] = value


def embedding_app() -> App | None:
    return click.get_current_context().find_object(App)


def _typed_options() -> dict[str, str]:
    typed: dict[str, str] = click.get_current_context().meta.get(__name__, {})
    return typed


def refuse_database_options(owner: str) -> None:
    for name in _typed_options():
        raise click.UsageError(f"drop --{name.replace('_', '-')}: {owner} has its own database")


def open_client(default: "Callable[[], Client | None]" = lambda: None) -> "Client":
    """``default`` gives one from the application's code, which only typed options override."""
    if app := embedding_app():
        refuse_database_options("the application")
        return app.client()
    if not _typed_options() and (own := default()):
        return own
    options: dict[str, Any] = {
        name: value
        for name in _DATABASE_OPTIONS
        if (value := os.environ.get(f"PGQUEUE_{name.upper()}", "").strip())
    }
    options |= _typed_options()
    if "database_url" not in options:
        raise click.UsageError("name the database with --database-url or PGQUEUE_DATABASE_URL")
    client = pgqueue.Client(options.pop("database_url"), **options)
    return click.get_current_context().with_resource(client)


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Wrap the imports of a feature that needs an optional package."""
    try:
        yield
    except ImportError as error:
        from pgqueue.codec.errors import how_to_install  # --help loads nothing but click

        raise click.ClickException(
            f"{feature} needs the extra {extra!r} ({error}): {how_to_install(extra)}"
        ) from None
