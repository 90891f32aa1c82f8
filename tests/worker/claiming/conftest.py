import time

import attrs
import pytest

from pgqueue import Mux
from pgqueue.model.states import JobState
from pgqueue.model.work import Outcome
from pgqueue.store.jobs import results
from pgqueue.worker import tunings
from pgqueue.worker.claiming.plan import Demand
from pgqueue.worker.engine import Engine
from pgqueue.worker.settings import Queues, Settings
from pgqueue.worker.subscribers import Subscribers


class Rig:
    """A worker with no threads."""

    def __init__(self, client, queues, changes):
        self._ahead = 0
        mux, self.events, subscribers = Mux(), [], Subscribers()
        subscribers.emit = self.events.append
        for kind in ("job", "other", "limited"):
            mux.handler(kind, aliases=[f"old {kind}"])(lambda job: None)
        settings = Settings(
            name=None,
            queues=Queues.parse(queues, None),
            threads=1,
            lease=600,
            poll=86400,
            stuck_after=5,
            capture_logs=False,
            tunings=attrs.evolve(tunings.DEFAULT, monotonic=self._monotonic, **changes),
        )
        self.engine = Engine(client, mux, settings, subscribers, threads=1, one_at_a_time=True)
        self.engine.open()
        self.claimer = self.engine.claimer

    def claim(self, tasks=1):
        return self.claimer.claim(Demand(tasks, tasks), busy=True)

    def _monotonic(self):
        return time.monotonic() + self._ahead

    def let_pass(self, seconds):
        self._ahead += seconds

    def complete(self, runs):
        results.finish(
            self.engine.store, [Outcome(r.id, r.claim.token, JobState.COMPLETED) for r in runs]
        )
        self.claimer.hear_of_ended(runs)


@pytest.fixture
def rig(client):
    made = []
    yield lambda queues=None, **changes: made.append(Rig(client, queues, changes)) or made[-1]
    for each in made:
        each.engine.close()
