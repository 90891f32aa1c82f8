"""Order and fairness belong to the fleet, however short a worker's life."""

import threading
import time
from collections import Counter

import pytest

from pgqueue import Limit, Request, Worker
from pgqueue.drivers.session import Mode
from pgqueue.model.checks import micros
from pgqueue.model.work import LaneKey, Notice
from pgqueue.store import rules
from tests.support.waiting import eventually
from tests.worker.helpers import enqueue, until_count


def kinds(runs):
    return [run.binding.kind for run in runs]


@pytest.mark.parametrize("by", ["group", "queue"])
def test_tenants_take_turns_across_workers_that_live_for_a_few_jobs(client, rig, by):
    client.enqueue_many([Request("job", **{by: f"t{n}"}) for n in range(30)] * 5)
    served = Counter()
    for _ in range(6):
        worker = rig()
        for _ in range(10):
            worker.complete(runs := worker.claim())
            served.update(getattr(run.lane, by) for run in runs)
        worker.engine.close()
    assert served == {f"t{n}": 2 for n in range(30)}


def test_jobs_that_are_given_back_at_a_stop_keep_their_turns(client, rig):
    client.enqueue_many([Request("job", group=group) for group in "abcde"] * 2)
    worker = rig()
    worker.claimer.take_back(worker.claim(4)[2:])
    worker.claimer.save_turns()
    assert "".join(run.lane.group for run in rig().claim(3)) == "cba"


def test_a_group_that_has_started_a_job_of_its_turn_gets_no_other_for_the_rest(client, rig):
    client.enqueue_many([Request("job", group=group) for group in "abcde"] * 3)
    worker = rig()
    runs = worker.claim(7)
    assert "".join(run.lane.group for run in runs) == "edcbaed"
    worker.claimer.take_back(runs[5:])
    worker.claimer.save_turns()
    assert [run.lane.group for run in rig().claim()] == ["c"]


def test_a_claim_during_which_the_worker_falls_quiet_costs_no_turn(client, rig, monkeypatch):
    client.enqueue_many([Request("job", group=group) for group in "abc"] * 2)
    worker = rig()
    engine, claim = worker.engine, worker.claimer.claim
    engine.pool.add_thread()
    monkeypatch.setattr(worker.claimer, "claim", lambda *a, **k: engine.quiet() or claim(*a, **k))
    engine.dispatcher.step()
    engine.dispatcher.step()
    assert engine.completer.backlog == 1
    assert [run.lane.group for run in rig().claim()] == ["c"]


def test_work_one_goes_round_the_groups(client, mux):
    mux.handler("job")(lambda job: None)
    client.enqueue_many([Request("job", group=group) for group in "abc"] * 3)
    assert "".join(Worker(client, mux).work_one().group for _ in range(6)) == "cbacba"


def test_a_free_slot_goes_to_the_best_job_of_any_worker(client, rig):
    client.set_limit(Limit(concurrency=4), kind="limited")
    enqueue(client, "limited", 20, queue="bulk")
    bulk, urgent = rig(["bulk"]), rig(["urgent"])
    running = bulk.claim(10)
    [id] = enqueue(client, "limited", 1, queue="urgent", priority=100)
    assert len(running) == 4 and not urgent.claim()

    bulk.complete(running[:2])
    assert len(bulk.claim(10)) == 1 and not bulk.claim(10)
    urgent.let_pass(0.25)
    assert [run.id for run in urgent.claim()] == [id]
    bulk.complete(running[2:])
    assert len(bulk.claim(10)) == 2


def test_no_slot_is_kept_for_a_worker_that_has_gone(client, rig):
    client.set_limit(Limit(concurrency=1), kind="limited")
    enqueue(client, "limited", 2, queue="bulk")
    bulk, urgent = rig(["bulk"]), rig(["urgent"])
    running = bulk.claim()
    enqueue(client, "limited", 1, queue="urgent", priority=100)
    assert not urgent.claim()
    urgent.engine.close()
    bulk.complete(running)
    assert bulk.claim()


def test_workers_of_different_queues_share_a_limit_at_one_priority(client, mux, start):
    ran = []
    mux.handler("job", limit=Limit(concurrency=1))(lambda job: job.sleep(0.02) or ran.append(job))
    enqueue(client, "job", 5_000, queue="bulk")
    start(queues=["bulk"])
    eventually(lambda: ran)
    enqueue(client, "job", 1, queue="small")
    start(queues=["small"])
    until_count(client, 1, queue="small", state="completed")


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("first", ["limited", "job"])
def test_a_job_under_two_limits_is_not_starved_by_jobs_under_one(client, rig, first, workers):
    client.set_limit(Limit(concurrency=1), kind="limited")
    client.set_limit(Limit(concurrency=1), queue="a")
    enqueue(client, "limited", 20, queue="b")
    enqueue(client, "job", 20, queue="a")
    fleet = [rig()] if workers == 1 else [rig(["a"]), rig(["b"])]

    def claim():
        for worker in fleet:
            worker.let_pass(0.25)
        return [run for worker in fleet * 3 for run in worker.claim()]

    running = sorted(claim(), key=lambda run: run.binding.kind != first)
    [id] = enqueue(client, "limited", 1, queue="a", priority=100)
    fleet[0].claimer.pace_changed()  # which brings on one survey
    assert len(running) == 2 and not claim()
    for _ in range(3):  # the jobs end one at a time, so the limits never have room by chance
        fleet[0].complete([running.pop(0)])
        running += claim()
        if id in [run.id for run in running]:
            return
    pytest.fail("The job was passed over.")


def test_jobs_that_wait_for_their_own_kinds_limit_keep_no_slot_of_their_queue(client, rig):
    client.set_limit(Limit(rate=1, per=3600), kind="limited")
    client.set_limit(Limit(concurrency=1), queue="default")
    enqueue(client, "limited", 3, priority=100)
    enqueue(client, "job", 3)
    worker, ran = rig(), []
    while runs := worker.claim():
        worker.complete(runs)
        ran += kinds(runs)
    assert ran == ["limited", "job", "job", "job"]


def test_a_change_of_the_rules_stops_only_the_claims_that_it_concerns(client, rig):
    client.enqueue_many([Request("job", queue="ours", group=group) for group in "ab"] * 2)
    worker = rig(["ours"])
    client.pause(queue="theirs", group="a")
    client.pause(group="c")
    assert len(worker.claim(2)) == 2
    client.pause(group="b")
    assert [run.lane.group for run in worker.claim(2)] == ["a"]


def test_nothing_is_claimed_after_a_change_that_the_log_lacks(client, rig):
    client.enqueue("job")
    worker = rig()
    with client.store.session(Mode.ATOMIC) as session:
        rules.shift_holds(session, micros(1))
    assert not worker.claim()
    assert worker.claimer.follow_rules() and worker.claim()


def test_a_chunk_starts_once_its_jobs_fill_their_limit(client, mux, start):
    sizes, done = [], threading.Event()

    @mux.chunk_handler("job", size=100, wait=3600, limit=Limit(concurrency=10))
    def handle(jobs):
        sizes.append(len(jobs))
        if sum(sizes) == 50:
            done.set()

    enqueue(client, "job", 50)
    start()
    assert done.wait(30) and sizes == [10] * 5


def test_a_hold_on_a_kind_in_another_queue_does_not_hide_one_in_ours(client, rig):
    enqueue(client, "job", 5, group="a")
    worker = rig(["default"], survey_rest=1e9)
    assert worker.claim()
    client.pause(queue="theirs", kind="job")
    worker.claimer.follow_rules()
    client.pause(kind="job", group="a")
    worker.claimer.follow_rules()
    assert not worker.claim()


@pytest.mark.parametrize("per_group", [False, True])
def test_a_worker_that_is_told_of_a_job_does_not_leave_it_to_the_watcher(client, rig, per_group):
    client.set_limit(Limit(concurrency=1, per_group=per_group), kind="limited")
    enqueue(client, "limited", 2, group="a")
    watcher, told = rig(), rig()
    running = watcher.claim()
    assert not watcher.claim() and not told.claim()
    watcher.complete(running)
    watcher.complete(watcher.claim())
    [id] = enqueue(client, "limited", 1, group="a")
    told.claimer.hear(Notice(LaneKey("default", 0, "a", "limited"), queue="default"))
    told.let_pass(0.25)
    assert [run.id for run in told.claim() or told.claim()] == [id]


def test_a_worker_that_helps_to_fill_a_limit_looks_again_sooner_than_an_idle_one(client, rig):
    client.set_limit(Limit(concurrency=2), kind="limited")
    enqueue(client, "limited", 9)
    watcher, helper, idle = rig(), rig(), rig()
    assert watcher.claim() and helper.claim() and not watcher.claim()
    waits = []
    for worker in (helper, idle):
        assert not worker.claim()
        waits.append(worker.claimer.next_look() - time.monotonic())
    assert waits[0] < waits[1] / 2
