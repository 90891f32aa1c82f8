"""How many more jobs the fleet's limits allow, and which lanes must wait."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from pgqueue.model.checks import micros
from pgqueue.model.rules import Limit, Scope
from pgqueue.model.work import Gate, LaneKey, Take
from pgqueue.store import Store
from pgqueue.worker.lanes import REST

# A handler starts a moment after its claim, so a start counts for a little longer than the window.
START_LAG = 0.025
# One that is claimed ahead of a free thread must start within this long, and counts for that too.
AHEAD_LAG = 0.2
# Jobs are claimed ahead only under a limit that has not been reached for this long. One that is
# given back has still used the rate, so that must have no longer a window.
FAR = 60.0
# In a deployment, another release may start jobs without passing our gates.
READING_LASTS = 0.25
UNLIMITED = 2**40
LONGEST_REST = 5.0  # a resting lane's jobs may be cancelled, which a drain must notice


#: What one limit counts: a scope, and a group if the limit is for each.
Bucket: TypeAlias = tuple[Scope, str]


class Limits:
    """The limits in force, and one reading of their usage.

    Usage only falls, but for what passes the gates. So a reading serves for many claims.
    """

    def __init__(
        self, store: Store, limits: Mapping[Scope, Limit], aliases: Mapping[str, str]
    ) -> None:
        self._store, self._limits = store, limits
        self._main = {Scope("kind", old): Scope("kind", new) for old, new in aliases.items()}
        self._reached_at: dict[Scope, float] = {}
        self._read_at = self._cost = 0.0
        self.forget()

    @property
    def is_read(self) -> bool:
        return self._counts_read is not None

    @property
    def is_stale(self) -> bool:
        return self.is_read and time.monotonic() > self._read_at + READING_LASTS

    @property
    def is_recent(self) -> bool:
        """A reading counts every running job, so in a flood it gets only a share of the time."""
        return time.monotonic() < self._read_at + REST * self._cost

    def forget(self) -> None:
        self._counts_read: Mapping[Scope, int] | None = None
        self._running: Counter[Bucket] = Counter()
        self._started: Counter[Bucket] = Counter()
        #: The jobs that this worker has taken through each gate since the reading.
        self.passed: Counter[Scope] = Counter()
        self.next_expiry: float | None = None

    def buckets(self, key: LaneKey) -> list[Bucket]:
        if not self._limits:
            return []
        kind = Scope("kind", key.kind)
        scopes = {Scope("queue", key.queue), kind, self._main.get(kind, kind)}
        return [self._bucket(scope, key.group) for scope in scopes if scope in self._limits]

    def room(self, bucket: Bucket) -> int:
        """How many jobs it allowed at the reading."""
        self._read()
        limit = self._limits[bucket[0]]
        slots = (limit.concurrency or UNLIMITED) - self._running[bucket]
        return max(0, min(slots, (limit.rate or UNLIMITED) - self._started[bucket]))

    def reach(self, key: LaneKey) -> int:
        """How many of a lane's jobs may be claimed beyond the free threads."""
        buckets, lately = self.buckets(key), time.monotonic() - FAR
        for scope, _ in buckets:
            limit = self._limits[scope]
            if self._reached_at.get(scope, lately) > lately or (limit.rate and limit.window > FAR):
                return 0
        return min(map(self.room, buckets)) // 10

    def reached(self, scopes: Iterable[Scope]) -> None:
        self._reached_at |= dict.fromkeys(scopes, time.monotonic())

    def must_rest(self, bucket: Bucket) -> bool:
        """Not under a shared rate, where the groups must keep the order of their turns."""
        limit = self._limits[bucket[0]]
        return limit.per_group and self._started[bucket] >= (limit.rate or UNLIMITED)

    def gates(self, takes: list[Take], *, ahead: bool) -> list[Gate]:
        """The gates that a claim must pass. From now on it counts as having passed them."""
        lanes: dict[Scope, dict[LaneKey, int]] = {}
        needs: dict[Scope, Counter[Bucket]] = {}
        for key, _, jobs in takes if self._limits else ():
            for bucket in self.buckets(key):
                lanes.setdefault(bucket[0], {})[key] = jobs
                needs.setdefault(bucket[0], Counter())[bucket] += jobs
        gates = []
        for scope, need in needs.items():
            spare = min(self.room(bucket) - jobs for bucket, jobs in need.items())
            limit = self._limits[scope]
            lag = min(START_LAG, limit.window / 10) + (AHEAD_LAG if ahead else 0)
            window = limit.window + lag if limit.rate else 0
            gates.append(Gate(scope, self._read()[scope] + spare, lanes[scope], micros(window)))
            self.passed[scope] += need.total()
        return gates

    def _bucket(self, scope: Scope, group: str) -> Bucket:
        return scope, group if self._limits[scope].per_group else ""

    def _read(self) -> Mapping[Scope, int]:
        if self._counts_read is None:
            began = time.monotonic()
            usage = self._store.usage(self._limits.keys())
            for (scope, group), jobs in usage.running.items():
                for limited in self._limits.keys() & {scope, self._main.get(scope, scope)}:
                    self._running[self._bucket(limited, group)] += jobs
            for (scope, group), jobs in usage.started.items():
                self._started[self._bucket(scope, group)] += jobs
            self._counts_read, self.next_expiry = usage.admitted, usage.next_expiry
            self._read_at = time.monotonic()
            self._cost = self._read_at - began
        return self._counts_read


class Allowances:
    """The room that is left as one claim is planned."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._left: dict[Bucket, int] = {}
        #: The limits that held a job back.
        self.holding: set[Scope] = set()
        #: The lanes whose group's rate is used up. They have no room before the next expiry.
        self.spent: set[LaneKey] = set()

    def reserve(self, key: LaneKey, jobs: int) -> int:
        """Set aside room for up to this many jobs of a limited lane, and return for how many."""
        limits, left = self.limits, self._left
        buckets = limits.buckets(key)
        for bucket in buckets:
            if bucket not in left:
                left[bucket] = max(0, limits.room(bucket) - limits.passed[bucket[0]])
        granted = min(jobs, *map(left.__getitem__, buckets))
        for bucket in buckets:
            left[bucket] -= granted
            if granted < jobs and not left[bucket]:
                self.holding.add(bucket[0])
        if any(map(limits.must_rest, buckets)):
            self.spent.add(key)
        return granted


class Resting:
    """Lanes left out of the plans while their rate is used up: there may be one for each group."""

    def __init__(self) -> None:
        self.lanes: set[LaneKey] = set()
        self._until = 0.0

    def add(self, lanes: set[LaneKey], seconds: float) -> None:
        until = time.monotonic() + min(seconds, LONGEST_REST)
        self._until = min(self._until, until) if self.lanes else until
        self.lanes |= lanes

    def wake(self) -> set[LaneKey]:
        """The lanes that may have room again."""
        if time.monotonic() < self._until:
            return set()
        woken, self.lanes = self.lanes, set()
        return woken

    @property
    def left(self) -> float:
        """Seconds until they wake."""
        return max(0.0, self._until - time.monotonic())
