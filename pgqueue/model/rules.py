"""What operators tell the whole fleet: pauses, limits and retention."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

import attrs

from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.errors import InvalidInput
from pgqueue.model.states import JobState

#: A retention that never ends.
FOREVER = math.inf

DEFAULT_RETENTION = {JobState.COMPLETED: 86400, JobState.CANCELLED: 86400, JobState.DEAD: FOREVER}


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
        if not isinstance(self.per_group, bool):
            raise checks.refuse("Limit(per_group)", "True or False", self.per_group)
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
    """What a limit is on."""

    on: Literal["queue", "kind"]
    name: str

    def __str__(self) -> str:
        return f"{self.on} {self.name}"


@attrs.frozen
class Rules:
    """The stored rules. Every change raises ``version``, and a claim under an old one fails."""

    version: int = -1
    paused: frozenset[str] = frozenset()
    limits: Mapping[Scope, Limit] = attrs.Factory(dict)
    retentions: Mapping[tuple[str, str], float] = attrs.Factory(dict)

    @classmethod
    def from_rows(cls, version: int, rows: Iterable[tuple[str, str, str]]) -> "Rules":
        """Each row is a topic, the name of a queue or kind ("" for every queue), and a value."""
        paused, limits, retentions = set(), {}, {}
        for topic, name, value in rows:
            if topic == "pause":
                paused.add(name)
            elif topic == "queue" or topic == "kind":
                limits[Scope("queue" if topic == "queue" else "kind", name)] = Limit.decode(value)
            elif topic.startswith("keep "):
                retentions[topic.removeprefix("keep "), name] = float(value)
        return cls(version, frozenset(paused), limits, retentions)

    def retention(self, state: JobState, queue: str) -> float:
        """For how many seconds a job of this queue is kept once it is in this final state."""
        general = self.retentions.get((state, ""), DEFAULT_RETENTION[state])
        return self.retentions.get((state, queue), general)

    def keeps_completed(self, queue: str) -> bool:
        return not self.retentions or self.retention(JobState.COMPLETED, queue) > 0
