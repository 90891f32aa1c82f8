"""Claiming and finishing."""

from concurrent.futures import ThreadPoolExecutor

from pgqueue.model.calls import Call
from pgqueue.model.options import Spec
from pgqueue.model.rules import Scope
from pgqueue.model.states import JobState
from pgqueue.model.work import START, Caller, ClaimedRow, Note, Outcome, Page, Start, Take
from pgqueue.store import fleet, rules
from pgqueue.store.durable import calls
from pgqueue.store.jobs import claim, enqueue, operate, results
from pgqueue.store.reading import read
from pgqueue.testing.conformance.rig import ANY_STATE, HOUR, LANE, Rig, take


class Working:
    def test_a_survey_finds_the_kinds_of_the_queues_in_its_ranges(self, rig: Rig) -> None:
        for kind, queue, priority in [
            ("a", "q1", 0),
            ("a", "q1", 9),
            ("b", "q1", 1),
            ("a", "q2", 0),
        ]:
            rig.add(kind, queue=queue, priority=priority)
        rig.add(queue="other")
        rig.add("future", queue="q1", delay=HOUR)
        q1, q2 = [("q", "q1", "a", 9, 2), ("q", "q1", "b", 1, 0)], [("q", "q2", "a", 0, 1)]
        assert sorted(claim.survey(rig.store, {"q": "r"}, ["b"], 10, 5)) == q1 + q2
        assert claim.survey(rig.store, {"q": "r"}, [], 1, 5) == q2

    def test_lanes_descend_and_resume(self, rig: Rig) -> None:
        first, _ = rig.add(run_at=5), rig.add(run_at=6)
        other = rig.add("b", run_at=4)
        urgent = rig.add(priority=9, group="g", run_at=7)
        pages = [Page("default", "a", 10, ""), Page("default", None, 9, "g")]
        of_a, mixed = claim.lanes(rig.store, pages, ["a", "b"], 10)
        assert sorted(of_a) == [((0, ""), (5, first), 2), ((9, "g"), (7, urgent), 1)]
        assert mixed == [((0, ""), (4, other), 3)]
        assert claim.lanes(rig.store, pages, ["b"], 1) == [[max(of_a)], [((0, ""), (4, other), 1)]]
        assert sorted(claim.newest_lanes(rig.store, 2)) == [
            ("default", 0, "", "b", 4),
            ("default", 9, "g", "a", 7),
        ]

    def test_a_claim_takes_the_earliest_due(self, rig: Rig) -> None:
        late, early = rig.add(run_at=9), rig.add(args="[1]", run_at=5, meta='{"m":1}')
        rig.add(delay=HOUR)
        assert sorted(claim.peek(rig.store, [take(LANE, 9)], ())) == [(5, early, 0), (9, late, 0)]
        token = rig.token()
        [row] = rig.claim(1, token)
        assert row == ClaimedRow(5, early, 0, 1, "a", "[1]", None, '{"m":1}', max_attempts=25)
        assert claim.running(rig.store) == [(early, token, "default", "a", 1, 25, 0)]

    def test_a_take_with_no_kind_is_for_the_mixed_kinds_alone(self, rig: Rig) -> None:
        ids = [rig.add(kind, run_at=n) for n, kind in enumerate("cbaba")]
        takes: list[Take] = [("default", "", 0, "", *START, 3)]
        assert sorted(row[1] for row in claim.peek(rig.store, takes, "ab")) == ids[1:4]
        rows = claim.claim_jobs(
            rig.store, rig.token(), rules.read_rules(rig.store).version, takes, "ab", 2**20
        )
        assert sorted((row.id, row.kind) for row in rows) == list(zip(ids[1:4], "bab", strict=True))

    def test_a_claim_stops_at_its_bytes(self, rig: Rig) -> None:
        enqueue.insert(rig.store, [Spec("a")] * 5, ["1" * 100] * 5)
        assert len(rig.claim(max_bytes=1)) == 1
        assert len(rig.claim(max_bytes=150)) == 2

    def test_concurrent_claims_share_no_job(self, rig: Rig) -> None:
        jobs = enqueue.insert(rig.store, [Spec("a")] * 40, ["{}"] * 40)
        with ThreadPoolExecutor(4) as threads:
            claims = list(threads.map(rig.claim, [5] * 8, [rig.token() for _ in range(8)]))
        ids = [row.id for rows in [*claims, rig.claim()] for row in rows]
        assert sorted(ids) == [job.id for job in jobs]

    def test_stale_rules_and_lost_workers_claim_nothing(self, rig: Rig) -> None:
        id, stale = rig.add(), rules.read_rules(rig.store).version
        rules.set_rules(rig.store, [("pause", "other", "")])
        assert claim.claim_jobs(rig.store, rig.token(), stale, [take(LANE, 1)], (), 100) == []
        fleet.declare_lost(rig.store, "rig")
        assert rig.claim() == []
        assert rig.states(id) == ["available"]

    def test_running_jobs_and_starts_count_against_limits(self, rig: Rig) -> None:
        scope, _ = Scope("kind", "a"), [rig.add() for _ in range(5)]
        start, version = Start(scope, 1, HOUR), rules.read_rules(rig.store).version
        with claim.limited_claim(rig.store) as limited:
            assert limited.lock([scope]) == {scope}
            limited.record_starts({start: 3}, 0)
        token = rig.token()
        claim.take_back_starts(rig.store, {start: 1})
        claim.extend_starts(rig.store, [start], HOUR)
        with claim.limited_claim(rig.store) as limited:
            assert len(limited.claim(token, version, [take(LANE, 2)], (), 100)) == 2
            assert limited.running([], ["a"]) == [("default", "a", "", 2)]
            [(starts, left)] = limited.recent_starts([scope, scope._replace(group="g")]).values()
        assert starts == 2 and HOUR < left <= 2 * HOUR
        operate.shift_times(rig.store, 3 * HOUR)
        with claim.limited_claim(rig.store) as limited:
            assert not limited.recent_starts([scope])

    def test_complete_is_fenced(self, rig: Rig) -> None:
        ids, token = [rig.add(), rig.add()], rig.token()
        rig.claim(2, token)
        claims = {token.claim: ids[:1], token.claim + 1: ids[1:]}
        left, _ = results.complete(
            rig.store, token.worker, claims, dict.fromkeys(ids, '"done"'), True
        )
        assert ids[1] in left
        if ids[0] in left:
            results.finish(rig.store, [Outcome(ids[0], token, JobState.COMPLETED, output='"done"')])
        assert rig.states(*ids) == ["completed", "running"]
        assert [job.output for job in read.records(rig.store, ids)] == ["done", None]

    def test_finish_applies_mixed_outcomes(self, rig: Rig) -> None:
        ids, token = [rig.add() for _ in range(4)], rig.token()
        rig.claim(4, token)
        outcomes = [
            Outcome(ids[0], token, JobState.DEAD, message="no\nmore", traceback="tb"),
            Outcome(ids[1], token, JobState.RETRYABLE, HOUR, message="again"),
            Outcome(ids[2], token, JobState.SCHEDULED, HOUR, refund=True, args="[2]"),
            Outcome(ids[3], token, JobState.AVAILABLE, refund=True, started=False, crashes=2),
        ]
        assert results.finish(rig.store, outcomes).stored == {o.id: o.state for o in outcomes}
        dead, retried, snoozed, freed = jobs = read.records(rig.store, ids)
        assert [job.attempt for job in jobs] == [1, 1, 0, 0]
        assert [(e.attempt, e.message, e.traceback) for e in dead.errors] == [(1, "no\nmore", "tb")]
        assert dead.finished_at and retried.run_at > retried.scheduled_at
        assert (snoozed.args, freed.crashes, freed.started_at) == ([2], 2, None)

    def test_a_late_result_changes_nothing_and_a_repeat_is_known(self, rig: Rig) -> None:
        id = rig.add()
        old = rig.start(id)
        results.finish(rig.store, [Outcome(id, old, JobState.AVAILABLE, refund=True)])
        result = Outcome(id, rig.start(id), JobState.COMPLETED)
        late = results.finish(rig.store, [Outcome(id, old, JobState.DEAD)])
        assert (late.stored, late.busy, rig.states(id)) == ({}, frozenset(), ["running"])
        assert not results.finish(rig.store, [result]).earlier
        assert results.finish(rig.store, [result]).earlier == {id}

    def test_a_cancel_wins_over_any_result_but_success(self, rig: Rig) -> None:
        ids, token = [rig.add(), rig.add()], rig.token()
        rig.claim(2, token)
        assert sorted(operate.cancel(rig.store, ids, ANY_STATE)) == ids
        assert sorted(fleet.pulse(rig.store).cancelling) == ids
        assert rig.get(ids[0]).cancel_requested
        ends = zip(ids, (JobState.COMPLETED, JobState.RETRYABLE), strict=True)
        results.finish(rig.store, [Outcome(id, token, state, 0) for id, state in ends])
        operate.sweep_cancellations(rig.store)
        assert rig.states(*ids) == ["completed", "cancelled"]
        assert not fleet.pulse(rig.store).cancelling

    def test_notes_are_fenced(self, rig: Rig) -> None:
        id = rig.add()
        token = rig.start(id)
        owner, stranger = Caller(id, token), Caller(id, rig.token())
        step = Call("s", "step", "done", 1, "1")
        assert results.save_notes(rig.store, [Note(id, token, "progress", "", '[1,2,"n"]')]) == 1
        assert results.save_notes(rig.store, [Note(*stranger, "progress", "", "[2,2,null]")]) == 0
        assert calls.save_calls(rig.store, [(owner, step)]) == {owner}
        assert not calls.save_calls(rig.store, [(stranger, step._replace(body="2"))])
        assert not calls.save_call(rig.store, stranger, step._replace(body="2"))
        assert [
            call._replace(began_at=None) for call in calls.all_calls(rig.store, id).values()
        ] == [step]
        job = rig.get(id)
        assert job.steps == {"s": 1} and job.progress and job.progress.note == "n"
