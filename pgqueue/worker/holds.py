"""Keeps a job that was claimed before a hold began from starting after it."""

import threading
from collections import deque
from collections.abc import Callable

from pgqueue.model.rules import Hold, Rules, covering
from pgqueue.runtime.run import Run


class Holds:
    """Shared by the threads that run jobs and the one that claims them, which alone sets rules."""

    def __init__(self, database_now: Callable[[], int]) -> None:
        self._now = database_now
        self.rules = Rules()
        #: The holds that handlers have just asked for, and when each ends. Usually empty.
        self.asked: dict[Hold, int] = {}
        #: The last claim that was made before the rules changed. Later ones have obeyed them.
        self.last_stale_claim = 0
        #: Runs that went back unstarted, and whose starts a rate has counted.
        self.unused_starts: deque[Run] = deque()
        self._asking = threading.Lock()

    def hear(self, run: Run) -> None:
        """A hold that a handler asks for applies here at once, before it is stored."""
        if run.outcome and run.outcome.hold:
            hold, lasting = run.outcome.hold
            with self._asking:
                self.asked[hold] = max(self.asked.get(hold, 0), self._now() + lasting)

    def keep_back(self, run: Run) -> bool:
        """Whether this run must be given back."""
        queue, group = run.lane.queue, run.lane.group
        if not (self.asked or group in self.rules.holds or None in self.rules.holds):
            return False
        kinds = {run.binding.kind, run.binding.route.kind or run.binding.kind}
        # A hold enters the rules before it leaves ``asked``, so ``asked`` is read first.
        asked = [self.asked.get(hold, 0) for hold in covering(queue, kinds, group)]
        until = max(*asked, self.rules.held_until(queue, kinds, group, None))
        held = bool(until) and until > self._now()
        if held and run.claim.permit:
            self.unused_starts.append(run)
        return held

    def check_claims_up_to(self, last_claim: int) -> None:
        """The rules have changed since these claims, so each job is checked before it starts."""
        self.last_stale_claim = last_claim

    def adopt(self, last_claim: int) -> set[str | None]:
        """Move what was asked for into the rules, and return what ``Rules.apply`` did for each.

        The stored hold then replaces it. Until that is there, the worker claims no such job.
        """
        with self._asking:
            self.check_claims_up_to(last_claim)
            changed = {
                self.rules.apply("pause", hold.encode(), str(until))
                for hold, until in self.asked.items()
                if until > self.rules.holds.get(hold.group, {}).get(hold, 0)
            }
            self.asked.clear()
        return changed
