"""Leases and chores."""

from pgqueue.model.states import JobState
from pgqueue.model.unique import Unique
from pgqueue.model.work import Cell
from pgqueue.testing.conformance.rig import ANY_STATE, HOUR, INFO, SECOND, Rig


class Maintaining:
    def test_an_overdue_lease_can_be_renewed_until_it_is_lost(self, rig: Rig) -> None:
        store = rig.store
        saved, lost = (
            store.register("saved", INFO, -SECOND),
            store.register("lost", INFO, -SECOND),
        )
        assert store.heartbeat(saved, HOUR, "quiet", [7], {**INFO, "threads": 3})
        assert store.declare_lost() == 1
        assert not store.heartbeat(lost, HOUR, "running", [], None)
        first, second = store.workers()
        assert (first.alive, first.state, first.stuck, first.threads) == (True, "quiet", [7], 3)
        assert (second.name, second.alive, second.lost) == ("lost", False, True)
        store.forget_workers([lost])
        assert [worker.id for worker in store.workers()] == [saved]
        assert store.register("next", INFO, HOUR) > lost

    def test_one_worker_leads_at_a_time(self, rig: Rig) -> None:
        store, other = rig.store, rig.store.register("other", INFO, HOUR)
        term = store.lead(rig.worker, HOUR)
        assert term is not None and store.lead(other, HOUR) is None
        assert store.lead(rig.worker, -SECOND) == term
        assert store.lead(other, HOUR) == term + 1
        assert [worker.id for worker in store.workers() if worker.leader] == [other]
        store.forget_workers([other])
        assert store.lead(rig.worker, HOUR) == term + 2

    def test_one_worker_has_a_trial_at_a_time(self, rig: Rig) -> None:
        store, other = rig.store, rig.store.register("other", INFO, HOUR)
        assert store.set_trial(rig.worker, 5) and not store.set_trial(other, 6)
        assert store.set_trial(rig.worker, None) and store.set_trial(other, 6)
        assert {w.id: w.trying for w in store.workers()} == {other: 6, rig.worker: None}

    def test_due_jobs_are_promoted_earliest_first(self, rig: Rig) -> None:
        ids = [rig.add(delay=hours * HOUR) for hours in (2, 1, 9)]
        pulse = rig.store.pulse()
        assert pulse.next_due and HOUR / 2 < pulse.next_due - pulse.now <= HOUR
        assert rig.store.promote(10) == 0
        rig.store.shift_times(3 * HOUR)
        assert rig.store.promote(1) == 1
        assert rig.states(*ids) == ["scheduled", "available", "scheduled"]
        assert rig.store.promote(10) == 1

    def test_children_follow_their_parents(self, rig: Rig) -> None:
        good, bad = rig.add(), rig.add("b")
        children = [rig.add("c", after=(parent,)) for parent in (good, bad, 10**9)]
        assert rig.store.pulse().unsettled
        rig.settle()
        assert rig.states(*children) == ["pending", "pending", "dead"]
        rig.run(good)
        rig.store.cancel([bad], ANY_STATE)
        rig.settle()
        assert rig.states(*children) == ["available", "cancelled", "dead"]

    def test_a_dead_job_halts_its_sequence(self, rig: Rig) -> None:
        first, second = rig.add(sequence="s"), rig.add(sequence="s")
        rig.settle()
        rig.run(first, JobState.DEAD, message="no")
        rig.settle()
        assert (rig.store.sequence_head("s"), rig.states(second)) == (first, ["pending"])
        rig.store.delete([first], ANY_STATE)
        rig.settle()
        assert (rig.store.sequence_head("s"), rig.states(second)) == (second, ["available"])
        assert rig.store.sequence_head("?") is None

    def test_pruning_spares_what_is_young_or_needed(self, rig: Rig) -> None:
        old, parent = rig.run(rig.add()), rig.run(rig.add())
        keyed = rig.run(rig.add(unique=Unique(until="deleted")))
        other = rig.run(rig.add("b"))
        rig.add("child", after=(parent,), delay=9 * HOUR)
        rig.store.shift_times(2 * HOUR)
        young = rig.run(rig.add())
        after: int | None = 0
        while after is not None:
            after = rig.store.prune(JobState.COMPLETED, "default", "a", rig.now() - HOUR, after, 1)
        assert rig.states(old, parent, keyed, other, young) == [None] + ["completed"] * 4
        assert Cell(JobState.COMPLETED, "default", "a", 3) in rig.store.totals()

    def test_tidying_changes_no_count(self, rig: Rig) -> None:
        rig.run(rig.add())
        rig.run(rig.add(), JobState.RETRYABLE, delay=HOUR, message="again")
        rig.store.record_backlog({"default": 7})
        for _ in range(2):
            assert rig.store.totals() == [Cell(JobState.COMPLETED, "default", "a", 1)]
            rows = rig.store.activity(0, 2**62, "default")
            assert {r.state: r.jobs for r in rows} == {
                "completed": 1,
                "retryable": 1,
                "available": 7,
            }
            assert rig.store.activity(0, 2**62, "other") == []
            assert not rig.store.tidy()
