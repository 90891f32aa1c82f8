"""Chooses the one worker that answers a notice, so that a job costs the same in any fleet.

Every worker hears every notice, and knows the queues and kinds of the others that listen. Each
notice puts them all in the same order, and the first that serves its jobs answers. A worker that
cannot keep up says that it is busy, and the next in the order then answers in its place. If the
first has died or frozen, the others find the job when they poll.
"""

import math
import threading
import time
from collections import deque
from typing import NamedTuple

from pgqueue.model.work import Notice
from pgqueue.store import Store, fleet
from pgqueue.worker.lease.heartbeat import Heartbeat
from pgqueue.worker.settings import Queues, Settings

#: Seconds for which a busy worker is passed over.
BUSY_FOR = 1.0
#: A worker says so again a little sooner, so that the others never rely on it while it is silent.
SAY_BUSY_EVERY = 0.9 * BUSY_FOR
#: For how many seconds notices are kept, and how many, in case their worker turns out to be busy.
KEPT_FOR, MAX_KEPT = 1.5 * BUSY_FOR, 1_000
#: A process that uses this share of a core has no time left for another job, for all its threads.
SATURATED = 0.8
#: The fewest seconds over which that share is measured.
SHORTEST_SAMPLE = 0.0125


class Peer(NamedTuple):
    id: int
    queues: Queues
    #: ``None`` means every kind.
    kinds: frozenset[str] | None

    def can_stand_in(self, other: "Peer", notice: Notice) -> bool:
        """Whether it serves all those jobs of the notice that the other worker serves."""
        if notice.inbox:
            return True
        if not (notice.queue in self.queues if notice.queue else self.queues.covers(other.queues)):
            return False
        wanted = {notice.lane.kind} if notice.is_exact and notice.lane else other.kinds
        return self.kinds is None or (wanted is not None and wanted <= self.kinds)


class Peers:
    """The listener, the heartbeat and the dispatcher all call it, each on its own thread."""

    def __init__(self, store: Store, settings: Settings, heartbeat: Heartbeat) -> None:
        self._store, self._heartbeat = store, heartbeat
        self._monotonic = settings.tunings.monotonic
        self._lock = threading.Lock()
        self._version: str | None = None
        self._me: Peer | None = None
        self._others: list[Peer] = []
        self._busy_until: dict[int, float] = {}
        self._left_to_others: deque[tuple[float, Notice]] = deque(maxlen=MAX_KEPT)
        self._said_busy_at = -math.inf
        self._cpu_sample = self._monotonic(), time.process_time()
        self._may_join = self._has_greeted = False

    @property
    def hears_notices(self) -> bool:
        """Whether the notices that it sends have been seen to reach it."""
        return self._me is not None and self._has_greeted

    @property
    def takes_turns(self) -> bool:
        return bool(self._me and self._others)

    @property
    def rank(self) -> int:
        """How many workers should do a chore before this one does."""
        me = self._me
        return sum(other.id < me.id for other in self._others) if me else 0

    def join(self) -> None:
        """A long-lived worker takes turns, once it has heard a notice that it sent itself."""
        self._may_join = True

    def leave(self) -> None:
        """Its listener has failed, so the others must not rely on it."""
        self._has_greeted = False
        self._heartbeat.report_listening(False)

    def follow(self, version: str | None) -> list[Notice]:
        """Read who listens, if that has changed. Returns the notices that are now this worker's."""
        if version == self._version or not self._may_join:
            return []
        peers = {
            id: Peer(id, Queues.of_row(info), None if kinds is None else frozenset(kinds))
            for id, info in fleet.listeners(self._heartbeat.store)
            for kinds in [info["kinds"]]
        }
        with self._lock:
            self._me = peers.pop(self._heartbeat.term.worker, None)
            self._others, self._version = list(peers.values()), version
            self._busy_until = {id: at for id, at in self._busy_until.items() if id in peers}
            return self._take_over()

    def hear(self, notice: Notice) -> list[Notice]:
        """Returns the notices that this worker must answer now."""
        if self._may_join and not self._has_greeted:
            self._has_greeted = True
            fleet.announce_busy(self._store, self._heartbeat.term.worker)
        if notice.busy == self._heartbeat.term.worker:
            self._heartbeat.report_listening(True)
            return []
        with self._lock:
            if notice.busy:
                self._busy_until[notice.busy] = self._monotonic() + BUSY_FOR
                return self._take_over()
            if self._is_mine(notice):
                return [notice]
            self._left_to_others.append((self._monotonic(), notice))
            return []

    def is_saturated(self) -> bool:
        """Whether this process has kept the interpreter busy since this was last asked."""
        (then, before), now, cpu = self._cpu_sample, self._monotonic(), time.process_time()
        if now - then < SHORTEST_SAMPLE:
            return False
        self._cpu_sample = now, cpu
        return cpu - before > SATURATED * (now - then)

    def say_busy(self) -> float:
        """Returns the seconds after which it must say so again, if it is still busy then."""
        if (now := self._monotonic()) >= self._said_busy_at + SAY_BUSY_EVERY:
            self._said_busy_at = now
            fleet.announce_busy(self._store, self._heartbeat.term.worker)
        return self._said_busy_at + SAY_BUSY_EVERY - now

    def _take_over(self) -> list[Notice]:
        """The recent notices that were left to a worker which is now busy or gone."""
        mine, since = [], self._monotonic() - KEPT_FOR
        for _ in range(len(self._left_to_others)):
            heard_at, notice = self._left_to_others.popleft()
            if heard_at >= since and self._is_mine(notice):
                mine.append(notice)
            elif heard_at >= since:
                self._left_to_others.append((heard_at, notice))
        return mine

    def _is_mine(self, notice: Notice) -> bool:
        if (me := self._me) is None:
            return True
        # The hash of a tuple of integers is the same in every process. With the job's time in it,
        # jobs spread evenly over the workers.
        now, my_place = self._monotonic(), hash((notice.since, me.id))
        return not any(
            hash((notice.since, other.id)) < my_place
            and self._busy_until.get(other.id, 0) <= now
            and other.can_stand_in(me, notice)
            for other in self._others
        )
