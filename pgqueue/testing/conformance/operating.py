"""What operators do."""

from pgqueue.model.rules import Limit, Scope
from pgqueue.model.states import JobState
from pgqueue.store import fleet
from pgqueue.store.jobs import operate
from pgqueue.store.reading import counts
from pgqueue.store.rules import read_rules, set_rules
from pgqueue.testing.conformance.rig import ANY_STATE, HOUR, Rig


def _one_of_each(rig: Rig) -> list[int]:
    """A completed, a dead, a running and a scheduled job."""
    done, dead = rig.run(rig.add()), rig.run(rig.add(max_attempts=1), JobState.DEAD, message="no")
    rig.start(running := rig.add())
    return [done, dead, running, rig.add(delay=HOUR)]


class Operating:
    def test_retry(self, rig: Rig) -> None:
        _, dead, _, scheduled = ids = _one_of_each(rig)
        assert sorted(operate.retry(rig.store, ids, ANY_STATE)) == [dead, scheduled]
        assert rig.states(*ids) == ["completed", "available", "running", "available"]
        job = rig.get(dead)
        assert (job.attempt, job.max_attempts, len(job.errors), job.finished_at) == (1, 2, 1, None)
        assert [cell.state for cell in counts.totals(rig.store)] == ["completed"]

    def test_cancel(self, rig: Rig) -> None:
        ids = _one_of_each(rig)
        assert sorted(operate.cancel(rig.store, ids, ANY_STATE)) == ids[2:]
        assert rig.states(*ids) == ["completed", "dead", "running", "cancelled"]

    def test_delete(self, rig: Rig) -> None:
        ids = _one_of_each(rig)
        assert len(operate.delete(rig.store, ids, ANY_STATE)) == 3
        assert rig.states(*ids) == [None, None, "running", None]
        assert counts.totals(rig.store) == []

    def test_actions_keep_to_the_states_given(self, rig: Rig) -> None:
        ids = _one_of_each(rig)
        for act in (operate.retry, operate.cancel, operate.delete):
            assert act(rig.store, ids, [JobState.AVAILABLE, JobState.CANCELLED]) == []
        assert rig.states(*ids) == ["completed", "dead", "running", "scheduled"]

    def test_each_change_of_the_rules_raises_their_version(self, rig: Rig) -> None:
        store, limit = rig.store, Limit(concurrency=2)
        before = read_rules(store)
        set_rules(
            store, [("pause", "q", ""), ("kind", "a", limit.encode()), ("keep dead", "q", "5")]
        )
        rules = read_rules(store)
        assert (rules.paused_queues(0), dict(rules.limits)) == ({"q"}, {Scope("kind", "a"): limit})
        assert rules.retention(JobState.DEAD, "q") == 5
        set_rules(store, [("pause", "q", None)])
        assert not read_rules(store).paused_queues(0)
        assert before.version < rules.version < fleet.pulse(store).rules_version
