"""From ``module:attribute``, or an embedding application, to a Worker."""

import inspect
import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from operator import attrgetter
from typing import Any

import click

from pgqueue import Mux, Worker
from pgqueue.cli.app import embedding_app, open_client, refuse_database_options


def load_worker(target: str | None, options: dict[str, Any]) -> Worker:
    """``options`` are the Worker's keywords that were typed."""
    app = embedding_app()
    if target is not None:
        found = _load(target.strip())
    elif app and app.worker:
        refuse_database_options("the application")
        return app.worker(**options)
    elif app and app.mux:
        found = app.mux()
    else:
        raise click.UsageError("name a Mux or a Worker, as in `work shop.jobs:mux`")
    if isinstance(found, Mux):
        if found.hosted:  # its framework may have no database set up, so it is not asked
            mux = found.hosted()
            return Worker(open_client(), mux, **options)
        return Worker(open_client(lambda: found.client), found, **options)
    if not isinstance(found, Worker):
        raise click.UsageError(
            f"{target} gives a {type(found).__name__}:"
            " name a Mux, a Worker, or a function that returns one"
        )
    refuse_database_options(f"the Worker {target}")
    for name in options:
        raise click.UsageError(f"{target} is a Worker: set {name} in its code, or name a Mux")
    return found


def _load(target: str) -> object:
    path, _, attribute = target.removesuffix("()").partition(":")
    name = os.path.normpath(path).removesuffix(".py").replace(os.sep, ".")
    if not all(re.fullmatch(r"[\w-]+(\.[\w-]+)*", part) for part in (name, attribute)):
        raise click.UsageError(f"{target!r} is not module:attribute, such as shop.jobs:mux")
    sys.path.insert(0, os.getcwd())  # as `python -m` does
    with _running(f"importing {name}"):
        module = import_module(name)
    try:
        found = attrgetter(attribute)(module)
    except AttributeError:
        fitting = [key for key, value in vars(module).items() if isinstance(value, Mux | Worker)]
        advice = f": try {name}:{fitting[0]}" if fitting else ""
        raise click.UsageError(f"{name} has no attribute {attribute!r}{advice}") from None
    if isinstance(found, Mux | Worker) or inspect.isclass(found) or not callable(found):
        return found
    with _running(f"calling {target}"):
        return found()


@contextmanager
def _running(what: str) -> Iterator[None]:
    """An error in the application's code becomes one line that says where it is."""
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [
            frame
            for frame in frames
            if frame.filename.startswith(os.getcwd() + os.sep) and frame.filename != __file__
        ]
        where = f" at {theirs[-1].filename}:{theirs[-1].lineno}" if theirs else ""
        raise click.ClickException(
            f"{what} failed{where}: {type(error).__name__}: {error}"
        ) from None
