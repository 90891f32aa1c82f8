"""Filters on what a job holds. This is the only place that decides whether a job matches them."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from pgqueue.codec import MAX_META_BYTES, decode_json, encode_json
from pgqueue.model import checks
from pgqueue.model.errors import DecodeError, InvalidInput
from pgqueue.model.text import MAX_MESSAGE

#: Clues for one filter. A few rule out nearly all the jobs that more would.
MAX_CLUES = 3
#: From here on, some JSON writers give a whole number an exponent, as in 1.0E7.
EXPONENT_FROM = 10**7

# What no JSON writer escapes but as \uXXXX, and what means nothing special to LIKE.
_PLAIN_RUN = re.compile(r"[a-z0-9 .,:@+#=-]+")
_as_written = json.JSONDecoder(parse_int=str, parse_float=str).decode


class Texts(NamedTuple):
    """A job's JSON, as it is stored."""

    args: str
    meta: str | None
    tags: str | None
    errors: str | None


class Content(NamedTuple):
    """The checked filters ``args``, ``meta`` and ``search``. The last is case-folded."""

    args: Mapping[str, Any] | None = None
    meta: Mapping[str, Any] | None = None
    search: str | None = None

    def matches(self, job: Texts) -> bool:
        if self.meta is not None and not _json_contains(job.meta or "{}", self.meta):
            return False
        if self.args is not None and not _json_contains(job.args, self.args):
            return False
        return self.search is None or any(self.search in text.casefold() for text in _texts(job))


def parse_part(value: object, what: str) -> Mapping[str, Any]:
    """The value of an ``args`` or ``meta`` filter, as it would come back from JSON."""
    if not isinstance(value, Mapping):
        raise checks.refuse(f"the filter {what}", 'a dict such as {"order": 1042}', value)
    part: dict[str, Any] = decode_json(encode_json(dict(value), f"filter {what}", MAX_META_BYTES))
    return part


def parse_search(value: object) -> str:
    if not isinstance(value, str) or not value:
        raise checks.refuse("search", "a non-empty string", value)
    if len(value) > MAX_MESSAGE:
        raise InvalidInput(f"search has {len(value)} characters: the limit is {MAX_MESSAGE}")
    return value.casefold()


def clues(wanted: object) -> list[str]:
    """Lower-case text that the JSON of each match has, if that is ASCII without ``\\u`` escapes."""
    of_values = {_clue(value) for value in _leaves(wanted, keys=False)} - {""}
    of_keys = {_clue(value) for value in _leaves(wanted, keys=True)} - {""} - of_values
    return [*sorted(of_values, key=len, reverse=True), *sorted(of_keys)][:MAX_CLUES]


def strings_in(value: object) -> set[str]:
    """The strings among a JSON value's leaves, other than the empty one."""
    return {leaf for leaf in _leaves(value, keys=False) if leaf and isinstance(leaf, str)}


def _clue(value: object) -> str:
    if isinstance(value, str):
        return max(_PLAIN_RUN.findall(value[:100].casefold()), key=len, default="")
    if isinstance(value, bool) or not isinstance(value, int | float) or value % 1:
        return ""
    digits = str(abs(int(value)))
    # A float keeps only so many digits, and an exponent puts a point after the first.
    return digits if abs(value) < EXPONENT_FROM else digits[1:14].rstrip("0")


def _json_contains(text: str, wanted: object) -> bool:
    try:
        return _contains(decode_json(text), wanted)
    except DecodeError:  # written by another program
        return False


def _contains(found: object, wanted: object) -> bool:
    """An object has at least these keys, and a list at least these items, in any order."""
    if isinstance(wanted, dict):
        return isinstance(found, dict) and all(
            key in found and _contains(found[key], part) for key, part in wanted.items()
        )
    if isinstance(wanted, list):
        return isinstance(found, list) and all(
            any(_contains(item, part) for item in found) for part in wanted
        )
    return found == wanted and isinstance(found, bool) == isinstance(wanted, bool)


def _texts(job: Texts) -> Iterator[str]:
    """Each key, string and number of a job, and each message and traceback."""
    for stored in filter(None, (job.args, job.meta, job.tags)):
        try:
            value = _as_written(stored)
        except (ValueError, RecursionError):  # written by another program
            value = stored
        yield from (leaf for leaf in _leaves(value, keys=True) if isinstance(leaf, str))
    for _, _, message, traceback in json.loads(job.errors or "[]"):
        yield from filter(None, (message, traceback))


def _leaves(value: object, *, keys: bool) -> Iterable[object]:
    unvisited = [value]
    while unvisited:
        item = unvisited.pop()
        if isinstance(item, dict):
            unvisited += item.values()
            yield from item if keys else ()
        elif isinstance(item, list):
            unvisited += item
        else:
            yield item
