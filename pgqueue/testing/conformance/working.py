"""Claiming and finishing."""

from concurrent.futures import ThreadPoolExecutor

from pgqueue.model.options import Spec
from pgqueue.model.rules import Scope
from pgqueue.model.states import JobState
from pgqueue.model.work import START, Gate, LaneKey, Note, Outcome, Take
from pgqueue.testing.conformance.rig import ANY_STATE, HOUR, LANE, Rig


class Working:
    def test_lanes_descend_and_resume(self, rig: Rig) -> None:
        first, _ = rig.add(run_at=5), rig.add(run_at=6)
        rig.add(priority=9)
        rig.add(queue="other")
        rig.add("future", delay=HOUR)
        urgent, usual = rig.store.lanes(["default"], {}, 10)
        assert urgent.key == LANE._replace(priority=9)
        assert (usual.key, tuple(usual.position), usual.size) == (LANE, (5, first), 2)
        assert rig.store.lanes(["default"], {"default": urgent.key}, 10) == [usual]
        other = LaneKey("other", 0, "", "a")
        assert {head.key for head in rig.store.lanes(None, {}, 1)} == {urgent.key, other}

    def test_a_claim_takes_the_earliest_due(self, rig: Rig) -> None:
        late, early = rig.add(run_at=9), rig.add(args="[1]", run_at=5, meta='{"m":1}')
        rig.add(delay=HOUR)
        assert rig.store.peek([Take(LANE, START, 9)]) == [(5, early, 0), (9, late, 0)]
        assert rig.store.peek([Take(LANE, (6, 0), 9)]) == [(9, late, 0)]
        token = rig.token()
        assert rig.claim(1, token) == [(5, early, 0, 1, 25, "[1]", 0, None, None, '{"m":1}', None)]
        assert rig.store.running() == [(early, token, "default", "a", 1, 25, 0)]

    def test_a_claim_stops_at_its_bytes(self, rig: Rig) -> None:
        rig.store.insert([Spec("a")] * 5, ["1" * 100] * 5)
        assert len(rig.claim(max_bytes=1) or ()) == 1
        assert len(rig.claim(max_bytes=150) or ()) == 2

    def test_concurrent_claims_share_no_job(self, rig: Rig) -> None:
        jobs = rig.store.insert([Spec("a")] * 40, ["{}"] * 40)
        with ThreadPoolExecutor(4) as threads:
            claims = list(threads.map(rig.claim, [5] * 8, [rig.token() for _ in range(8)]))
        ids = [row[1] for rows in [*claims, rig.claim()] for row in rows or ()]
        assert sorted(ids) == [job.id for job in jobs]

    def test_stale_rules_and_lost_workers_claim_nothing(self, rig: Rig) -> None:
        id, stale = rig.add(), rig.store.rules().version
        rig.store.set_rules([("pause", "other", "")])
        assert rig.store.claim(rig.token(), stale, [Take(LANE, START, 1)], (), 100) == []
        rig.store.declare_lost("rig")
        assert rig.claim() == []
        assert rig.states(id) == ["available"]

    def test_a_gate_closes_when_its_count_has_gone_too_far(self, rig: Rig) -> None:
        scope, ids = Scope("kind", "a"), [rig.add() for _ in range(5)]
        count = rig.store.usage([scope]).admitted[scope]
        gate = Gate(scope, count + 2, {LANE: 2}, HOUR)
        assert rig.claim(2, gates=[gate])
        assert rig.claim(2, gates=[gate])
        assert rig.claim(2, gates=[gate]) is None
        assert rig.states(*ids) == ["running"] * 4 + ["available"]
        usage = rig.store.usage([scope])
        assert usage.admitted[scope] == count + 4
        assert (usage.running[scope, ""], usage.started[scope, ""]) == (4, 4)
        rig.store.shift_times(2 * HOUR)
        assert not rig.store.usage([scope]).started

    def test_complete_is_fenced(self, rig: Rig) -> None:
        ids, token = [rig.add(), rig.add()], rig.token()
        rig.claim(2, token)
        claims = {token.claim: ids[:1], token.claim + 1: ids[1:]}
        left, _ = rig.store.complete(token.worker, claims, dict.fromkeys(ids, '"done"'), True)
        assert ids[1] in left
        if ids[0] in left:
            rig.store.finish([Outcome(ids[0], token, JobState.COMPLETED, output='"done"')])
        assert rig.states(*ids) == ["completed", "running"]
        assert [job.output for job in rig.store.records(ids)] == ["done", None]

    def test_finish_applies_mixed_outcomes(self, rig: Rig) -> None:
        ids, token = [rig.add() for _ in range(4)], rig.token()
        rig.claim(4, token)
        outcomes = [
            Outcome(ids[0], token, JobState.DEAD, message="no\nmore", traceback="tb"),
            Outcome(ids[1], token, JobState.RETRYABLE, HOUR, message="again"),
            Outcome(ids[2], token, JobState.SCHEDULED, HOUR, refund=True, args="[2]"),
            Outcome(ids[3], token, JobState.AVAILABLE, refund=True, started=False, crashes=2),
        ]
        assert rig.store.finish(outcomes).stored == {o.id: o.state for o in outcomes}
        dead, retried, snoozed, freed = jobs = rig.store.records(ids)
        assert [job.attempt for job in jobs] == [1, 1, 0, 0]
        assert [(e.attempt, e.message, e.traceback) for e in dead.errors] == [(1, "no\nmore", "tb")]
        assert dead.finished_at and retried.run_at > retried.scheduled_at
        assert (snoozed.args, freed.crashes, freed.started_at) == ([2], 2, None)

    def test_a_late_result_changes_nothing_and_a_repeat_is_known(self, rig: Rig) -> None:
        id = rig.add()
        old = rig.start(id)
        rig.store.finish([Outcome(id, old, JobState.AVAILABLE, refund=True)])
        result = Outcome(id, rig.start(id), JobState.COMPLETED)
        late = rig.store.finish([Outcome(id, old, JobState.DEAD)])
        assert (late.stored, late.busy, rig.states(id)) == ({}, frozenset(), ["running"])
        assert not rig.store.finish([result]).earlier
        assert rig.store.finish([result]).earlier == {id}

    def test_a_cancel_wins_over_any_result_but_success(self, rig: Rig) -> None:
        ids, token = [rig.add(), rig.add()], rig.token()
        rig.claim(2, token)
        assert sorted(rig.store.cancel(ids, ANY_STATE)) == ids
        assert sorted(rig.store.pulse().cancelling) == ids
        assert rig.get(ids[0]).cancel_requested
        ends = zip(ids, (JobState.COMPLETED, JobState.RETRYABLE), strict=True)
        rig.store.finish([Outcome(id, token, state, 0) for id, state in ends])
        rig.store.sweep_cancellations()
        assert rig.states(*ids) == ["completed", "cancelled"]
        assert not rig.store.pulse().cancelling

    def test_notes_are_fenced(self, rig: Rig) -> None:
        id = rig.add()
        token = rig.start(id)
        notes = [Note(id, token, "step", "s", "1"), Note(id, token, "progress", "", '[1,2,"n"]')]
        assert rig.store.save_notes(notes) == 2
        assert rig.store.save_notes([Note(id, rig.token(), "step", "s", "2")]) == 0
        assert rig.store.steps(id) == {"s": "1"}
        job = rig.get(id)
        assert job.steps == {"s": 1} and job.progress and job.progress.note == "n"
