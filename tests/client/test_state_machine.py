"""Random operations against each driver and a simple model, which must agree at every step."""

from collections import Counter

import attrs
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from pgqueue import JobState, Unique, WrongState
from pgqueue.model.work import START, Outcome
from pgqueue.store import rules
from pgqueue.store.jobs import claim, operate, results
from pgqueue.store.upkeep import tidy
from pgqueue.testing import advance_time
from pgqueue.testing.conformance.rig import HOUR, Rig

WAITING = ("scheduled", "available", "retryable")
FINAL = ("completed", "cancelled", "dead")
queues, picks = st.sampled_from(["a", "b"]), st.integers(0, 50)


@attrs.define
class Job:
    queue: str
    state: str
    attempt: int = 0
    started: bool = False
    token: object = None
    cancelling: bool = False


class Machine(RuleBasedStateMachine):
    def __init__(self, client):
        super().__init__()
        self.client, self.rig = client, Rig(client.store)
        self.jobs, self.keys, self.claims, self.last_id = {}, {}, [], 0

    def teardown(self):
        store = self.client.store
        results.finish(
            store, [Outcome(job.id, job.token, JobState.COMPLETED) for job in claim.running(store)]
        )
        self.client.delete_many(state=WAITING + FINAL)

    def pick(self, n):
        id = list(self.jobs)[n % len(self.jobs)]
        return id, self.jobs[id]

    @initialize()
    def begin_with_work_in_hand(self):
        for queue in "aab":
            self.enqueue(queue, False, None)
        self.claim(2)

    @rule(
        queue=queues,
        later=st.booleans(),
        until=st.sampled_from([None, "started", "finished", "deleted"]),
    )
    def enqueue(self, queue, later, until):
        unique = until and Unique(key=until, until=until)
        id, duplicate = self.client.enqueue("job", queue=queue, delay=3600 * later, unique=unique)
        twin = self.jobs.get(self.keys.get(until))
        held = twin is not None and (
            until == "deleted"
            or (twin.state not in FINAL and (until == "finished" or not twin.started))
        )
        assert duplicate == held
        if held:
            assert id == self.keys[until]
            return
        assert id > self.last_id
        self.last_id, self.jobs[id] = id, Job(queue, "scheduled" if later else "available")
        if until:
            self.keys[until] = id

    @rule(each=st.integers(1, 3))
    def claim(self, each):
        store, token = self.client.store, self.rig.token()
        found = claim.survey(store, {"": "~"}, (), 10, 1)
        takes = [(row.queue, row.kind, row.priority, "", *START, each) for row in found]
        rows = claim.claim_jobs(store, token, rules.read_rules(store).version, takes, (), 2**20)
        available = Counter(job.queue for job in self.jobs.values() if job.state == "available")
        assert len(rows) == sum(min(each, jobs) for jobs in available.values())
        for _, id, *_ in sorted(rows):
            job = self.jobs[id]
            assert job.state == "available"
            job.state, job.started, job.token, job.attempt = "running", True, token, job.attempt + 1
            self.claims.append((id, token))

    @rule(n=picks, state=st.sampled_from([*FINAL, *WAITING]))
    def finish_under_any_token_ever_given(self, n, state):
        id, token = self.claims[-1 - n % len(self.claims)]
        refund = state in ("scheduled", "available")
        delay = HOUR if state in ("scheduled", "retryable") else None
        store = self.client.store
        outcome = Outcome(id, token, JobState(state), delay, refund)
        if (
            state != "completed"
            or results.complete(store, token.worker, {token.claim: [id]}, {}, True)[0]
        ):
            results.finish(store, [outcome])
        if (job := self.jobs.get(id)) and job.token == token:
            job.state = "cancelled" if job.cancelling and state != "completed" else state
            job.token, job.cancelling, job.attempt = None, False, job.attempt - refund

    @precondition(lambda self: self.jobs)
    @rule(n=picks)
    def cancel(self, n):
        id, job = self.pick(n)
        self.client.cancel(id)
        job.cancelling = job.state == "running"
        if job.state in WAITING:
            job.state = "cancelled"

    @precondition(lambda self: self.jobs)
    @rule(n=picks)
    def retry(self, n):
        id, job = self.pick(n)
        if job.state in ("running", "completed"):
            with pytest.raises(WrongState):
                self.client.retry(id)
        else:
            self.client.retry(id)
            job.state = "available"

    @rule(state=st.sampled_from([*FINAL, *WAITING]), queue=queues)
    def delete_many(self, state, queue):
        ids = [id for id, job in self.jobs.items() if (job.state, job.queue) == (state, queue)]
        assert self.client.delete_many(state=state, queue=queue) == len(ids)
        for id in ids:
            del self.jobs[id]

    @rule()
    def time_passes_and_the_leader_tidies(self):
        advance_time(self.client, 7200)
        operate.sweep_cancellations(self.client.store)
        tidy.tidy(self.client.store)
        for job in self.jobs.values():
            if job.state in WAITING:
                job.state = "available"

    @invariant()
    def the_database_agrees(self):
        stored = {j.id: (j.state, j.attempt, j.cancel_requested) for j in self.client.jobs()}
        assert stored == {id: (j.state, j.attempt, j.cancelling) for id, j in self.jobs.items()}
        counted = Counter(self.client.stats().counts)
        assert counted == Counter(job.state for job in self.jobs.values())


def test_random_operations(client):
    budget = settings(max_examples=10, stateful_step_count=25)
    run_state_machine_as_test(lambda: Machine(client), settings=budget)
