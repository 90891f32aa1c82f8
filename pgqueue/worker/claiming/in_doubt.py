"""Frees the jobs that are in a worker's name but not in its hands, since a claim went wrong."""

import time

from pgqueue.model.states import JobState
from pgqueue.model.work import Outcome, Token
from pgqueue.store import Store
from pgqueue.store.jobs import claim, results

#: Seconds for which a claim whose reply was lost might still commit: longer than any timeout.
DOUBT_FOR = 300.0


class DoubtfulClaims:
    def __init__(self, store: Store) -> None:
        self._store = store
        #: The claims that raised, and when.
        self._doubtful: dict[Token, float] = {}

    def add(self, token: Token) -> None:
        """This claim has raised, but may have committed all the same."""
        self._doubtful[token] = time.monotonic()

    def give_back(self, all_of_worker: int | None) -> None:
        """The jobs of the claims that raised, and every job of that worker if one is given.

        Any of the latter may have begun, so one that may run at most once is left to be rescued.
        """
        if not self._doubtful and all_of_worker is None:
            return
        doubtful = self._doubtful.copy()
        outcomes = [
            Outcome(job.id, job.token, JobState.AVAILABLE, refund=True, started=False, crashes=None)
            for job in claim.running(self._store)
            if job.token in doubtful or (job.token.worker == all_of_worker and not job.at_most_once)
        ]
        if outcomes:
            results.finish(self._store, outcomes)
        for token, since in doubtful.items():
            if time.monotonic() > since + DOUBT_FOR:
                self._doubtful.pop(token, None)
