"""The types of options and arguments."""

from collections.abc import Callable
from typing import Any

import click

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
