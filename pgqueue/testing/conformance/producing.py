"""Adding jobs, workflows and schedules."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from pgqueue.model.checks import to_datetime
from pgqueue.model.errors import InvalidInput, NotFound
from pgqueue.model.filters import Selection
from pgqueue.model.options import Spec
from pgqueue.model.schedules import Every, Schedule
from pgqueue.model.states import JobState
from pgqueue.model.unique import Unique
from pgqueue.store import fleet, schedules
from pgqueue.store.jobs import enqueue, operate
from pgqueue.store.reading import read, search
from pgqueue.store.schedules import fire_declared
from pgqueue.testing.conformance.rig import ANY_STATE, HOUR, SECOND, Rig


class Producing:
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
            firings = list(threads.map(fire_declared, [store] * 3, [[schedule]] * 3))
        assert sum(firing.jobs for firing in firings) == 1
        [stored] = schedules.schedules(store, "", "", 10)
        assert (stored.schedule, stored.paused, stored.stored) == (schedule, False, False)
        tick = to_datetime(schedule.latest_tick(rig.now()))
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
