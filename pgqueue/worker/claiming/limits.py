"""Whose jobs get the room that limits have, and when to read a full limit again.

A worker that finds no room stores a *waiter* for its jobs. It then watches the limit for the whole
fleet, and other workers leave the next free slot to it unless their own jobs are better.
"""

import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping

from pgqueue.model.checks import micros
from pgqueue.model.rules import Scope
from pgqueue.runtime.run import Run
from pgqueue.store.jobs.claim import LimitedClaim, Waiter
from pgqueue.worker.claiming.aside import Aside, Cause
from pgqueue.worker.claiming.bindings import Bindings
from pgqueue.worker.claiming.lanes import MANY, Lane, Scopes
from pgqueue.worker.claiming.room import Room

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


class Limits:
    def __init__(self, bindings: Bindings, aside: Aside, monotonic: Callable[[], float]) -> None:
        self._bindings, self._aside, self._monotonic = bindings, aside, monotonic
        #: The limits that had no room left after the last claim under them.
        self.used_up: set[Scopes] = set()
        self._contenders: list[Contender] = []
        #: When it last read a limit, and when it last claimed or heard of a job under one.
        self._read_at = self._active_at = -math.inf

    def hear(self, scopes: Scopes = (), group: str = "") -> None:
        """There are new jobs under these limits, or under any.

        Only one worker answers a notice, so it cannot leave them to the worker that watches.
        """
        self._active_at = self._monotonic()
        causes: Iterable[Cause] = [scopes, group] if scopes else self._aside.full
        for cause in causes:
            self._aside.wake_by(cause, self._read_at + RECHECK)
        self._aside.wake(self._active_at)

    def free(self, ended: Iterable[Run]) -> None:
        """These jobs have made room, but under a rate only if they did not start."""
        groups: dict[tuple[str, str, bool], set[str]] = defaultdict(set)
        for run in ended:
            unstarted = bool(run.outcome and not run.outcome.started)
            groups[run.lane.queue, run.binding.kind, unstarted].add(run.lane.group)
        for (queue, kind, unstarted), its_groups in groups.items():
            if freed := {
                scope
                for scope in self._bindings.scopes(queue, kind)
                if unstarted or not self._bindings.has_only_a_rate(scope)
            }:
                self._aside.bring_back(*its_groups, *filter(freed.intersection, self._aside.full))

    def read(self, claim: LimitedClaim, lanes: Iterable[Lane]) -> Room:
        """Find the room that is these lanes' to use, and put aside those that have none."""
        room = Room(claim, self._bindings, lanes)
        waiters, now = claim.waiters(room.locked), self._monotonic()
        # The watcher may have too few threads to fill the limit, so an active worker rests little.
        rest = min(max(now - self._active_at, RECHECK), IDLE_RECHECK)
        self._read_at, self._contenders = now, []
        alike: dict[tuple[str, Scopes], list[Lane]] = defaultdict(list)
        for lane, buckets in room.buckets.items():
            alike[key := (lane.track.queue, lane.track.scopes)].append(lane)
            buckets.append(key)  # one more bucket, which has what waiters leave to these jobs
        for (queue, scopes), its_lanes in alike.items():
            if not room.locked.issuperset(scopes):
                room.left[queue, scopes] = 0
                self._aside.put_limits(scopes, now + LOCKED_RETRY)
                continue
            # Under a queue's limit alone, workers with other kinds have other jobs.
            kinds = self._bindings.handled if scopes[0].on == "queue" else ""
            name = f"{queue}\n{zlib.crc32(f'{scopes} {kinds}'.encode())}"
            contender = Contender(name, its_lanes, room, waiters, claim.worker, rest)
            self._contenders.append(contender)
            room.left[queue, scopes] = contender.allowed
            for lane, seconds in contender.held.items():
                self._aside.put(lane, now + seconds)
            if not contender.allowed:
                self._aside.put_limits(scopes, now + contender.full_for)
        return room

    def record(
        self, claim: LimitedClaim, room: Room, asked: Mapping[Lane, int], claimed: list[Lane]
    ) -> None:
        """After the claim, store who waits now, and withdraw the waiters that have been served."""
        used, got = room.count(claimed), Counter(claimed)
        if used:
            self._active_at = self._read_at
        for contender in self._contenders:
            buckets = [(contender.queue, contender.scopes), *contender.scopes]
            if any(used[bucket] >= room.left.get(bucket, MANY) for bucket in buckets):
                self.used_up.add(contender.scopes)
            else:
                self.used_up.discard(contender.scopes)
        claim.save_waiters([w for each in self._contenders for w in each.waiters(asked, got)])


class Contender:
    """The lanes of one queue that are under the same limits, beside the fleet's waiters."""

    def __init__(
        self,
        name: str,
        lanes: list[Lane],
        room: Room,
        waiters: list[Waiter],
        worker: int,
        rest: float,
    ) -> None:
        """``name`` is their queue and a digest, the same in every worker that has these jobs."""
        self._name, self._lanes, self._room, self._worker = name, lanes, room, worker
        self.queue, self.scopes = lanes[0].queue, lanes[0].track.scopes
        self._stored = [waiter for waiter in waiters if waiter.jobs == name]
        #: Seconds that it leaves a full limit to the other worker that watches it, if one does.
        self._rest = rest if any(waiter.worker != worker for waiter in self._stored) else 0
        #: The lanes whose group has no room, and for how many seconds.
        self.held = {
            lane: self._seconds_until_room(full)
            for lane in lanes
            if (full := [b for b in room.buckets[lane] if room.left.get(b) == 0 and _is_group(b)])
        }
        self._priority = max(each.key[0] for each in set(lanes).difference(self.held) or lanes)
        self._has_rivals = False
        free = {s: room.left[s] - self._reserved(s, waiters) for s in self.scopes if s in room.left}
        full_scopes = [scope for scope in free if free[scope] <= 0]
        #: How many jobs the limits on whole queues and kinds allow, and else for how long none.
        self.allowed = max(0, min(free.values(), default=MANY))
        self.full_for = self._seconds_until_room(full_scopes) if full_scopes else 0
        # A waiter would expire during a longer wait.
        self._waits = (self.full_for or min(self.held.values(), default=math.inf)) <= IDLE_RECHECK
        self._reserves = self._to_reserve(list(free), full_scopes)

    def waiters(self, asked: Mapping[Lane, int], got: Mapping[Lane, int]) -> list[Waiter]:
        """What to store after a claim, unless the stored waiters will do."""
        stored, lasts = self._stored, micros(WAITER_LASTS)
        best = max((w.priority for w in stored if w.priority is not None), default=None)
        if best is not None and not asked.keys().isdisjoint(self._lanes):
            # It has used its slot, and keeps the next only for more such jobs, with no rival.
            has_more = any(
                lane.priority >= best and asked.get(lane, 0) <= got.get(lane, 0) < lane.size
                for lane in self._lanes
            )
            if self._has_rivals or not has_more:
                return [waiter._replace(lasts=0) for waiter in stored]
        wanted = {s: self._priority if s in self._reserves else None for s in self.scopes}
        if self._rest:  # it takes the watcher's place only if it knows of better jobs
            is_news = bool(self._reserves) and (best is None or self._priority > best)
        else:
            is_news = wanted != {w.scope: w.priority for w in stored if 2 * w.lasts > lasts}
        if not (self._waits and is_news):
            return []
        waited = max((waiter.waited for waiter in stored), default=0)
        return [Waiter(s, self._name, at, self._worker, waited, lasts) for s, at in wanted.items()]

    def _seconds_until_room(self, full: Iterable[Hashable]) -> float:
        return max(self._rest, *(self._room.rate_allows_in.get(b, RECHECK) for b in full))

    def _reserved(self, scope: Scope, waiters: list[Waiter]) -> int:
        """How many of a limit's free slots are to be left for better jobs than these."""
        waited = max((w.waited for w in self._stored if w.priority is not None), default=0)
        digest, slots = self._name.rpartition("\n")[2], 0
        for waiter in waiters:
            if waiter.scope != scope or waiter.priority is None:
                continue
            mine = waiter.worker == self._worker
            if mine and waiter.jobs.rpartition("\n")[2] == digest:
                continue  # a worker's line already orders its own jobs under the same limits
            is_rival = waiter.jobs != self._name
            self._has_rivals |= is_rival
            longer = is_rival and waiter.waited > max(waited, 0 if mine else micros(PATIENCE))
            slots += (waiter.priority, longer) > (self._priority, False)
        return slots

    def _to_reserve(self, scopes: list[Scope], full: list[Scope]) -> Collection[Scope]:
        """Jobs under two limits get a slot of one, and keep it until the other has one too.

        A kind's limit is asked for before a queue's, as with locks, so no two wait for each other.
        """
        if not full or len(self.held) == len(self._lanes):
            return ()
        if rates := [scope for scope in full if scope in self._room.rate_allows_in]:
            return rates[:1]
        if self._room.running[self.queue, self._lanes[0].track.kind]:
            return full if len(full) == 1 else ()  # when one ends, all its limits have a slot
        return scopes[: scopes.index(full[0]) + 1]


def _is_group(bucket: Hashable) -> bool:
    return isinstance(bucket, Scope) and bucket.group is not None
