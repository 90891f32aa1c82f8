"""Numbers, times and values as people read them: the templates' filters."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

from jinja2 import pass_context
from jinja2.filters import do_filesizeformat
from jinja2.runtime import Context

from pgqueue import Encrypted, JobRecord, Omitted
from pgqueue.model import masking
from pgqueue.model.text import counted
from pgqueue.web.secrets import secrets_around

UNITS = ((86400, "d"), (3600, "h"), (60, "min"))


def number(value: float) -> str:
    return f"{value:,.0f}" if value == int(value) or abs(value) >= 100 else f"{value:.3g}"


def rate(value: float) -> str:
    """A number to two significant figures, which is enough for a rate or a ratio."""
    return f"{value:,.0f}" if value >= 10 else "<0.01" if 0 < value < 0.01 else f"{value:.2g}"


def compact(value: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value >= size * 0.9995:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}"


def duration(seconds: float) -> str:
    for (size, unit), (small, small_unit) in pairwise(UNITS):
        if seconds >= 2 * size:
            rest = seconds % size // small
            return f"{seconds // size:,.0f} {unit}" + (f" {rest:.0f} {small_unit}" if rest else "")
    if seconds >= 120:
        return f"{seconds // 60:.0f} min"
    if seconds >= 0.9995:
        return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.2g} s"
    return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms" if seconds > 0 else "0 s"


def relative(moment: datetime, now: datetime) -> str:
    ahead = (moment - now).total_seconds()
    if abs(ahead) < 1:
        return "just now"
    span = duration(round(abs(ahead)))
    return f"in {span}" if ahead > 0 else f"{span} ago"


def exact(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}…"


def sentence(message: str) -> str:
    """Mask one of pgqueue's own errors, since it may quote what was typed."""
    return cut(masking.scrub(message[:1].upper() + message[1:]), 2000)


@pass_context
def last_error(context: Context, job: JobRecord) -> str:
    """The first line of a job's last error. It is masked whole, since a cut may split a secret."""
    message = job.errors[-1].message if job.errors else ""
    secrets = secrets_around(context["visit"].client, job)
    return cut(masking.scrub(message, secrets).partition("\n")[0], 200)


def as_json(value: object, secrets: list[str] | None, limit: int, indent: int | None = None) -> str:
    """A job's value, masked and at most ``limit`` characters long."""
    if isinstance(value, Omitted):
        return f"({do_filesizeformat(value.size, binary=True)}: too large to show here)"
    if isinstance(value, Encrypted):
        return str(value)
    shown = masking.masked(value, secrets or ())
    return cut(json.dumps(shown, indent=indent, ensure_ascii=False), limit)


FILTERS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (
        *(counted, number, rate, compact, duration, relative, exact),
        *(cut, sentence, last_error, as_json, masking.masked, masking.scrub, masking.secrets_of),
    )
}
