"""What the observer's looks prove about leases, and about when a live worker was at hand."""

import bisect
import math

from tests.faults.evidence import EVERYONE
from tests.faults.terms import TICK


class Timeline:
    def __init__(self, evidence):
        self._evidence = evidence
        self._last_heartbeat, self.names, self.stopping = {}, {}, set()
        for look in evidence.looks:
            for worker in look.workers:
                # When the clock comes back, it rewrites the heartbeats of the lost too.
                if worker.state != "lost":
                    self._last_heartbeat[worker.id] = worker.heartbeat_at
                if worker.name:
                    self.names[worker.id] = worker.name
                if worker.state == "stopping":
                    self.stopping.add(worker.id)
        self._live_since = list(self._find_live_spells())

    def leased_until(self, worker):
        """A stored heartbeat proves that the lease was never lost before it."""
        return self._last_heartbeat.get(worker, -math.inf)

    def leapt(self, since, until):
        """Whether the database's clock stepped forward in this time, which makes timers due."""
        steps = self._evidence.notes["stepped"]
        return any(by > 0 and began <= until and since <= ended for ended, _, began, by in steps)

    def _find_live_spells(self):
        """For each look, since when one worker has been live and able to write without a break."""
        longest_gap, spells = self._evidence.lease / 3, {}
        faults = self._evidence.notes["trouble"] + self._evidence.notes["strain"]
        for look in self._evidence.looks:
            troubled = {
                name
                for ended, _, began, name in faults
                if began <= look.ended and look.began - longest_gap <= ended
            }
            earlier, spells = spells, {}
            for worker in look.workers:
                is_live = worker.state == "running" and worker.name is not None
                is_fresh = look.ended - worker.heartbeat_at <= longest_gap
                if is_live and is_fresh and not troubled & {EVERYONE, worker.name}:
                    since, heartbeat_at = earlier.get(worker.id, (None, -math.inf))
                    unbroken = worker.heartbeat_at - heartbeat_at <= longest_gap
                    spells[worker.id] = since if unbroken else look.ended, worker.heartbeat_at
            yield min((since for since, _ in spells.values()), default=math.inf)

    def waits_for_rescue(self):
        """For each silent worker: the longest that its jobs waited beside a live one, and when."""
        waits, silent_since = {}, {}
        for look, live_since in zip(self._evidence.looks, self._live_since, strict=True):
            heartbeats = {worker.id: worker.heartbeat_at for worker in look.workers}
            silences = [
                (id, heartbeats.get(id, self.leased_until(id))) for id in sorted(look.holding)
            ]
            silent_since = {key: silent_since.get(key, look.ended) for key in silences}
            for (id, heartbeat_at), since in silent_since.items():
                waited = look.began - max(since, live_since)
                if waited > 0 and look.began - heartbeat_at > self._evidence.lease / 2:
                    waits[id] = max(waits.get(id, (0, 0)), (waited, look.began))
        return waits

    def time_with_a_live_worker(self, since, until):
        """The seconds of this time that lie between two looks at the same live worker."""
        looks = self._evidence.looks
        first, last = (bisect.bisect(looks, at, key=lambda x: x.began) for at in (since, until))
        return sum(
            looks[n].began - looks[n - 1].began
            for n in range(first + 1, last)
            if self._live_since[n] <= looks[n - 1].ended
        )

    def ticks_with_a_live_worker(self):
        """The ticks from which one worker stayed live until the next."""
        ticks = set()
        for look, live_since in zip(self._evidence.looks, self._live_since, strict=True):
            tick = (look.began // TICK - 1) * TICK
            if live_since + TICK / 2 <= tick:  # a new worker has by then stored its schedule
                ticks.add(tick)
        return ticks
