"""The types of options and arguments, and the options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from pgqueue.cli.text import printable
from pgqueue.parsing import (
    parse_duration,
    parse_future,
    parse_id,
    parse_json,
    parse_list,
    parse_object,
    parse_past,
    parse_retention,
    parse_size,
    parse_time,
)

F = TypeVar("F", bound=Callable[..., Any])


class Parsed(click.ParamType):  # type: ignore[type-arg]  # generic only in newer releases
    """An option's type, from a function that raises ``ValueError``."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)


DURATION = Parsed("duration", parse_duration)
RETENTION = Parsed("duration", parse_retention)
SIZE = Parsed("size", parse_size)
TIME = Parsed("time", parse_time)
PAST = Parsed("time", parse_past)
FUTURE = Parsed("time", parse_future)
JSON = Parsed("json", parse_json)
OBJECT = Parsed("json", parse_object)
ID = Parsed("id", parse_id)
IDS = Parsed("ids", lambda text: [parse_id(item) for item in parse_list(text)])
NAME = Parsed("name", str.strip)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask.")


def flatten(ctx: click.Context, option: click.Parameter, lists: tuple[list[Any], ...]) -> list[Any]:
    return list(dict.fromkeys(item for items in lists for item in items))


def stacked(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


page_options = stacked(
    click.option("-n", "--limit", default=50, show_default=True, help="How many to list."),
    click.option("--before", "before_id", type=ID, help="Only lower ids: the next page."),
)


rule_page_options = stacked(
    click.option("--group", type=NAME, help="Of all the groups, only this one's."),
    click.option("-n", "--limit", default=100, show_default=True, help="How many to list."),
    click.option("--offset", default=0, help="Pass over this many: the next page."),
)


#: What a new job takes, whether from ``enqueue`` or from a schedule.
job_options = stacked(
    click.option("-q", "--queue", type=NAME, help="The queue, if not default."),
    click.option("--priority", type=int, help="Higher runs first. The default is 0."),
    click.option("--max-attempts", type=int, help="The default is the task's own, or else 25."),
    click.option("-t", "--tag", "tags", type=NAME, multiple=True, help="Repeatable."),
    click.option("--meta", type=OBJECT, help="A JSON object."),
    click.option("--group", type=NAME, help="Groups take turns."),
)


#: Their names are those of ``pgqueue.Filters``. Pass them through ``given``.
filter_options = stacked(
    click.option(
        "-s",
        "--state",
        type=Parsed("states", parse_list),
        multiple=True,
        callback=flatten,
        help="In any of these states, such as dead,cancelled.",
    ),
    click.option("-k", "--kind", type=NAME, multiple=True, help="Of this kind. Repeatable."),
    click.option("-q", "--queue", type=NAME, multiple=True, help="In this queue. Repeatable."),
    click.option("-t", "--tag", "tags", type=NAME, multiple=True, help="With every such tag."),
    click.option("--group", type=NAME, help="In this group."),
    click.option("--sequence", type=NAME, help="In this sequence."),
    click.option("--workflow", type=ID, help="In this workflow or batch."),
    click.option("--parent", type=ID, help="A child or an undo of this job."),
    click.option("--error", help="Ended by this error, as `dead` lists it."),
    click.option("--args", type=OBJECT, help="Whose args contain this JSON object."),
    click.option("--meta", type=OBJECT, help="Whose meta contains this JSON object."),
    click.option("--search", help="With this text in its args, meta, tags or errors."),
    click.option("--since", type=PAST, help="Enqueued since a time, or so long ago, as in 2h."),
    click.option("--until", type=PAST, help="Enqueued before a time, or so long ago."),
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Those that were typed. An empty string counts: as a filter, it must not match everything."""
    return {name: value for name, value in options.items() if value not in (None, (), [])}


def confirm(question: str, yes: bool) -> None:
    try:
        if not yes:
            click.confirm(printable(question), abort=True, err=True)
    except click.Abort:
        raise click.ClickException("nothing was changed: answer y, or pass --yes") from None
