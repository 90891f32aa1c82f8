import threading
from collections import Counter

import pytest

import pgqueue
from pgqueue import Limit, Request, Worker
from tests.support.waiting import eventually


class Holding:
    """Handles two kinds, and keeps each job running until it is let go."""

    def __init__(self, flow, **options):
        self.started, self.go = [], threading.Event()
        flow.mux.handler("call", **options)(self.hold)
        flow.mux.handler("other")(self.hold)

    def hold(self, job):
        self.started.append(job)
        assert self.go.wait(60)


def pass_by(flow):
    """Once a later job has run, a worker with free threads has had its chance at earlier ones."""
    assert flow.client.wait(flow.enqueue("free", queue="free"), timeout=30).state == "completed"


@pytest.mark.parametrize("where", ["code", "kind", "queue"])
def test_held_jobs_use_no_thread_and_no_attempt_on_any_worker(flow, where):
    client, limit = flow.client, Limit(concurrency=2)
    holding = Holding(flow, limit=limit if where == "code" else None)
    if where != "code":
        client.set_limit(limit, **{where: {"kind": "call", "queue": "default"}[where]})
    kinds = ["call", "other" if where == "queue" else "call"] * 4
    ids = [job.id for job in client.enqueue_many(map(Request, kinds))]
    with Worker(client, flow.mux, threads=3), Worker(client, flow.mux, threads=3):
        try:
            eventually(lambda: len(holding.started) >= 2)
            pass_by(flow)
            jobs = Counter((job.state, job.attempt) for job in map(client.get, ids))
            assert jobs == {("running", 1): 2, ("available", 0): 6}
            [record] = client.stats().limits
            assert (record.limit, record.running) == (limit, 2)
        finally:
            holding.go.set()
        eventually(lambda: client.count(state="completed", queue="default") == 8)


def test_a_limit_per_group_holds_each_group_apart(flow):
    holding = Holding(flow, limit=Limit(concurrency=2, per_group=True))
    for group in ("a", "b", None):
        flow.client.enqueue_many([Request("call")] * 4, group=group)
    with Worker(flow.client, flow.mux):
        try:
            eventually(lambda: len(holding.started) >= 6)
            pass_by(flow)
            assert Counter(job.group for job in holding.started) == {"a": 2, "b": 2, None: 2}
        finally:
            holding.go.set()


def test_a_limit_changes_at_run_time_and_the_handlers_own_returns_when_it_is_cleared(flow):
    client, holding = flow.client, Holding(flow, limit=Limit(concurrency=3))
    client.set_limit(Limit(concurrency=1), kind="call")
    client.enqueue_many([Request("call")] * 8)
    with Worker(client, flow.mux):
        try:
            for running, then in ((1, None), (3, Limit(concurrency=5)), (5, None)):
                eventually(lambda running=running: len(holding.started) >= running)
                pass_by(flow)
                assert len(holding.started) == running
                client.set_limit(then, kind="call")
        finally:
            holding.go.set()


def test_the_tighter_of_a_kinds_and_a_queues_limit_applies(flow):
    holding = Holding(flow, limit=Limit(concurrency=1))
    flow.client.set_limit(Limit(concurrency=3), queue="default")
    flow.client.enqueue_many([Request("call")] * 4 + [Request("other")] * 4)
    with Worker(flow.client, flow.mux):
        try:
            eventually(lambda: len(holding.started) >= 3)
            pass_by(flow)
            assert Counter(job.kind for job in holding.started) == {"call": 1, "other": 2}
        finally:
            holding.go.set()


def test_no_window_has_more_starts_than_the_rate(each_way):
    each_way.client.set_limit(Limit(rate=2, per=0.1, concurrency=5), kind="step")
    ids = [each_way.enqueue(n) for n in range(6)]
    assert each_way.work().completed == 6
    starts = sorted(each_way.client.get(id).started_at for id in ids)
    assert min((b - a).total_seconds() for a, b in zip(starts, starts[2:], strict=False)) >= 0.1


def test_a_rate_per_group_outlasts_the_worker_that_used_it_up(flow):
    flow.client.set_limit(Limit(rate=1, per=3600, per_group=True), kind="step")
    for group in "aab":
        flow.enqueue(group, group=group)
    while Worker(flow.client, flow.mux).work_one():
        pass
    assert sorted(flow.ran) == ["a", "b"]
    assert flow.client.count(state="available") == 1


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({}, "concurrency, a rate"),
        ({"concurrency": 0}, "concurrency"),
        ({"concurrency": "2"}, "concurrency"),
        ({"rate": 0.5}, "rate"),
        ({"rate": 1, "per": 0}, "per"),
        ({"rate": 1, "per_group": "yes"}, "per_group"),
    ],
)
def test_a_bad_limit_is_refused(options, named):
    with pytest.raises(pgqueue.Error, match=named):
        Limit(**options)


def test_a_limit_is_on_exactly_one_thing(client):
    for scope in ({}, {"queue": "a", "kind": "b"}):
        with pytest.raises(pgqueue.Error, match="exactly one"):
            client.set_limit(Limit(rate=1), **scope)
    assert client.stats().limits == []


@pytest.mark.parametrize(
    "limit", [Limit(concurrency=1), Limit(rate=1, per=0.03), Limit(rate=1, per=1, per_group=True)]
)
def test_groups_take_turns_under_a_limit(flow, monkeypatch, limit):
    # Or a stall before a start would send the job back, and cost its group a turn.
    monkeypatch.setattr("pgqueue.worker.claiming.rates.Permit.admit", lambda _: True)
    flow.client.set_limit(limit, kind="step")
    for group in "aabbcc":
        flow.enqueue(group, group=group)
    assert flow.work().completed == 6
    jobs = sorted(flow.client.jobs(), key=lambda job: job.started_at)
    assert sorted(job.group for job in jobs[:3]) == ["a", "b", "c"]


def test_a_handlers_limit_counts_its_aliases_with_it(flow):
    client = flow.client
    holding = Holding(flow, limit=Limit(concurrency=2), aliases=["old_call"])
    ids = [job.id for job in client.enqueue_many(map(Request, ["old_call", "call"] * 3))]
    with Worker(client, flow.mux, threads=5):
        try:
            eventually(lambda: len(holding.started) >= 2)
            pass_by(flow)
            assert Counter(client.get(id).state for id in ids) == {"running": 2, "available": 4}
        finally:
            holding.go.set()
        eventually(lambda: client.count(state="completed", queue="default") == 6)


def test_workers_share_one_limit_as_jobs_arrive(flow):
    holding = Holding(flow, limit=Limit(concurrency=6))
    with Worker(flow.client, flow.mux), Worker(flow.client, flow.mux):
        try:
            for enqueued in range(1, 10):
                flow.client.enqueue("call")
                eventually(lambda enqueued=enqueued: len(holding.started) >= min(enqueued, 6))
            pass_by(flow)
            assert len(holding.started) == 6
        finally:
            holding.go.set()


def test_a_limited_job_is_not_lost_behind_jobs_that_turn_slow(flow):
    """If it is given back, the day's rate must not be used up."""
    client = flow.client
    flow.mux.handler("pay", limit=Limit(rate=2, per=86_400))(lambda job: None)
    flow.mux.handler("mail")(lambda job: job.sleep(0.15) if job.args else None)
    client.enqueue_many([Request("mail")] * 300, queue="mail")
    with Worker(client, flow.mux, threads=2):
        eventually(lambda: client.count(state="completed") == 300)
        slow = Request("mail", {"slow": True}, queue="mail")
        client.enqueue_many([Request("pay")] * 2 + [slow] * 6)
        eventually(lambda: client.count(state="completed", kind="pay") == 2)


def test_a_limit_counts_what_the_last_release_has_started_since_the_last_claim(flow):
    client, limit, old = flow.client, Limit(concurrency=3), pgqueue.Mux()
    holding = Holding(flow, limit=limit, aliases=["old_call"])
    old.handler("old_call", limit=limit)(holding.hold)
    client.enqueue("call", queue="new")
    with Worker(client, flow.mux, queues=["new", "free"]), Worker(client, old, queues="old"):
        try:
            eventually(lambda: holding.started)
            client.enqueue_many([Request("old_call")] * 2, queue="old")
            eventually(lambda: len(holding.started) == 3)
            late = client.enqueue("call", queue="new").id
            pass_by(flow)
            assert client.get(late).state == "available"
        finally:
            holding.go.set()
