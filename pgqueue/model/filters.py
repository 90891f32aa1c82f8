"""Which jobs a listing, a count or a bulk action is about."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, TypeAlias, TypedDict

import attrs

from pgqueue.model import checks
from pgqueue.model.content import Content, parse_part, parse_search
from pgqueue.model.requests import TaskKind, template_of
from pgqueue.model.rules import Hold
from pgqueue.model.states import JobState, StateName
from pgqueue.model.text import MAX_MESSAGE, headline, storable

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
    #: Text in its args, meta, tags or errors, in any letter case.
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
