"""Tables, times and JSON. All text passes through ``printable``, and none is read as markup."""

import io
import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

import attrs
import click
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from pgqueue import Encrypted, Omitted
from pgqueue.cli.text import printable

STATE_STYLES = {
    "pending": "magenta",
    "scheduled": "blue",
    "available": "cyan",
    "running": "bold green",
    "retryable": "yellow",
    "completed": "green",
    "cancelled": "dim",
    "dead": "bold red",
}
#: Columns up to this width are never wrapped.
UNBROKEN = 24
UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def console() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # In a pipe, each row stays on one line.
    return Console(width=None if sys.stdout.isatty() else 10_000)


def display(content: RenderableType) -> None:
    """Print it without cropping it to the terminal, since a cut id or count would mislead."""
    console().print(content, crop=False)


def say(message: str, *, err: bool = False) -> None:
    click.echo(printable(message), err=err)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, default=_plain))


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, frozenset):
        return sorted(value)
    return fields(value)


def fields(record: object) -> dict[str, object]:
    assert attrs.has(type(record))
    return attrs.asdict(record, recurse=False)  # type: ignore[arg-type]


def cell(value: object, style: str = "") -> Text:
    if isinstance(value, Text):
        return value
    if isinstance(value, datetime):
        value = f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z"
    elif isinstance(value, list):
        value = ", ".join(map(str, value))
    return Text("" if value is None else printable(str(value)), style)


def value_cell(value: object, indent: int | None = None) -> Text:
    """Args, an output or the like, as JSON, or what stands for one that was not read."""
    if isinstance(value, Encrypted):
        return cell(value, "dim")
    if isinstance(value, Omitted):
        return cell(f"({value.size:,} bytes: see show --json)", "dim")
    return lines_cell(json.dumps(value, ensure_ascii=False, indent=indent))


def lines_cell(text: str) -> Text:
    return Text(printable(text.rstrip("\n"), keep="\n"))


def state_cell(state: str) -> Text:
    return cell(state, STATE_STYLES[state])


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """Columns with nothing in them are left out. A heading that starts with > is of numbers."""
    cells = [[cell(value) for value in row] for row in rows]
    titles = [heading.removeprefix(">") for heading in headings]
    used = [n for n in range(len(titles)) if any(row[n].plain for row in cells)]
    widths = {n: max(len(titles[n]), *(row[n].cell_len for row in cells)) for n in used}
    cramped = sum(min(width, UNBROKEN) + 2 for width in widths.values()) > console().width
    result = Table(box=None, pad_edge=False, collapse_padding=cramped, header_style="bold")
    for n, width in widths.items():
        result.add_column(
            titles[n],
            justify="left" if titles[n] == headings[n] else "right",
            overflow="fold",
            no_wrap=width <= UNBROKEN,
            min_width=width if width <= UNBROKEN else len(titles[n]),
        )
    for row in cells:
        result.add_row(*(row[n] for n in used))
    return result


def print_table(headings: Sequence[str], rows: Sequence[Sequence[object]], empty: str) -> None:
    display(table(headings, rows) if rows else cell(empty))


def details(values: Mapping[str, object]) -> RenderableType:
    """A label and a value on each line, for the values that are not empty."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, value in values.items():
        if (text := cell(value)).plain:
            grid.add_row(label, text)
    return grid


def duration(seconds: float, parts: int = len(UNITS)) -> str:
    """A duration such as ``1h30m``, which can be typed back. ``parts`` limits its units."""
    if seconds == math.inf:
        return "forever"
    if seconds < 60 and parts > 1:
        return f"{seconds:g}s"
    words, rest = [], int(seconds)
    for unit, size in UNITS:
        count, rest = divmod(rest, size)
        words += [f"{count}{unit}"] if count else []
    return "".join(words[:parts]) or "0s"


def relative(moment: datetime | None) -> str | None:
    if moment is None:
        return None
    ahead = (moment - datetime.now(UTC)).total_seconds()
    if ahead <= 0:
        return f"{duration(-ahead, 1)} ago"
    return f"in {duration(ahead, 2 if ahead > 60 else 1)}"


def clipped(text: str) -> Text:
    """A cell that keeps to one line."""
    shown = printable(text if len(text) <= 120 else f"{text[:117]}...")
    return Text(shown, no_wrap=True, overflow="ellipsis")
