"""Leases and chores."""

from pgqueue.model.states import JobState
from pgqueue.model.unique import Unique
from pgqueue.model.work import Cell
from pgqueue.store import fleet
from pgqueue.store.flow import settle
from pgqueue.store.jobs import operate, timers
from pgqueue.store.reading import counts
from pgqueue.store.upkeep import prune, tidy
from pgqueue.testing.conformance.rig import ANY_STATE, HOUR, INFO, SECOND, Rig


class Maintaining:
    def test_an_overdue_lease_can_be_renewed_until_it_is_lost(self, rig: Rig) -> None:
        store = rig.store
        saved, lost = (
            fleet.register(store, "saved", INFO, -SECOND),
            fleet.register(store, "lost", INFO, -SECOND),
        )
        assert fleet.heartbeat(store, saved, HOUR, "quiet", [7], {**INFO, "threads": 3})
        assert fleet.declare_lost(store) == 1
        assert not fleet.heartbeat(store, lost, HOUR, "running", [], None)
        first, second = fleet.workers(store)
        assert (first.alive, first.state, first.stuck, first.threads) == (True, "quiet", [7], 3)
        assert (second.name, second.alive, second.lost) == ("lost", False, True)
        fleet.forget_workers(store, [lost])
        assert [worker.id for worker in fleet.workers(store)] == [saved]
        assert fleet.register(store, "next", INFO, HOUR) > lost

    def test_one_worker_leads_at_a_time(self, rig: Rig) -> None:
        store, other = rig.store, fleet.register(rig.store, "other", INFO, HOUR)
        term = fleet.lead(store, rig.worker, HOUR)
        assert term is not None and fleet.lead(store, other, HOUR) is None
        assert fleet.lead(store, rig.worker, -SECOND) == term
        assert fleet.lead(store, other, HOUR) == term + 1
        assert [worker.id for worker in fleet.workers(store) if worker.leader] == [other]
        fleet.forget_workers(store, [other])
        assert fleet.lead(store, rig.worker, HOUR) == term + 2

    def test_one_worker_has_a_trial_at_a_time(self, rig: Rig) -> None:
        store, other = rig.store, fleet.register(rig.store, "other", INFO, HOUR)
        assert fleet.set_trial(store, rig.worker, 5) and not fleet.set_trial(store, other, 6)
        assert fleet.set_trial(store, rig.worker, None) and fleet.set_trial(store, other, 6)
        assert {w.id: w.trying for w in fleet.workers(store)} == {other: 6, rig.worker: None}

    def test_due_jobs_are_promoted_earliest_first(self, rig: Rig) -> None:
        ids = [rig.add(delay=hours * HOUR) for hours in (2, 1, 9)]
        pulse = fleet.pulse(rig.store)
        assert pulse.next_due and HOUR / 2 < pulse.next_due - pulse.now <= HOUR
        assert timers.promote(rig.store, 10) == 0
        operate.shift_times(rig.store, 3 * HOUR)
        assert timers.promote(rig.store, 1) == 1
        assert rig.states(*ids) == ["scheduled", "available", "scheduled"]
        assert timers.promote(rig.store, 10) == 1

    def test_children_follow_their_parents(self, rig: Rig) -> None:
        good, bad = rig.add(), rig.add("b")
        children = [rig.add("c", after=(parent,)) for parent in (good, bad, 10**9)]
        assert fleet.pulse(rig.store).unsettled
        rig.settle()
        assert rig.states(*children) == ["pending", "pending", "dead"]
        rig.run(good)
        operate.cancel(rig.store, [bad], ANY_STATE)
        rig.settle()
        assert rig.states(*children) == ["available", "cancelled", "dead"]

    def test_a_dead_job_halts_its_sequence(self, rig: Rig) -> None:
        first, second = rig.add(sequence="s"), rig.add(sequence="s")
        rig.settle()
        rig.run(first, JobState.DEAD, message="no")
        rig.settle()
        assert (settle.sequence_head(rig.store, "s"), rig.states(second)) == (first, ["pending"])
        operate.delete(rig.store, [first], ANY_STATE)
        rig.settle()
        assert (settle.sequence_head(rig.store, "s"), rig.states(second)) == (second, ["available"])
        assert settle.sequence_head(rig.store, "?") is None

    def test_pruning_spares_what_is_young_or_needed(self, rig: Rig) -> None:
        old, parent = rig.run(rig.add()), rig.run(rig.add())
        keyed = rig.run(rig.add(unique=Unique(until="deleted")))
        other = rig.run(rig.add("b"))
        rig.add("child", after=(parent,), delay=9 * HOUR)
        operate.shift_times(rig.store, 2 * HOUR)
        young = rig.run(rig.add())
        after: int | None = 0
        while after is not None:
            after = prune.prune(
                rig.store, JobState.COMPLETED, "default", "a", rig.now() - HOUR, after, 1
            )
        assert rig.states(old, parent, keyed, other, young) == [None] + ["completed"] * 4
        assert Cell(JobState.COMPLETED, "default", "a", 3) in counts.totals(rig.store)

    def test_tidying_changes_no_count(self, rig: Rig) -> None:
        rig.run(rig.add())
        rig.run(rig.add(), JobState.RETRYABLE, delay=HOUR, message="again")
        counts.record_backlog(rig.store, {"default": 7})
        for _ in range(2):
            assert counts.totals(rig.store) == [Cell(JobState.COMPLETED, "default", "a", 1)]
            rows = counts.activity(rig.store, 0, 2**62, "default")
            assert {r.state: r.jobs for r in rows} == {
                "completed": 1,
                "retryable": 1,
                "available": 7,
            }
            assert counts.activity(rig.store, 0, 2**62, "other") == []
            assert not tidy.tidy(rig.store)
