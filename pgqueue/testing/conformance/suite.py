"""The tests of a driver, in sections by subject."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from pgqueue.drivers import Driver
from pgqueue.model.checks import to_datetime
from pgqueue.model.durable import Call
from pgqueue.model.errors import InvalidInput, NotFound, SchemaError
from pgqueue.model.filters import Selection
from pgqueue.model.options import Spec, Unique
from pgqueue.model.records import Omitted
from pgqueue.model.rules import Limit, Scope
from pgqueue.model.schedules import Every, Schedule
from pgqueue.model.states import JobState
from pgqueue.model.work import (
    START,
    Attempts,
    Caller,
    Cell,
    ClaimedRow,
    Note,
    Outcome,
    Page,
    Start,
    Take,
)
from pgqueue.store import Store, fleet, migrations, rules, schedules
from pgqueue.store.durable import calls
from pgqueue.store.flow import settle
from pgqueue.store.jobs import claim, enqueue, operate, results, timers
from pgqueue.store.reading import counts, indexed, read, search
from pgqueue.store.rules import read_rules, set_rules
from pgqueue.store.upkeep import prune, tidy, upkeep_of
from pgqueue.testing.conformance.rig import (
    ANY_STATE,
    HOUR,
    INFO,
    LANE,
    SECOND,
    CallerConnection,
    Rig,
    take,
)


class DriverConformance:
    """Subclass it as ``TestMyDriver``, and give it two fixtures.

    ``driver`` is your driver on an empty database, not migrated. ``conn`` is an application's
    connection to that database, which begins transactions implicitly and has ``commit()`` and
    ``rollback()``.
    """

    #: Set it to false where wake-ups cannot arrive, as behind a transaction pooler.
    has_notices = True

    @pytest.fixture
    def rig(self, driver: Driver) -> Iterator[Rig]:
        store = Store(driver)
        migrations.migrate(store)
        yield Rig(store)
        driver.close()

    # Connections, the schema and the storage

    def test_migrations_go_up_once_and_down_again(self, driver: Driver) -> None:
        store = Store(driver)
        latest = migrations.schema_status(store).latest
        assert migrations.schema_status(store).current == 0
        assert migrations.migration_script(store, 0, None)
        assert migrations.migration_script(store, latest, None) == []
        with ThreadPoolExecutor(3) as threads:
            runs = list(threads.map(migrations.migrate, [store] * 3))
        assert sorted(n for run in runs for n in run) == list(range(1, latest + 1))
        assert migrations.schema_status(store).current == latest
        assert migrations.migrate(store, 0) == list(range(latest, 0, -1))
        with pytest.raises(SchemaError):
            enqueue.insert(store, [Spec("a")], ["{}"])

    def test_jobs_share_the_fate_of_the_callers_transaction(
        self, rig: Rig, conn: CallerConnection
    ) -> None:
        joined = rig.store.on(conn)
        for end, kept in ((conn.rollback, 0), (conn.commit, 2)):
            enqueue.insert(joined, [Spec("a")], ["{}"])
            enqueue.insert(joined, [Spec("a", unique=Unique())], ["{}"])
            assert joined.in_transaction() and not rig.store.in_transaction()
            assert (search.count(joined, Selection()), search.count(rig.store, Selection())) == (
                2,
                0,
            )
            end()
            assert search.count(rig.store, Selection()) == kept

    def test_a_separate_driver_leaves_the_callers_transaction(
        self, rig: Rig, conn: CallerConnection
    ) -> None:
        store = rig.store.on(conn)
        with closing(store.separate(30)) as separate:
            [job] = enqueue.insert(separate, [Spec("a")], ["{}"])
        conn.rollback()
        assert rig.states(job.id) == ["available"]

    def test_it_works_again_after_close(self, rig: Rig) -> None:
        id = rig.add()
        rig.store.close()
        assert rig.states(id) == ["available"]

    def test_a_listener_hears_of_a_new_job(self, rig: Rig) -> None:
        deadline = time.monotonic() + (20 if self.has_notices else 0.2)
        with closing(rig.store.driver.listener()) as listener:
            listener.wait(0.05)  # subscribes, and may report that it has missed anything
            rig.add()
            while not (notices := listener.wait(0.1)) and time.monotonic() < deadline:
                pass
        assert bool(notices) == self.has_notices
        if self.has_notices:
            assert upkeep_of(rig.store).hears_notices()

    def test_fresh_storage_needs_no_upkeep(self, rig: Rig) -> None:
        assert upkeep_of(rig.store).bloat() == []
        assert all(old.holder and old.remedy for old in upkeep_of(rig.store).old_snapshots(HOUR))
        upkeep_of(rig.store).drop_leftovers(lambda: True)
        assert not upkeep_of(rig.store).rebuild_index("not one of its own", lambda: True)

    # Adding jobs, workflows and schedules

    def test_every_field_comes_back(self, rig: Rig) -> None:
        odd = "é'\"\\,{%s :x"
        spec = Spec(odd, odd, -3, odd, 2, run_at=SECOND, tags='["t"]', meta='{"m":1}')
        args = ['{"z":"\\u0000\\n","a":1180591620717411303424}', "[]"]
        first, second = enqueue.insert(rig.store, [spec, Spec("a", delay=HOUR)], args)
        job, later = read.records(rig.store, [first.id, second.id])
        assert (job.kind, job.queue, job.group, job.priority) == (odd, odd, odd, -3)
        assert (job.max_attempts, job.attempt, job.tags, job.meta) == (2, 0, ["t"], {"m": 1})
        assert list(job.args.items()) == [("z", "\0\n"), ("a", 2**70)]
        assert (job.state, job.run_at) == ("available", to_datetime(SECOND))
        assert later.state == "scheduled"
        assert (later.run_at - later.created_at).total_seconds() == pytest.approx(3600, abs=5)

    def test_ids_rise_and_are_never_reused(self, rig: Rig) -> None:
        assert enqueue.insert(rig.store, [], []) == []
        ids = [
            job.id for job in enqueue.insert(rig.store, [Spec("a")] * 50, list(map(str, range(50))))
        ]
        assert ids == sorted(set(ids))
        assert [job.args for job in read.records(rig.store, ids)] == list(range(50))
        operate.delete(rig.store, ids, ANY_STATE)
        assert rig.add() > ids[-1]

    def test_an_insert_is_all_or_nothing(self, rig: Rig) -> None:
        with pytest.raises(InvalidInput):
            enqueue.insert(
                rig.store, [Spec("a"), Spec("a", unique=Unique(fields=["x"]))], ["{}"] * 2
            )
        assert search.count(rig.store, Selection()) == 0

    def test_concurrent_producers_add_each_unique_job_once(self, rig: Rig) -> None:
        def produce(step: int) -> list[int]:
            args = list(map(str, range(30)))[::step]
            return [
                j.id for j in enqueue.insert(rig.store, [Spec("a", unique=Unique())] * 30, args)
            ][::step]

        with ThreadPoolExecutor(4) as threads:
            first, *others = threads.map(produce, [1, -1, 1, -1])
        assert others == [first] * 3
        assert search.count(rig.store, Selection()) == 30

    def test_a_key_is_held_for_as_long_as_was_asked(self, rig: Rig) -> None:
        forms = {
            "started": (Unique(until="started"), [True, False, False]),
            "finished": (Unique(), [True, True, False]),
            "period": (Unique(period=3600), [True, True, True]),
            "deleted": (Unique(until="deleted"), [True, True, True]),
        }
        for kind, (unique, expected) in forms.items():
            for stage, held in enumerate(expected):
                name = f"{kind}{stage}"
                id = rig.add(name, unique=unique)
                if stage:
                    (rig.start if stage == 1 else rig.run)(id)
                assert (rig.add(name, unique=unique) == id) == held, name

    def test_a_duplicate_may_replace_its_twin(self, rig: Rig) -> None:
        unique = Unique(key="k", replace=True)
        id = rig.add(args="1", unique=unique)
        assert rig.add(args="2", unique=unique, delay=HOUR) == id
        assert (rig.get(id).args, rig.get(id).state) == (2, "scheduled")

    def test_a_workflow_is_linked_and_can_grow(self, rig: Rig) -> None:
        store = rig.store
        specs = [Spec("a", name="x"), Spec("b", name="y", after=(-1,))]
        specs.append(Spec("c", name="on_finish", awaits="finish"))
        flow, (x, y, end) = enqueue.insert_workflow(store, "w", specs, ["{}"] * 3)
        _, [z] = enqueue.insert_workflow(store, flow, [Spec("d", name="z")], ["{}"])
        assert read.workflow_jobs(store, flow, ["x", "z", "?"]) == {"x": x.id, "z": z.id}
        rig.run(x.id, output="7")
        rig.settle()
        assert read.parent_outputs(store, y.id) == [(x.id, "x", "7")]
        [record] = read.workflows(store, flow + 1, 10)
        assert (record.name, record.total, record.counts[JobState.AVAILABLE]) == ("w", 3, 2)
        assert record.callbacks == {"on_finish": "pending"}
        rig.run(y.id)
        rig.run(z.id)
        rig.settle()
        assert rig.states(end.id) == ["available"]
        assert read.workflows(store, flow, 10) == []
        with pytest.raises(NotFound):
            enqueue.insert_workflow(store, flow + 1, [Spec("a")], ["{}"])

    def test_a_tick_fires_once(self, rig: Rig) -> None:
        store, schedule = rig.store, Schedule("s", Every(1000 * HOUR), Spec("a", tags='["t"]'), "1")
        schedules.declare_schedules(store, [schedule])
        assert schedules.fire_declared(store, [schedule]).jobs == 0
        operate.shift_times(store, 1000 * HOUR)
        schedules.declare_schedules(store, [schedule])
        with ThreadPoolExecutor(3) as threads:
            firings = list(threads.map(schedules.fire_declared, [store] * 3, [[schedule]] * 3))
        assert sum(firing.jobs for firing in firings) == 1
        [stored] = schedules.records(store, "", "", 10, declared=())
        assert (stored.name, stored.timing) == ("s", schedule.describe_timing())
        assert (stored.kind, stored.args, stored.options) == ("a", 1, schedule.options())
        assert (stored.jitter, stored.start, stored.end) == (0, None, None)
        assert (stored.paused, stored.stored) == (False, False)
        tick = to_datetime(schedule.next_tick(rig.now()) - 1000 * HOUR)
        assert stored.last_job_id and rig.get(stored.last_job_id).scheduled_at == tick

    def test_a_paused_schedule_fires_only_by_hand(self, rig: Rig) -> None:
        store = rig.store
        assert schedules.set_schedule(store, Schedule("s", Every(HOUR), Spec("a"), "{}"))
        operate.shift_times(store, HOUR)
        assert fleet.pulse(store).next_schedule
        assert schedules.pause_schedule(store, "s", True) and not schedules.pause_schedule(
            store, "?", True
        )
        assert schedules.fire_stored(store, 10).jobs == 0
        assert schedules.fire_schedule(store, "s")
        assert schedules.delete_schedule(store, "s") and not schedules.delete_schedule(store, "s")

    # Claiming and finishing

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
        [running] = claim.running(rig.store)
        assert running[:7] == (early, token, "default", "a", 1, 25, 0)
        assert not running.at_most_once

    def test_a_claim_stores_the_attempts_of_the_kind(self, rig: Rig) -> None:
        rig.add(max_attempts=None)
        rig.add(max_attempts=7)
        version, attempts = fleet.pulse(rig.store).rules_version, {"a": Attempts(3, True)}
        rows = claim.claim_jobs(rig.store, rig.token(), version, [take(LANE, 2)], (), 100, attempts)
        assert [row.max_attempts for row in sorted(rows)] == [3, 7]
        running = sorted(claim.running(rig.store))
        assert [(job.max_attempts, job.at_most_once) for job in running] == [(3, True), (7, True)]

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
        rules.set_rules(rig.store, [("pause", "default", None)])
        assert claim.claim_jobs(rig.store, rig.token(), stale, [take(LANE, 1)], (), 100) == []
        fleet.declare_lost(rig.store, "rig")
        assert rig.claim() == []
        assert rig.states(id) == ["available"]

    def test_running_jobs_and_starts_count_against_limits(self, rig: Rig) -> None:
        scope, _ = Scope("kind", "a"), [rig.add() for _ in range(5)]
        start, version = Start(scope, 1, HOUR), rules.read_rules(rig.store).version
        with claim.limited_claim(rig.store, rig.token().worker) as limited:
            assert limited.lock([scope]) == {scope}
            limited.record_starts({start: 3}, 0)
        token = rig.token()
        claim.take_back_starts(rig.store, {start: 1})
        claim.extend_starts(rig.store, [start], HOUR)
        with claim.limited_claim(rig.store, rig.token().worker) as limited:
            assert len(limited.claim(token, version, [take(LANE, 2)], (), 100)) == 2
            assert limited.running([], ["a"]) == [("default", "a", "", 2)]
            [(starts, left)] = limited.recent_starts([scope, scope._replace(group="g")]).values()
        assert starts == 2 and HOUR < left <= 2 * HOUR
        operate.shift_times(rig.store, 3 * HOUR)
        with claim.limited_claim(rig.store, rig.token().worker) as limited:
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

    # Leases and chores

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
            _, after = prune.prune(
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

    # Reading

    def test_records_come_in_the_order_asked(self, rig: Rig) -> None:
        done, waiting = rig.run(rig.add(), output='"12345678"'), rig.add(queue="q")
        assert [job.id for job in read.records(rig.store, [waiting, 10**9, done])] == [
            waiting,
            done,
        ]
        [job] = read.records(rig.store, [done], 5)
        assert (job.args, job.output) == ({}, Omitted(10))
        found = read.states(rig.store, [done, waiting, 10**9])
        assert found == {done: ("completed", "default"), waiting: ("available", "q")}

    def test_find_and_count_obey_each_filter(self, rig: Rig) -> None:
        dead = rig.run(rig.add(tags='["x","y"]', group="g"), JobState.DEAD, message="no\nmore")
        done = rig.run(rig.add("b", queue="q", tags='["x"]'))
        live, pending = rig.add("b", tags='["y","x"]', group="g"), rig.add(sequence="s")
        cases = {
            Selection(): [pending, live, done, dead],
            Selection((JobState.DEAD, JobState.AVAILABLE)): [live, dead],
            Selection(kinds=("b",)): [live, done],
            Selection(kinds=()): [],
            Selection(queues=("q", "?")): [done],
            Selection(tags=("x", "y")): [live, dead],
            Selection(group="g", kinds=("a",)): [dead],
            Selection(sequence="s"): [pending],
            Selection(workflow=1): [],
            Selection(error="no"): [dead],
        }
        for selection, ids in cases.items():
            assert search.find(rig.store, selection, None, 10) == ids, selection
            assert search.count(rig.store, selection) == len(ids), selection
        assert search.find(rig.store, Selection(), pending, 2) == [live, done]

    def test_next_due_keeps_to_its_selection(self, rig: Rig) -> None:
        rig.add(delay=HOUR)
        assert HOUR / 2 < (indexed.next_due(rig.store, Selection(), 2 * HOUR) or 0) <= HOUR
        assert indexed.next_due(rig.store, Selection(), HOUR // 2) is None
        assert indexed.next_due(rig.store, Selection(kinds=("b",)), 2 * HOUR) is None
        assert indexed.next_due(rig.store, Selection(queues=("q",)), 2 * HOUR) is None

    def test_the_backlog_and_who_holds_it(self, rig: Rig) -> None:
        running = rig.add()
        rig.start(running)
        rig.add(run_at=5)
        rig.add()
        cells = {cell.state: cell for cell in counts.backlog(rig.store)}
        assert cells[JobState.AVAILABLE] == ("available", "default", "a", 2, 5, False)
        assert cells[JobState.RUNNING].jobs == 1
        assert [worker.running for worker in fleet.workers(rig.store)] == [[running]]

    def test_dead_letters_are_grouped_by_headline(self, rig: Rig) -> None:
        ids = [rig.run(rig.add(), JobState.DEAD, message=m) for m in ("x\n1", "x\n2", "y")]
        groups = [
            (g.kind, g.error, g.count, g.latest_id) for g in counts.dead_letters(rig.store, 10)
        ]
        assert groups == [("a", "x", 2, ids[1]), ("a", "y", 1, ids[2])]
        assert [group.error for group in counts.dead_letters(rig.store, 1)] == ["y"]

    # What operators do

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


def _one_of_each(rig: Rig) -> list[int]:
    """A completed, a dead, a running and a scheduled job."""
    done, dead = rig.run(rig.add()), rig.run(rig.add(max_attempts=1), JobState.DEAD, message="no")
    rig.start(running := rig.add())
    return [done, dead, running, rig.add(delay=HOUR)]
