"""The options of an enqueue, as users give them and as drivers store them."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from operator import attrgetter
from typing import Any, Literal, NamedTuple, TypedDict

import attrs

from pgqueue.codec import MAX_META_BYTES, canonical, encode_json
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.errors import InvalidInput


def _key(given: str | None) -> str | None:
    return None if given is None else checks.name(given, "Unique(key)")


def _fields(given: Sequence[str] | None) -> Sequence[str] | None:
    return None if given is None else checks.names(given, "Unique(fields)")


@attrs.frozen(kw_only=True)
class Unique:
    """Make a job a duplicate of another of its kind, while that one holds their key.

    :param key: a name to compare in place of the args.
    :param fields: compare only these args.
    :param per_queue: jobs in different queues are never duplicates.
    :param period: also hold the key after completion, until this long after the first enqueue.
    :param until: hold the key until the job has ``"started"``, ``"finished"`` or is ``"deleted"``.
    :param replace: as ``"started"``, and a duplicate overwrites the twin's args and run time.
    """

    key: str | None = attrs.field(default=None, converter=_key)
    fields: Sequence[str] | None = attrs.field(default=None, converter=_fields)
    per_queue: bool = False
    period: Duration | None = None
    until: Literal["started", "finished", "deleted"] = "finished"
    replace: bool = False

    def __attrs_post_init__(self) -> None:
        if self.until not in ("started", "finished", "deleted"):
            raise checks.unknown("until", self.until, ("started", "finished", "deleted"))
        if self.key is not None and self.fields is not None:
            raise InvalidInput("give Unique a key or fields, not both")
        if self.fields == ():
            raise InvalidInput("Unique(fields) is empty: name some, or give one key for all jobs")
        for flag in ("per_queue", "replace"):
            checks.flag(getattr(self, flag), f"Unique({flag})")
        if self.period is not None:
            checks.seconds(self.period, "Unique(period)", positive=True)
        if self.until == "deleted" and (self.replace or self.period is not None):
            raise InvalidInput('until="deleted" holds the key for good: drop period and replace')

    @property
    def held_until(self) -> str:
        return "started" if self.replace else self.until

    @property
    def period_micros(self) -> int | None:
        return None if self.period is None else checks.micros(checks.seconds(self.period, "period"))

    @property
    def basis(self) -> str | None:
        """Which args decide the key, and whether the queue does. ``None`` means just all args."""
        fields = self.fields if self.key is None else ()
        return (
            None if fields is None and not self.per_queue else json.dumps([fields, self.per_queue])
        )

    def digest(self, kind: str, queue: str, args: str) -> str:
        """The stored key: half of a SHA-256. Names hold no line ends, so the parts stay apart."""
        identity = canonical(args, self.fields) if self.key is None else f"key {self.key}"
        text = f"{kind}\n{queue if self.per_queue else ''}\n{identity}"
        return hashlib.sha256(text.encode()).hexdigest()[:32]


#: The attempts of a job for which neither its enqueuer nor its task gives a number.
DEFAULT_ATTEMPTS = 25
#: The job of a failure hook has the failed job's kind, followed by this.
HOOK_SUFFIX = " (on_failure)"
#: Each tag is an index entry, written again whenever its job changes state.
MAX_TAGS = 100
#: One index entry holds a job's queue, kind and group, and PostgreSQL caps it near 2,700 bytes.
MAX_LANE_BYTES = 2_500


class Options(TypedDict, total=False):
    """Keyword options for a new job. ``None`` means "not given"."""

    queue: str | None
    priority: int | None
    delay: Duration | None
    run_at: datetime | None
    #: No attempt starts after this time, or this long after the job is first due.
    expires: datetime | Duration | None
    max_attempts: int | None
    tags: Iterable[str] | None
    meta: Mapping[str, Any] | None
    unique: Unique | bool | None
    group: str | None
    sequence: str | None
    after: Iterable[int] | None


class Spec(NamedTuple):
    """All of a new job but its args, checked and encoded. The jobs of one call often share one."""

    kind: str
    queue: str = "default"
    priority: int = 0
    group: str = ""
    max_attempts: int | None = None  # None leaves it to the task that runs the job
    delay: int = 0
    run_at: int | None = None
    tags: str | None = None
    meta: str | None = None
    sequence: str | None = None
    name: str | None = None
    awaits: str | None = None  # for a workflow's callback: "finish", "success" or "failure"
    unique: Unique | None = None
    after: tuple[int, ...] = ()  # ids; -n stands for the n-th job of the same call
    expires_at: int | None = None
    expires_after: int | None = None
    parent_id: int | None = None  # for a child or an undo

    @property
    def starts_pending(self) -> bool:
        return bool(self.after or self.sequence or self.awaits)

    @property
    def is_plain(self) -> bool:
        """Whether it has only the usual options, which the fastest way to enqueue can store."""
        return bool(_unusual_options(self) == _NO_UNUSUAL_OPTIONS)


#: The fields of a ``Spec`` that are stored as they are and never computed, with their types in
#: PostgreSQL. Each is a column of ``job`` and of ``history``, and a field of ``JobRecord``, under
#: the same name. The markers ``@options`` and ``@job_columns`` put them into the SQL.
OPTION_COLUMNS = {
    "kind": "text",
    "queue": "text",
    "priority": "integer",
    "tags": "text",
    "meta": "text",
    "sequence": "text",
    "name": "text",
    "awaits": "text",
    "parent_id": "bigint",
}

# PostgreSQL's function insert_job takes these columns, and none of the others.
_USUAL_COLUMNS = {"kind", "queue", "priority", "tags", "meta"}
_unusual_options = attrgetter("unique", "after", *(OPTION_COLUMNS.keys() - _USUAL_COLUMNS))
_NO_UNUSUAL_OPTIONS = _unusual_options(Spec(""))


def one_if_alike(specs: Sequence[Spec]) -> Sequence[Spec]:
    """The specs that need a look: in most bulk enqueues, the first stands for all."""
    return specs[:1] if specs.count(specs[0]) == len(specs) else specs


def _tags(value: object) -> str | None:
    tags = checks.names(value, "tags")
    if len(tags) > MAX_TAGS:
        raise InvalidInput(f"a job has {len(tags)} tags: the limit is {MAX_TAGS}")
    return json.dumps(tags, ensure_ascii=False) if tags else None


def _meta(value: object) -> str | None:
    if not isinstance(value, Mapping):
        raise checks.refuse("meta", "a dict", value)
    return encode_json(dict(value), "meta", MAX_META_BYTES) if value else None


def _unique(value: object) -> Unique | None:
    if isinstance(value, bool):
        return Unique() if value else None
    if not isinstance(value, Unique):
        raise checks.refuse("unique", "True, False or a pgqueue.Unique", value)
    return value


def _expiry(value: object) -> dict[str, int | None]:
    """Either form overrides a default in the other."""
    if isinstance(value, datetime):
        return {"expires_at": checks.moment(value, "expires"), "expires_after": None}
    after = max(1, checks.micros(checks.seconds(value, "expires", positive=True)))
    return {"expires_at": None, "expires_after": after}


_PARSERS: dict[str, Callable[[Any], object]] = {
    "queue": lambda value: checks.name(value, "queue"),
    "priority": lambda value: checks.integer(value, "priority", -checks.MAX_INT),
    "delay": lambda value: checks.micros(checks.seconds(value, "delay")),
    "run_at": lambda value: checks.moment(value, "run_at"),
    "expires": _expiry,
    "max_attempts": lambda value: checks.integer(value, "max_attempts"),
    "tags": _tags,
    "meta": _meta,
    "unique": _unique,
    "group": lambda value: checks.name(value, "group"),
    "sequence": lambda value: checks.name(value, "sequence"),
    "after": lambda value: checks.identifiers(value, "after", 1),
}


def parse_options(options: Mapping[str, object]) -> dict[str, Any]:
    """Check the options, and return them as fields of a ``Spec``."""
    fields: dict[str, Any] = {}
    for option, value in options.items():
        parser = _PARSERS.get(option)
        if parser is None:
            raise checks.unknown("option", option, _PARSERS)
        if value is not None:
            fields[option] = parser(value)
    fields |= fields.pop("expires", {})
    # Either one overrides a default for the other.
    if "delay" in fields:
        if "run_at" in fields:
            raise InvalidInput("give delay or run_at, not both")
        fields["run_at"] = None
    elif "run_at" in fields:
        fields["delay"] = 0
    return fields


def make_spec(kind: str, fields: Mapping[str, Any]) -> Spec:
    spec = Spec(kind, **fields)
    if spec.group and len(f"{kind}{spec.queue}{spec.group}".encode()) > MAX_LANE_BYTES:
        raise InvalidInput(f"kind, queue and group together must fit in {MAX_LANE_BYTES} bytes")
    return spec
