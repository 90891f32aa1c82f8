"""Which jobs a listing, a count or a bulk action is about."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypedDict

import attrs

from pgqueue.model import checks
from pgqueue.model.requests import TaskKind, template_of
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
    #: The headline of a final job's last error, or its shape, as ``Client.dead_letters`` gives it.
    error: str | None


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

    def admits(self, queue: str, kind: str) -> bool:
        return (self.queues is None or queue in self.queues) and (
            self.kinds is None or kind in self.kinds
        )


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
        elif key == "workflow":
            fields[key] = checks.identifier(value, key)
        elif key == "error":
            fields[key] = headline(storable(str(value), MAX_MESSAGE))
        else:
            fields[key] = checks.name(value, key)
    return Selection(**fields)
