"""How many more jobs the fleet's limits allow, and whose jobs get that room.

A *bucket* is what one limit counts: all the jobs of a queue or kind, or those of one of its groups.
A worker locks the limits, reads their buckets and claims in one transaction.

A worker that finds no room stores a *waiter* for its jobs. It then watches the limit for the whole
fleet, and other workers leave the next free slot to it unless their own jobs are better.
"""

import math
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import NamedTuple

import attrs

from pgqueue.model.checks import micros
from pgqueue.model.rules import Limit, Scope
from pgqueue.store.jobs.claim import LimitedClaim, Waiter
from pgqueue.worker.claiming.bindings import Bindings
from pgqueue.worker.claiming.lanes import Lane, Track
from pgqueue.worker.claiming.plan import Room

#: Seconds until a full limit is read again by the worker that watches it. Any other waits as long
#: as it has been idle under limits, within these two. The worker whose job ends does not wait.
RECHECK, IDLE_RECHECK = 0.25, 2.0
#: Seconds until a limit that another worker has locked is tried again: about one claim.
LOCKED_RETRY = 0.003
#: Seconds for which a waiter counts. It is renewed once half of that has passed.
WAITER_LASTS = 3.0
#: Seconds after which another worker's jobs of the same priority get a slot. The slot stays unused
#: until that worker's next look, so handing over each one would waste most of a limit.
PATIENCE = 1.0


@attrs.define(eq=False)
class Contender:
    """The offered lanes of one queue that are under the same limits."""

    scopes: tuple[Scope, ...]
    #: Their queue, and a digest of their limits. It is the same in every worker with these jobs.
    name: str
    lanes: list[Lane]
    #: Its stored waiters, whichever worker wrote them.
    stored: list[Waiter] = attrs.Factory(list)
    #: Whether this worker watches the limits for it, since no other does.
    watches: bool = True
    #: Whether other jobs wait for its limits too.
    has_rivals: bool = False
    #: The lanes whose group has room, and their highest priority.
    ready: list[Lane] = attrs.Factory(list)
    priority: int = 0
    #: If it is to store a waiter, the limits whose next slot it asks for.
    reserves: Collection[Scope] | None = None


class Usage(NamedTuple):
    #: How many more jobs each bucket allows.
    left: dict[Scope, int]
    #: When each bucket that has reached its rate will have room.
    rate_allows_at: dict[Scope, float]
    running: Counter[Hashable]


class Reading(NamedTuple):
    room: Room
    limits: Mapping[Scope, Limit]
    #: The lanes whose group has no room, and until when by the monotonic clock.
    held: Mapping[Lane, float]
    contenders: Collection[Contender]


class Limits:
    def __init__(self, bindings: Bindings, monotonic: Callable[[], float]) -> None:
        self._bindings, self._monotonic = bindings, monotonic
        #: Until when, by the monotonic clock, the tracks under these limits have no room.
        self._full: dict[tuple[Scope, ...], float] = {}
        #: The limits that had no room left after the last claim under them.
        self.used_up: set[tuple[Scope, ...]] = set()
        #: When it last read a limit, and when it last claimed or heard of a job under one.
        self._read_at = self._active_at = -math.inf

    def full_until(self, track: Track) -> float:
        return self._full.get(track.scopes, 0.0)

    def next_room(self, now: float) -> float:
        """When to look at a full limit again."""
        self._full = {scopes: until for scopes, until in self._full.items() if until > now}
        return min(self._full.values(), default=math.inf)

    def hear(self, scopes: tuple[Scope, ...] | None) -> float:
        """There are new jobs under these limits, or under any. Returns when to read them again.

        Only one worker answers a notice, so it cannot leave them to the worker that watches.
        """
        self._active_at, soon = self._monotonic(), self._read_at + RECHECK
        for key, until in self._full.items():
            if scopes in (key, None):
                self._full[key] = min(until, soon)
        return soon

    def freed(self, queue: str, kind: str, *, unstarted: bool) -> bool:
        """Such a job has ended. Returns whether that made room: under a rate, only if unstarted."""
        group_limits = self._bindings.rules.group_limits
        freed = {
            scope
            for scope in self._bindings.scopes(queue, kind)
            for limit in [self._bindings.limit(scope)]
            if unstarted or not limit or limit.concurrency or scope in group_limits
        }
        self._full = {key: until for key, until in self._full.items() if freed.isdisjoint(key)}
        return bool(freed)

    def read(self, claim: LimitedClaim, lanes: Iterable[Lane]) -> Reading:
        """Lock the limits of these lanes until the claim commits, and find the room of each."""
        limits: dict[Scope, Limit] = {}
        buckets = {lane: self._buckets(lane, limits) for lane in lanes}
        contenders = self._contenders(lane for lane in buckets if buckets[lane])
        scopes = {scope for contender in contenders for scope in contender.scopes}
        locked = claim.lock(scopes)
        running = self._running(claim, locked, limits)
        started = claim.recent_starts([b for b in limits if limits[b].rate and b.whole in locked])
        waiters, self._read_at = claim.waiters(locked), self._monotonic()
        usage = _usage(limits, running, started, self._read_at)

        held: dict[Lane, float] = {}
        # The plan treats each contender as one more bucket, which has the room that is its to use.
        left: dict[Hashable, int] = dict(usage.left.items())
        for contender in contenders:
            if locked.issuperset(contender.scopes):
                contender.stored = [w for w in waiters if w.jobs == contender.name]
                contender.watches = all(w.worker == claim.worker for w in contender.stored)
                held |= self._hold_full_groups(contender, buckets, usage)
                left[contender] = self._room_for(contender, usage, waiters, claim.worker)
            else:
                left[contender], self._full[contender.scopes] = 0, self._read_at + LOCKED_RETRY
        counted = {lane: [*buckets[lane], each] for each in contenders for lane in each.lanes}
        return Reading(Room(counted, left), limits, held, contenders)

    def record(
        self,
        claim: LimitedClaim,
        reading: Reading,
        asked: Mapping[Lane, int],
        claimed: Mapping[Lane, int],
    ) -> None:
        """After the claim, store who waits now, and withdraw the waiters that have been served."""
        rows: list[Waiter] = []
        for contender in reading.contenders:
            taken = sum(claimed.get(lane, 0) for lane in contender.lanes)
            if taken:
                self._active_at = self._read_at
            if (taken and taken >= reading.room.left[contender]) or contender.reserves:
                self.used_up.add(contender.scopes)
            else:
                self.used_up.discard(contender.scopes)
            if _must_withdraw(contender, asked, claimed):
                rows += [waiter._replace(lasts=0) for waiter in contender.stored]
            elif contender.reserves is not None:
                rows += _new_waiters(contender, contender.reserves, claim.worker)
        claim.save_waiters(rows)

    def _hold_full_groups(
        self, contender: Contender, buckets: Mapping[Lane, list[Scope]], usage: Usage
    ) -> dict[Lane, float]:
        """Returns when to look again at each of its lanes whose group has no room."""
        held = {}
        for lane in contender.lanes:
            if full := [b for b in buckets[lane] if b.group is not None and not usage.left[b]]:
                held[lane] = self._look_again(contender, full, usage)
        contender.ready = [lane for lane in contender.lanes if lane not in held]
        contender.priority = max(lane.priority for lane in contender.ready or contender.lanes)
        if min(held.values(), default=math.inf) <= self._read_at + IDLE_RECHECK:
            contender.reserves = ()
        return held

    def _room_for(
        self, contender: Contender, usage: Usage, waiters: list[Waiter], worker: int
    ) -> int:
        """How many of its jobs the limits on whole queues and kinds allow."""
        room = {
            scope: usage.left[scope] - _reserved(contender, scope, waiters, worker)
            for scope in contender.scopes
            if scope in usage.left
        }
        if not (full := [scope for scope in room if room[scope] <= 0]):
            return min(room.values(), default=sys.maxsize)
        until = self._full[contender.scopes] = self._look_again(contender, full, usage)
        if until > self._read_at + IDLE_RECHECK:  # a waiter would have expired by then
            contender.reserves = None
        else:
            contender.reserves = _to_reserve(contender, list(room), full, usage)
        return 0

    def _look_again(self, contender: Contender, full: list[Scope], usage: Usage) -> float:
        now = self._read_at
        at = max(usage.rate_allows_at.get(bucket, now + RECHECK) for bucket in full)
        # The watcher may have too few threads to fill the limit, so an active worker rests little.
        rest = min(max(now - self._active_at, RECHECK), IDLE_RECHECK)
        return at if contender.watches else max(at, now + rest)

    def _contenders(self, lanes: Iterable[Lane]) -> list[Contender]:
        found: dict[tuple[str, tuple[Scope, ...]], list[Lane]] = defaultdict(list)
        for lane in lanes:
            found[lane.track.queue, lane.track.scopes].append(lane)
        contenders = []
        for (queue, scopes), its_lanes in found.items():
            # Under a queue's limit alone, workers with other kinds have other jobs.
            kinds = self._bindings.handled if scopes[0].on == "queue" else ""
            digest = zlib.crc32(f"{scopes} {kinds}".encode())
            contenders.append(Contender(scopes, f"{queue}\n{digest}", its_lanes))
        return contenders

    def _buckets(self, lane: Lane, limits: dict[Scope, Limit]) -> list[Scope]:
        """The buckets that count a lane's jobs. Each one's limit is added to ``limits``."""
        buckets, group = [], lane.key[1]
        for scope in lane.track.scopes:
            limit = self._bindings.limit(scope)
            of_group = self._bindings.rules.group_limits.get(scope, {}).get(group)
            if limit and not limit.per_group:
                buckets.append(scope)
                limits[scope] = limit
            else:
                of_group = of_group or limit
            if of_group:
                buckets.append(Scope(scope.on, scope.name, group))
                limits[buckets[-1]] = of_group
        return buckets

    def _running(
        self, claim: LimitedClaim, scopes: set[Scope], limits: Mapping[Scope, Limit]
    ) -> Counter[Hashable]:
        """The running jobs of each bucket, and of each pair of a queue and a kind."""
        running: Counter[Hashable] = Counter()
        if not scopes or not any(limit.concurrency for limit in limits.values()):
            return running
        queues = [scope.name for scope in scopes if scope.on == "queue"]
        kinds = [kind for s in scopes if s.on == "kind" for kind in self._bindings.aliases(s.name)]
        for queue, kind, group, jobs in claim.running(queues, kinds):
            running[queue, kind] += jobs
            for on, name, _ in self._bindings.scopes(queue, kind):
                running[Scope(on, name)] += jobs
                running[Scope(on, name, group)] += jobs
        return running


def _usage(
    limits: Mapping[Scope, Limit],
    running: Counter[Hashable],
    started: Mapping[Scope, tuple[int, int]],
    now: float,
) -> Usage:
    usage = Usage({}, {}, running)
    for bucket, limit in limits.items():
        starts, expires_in = started.get(bucket, (0, 0))
        slots = limit.concurrency - running[bucket] if limit.concurrency else math.inf
        under_rate = limit.rate - starts if limit.rate else math.inf
        usage.left[bucket] = int(max(0, min(slots, under_rate)))
        if under_rate <= 0:
            # Only a clock that has leapt back makes a start count for longer than a window.
            usage.rate_allows_at[bucket] = now + min(expires_in / 1e6, limit.window)
    return usage


def _reserved(contender: Contender, scope: Scope, waiters: list[Waiter], worker: int) -> int:
    """How many of a limit's free slots are to be left for better jobs than these."""
    waited = max((w.waited for w in contender.stored if w.priority is not None), default=0)
    digest, slots = contender.name.rpartition("\n")[2], 0
    for waiter in waiters:
        if waiter.scope != scope or waiter.priority is None:
            continue
        mine = waiter.worker == worker
        if mine and waiter.jobs.rpartition("\n")[2] == digest:
            continue  # a worker's plan already orders its own jobs under the same limits
        if waiter.jobs == contender.name:
            slots += waiter.priority > contender.priority
            continue
        contender.has_rivals = True
        longer = waiter.waited > max(waited, 0 if mine else micros(PATIENCE))
        slots += (waiter.priority, longer) > (contender.priority, False)
    return slots


def _to_reserve(
    contender: Contender, scopes: list[Scope], full: list[Scope], usage: Usage
) -> list[Scope]:
    """Jobs under two limits get a slot of one, and keep it until the other has one too.

    A kind's limit is asked for before a queue's, as with locks, so that no two wait for each other.
    """
    if not contender.ready:
        return []
    if rates := [scope for scope in full if scope in usage.rate_allows_at]:
        return rates[:1]
    track = contender.lanes[0].track
    if usage.running[track.queue, track.kind]:  # when one ends, all its limits have a slot at once
        return full if len(full) == 1 else []
    return scopes[: scopes.index(full[0]) + 1]


def _must_withdraw(
    contender: Contender, asked: Mapping[Lane, int], claimed: Mapping[Lane, int]
) -> bool:
    """Whether it has used its reservation, and a rival is next or none of those jobs is left."""
    priorities = [waiter.priority for waiter in contender.stored if waiter.priority is not None]
    if not priorities or asked.keys().isdisjoint(contender.lanes):
        return False
    return contender.has_rivals or not any(
        lane.priority >= priorities[0] and asked.get(lane, 0) <= claimed.get(lane, 0) < lane.size
        for lane in contender.lanes
    )


def _new_waiters(contender: Contender, reserves: Collection[Scope], worker: int) -> list[Waiter]:
    """Its waiters, unless the stored ones will do."""
    stored, lasts = contender.stored, micros(WAITER_LASTS)
    waited = max((waiter.waited for waiter in stored), default=0)
    wanted = {s: contender.priority if s in reserves else None for s in contender.scopes}
    if stored and stored[0].worker != worker:
        # Another worker watches. This one takes its place only if it knows of better jobs.
        best = max((w.priority for w in stored if w.priority is not None), default=-math.inf)
        if not reserves or contender.priority <= best:
            return []
    elif wanted == {w.scope: w.priority for w in stored if 2 * w.lasts > lasts}:
        return []
    return [Waiter(s, contender.name, at, worker, waited, lasts) for s, at in wanted.items()]
