"""How many more jobs the fleet's limits allow.

A *bucket* is what one limit counts: all the jobs of a queue or kind, or those of one of its groups.
A worker locks the limits, reads their buckets and claims in one transaction.
"""

import math
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pgqueue.model.rules import Limit, Scope
from pgqueue.store.jobs.claim import LimitedClaim
from pgqueue.worker.claiming.backlog import REST
from pgqueue.worker.claiming.kinds import Kinds
from pgqueue.worker.claiming.lanes import Lane, Track
from pgqueue.worker.claiming.plan import Room

#: Seconds until a bucket that is full of running jobs is read again. The worker whose job ends
#: does not wait for this.
RECHECK = 0.25
#: Seconds until a limit that another worker has locked is tried again: about one claim.
LOCKED_RETRY = 0.003


class Reading(NamedTuple):
    room: Room
    limits: Mapping[Scope, Limit]
    #: The lanes whose group has no room, and until when by the monotonic clock.
    held: Mapping[Lane, float]


class Limits:
    def __init__(self, kinds: Kinds) -> None:
        self._kinds = kinds
        #: The queues and kinds that have no room for any group, until when by the monotonic clock.
        self._full: dict[Scope, float] = {}

    def full_until(self, track: Track) -> float:
        if not (self._full and track.scopes):
            return 0.0
        return max(self._full.get(scope, 0.0) for scope in track.scopes)

    def next_room(self, now: float) -> float:
        """When to look at a full limit again."""
        self._full = {scope: until for scope, until in self._full.items() if until > now}
        return min(self._full.values(), default=math.inf)

    def freed(self, queue: str, kind: str, *, unstarted: bool) -> bool:
        """Such a job has stopped running. Returns whether that may have made room."""
        made_room = False
        for scope in self._kinds.scopes(queue, kind):
            limit = self._kinds.limit(scope)
            if (
                unstarted
                or not limit
                or limit.concurrency
                or scope in self._kinds.rules.group_limits
            ):
                self._full.pop(scope, None)
                made_room = True
        return made_room

    def read(self, claim: LimitedClaim, lanes: Iterable[Lane]) -> Reading:
        """Lock the limits of these lanes until the claim commits, and find the room of each."""
        limits: dict[Scope, Limit] = {}
        buckets = {lane: self._buckets(lane, limits) for lane in lanes}
        buckets = {lane: counting for lane, counting in buckets.items() if counting}
        scopes = {scope for track in {lane.track for lane in buckets} for scope in track.scopes}
        locked_elsewhere = scopes - claim.lock(scopes)

        began = time.monotonic()
        running = self._running(claim, scopes, limits)
        started = claim.recent_starts([bucket for bucket, limit in limits.items() if limit.rate])
        now = time.monotonic()
        # Counting walks all the running jobs, so beside a flood it gets only a share of the time.
        recheck = now + max(RECHECK, min(REST * (now - began), 4 * RECHECK))

        left: dict[Scope, int] = {}
        room_at: dict[Scope, float] = {}
        for bucket, limit in limits.items():
            starts, expires_in = started.get(bucket, (0, 0))
            slots = limit.concurrency - running[bucket] if limit.concurrency else math.inf
            under_rate = limit.rate - starts if limit.rate else math.inf
            left[bucket] = int(max(0, min(slots, under_rate)))
            if locked_elsewhere and (scope := bucket.whole) in locked_elsewhere:
                left[bucket], self._full[scope] = 0, now + LOCKED_RETRY
            elif not left[bucket]:
                # A start expires later than that only if the clock was ahead, which is mended.
                until = now + min(expires_in / 1e6, limit.window) if under_rate <= 0 else recheck
                (self._full if bucket.group is None else room_at)[bucket] = until
        held = {
            lane: until
            for lane, counting in (buckets.items() if room_at else ())
            if (until := max(room_at.get(bucket, 0.0) for bucket in counting))
        }
        return Reading(Room(buckets, left), limits, held)

    def _buckets(self, lane: Lane, limits: dict[Scope, Limit]) -> list[Scope]:
        """The buckets that count a lane's jobs. Each one's limit is added to ``limits``."""
        buckets, group = [], lane.key[1]
        for scope in lane.track.scopes:
            limit = self._kinds.limit(scope)
            of_group = self._kinds.rules.group_limits.get(scope, {}).get(group)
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
    ) -> Counter[Scope]:
        running: Counter[Scope] = Counter()
        if not any(limit.concurrency for limit in limits.values()):
            return running
        queues = [scope.name for scope in scopes if scope.on == "queue"]
        kinds = [alias for s in scopes if s.on == "kind" for alias in self._kinds.aliases(s.name)]
        for queue, kind, group, jobs in claim.running(queues, kinds):
            for on, name, _ in self._kinds.scopes(queue, kind):
                running[Scope(on, name)] += jobs
                running[Scope(on, name, group)] += jobs
        return running
