"""Enters each action of the command line in the log of actions."""

import getpass
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

import click
from click.core import ParameterSource

from pgqueue import Client, DatabaseError, DatabaseUnavailable, SchemaError
from pgqueue.cli.output import say
from pgqueue.cli.text import one_line
from pgqueue.client.actions import Action
from pgqueue.client.operators import DATA_FIELDS, logged_target, logging_outcome
from pgqueue.model.masking import scrub

#: The options that say nothing about what a command acts on.
PLUMBING = ("yes", "as_json", "wait")
#: The options whose values may be part of a job's data, which the log would outlive.
WITHHELD = (*DATA_FIELDS, "file", "search", "error", "unique_key")
#: The options that name whom a job is about. A command that stores them withholds them, because a
#: purge by one of them would not find the others in the log. So does ``purge`` itself.
LABELS = ("tags", "group", "sequence")


@contextmanager
def logged(
    client: Client, action: Action, *, withheld: Collection[str] = (), quiet: bool = False
) -> Iterator[Callable[[str], None]]:
    """Log the command that is running, with the options that were typed.

    The block reports each thing that it has done to the function that it is given, which prints
    that unless ``quiet``, and makes it part of the entry's outcome. The entry is written first,
    so that an action which is cut off leaves one, with no outcome.

    :param withheld: more options whose values must stay out of the log.
    """
    outcome: list[str] = []

    def tell(sentence: str) -> None:
        outcome.append(scrub(sentence))
        if not quiet:
            say(sentence)

    target = logged_target(action, _typed((*WITHHELD, *withheld)))
    try:
        entry = client.record_action(action.name, target, actor=_actor())
    except (DatabaseUnavailable, SchemaError):
        raise
    except DatabaseError as error:
        # A producer's role may enqueue and signal, but has no privileges on the log.
        yield tell
        say(f"This is not in the log of actions: {one_line(str(error))}", err=True)
        return
    with logging_outcome(client, entry, outcome):
        yield tell


def _typed(withheld: Collection[str]) -> dict[str, Collection[object]]:
    ctx, typed = click.get_current_context(), dict[str, Collection[object]]()
    for name, value in ctx.params.items():
        values = value if isinstance(value, list | tuple) else [value]
        was_typed = ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE
        if was_typed and values and name not in PLUMBING:
            typed[name] = ["(withheld)"] if name in withheld else values
    return typed


def _actor() -> str:
    try:
        return f"{getpass.getuser()} (command line)"
    except (KeyError, OSError):  # A container may run under an id that has no name.
        return "(command line)"
