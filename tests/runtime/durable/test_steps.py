"""Typed steps, shared commits, the timeline, and retries from a step."""

import dataclasses
import threading
from datetime import date

import pytest

from pgqueue import InvalidInput, JobLost, MoveToDlq, Omitted, Worker, WrongState
from pgqueue.store.durable.calls import save_calls
from tests.runtime.durable.conftest import DAY, act, take_away, transaction
from tests.support.operations import replace_operation
from tests.support.waiting import eventually


@dataclasses.dataclass
class Receipt:
    on: date


def test_a_typed_step_comes_back_as_it_was(lite):
    def order(job):
        lite.ran.append(job.step("charge", lambda: Receipt(date(2030, 1, 2)), returns=Receipt))
        job.wait("nap", DAY)

    id = lite.start(order)
    lite.work(after=DAY)
    assert lite.ran == [Receipt(date(2030, 1, 2))] * 2
    assert lite.client.get(id).steps == {"charge": {"on": "2030-01-02"}}


def test_an_outcome_that_cannot_be_read_is_not_taken_for_a_failure(lite):
    def order(job):
        try:
            job.step("charge", lambda: "text", returns=returns)
        except Exception:
            job.step("refund", lambda: lite.ran.append("refund"))
        job.wait("nap", DAY)

    returns = str
    id = lite.start(order)
    returns = Receipt
    lite.work(after=DAY)
    job = lite.client.get(id)
    assert (job.state, job.attempt, lite.ran) == ("scheduled", 0, [])
    assert "the outcome of 'charge' cannot be read" in job.errors[-1].message
    returns = str
    lite.work(after=60)
    assert lite.state(id) == "completed"


def test_a_value_of_another_type_stops_the_job(lite):
    id = lite.start(lambda job: job.step("charge", lambda: "text", returns=Receipt))
    assert "step 'charge' is done" in lite.client.get(id).errors[-1].message


def test_too_many_calls_are_refused_before_the_function_runs(lite, monkeypatch):
    monkeypatch.setattr("pgqueue.runtime.durable.journal.MAX_CALLS", 3)
    id = lite.start(lambda job: [job.step(str(n), lambda: lite.ran.append(1)) for n in range(9)])
    assert ("at most 3 steps" in lite.error(id), len(lite.ran)) == (True, 3)


def test_threads_share_commits_and_each_step_is_saved_before_the_next(shop, monkeypatch):
    sizes, together = [], threading.Barrier(5, timeout=30)

    def slowly(store, saves):
        if not sizes:
            eventually(lambda: len(shop.ran) == 5)
        sizes.append(len(saves))
        return save_calls(store, saves)

    def order(job):
        together.wait()
        for n in range(3):
            job.step(str(n), lambda: shop.ran.append(job.id))
            assert len(shop.client.get(job.id).steps) == n + 1

    replace_operation(monkeypatch, save_calls, slowly)
    shop.client.enqueue_many([shop.define(order, max_attempts=1)] * 5)
    assert Worker(shop.client, shop.mux, threads=5).drain().completed == 5
    assert sum(sizes) == 15 > len(sizes)


def test_a_shared_commit_is_fenced(shop):
    def order(job):
        take_away(shop.client)
        shop.client.cancel(job.id)
        with pytest.raises(JobLost):
            job.step("late", lambda: 1)
        shop.ran.append("refused")

    id = shop.client.enqueue(shop.define(order)).id
    Worker(shop.client, shop.mux).drain()
    assert (shop.ran, shop.client.get(id).steps) == (["refused"], {})


def test_a_row_that_is_held_delays_only_its_own_step(pg, postgres):
    conn, reached = postgres.connect(), threading.Event()

    def held(job):
        conn.execute(f"SELECT 1 FROM {postgres.schema}.job WHERE id = {job.id} FOR UPDATE")
        return job.step("a", lambda: reached.set() or 1)

    first, second = pg.define(held), pg.define(lambda job: job.step("a", lambda: 2))
    with Worker(pg.client, pg.mux):
        with transaction(conn):
            id = pg.client.enqueue(first).id
            assert reached.wait(15)
            assert pg.client.wait(pg.client.enqueue(second).id, timeout=15).output == 2
        assert pg.client.wait(id, timeout=15).output == 1


def test_jobs_that_are_claimed_together_each_get_their_own_outcomes(shop, monkeypatch):
    def order(job):
        text = job.step("a", lambda: shop.ran.append(job.id) or str(job.id) * job.args["size"])
        job.wait_for("go")
        return text == str(job.id) * job.args["size"]

    monkeypatch.setattr("pgqueue.store.durable.calls.READ_AHEAD_CALLS", 7)
    request = shop.define(order)
    jobs = shop.client.enqueue_many(request.with_args({"size": n}) for n in [1, 5000] * 6)
    Worker(shop.client, shop.mux).drain()
    shop.client.signal("go")
    Worker(shop.client, shop.mux).drain()
    assert sorted(shop.ran) == [job.id for job in jobs]
    assert all(shop.output(job.id) for job in jobs)


def test_the_timeline(shop):
    def order(job):
        job.undo("undo", act("undo"))
        job.step("step", lambda: "x" * 100)
        job.wait_for_any("any", ["a", "b"])
        job.call("call", act("call"))
        job.map("map", [act("1"), act("2")])
        job.wait("nap", DAY)

    shop.client.signal("b", 5)
    id = shop.start(order)
    undo, step, signal, call, map, nap = shop.client.timeline(id)
    assert (undo.sort, undo.kind, undo.value, undo.jobs) == ("undo", "act", {"label": "undo"}, {})
    assert (signal.keys, signal.key, signal.value) == (["a", "b"], "b", 5)
    assert (call.value, call.job_id) == ("call", shop.children(id)[0].id)
    assert (map.value, map.jobs) == (["1", "2"], {"completed": 2})
    assert (nap.state, nap.ended_at, nap) == ("waiting", None, shop.client.waiting_for(id))
    assert shop.client.timeline(id, before=call.place, limit=2) == [step, signal]
    assert shop.client.timeline(id, max_bytes=50)[1].value == Omitted(102)
    assert list(shop.client.get(id).steps) == ["step"]


def test_a_retry_from_a_step_forgets_it_and_all_after_it(shop):
    def order(job):
        for name in "zyx":
            job.step(name, lambda name=name: shop.ran.append(name))
        job.call("ship", act("ship"))
        if len(shop.ran) < 5:
            raise MoveToDlq("wrong address")

    id = shop.start(order)
    assert [call.name for call in shop.client.forgotten_by(id, "y")] == ["y", "x", "ship"]
    with pytest.raises(InvalidInput, match="did you mean 'ship'"):
        shop.client.retry(id, from_step="shipp")
    shop.client.retry(id, from_step="y")
    with pytest.raises(WrongState, match="not dead or cancelled"):
        shop.client.retry(id, from_step="z")
    shop.work()
    assert (shop.state(id), shop.ran[4:]) == ("completed", ["y", "x", "ship"])
    assert [child.name for child in shop.children(id)] == [None, "ship"]


def test_a_call_whose_child_still_runs_is_not_forgotten(shop):
    def slow(job):
        eventually(lambda: shop.state(id) == "pending")
        shop.client.cancel(id)
        with pytest.raises(WrongState, match=f"its child, job {job.id}"):
            shop.client.retry(id, from_step="ship")
        shop.ran.append("refused")

    shop.script("ship", slow)
    id = shop.client.enqueue(shop.define(lambda job: job.call("ship", act("ship")))).id
    shop.work()
    assert shop.ran == ["ship", "refused"]
