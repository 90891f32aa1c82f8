"""How many more jobs the fleet's limits allow, and whose jobs get that room.

A *bucket* is what one limit counts: all the jobs of a queue or kind, or those of one of its groups.
A worker locks the limits, reads their buckets and claims in one transaction.

A worker that finds no room stores a *waiter* for its jobs. It then watches the limit for the whole
fleet, and other workers leave the next free slot to it unless their own jobs are better.
"""

import math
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

#: Seconds until a full limit is read again: by the worker that watches it, and by the others. The
#: worker whose job ends does not wait for either.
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
    #: The same in every worker that has these jobs: their queue, and then a digest.
    name: str
    lanes: list[Lane] = attrs.Factory(list)
    #: Its stored waiters, whichever worker wrote them.
    stored: list[Waiter] = attrs.Factory(list)
    has_rivals: bool = False
    #: If it must wait, the limits whose next slot it asks for.
    reserves: Collection[Scope] | None = None
    priority: int = 0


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

    def full_until(self, track: Track) -> float:
        return self._full.get(track.scopes, 0.0)

    def next_room(self, now: float) -> float:
        """When to look at a full limit again."""
        self._full = {scopes: until for scopes, until in self._full.items() if until > now}
        return min(self._full.values(), default=math.inf)

    def freed(self, queue: str, kind: str, *, unstarted: bool) -> bool:
        """Such a job has stopped running. Returns whether that may have made room."""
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
        waiters, now = claim.waiters(locked), self._monotonic()

        left: dict[Hashable, int] = {}
        #: When each bucket that has reached its rate will have room.
        rate_allows_at: dict[Scope, float] = {}
        for bucket, limit in limits.items():
            starts, expires_in = started.get(bucket, (0, 0))
            slots = limit.concurrency - running[bucket] if limit.concurrency else math.inf
            under_rate = limit.rate - starts if limit.rate else math.inf
            left[bucket] = int(max(0, min(slots, under_rate)))
            if under_rate <= 0:
                # A start expires later than that only if the clock was ahead, which is mended.
                rate_allows_at[bucket] = now + min(expires_in / 1e6, limit.window)

        held: dict[Lane, float] = {}
        for contender in contenders:
            if not locked.issuperset(contender.scopes):
                left[contender], self._full[contender.scopes] = 0, now + LOCKED_RETRY
                continue
            contender.stored = [w for w in waiters if w.jobs == contender.name]
            watches = all(waiter.worker == claim.worker for waiter in contender.stored)
            ready = []
            for lane in contender.lanes:
                if full := [b for b in buckets[lane] if b.group is not None and not left[b]]:
                    held[lane] = _look_again(now, full, rate_allows_at, watches)
                else:
                    ready.append(lane)
            contender.priority = max(lane.priority for lane in ready or contender.lanes)
            room = {
                scope: left[scope] - _reserved(contender, scope, waiters, claim.worker)
                for scope in contender.scopes
                if scope in left
            }
            left[contender] = max(0, min(room.values(), default=len(limits) * 2**31))
            if full := [scope for scope in room if room[scope] <= 0]:
                until = _look_again(now, full, rate_allows_at, watches)
                self._full[contender.scopes] = until
                if until <= now + IDLE_RECHECK:
                    is_running = running[contender.lanes[0].queue, contender.lanes[0].track.kind]
                    wanted = _to_reserve(room, full, rate_allows_at, bool(is_running))
                    contender.reserves = wanted if ready else ()
            elif any(held.get(lane, math.inf) <= now + IDLE_RECHECK for lane in contender.lanes):
                contender.reserves = ()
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
            if (taken and taken >= reading.room.left[contender]) or contender.reserves:
                self.used_up.add(contender.scopes)
            else:
                self.used_up.discard(contender.scopes)
            if any(lane in asked for lane in contender.lanes) and _must_withdraw(
                contender, asked, claimed
            ):
                rows += [waiter._replace(lasts=0) for waiter in contender.stored]
            elif contender.reserves is not None:
                rows += _new_waiters(contender, contender.reserves, claim.worker)
        claim.save_waiters(rows)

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


def _look_again(
    now: float, full: list[Scope], rate_allows_at: Mapping[Scope, float], watches: bool
) -> float:
    """When to read these buckets again."""
    at = max(rate_allows_at.get(bucket, now + RECHECK) for bucket in full)
    return at if watches else max(at, now + IDLE_RECHECK)


def _reserved(contender: Contender, scope: Scope, waiters: list[Waiter], worker: int) -> int:
    """How many of a limit's free slots are to be left for better jobs than these."""
    waited = max((w.waited for w in contender.stored if w.priority is not None), default=0)
    digest, slots = contender.name.rpartition("\n")[2], 0
    for waiter in waiters:
        mine = waiter.worker == worker
        # A worker's plan already orders its own jobs that are under the same limits.
        if waiter.scope != scope or waiter.priority is None:
            continue
        if mine and waiter.jobs.rpartition("\n")[2] == digest:
            continue
        if waiter.jobs == contender.name:
            slots += waiter.priority > contender.priority
            continue
        contender.has_rivals = True
        longer = waiter.waited > max(waited, 0 if mine else micros(PATIENCE))
        slots += (waiter.priority, longer) > (contender.priority, False)
    return slots


def _to_reserve(
    scopes: Iterable[Scope], full: list[Scope], at_rate: Collection[Scope], is_running: bool
) -> list[Scope]:
    """Jobs under two limits get a slot of one, and keep it until the other has one too.

    A kind's limit is asked for before a queue's, as with locks, so that no two wait for each other.
    """
    if rates := [scope for scope in full if scope in at_rate]:
        return rates[:1]
    if is_running:  # each job that ends frees a slot of all its limits at once
        return full if len(full) == 1 else []
    in_order = list(scopes)
    return in_order[: in_order.index(full[0]) + 1]


def _must_withdraw(
    contender: Contender, asked: Mapping[Lane, int], claimed: Mapping[Lane, int]
) -> bool:
    """Whether it has had its turn before a rival's, or has no such jobs left as it asked for."""
    priorities = [waiter.priority for waiter in contender.stored if waiter.priority is not None]
    return bool(priorities) and (
        contender.has_rivals
        or not any(
            lane.priority >= priorities[0] and asked.get(lane, 0) <= got < lane.size
            for lane in contender.lanes
            for got in [claimed.get(lane, 0)]
        )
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
