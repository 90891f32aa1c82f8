"""A worker's checked options."""

import sys
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import attrs

from pgqueue.model import checks
from pgqueue.model.errors import InvalidInput
from pgqueue.model.records import matches_queue
from pgqueue.worker import tunings
from pgqueue.worker.tunings import Tunings

LAST_CHARACTER = chr(sys.maxunicode)


@attrs.frozen
class Queues:
    """Which queues a worker takes from, and how it shares its threads among them."""

    #: Names, or patterns with ``*``: in order, if ``strict``. ``None`` means every queue.
    weights: Mapping[str, float] | None
    strict: bool
    max_threads: Mapping[str, int]
    dropped: frozenset[str] = frozenset()

    @classmethod
    def parse(
        cls,
        queues: str | Iterable[str] | Mapping[str, float] | None,
        max_threads: Mapping[str, int] | None,
    ) -> "Queues":
        if not isinstance(max_threads, Mapping | None):
            raise checks.refuse("max_threads", 'a dict such as {"video": 2}', max_threads)
        weights = None
        if isinstance(queues, Mapping):
            weights = {checks.name(q, "queue"): _weight(weight) for q, weight in queues.items()}
        elif queues is not None:
            weights = dict.fromkeys(checks.names(queues, "queues"), 1.0)
        if weights == {}:
            raise InvalidInput("queues is empty: name some, or pass None to work every queue")
        caps = {
            checks.name(queue, "queue"): checks.integer(cap, "max_threads")
            for queue, cap in (max_threads or {}).items()
        }
        # A set has no order to be strict about.
        parsed = cls(weights, not isinstance(queues, Mapping | set | frozenset | None), caps)
        for queue in caps:
            if "*" in queue:
                raise checks.refuse("a queue in max_threads", "a name, not a pattern", queue)
            if queue not in parsed:
                raise checks.unknown("queue in max_threads", queue, weights or ())
        return parsed

    @classmethod
    def of_row(cls, info: Mapping[str, Any]) -> "Queues":
        """Those of another worker, from what its row says."""
        names = info["queues"]
        weights = None if names is None else dict.fromkeys(names, 1.0)
        return cls(weights, False, {}, frozenset(info["dropped"]))

    def covers(self, other: "Queues") -> bool:
        """Whether it surely has every queue that the other has."""
        return self.dropped <= other.dropped and (
            self.weights is None
            or (other.weights is not None and other.weights.keys() <= self.weights.keys())
        )

    @property
    def names(self) -> list[str] | None:
        return None if self.weights is None else list(self.weights)

    @property
    def has_patterns(self) -> bool:
        return bool(self._patterns)

    def __contains__(self, queue: str) -> bool:
        return queue not in self.dropped and (self.weights is None or bool(self._entry(queue)))

    def weight(self, queue: str) -> float:
        return self.weights.get(self._entry(queue) or "", 1.0) if self.weights else 1.0

    def rank(self, queue: str) -> int:
        """Its place in the order. Queues that match one pattern share theirs."""
        return self._ranks[self._entry(queue) or ""]

    def spans(self) -> dict[str, str]:
        """Ranges of names that include every queue served: each first name, and the one beyond."""
        spans: dict[str, str] = {}
        for entry in ["*"] if self.weights is None else self.weights:
            first, star, _ = entry.partition("*")
            # No name holds a control character, so nothing sorts between a name and this.
            beyond = first + (LAST_CHARACTER if star else "\x01")
            spans[first] = max(beyond, spans.get(first, ""))
        return spans

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return {entry: rank for rank, entry in enumerate(self.weights or ())}

    @cached_property
    def _patterns(self) -> list[str]:
        return [entry for entry in self._ranks if "*" in entry]

    def _entry(self, queue: str) -> str | None:
        """Its own name if that is listed, or else the first pattern that it matches."""
        if queue in self._ranks:
            return queue
        return next((entry for entry in self._patterns if matches_queue(entry, queue)), None)

    def adding(self, queue: str, weight: float, max_threads: int | None) -> "Queues":
        queue, caps = checks.name(queue, "queue"), dict(self.max_threads)
        if weight != 1 and (self.strict or self.weights is None):
            raise InvalidInput("a weight needs a worker whose queues are a dict of weights")
        if max_threads is not None:
            caps[queue] = checks.integer(max_threads, "max_threads")
        weights = None if self.weights is None else {**self.weights, queue: _weight(weight)}
        return Queues(weights, self.strict, caps, self.dropped - {queue})

    def removing(self, queue: str) -> "Queues":
        if checks.name(queue, "queue") not in self:
            raise InvalidInput(f"this worker does not work queue {queue!r}")
        weights = self.weights and {q: w for q, w in self.weights.items() if q != queue}
        return attrs.evolve(self, weights=weights, dropped=self.dropped | {queue})


def _weight(value: object) -> float:
    if not isinstance(value, int | float) or isinstance(value, bool) or not 1e-6 <= value <= 1e6:
        raise checks.refuse("a queue's weight", "a number from 0.000001 to 1000000", value)
    return float(value)


@attrs.define(kw_only=True)
class Settings:
    """Only ``queues`` changes while the worker runs."""

    name: str | None
    queues: Queues
    threads: int
    lease: float
    poll: float
    stuck_after: float
    capture_logs: bool
    tunings: Tunings = attrs.Factory(lambda: tunings.DEFAULT)
