"""How many more jobs the fleet's limits allow.

A *bucket* is what one limit counts: all the jobs of a queue or kind, or those of one of its groups.
A worker locks the limits, reads their buckets and claims in one transaction.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from itertools import chain

from pgqueue.model.rules import Limit, Scope
from pgqueue.store.jobs.claim import LimitedClaim
from pgqueue.worker.claiming.bindings import Bindings
from pgqueue.worker.claiming.lanes import Lane


class Room:
    def __init__(self, claim: LimitedClaim, bindings: Bindings, lanes: Iterable[Lane]) -> None:
        """Lock the limits of these lanes until the claim commits, and read them."""
        self._bindings = bindings
        self._limits: dict[Scope, Limit] = {}
        self.buckets = {lane: found for lane in lanes if (found := self._buckets(lane))}
        self.locked = claim.lock({scope for lane in self.buckets for scope in lane.track.scopes})
        #: The running jobs of each bucket, and of each pair of a queue and a kind.
        self.running = self._running(claim)
        #: How many more jobs each bucket allows.
        self.left: dict[Hashable, int] = {}
        #: Seconds until each bucket that has reached its rate has room.
        self.rate_allows_in: dict[Hashable, float] = {}
        self.rates = {bucket: limit for bucket, limit in self._limits.items() if limit.rate}
        started = claim.recent_starts([b for b in self.rates if b.whole in self.locked])
        for bucket, limit in self._limits.items():
            starts, expires_in = started.get(bucket, (0, 0))
            slots = limit.concurrency - self.running[bucket] if limit.concurrency else math.inf
            under_rate = limit.rate - starts if limit.rate else math.inf
            self.left[bucket] = int(max(0, min(slots, under_rate)))
            if under_rate <= 0:
                # Only a clock that has leapt back makes a start count for longer than a window.
                self.rate_allows_in[bucket] = min(expires_in / 1e6, limit.window)

    def count(self, lanes: Iterable[Lane]) -> Counter[Hashable]:
        """What a job of each of these lanes adds to each bucket."""
        return Counter(chain.from_iterable(filter(None, map(self.buckets.get, lanes))))

    def _buckets(self, lane: Lane) -> list[Hashable]:
        buckets, group = {}, lane.key[1]
        for scope in lane.track.scopes:
            limit = self._bindings.limit(scope)
            of_group = self._bindings.rules.group_limits.get(scope, {}).get(group)
            if limit and not limit.per_group:
                buckets[scope], limit = limit, None
            if limit := of_group or limit:
                buckets[Scope(scope.on, scope.name, group)] = limit
        self._limits |= buckets
        return list(buckets)

    def _running(self, claim: LimitedClaim) -> Counter[Hashable]:
        running: Counter[Hashable] = Counter()
        if not self.locked or not any(limit.concurrency for limit in self._limits.values()):
            return running
        queues = [scope.name for scope in self.locked if scope.on == "queue"]
        kinds = [k for s in self.locked if s.on == "kind" for k in self._bindings.aliases(s.name)]
        for queue, kind, group, jobs in claim.running(queues, kinds):
            running[queue, kind] += jobs
            for on, name, _ in self._bindings.scopes(queue, kind):
                running[Scope(on, name)] += jobs
                running[Scope(on, name, group)] += jobs
        return running
