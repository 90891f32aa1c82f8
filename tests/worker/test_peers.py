"""One worker answers each notice, and another does when that one cannot."""

import threading
import time

import pytest

from pgqueue import Mux, Request
from pgqueue.model.work import LaneKey, Notice
from pgqueue.store import fleet
from pgqueue.worker.claiming.prefetch import Prefetch
from pgqueue.worker.peers import Peer
from pgqueue.worker.settings import Queues
from tests.support.waiting import eventually
from tests.worker.helpers import enqueue, until_count

#: So that only a notice can bring a job.
NEVER = {"poll": 3600}


@pytest.fixture
def database(postgres):
    return postgres


def until_all_take_turns(workers):
    ranks = list(range(len(workers)))
    eventually(lambda: sorted(w._engine._peers.rank for w in workers) == ranks)
    eventually(lambda: all(w._engine._peers.takes_turns for w in workers))


def test_a_full_worker_passes_its_jobs_on(client, mux, start, gate):
    mux.handler("job")(lambda job: gate.wait(60) and None)
    until_all_take_turns([start(threads=1, **NEVER) for _ in range(6)])
    for running in range(1, 7):
        client.enqueue("job")
        until_count(client, running, state="running")


def test_a_full_worker_does_not_claim_a_lone_job_ahead(client, mux, start, gate, monkeypatch):
    mux.handler("job")(lambda job: gate.wait(60) and None)
    monkeypatch.setattr(Prefetch, "ahead", lambda *_: 5)  # as after very quick jobs
    patient = {"stale_after": 3600}
    until_all_take_turns([start(tunings=patient, threads=1, **NEVER) for _ in range(4)])
    for running in range(1, 5):
        client.enqueue("job")
        until_count(client, running, state="running")
    assert [len(worker.running) for worker in client.workers()] == [1] * 4


def test_a_burst_does_not_wait_in_a_worker_that_it_has_filled(
    client, mux, start, gate, monkeypatch
):
    mux.handler("job")(lambda job: gate.wait(60) and None)
    monkeypatch.setattr(Prefetch, "ahead", lambda *_: 5)
    patient = {"stale_after": 3600}
    until_all_take_turns([start(tunings=patient, threads=1, **NEVER) for _ in range(4)])
    enqueue(client, "job", 4)
    eventually(lambda: [len(worker.running) for worker in client.workers()] == [1] * 4)


def test_a_backlog_reaches_every_worker(client, mux, start, gate):
    mux.handler("job")(lambda job: gate.wait(60) and None)
    until_all_take_turns([start(threads=2, **NEVER) for _ in range(4)])
    enqueue(client, "job", 20)
    eventually(lambda: [len(worker.running) for worker in client.workers()] == [2] * 4)


def test_only_a_worker_that_can_run_a_job_is_left_its_notice(client, start):
    workers = []
    for kind, queues in [("a", None), ("b", None), ("a", ["mail*"]), ("c", ["other"])]:
        (mux := Mux()).handler(kind)(lambda job: None)
        workers.append(start(mux, queues=queues, **NEVER))
    until_all_take_turns(workers)
    jobs = [Request("a"), Request("b", queue="mail1"), Request("c", queue="other")] * 8
    for count, job in enumerate(jobs, 1):
        client.enqueue(job)
        until_count(client, count, state="completed")
    client.enqueue_many([Request(kind, group=f"g{n}") for kind in "ab" for n in range(9)])
    until_count(client, len(jobs) + 18, state="completed")


def test_no_job_waits_for_a_worker_that_has_stopped_or_dropped_its_queue(client, mux, start):
    mux.handler("job")(lambda job: None)
    until_all_take_turns(workers := [start(**NEVER) for _ in range(4)])
    workers[0].stop()
    workers[1].quiet()
    workers[2].remove_queue("default")
    for count in range(1, 13):
        client.enqueue("job")
        until_count(client, count, state="completed")


def test_a_worker_that_stops_says_so_before_the_others_next_pulse(client, start):
    until_all_take_turns([staying := start(**NEVER), leaving := start(**NEVER)])
    heard, peers = [], staying._engine._peers
    id, hear = leaving._engine.heartbeat.term.worker, peers.hear
    peers.hear = lambda notice: heard.append(notice.busy) or hear(notice)
    leaving.stop()
    eventually(lambda: id in heard)


def test_the_jobs_of_a_frozen_worker_are_found_by_polling(client, mux, start):
    mux.handler("job")(lambda job: None)
    info = {"host": "", "pid": 0, "threads": 1, "queues": None, "dropped": [], "kinds": None}
    info |= {"schedules": [], "limits": {}}
    frozen = fleet.register(client.store, "frozen", info, 60 * 10**6)
    fleet.heartbeat(client.store, frozen, 60 * 10**6, "running", [], None, listening=1)
    worker = start(poll=0.05)
    eventually(lambda: worker._engine._peers.rank == 1)
    for count in range(1, 9):
        client.enqueue("job", delay=count % 2 * 0.01)
        until_count(client, count, state="completed")


def test_a_worker_whose_job_keeps_the_interpreter_busy_says_so(client, mux, start, monkeypatch):
    done = threading.Event()
    mux.handler("job")(lambda job: done.wait(60) and None)
    until_all_take_turns(workers := [start(poll=0.05), start(queues=["other"])])
    peers, id = workers[1]._engine._peers, workers[0]._engine.heartbeat.term.worker
    said = peers._busy_until.get(id)
    monkeypatch.setattr(time, "process_time", time.monotonic)  # as if it had a core to itself
    client.enqueue("job")
    eventually(lambda: peers._busy_until.get(id) != said)
    done.set()


@pytest.mark.parametrize(
    ("notice", "stands_in"),
    [
        (Notice(LaneKey("a", 0, "", "x"), queue="a"), True),
        (Notice(LaneKey("a", 0, "", "y"), queue="a"), False),
        (Notice(LaneKey("b", 0, "", "x"), queue="b"), False),
        (Notice(LaneKey("a", 0, "", "x"), queue="a", incomplete=True), False),
        (Notice(queue="a"), False),
        (Notice(), False),
        (Notice(inbox=True), True),
    ],
)
def test_a_narrower_worker_stands_in_only_for_jobs_that_it_surely_serves(notice, stands_in):
    narrow = Peer(1, Queues.parse(["a"], None), frozenset("x"))
    wide = Peer(2, Queues.parse(None, None), frozenset("xy"))
    assert narrow.can_stand_in(wide, notice) == stands_in
    assert wide.can_stand_in(narrow, notice)
