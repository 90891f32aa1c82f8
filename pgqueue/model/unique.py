"""Unique jobs: what makes two jobs the same, and for how long."""

import hashlib
import json
from collections.abc import Sequence
from typing import Literal

import attrs

from pgqueue.codec import canonical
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
