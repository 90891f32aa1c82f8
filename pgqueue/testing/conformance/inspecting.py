"""Reading."""

from pgqueue.model.filters import Selection
from pgqueue.model.records import Omitted
from pgqueue.model.states import JobState
from pgqueue.store import fleet
from pgqueue.store.reading import counts, indexed, read, search
from pgqueue.testing.conformance.rig import HOUR, Rig


class Inspecting:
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
