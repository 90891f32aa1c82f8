"""Which jobs a listing, a count or a bulk action is about.

``Content`` is the only code that decides whether a job's data matches a filter.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple, TypeAlias, TypedDict

import attrs

from pgqueue.codec import MAX_META_BYTES, decode_json, encode_json
from pgqueue.model import checks
from pgqueue.model.errors import DecodeError, InvalidInput
from pgqueue.model.requests import TaskKind, template_of
from pgqueue.model.rules import Hold
from pgqueue.model.states import JobState, StateName
from pgqueue.model.text import MAX_MESSAGE, headline, storable

#: Clues for one filter. A few rule out nearly all the jobs that more would.
MAX_CLUES = 3
#: From here on, some JSON writers give a whole number an exponent, as in 1.0E7.
EXPONENT_FROM = 10**7

# What no JSON writer escapes but as \uXXXX, and what means nothing special to LIKE.
_PLAIN_RUN = re.compile(r"[a-z0-9 .,:@+#=-]+")
_SPACED_PUNCTUATION = re.compile(r"\s*([][{}:,])\s*")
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
        if self.search is None or any(self.search in text.casefold() for text in _texts(job)):
            return True
        return '"' in self.search and _has_json(job, self.search)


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
        # A search with quotes may be a piece of JSON, whose spacing differs from what is stored.
        text = _SPACED_PUNCTUATION.sub('"', value) if '"' in value else value
        return max(_PLAIN_RUN.findall(text[:100].casefold()), key=len, default="")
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


def _has_json(job: Texts, piece: str) -> bool:
    """Whether its args or meta have a piece such as ``"order": 1134,``, however that is spaced."""
    wanted = _SPACED_PUNCTUATION.sub(r"\1", piece).rstrip(",")
    for stored in filter(None, (job.args, job.meta)):
        with suppress(ValueError, RecursionError):  # written by another program
            text = json.dumps(json.loads(stored), ensure_ascii=False).casefold()
            if wanted in _SPACED_PUNCTUATION.sub(r"\1", text):
                return True
    return False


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


#: What stands for a kind: its name, its args class or its task.
Kind: TypeAlias = str | type | TaskKind


class Filters(TypedDict, total=False):
    """Keyword filters. A job must match all that are given; ``None`` means "any"."""

    #: One state or any of several.
    state: JobState | StateName | Iterable[JobState | StateName] | None
    #: One kind (a name, an args class or a task) or any of several.
    kind: Kind | Iterable[Kind] | None
    #: One queue or any of several.
    queue: str | Iterable[str] | None
    #: The job has every one of these.
    tags: str | Iterable[str] | None
    group: str | None
    sequence: str | None
    #: The id of the job's workflow or batch.
    workflow: int | None
    #: The id of the job that added it as its child or its undo.
    parent: int | None
    #: The headline of a final job's last error, or its shape, as ``Client.dead_letters`` gives it.
    error: str | None
    #: The job's args contain this: its objects have at least these keys, its lists these items.
    args: Mapping[str, Any] | None
    #: The same, for its meta.
    meta: Mapping[str, Any] | None
    #: Text in its args, meta, tags or errors, or a piece of its JSON, in any letter case.
    search: str | None
    #: It was enqueued at or after this time.
    since: datetime | None
    #: It was enqueued before this time.
    until: datetime | None


@attrs.frozen
class Selection:
    """Checked filters."""

    states: tuple[JobState, ...] = tuple(JobState)
    kinds: tuple[str, ...] | None = None
    queues: tuple[str, ...] | None = None
    tags: tuple[str, ...] = ()
    group: str | None = None
    sequence: str | None = None
    workflow: int | None = None
    error: str | None = None
    parent: int | None = None
    content: Content = Content()  # noqa: RUF009 (a tuple)
    since: int | None = None
    until: int | None = None

    @property
    def indexed(self) -> "Selection":
        """Without the filters that need a scan."""
        return attrs.evolve(self, content=Content(), since=None, until=None)

    def under(self, hold: Hold, aliases: Mapping[str, str] | None = None) -> "Selection":
        """Those of its jobs that this hold may keep back. No filter finds "no group".

        ``aliases`` gives the kind that each of the handlers' other names stands for.
        """
        queues, kinds = _narrowed(self.queues, hold.queue), _narrowed(self.kinds, hold.kind)
        if kinds and aliases:
            kinds += tuple(alias for alias, kind in aliases.items() if kind == hold.kind)
        return attrs.evolve(self, queues=queues, kinds=kinds, group=hold.group or self.group)

    def admits(self, queue: str, kind: str) -> bool:
        return (self.queues is None or queue in self.queues) and (
            self.kinds is None or kind in self.kinds
        )


def _narrowed(names: tuple[str, ...] | None, only: str | None) -> tuple[str, ...] | None:
    if only is None:
        return names
    return (only,) if names is None or only in names else ()


def kind_name(kind: object) -> str:
    if isinstance(kind, TaskKind):
        return kind.template.kind
    return template_of(kind).kind if isinstance(kind, type) else checks.name(kind, "kind")


def parse_state(value: str) -> JobState:
    try:
        return JobState((value if isinstance(value, str) else str(value)).strip().lower())
    except ValueError:
        raise checks.unknown("state", value, [state.value for state in JobState]) from None


def _several(value: Any, what: str) -> Iterable[Any]:
    single = isinstance(value, str | type) or not isinstance(value, Iterable)
    return [value] if single else checks.listed(value, what)


def parse_filters(filters: Mapping[str, Any]) -> Selection:
    fields: dict[str, Any] = {}
    content: dict[str, Any] = {}
    for key, value in filters.items():
        if key not in Filters.__annotations__:
            raise checks.unknown("filter", key, Filters.__annotations__)
        if value is None:
            continue
        if key == "state":
            fields["states"] = tuple(dict.fromkeys(map(parse_state, _several(value, key))))
        elif key == "kind":
            fields["kinds"] = tuple(map(kind_name, _several(value, key)))
        elif key == "queue":
            fields["queues"] = checks.names(value, key)
        elif key == "tags":
            fields[key] = checks.names(value, key)
        elif key in ("workflow", "parent"):
            fields[key] = checks.identifier(value, key)
        elif key == "error":
            fields[key] = headline(storable(str(value), MAX_MESSAGE))
        elif key in ("args", "meta"):
            content[key] = parse_part(value, key)
        elif key == "search":
            content[key] = parse_search(value)
        elif key in ("since", "until"):
            fields[key] = checks.moment(value, key)
        else:
            fields[key] = checks.name(value, key)
    return Selection(**fields, content=Content(**content))
