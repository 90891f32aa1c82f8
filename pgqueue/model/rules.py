"""What operators tell the whole fleet: pauses, limits and retention."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any, Literal, NamedTuple

import attrs

from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.errors import InvalidInput
from pgqueue.model.states import JobState

#: A retention that never ends.
FOREVER = math.inf

DEFAULT_RETENTION = {JobState.COMPLETED: 86400, JobState.CANCELLED: 86400, JobState.DEAD: FOREVER}
#: Seconds for which a signal is kept: past the last retry of any sender of webhooks.
SIGNAL_RETENTION = 30 * 86400


@attrs.frozen(kw_only=True)
class Limit:
    """At most ``concurrency`` jobs running, and ``rate`` starts in any ``per`` seconds.

    It holds across all workers, in total or, with ``per_group``, for each group apart.
    """

    concurrency: int | None = None
    rate: int | None = None
    per: Duration = 1
    per_group: bool = False

    def __attrs_post_init__(self) -> None:
        if self.concurrency is None and self.rate is None:
            raise InvalidInput("a Limit needs a concurrency, a rate or both")
        if self.concurrency is not None:
            checks.integer(self.concurrency, "Limit(concurrency)")
        if self.rate is not None:
            checks.integer(self.rate, "Limit(rate)")
        checks.flag(self.per_group, "Limit(per_group)")
        checks.seconds(self.per, "Limit(per)", positive=True)

    @property
    def window(self) -> float:
        """``per``, in seconds."""
        return checks.seconds(self.per, "per")

    def __str__(self) -> str:
        parts = [f"{self.concurrency} at once"] if self.concurrency else []
        parts += [f"{self.rate} per {self.window:g} s"] if self.rate else []
        return " and ".join(parts) + (" for each group" if self.per_group else "")

    def encode(self) -> str:
        return json.dumps({**attrs.asdict(self), "per": self.window})

    @classmethod
    def decode(cls, text: str) -> "Limit":
        return cls(**json.loads(text))


class Scope(NamedTuple):
    """What a limit is on: a queue or a kind, or one group of it."""

    on: Literal["queue", "kind"]
    name: str
    group: str | None = None

    def __str__(self) -> str:
        group = f" for group {self.group}" if self.group else " for jobs with no group"
        return f"{self.on} {self.name}" + ("" if self.group is None else group)

    @property
    def whole(self) -> "Scope":
        return Scope(self.on, self.name)

    def encode(self) -> str:
        """The name of its rule. Names hold no line ends."""
        return self.name if self.group is None else f"{self.name}\n{self.group}"

    @classmethod
    def decode(cls, topic: str, name: str) -> "Scope":
        return cls("queue" if topic == "queue" else "kind", *name.split("\n"))


class Hold(NamedTuple):
    """The jobs that a pause holds back: those that match all that is given.

    A group of "" stands for the jobs that have none.
    """

    queue: str | None = None
    kind: str | None = None
    group: str | None = None

    def __str__(self) -> str:
        parts = [f"{what} {name}" for what, name in self._asdict().items() if name]
        if self.group == "":
            return f"{', '.join(parts) or 'every job'} with no group"
        return ", ".join(parts)

    def encode(self) -> str:
        """The name of its rule: a line for each part, up to the last that is given."""
        parts = [self.queue or "", self.kind or "", self.group or ""]
        return "\n".join(parts[: 3 if self.group is not None else 2 if self.kind else 1])

    @classmethod
    def decode(cls, name: str) -> "Hold":
        queue, kind, group = [*name.split("\n"), None, None][:3]
        return cls(queue or None, kind or None, group)


def covering(queue: str, kinds: Iterable[str], *groups: str | None) -> Iterator[Any]:
    """The fields of each hold that would apply to a job of this queue that counts as these kinds.

    Only holds that name one of ``groups`` are given. ``None`` stands for those that name no group.
    """
    return product((queue, None), (*kinds, None), groups)


@attrs.define
class Rules:
    """The stored rules. Every change raises ``version``, and a claim under an old one fails.

    Times are the database's, in microseconds. A hold that is over stays here until it is pruned.
    """

    version: int = -1
    #: By group, or under None: when each hold ends.
    holds: dict[str | None, dict[Hold, float]] = attrs.Factory(dict)
    limits: dict[Scope, Limit] = attrs.Factory(dict)
    #: For a queue or kind, the groups that have limits of their own.
    group_limits: dict[Scope, dict[str, Limit]] = attrs.Factory(dict)
    #: By state, or "signals", and queue, or "" for every queue.
    retentions: dict[tuple[str, str], float] = attrs.Factory(dict)
    _holds_of_kind: Counter[str | None] = attrs.Factory(Counter)

    @classmethod
    def of(cls, rows: Iterable[tuple[str, str, str]]) -> "Rules":
        """From some of the stored rules, each as a topic, a name and a value."""
        rules = cls()
        for row in rows:
            rules.apply(*row)
        return rules

    def apply(self, topic: str, name: str, value: str | None) -> str | None:
        """Take in a rule, or with no value, its removal. Returns the group, if only that changes.

        The name is that of a ``Hold``, a ``Scope``, or a queue ("" for every queue).
        """
        if topic == "pause":
            return self._apply_hold(Hold.decode(name), value)
        if topic in ("queue", "kind"):
            limit = None if value is None else Limit.decode(value)
            return self._apply_limit(Scope.decode(topic, name), limit)
        if topic.startswith("keep ") and value is not None:
            self.retentions[topic.removeprefix("keep "), name] = float(value)
        return None

    def clear(self) -> None:
        self.holds, self.limits, self.group_limits, self.retentions = {}, {}, {}, {}
        self._holds_of_kind = Counter()

    @property
    def holds_groups(self) -> bool:
        return len(self.holds) > (None in self.holds)

    def holds_kind(self, kind: str) -> bool:
        """Whether any hold names this kind."""
        return kind in self._holds_of_kind

    def held_until(self, queue: str, kinds: Iterable[str], *groups: str | None) -> float:
        """When the last of the ``covering`` holds ends, or 0 if there is none."""
        ends = [self.holds.get(key[2], {}).get(key, 0) for key in covering(queue, kinds, *groups)]
        return max(ends)

    def paused_queues(self, now: int) -> set[str]:
        holds = self.holds.get(None, {}).items()
        return {hold.queue for hold, until in holds if hold.queue and not hold.kind and until > now}

    def retention(self, state: JobState, queue: str) -> float:
        """For how many seconds a job of this queue is kept once it is in this final state."""
        general = self.retentions.get((state, ""), DEFAULT_RETENTION[state])
        return self.retentions.get((state, queue), general)

    @property
    def signal_retention(self) -> float:
        return self.retentions.get(("signals", ""), SIGNAL_RETENTION)

    def keeps_completed(self, queue: str) -> bool:
        return not self.retentions or self.retention(JobState.COMPLETED, queue) > 0

    def _apply_hold(self, hold: Hold, value: str | None) -> str | None:
        """The value is when it ends, and is empty if it lasts until it is removed."""
        holds, was_named = self.holds.setdefault(hold.group, {}), hold.kind in self._holds_of_kind
        self._holds_of_kind[hold.kind] += (value is not None) - (hold in holds)
        if value is None:
            holds.pop(hold, None)
        else:
            holds[hold] = int(value) if value else FOREVER
        if not holds:
            del self.holds[hold.group]
        if not self._holds_of_kind[hold.kind]:
            del self._holds_of_kind[hold.kind]
        kind_changed = hold.kind and was_named != (hold.kind in self._holds_of_kind)
        return None if kind_changed else hold.group

    def _apply_limit(self, scope: Scope, limit: Limit | None) -> str | None:
        if scope.group is None:
            self.limits.pop(scope, None)
            self.limits |= {scope: limit} if limit else {}
            return None
        had_some = scope.whole in self.group_limits
        limits = self.group_limits.setdefault(scope.whole, {})
        limits.pop(scope.group, None)
        limits |= {scope.group: limit} if limit else {}
        if not limits:
            del self.group_limits[scope.whole]
        return scope.group if had_some and limits else None
