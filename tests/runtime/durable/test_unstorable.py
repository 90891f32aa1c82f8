"""An output that cannot be stored does not undo the work."""

import logging
from contextlib import nullcontext, suppress

import pytest

from pgqueue import Complete, EncodeError, Request, WrongState, current_job
from pgqueue.store.durable import calls
from pgqueue.store.jobs import results
from tests.runtime.durable.conftest import DAY, act, take_away, transaction
from tests.support.operations import replace_operation

UNSTORABLE = {42: "shipped"}


def assert_completed_without_output(shop, id):
    job = shop.client.get(id)
    assert (job.state, job.output, job.attempt) == ("completed", None, 1)
    assert job.output_error == job.errors[-1].message
    assert job.output_error.startswith("The output cannot be stored")


def assert_stopped(shop, id, fix):
    shop.work(after=30 * DAY)
    shop.work(after=30 * DAY)
    job = shop.client.get(id)
    assert (job.state, job.attempt, len(job.errors)) == ("scheduled", 0, 1)
    [finding] = [f for f in shop.client.doctor(listen=False) if f.check == "unstorable"]
    assert f"Job {id}" in finding.problem and fix in finding.problem


@pytest.mark.parametrize("value", [UNSTORABLE, {"n": "text"}, None])
def test_a_task_completes_and_its_result_raises_the_cause(shop, caplog, value):
    @shop.mux.task
    def order() -> dict[str, int]:
        current_job().undo("refund", act("refund"))
        return value

    id = order.enqueue().id
    shop.work()
    assert_completed_without_output(shop, id)
    assert shop.ran == []
    with pytest.raises(EncodeError, match=r"has completed\. The output cannot be stored"):
        order.result(id)
    assert [
        record.pgqueue_job_id for record in caplog.records if record.levelno == logging.ERROR
    ] == [id]


def test_a_job_that_failed_once_has_no_output_error(lite):
    id = lite.start(lambda job: 1 / (job.attempt - 1) and None)
    job = lite.client.get(id)
    assert (job.state, len(job.errors), job.output_error) == ("completed", 1, None)


def test_complete_in_commits_the_work(shop, database):
    conn = database.connect()

    def order(job):
        with transaction(conn):
            shop.client.enqueue(act("ship"), conn=conn)
            job.complete_in(conn, UNSTORABLE)

    assert_completed_without_output(shop, shop.start(order))
    shop.work()
    assert shop.ran == ["ship"]


def test_each_job_of_a_chunk_keeps_its_own_output(lite):
    lite.mux.chunk_handler("chunk", size=2)(lambda jobs: [Complete(UNSTORABLE), Complete(1)])
    bad, good = lite.client.enqueue_many([Request("chunk")] * 2)
    lite.work()
    assert_completed_without_output(lite, bad.id)
    assert lite.output(good.id) == 1


def test_work_that_has_not_run_is_not_completed(lite):
    def lazy():
        yield

    assert "cannot be stored" in lite.error(lite.start(lambda job: lazy()))


@pytest.mark.parametrize("in_transaction", [False, True])
@pytest.mark.parametrize("fix", ["retry", "cancel"])
def test_a_step_is_done_and_stops_its_job(shop, database, in_transaction, fix):
    conn, values = database.connect() if in_transaction else None, ["fine", UNSTORABLE]

    def charge():
        shop.ran.append("charge")
        return values.pop()

    def order(job):
        job.undo("refund", act("refund"))
        with suppress(Exception), transaction(conn) if conn else nullcontext():
            return job.step("charge", charge, conn=conn)
        job.step("invoice", lambda: shop.ran.append("invoice"))

    id = shop.start(order)
    shop.client.retry(id)
    assert_stopped(shop, id, f"pgqueue retry {id} --from-step charge")
    step = shop.client.timeline(id)[-1]
    assert (step.name, step.state, step.value, shop.ran) == ("charge", "done", None, ["charge"])
    assert ("key" in step.error, shop.client.get(id).steps) == (True, {"charge": None})
    if fix == "retry":
        shop.client.retry(id, from_step="charge")
        shop.work()
        assert (shop.output(id), shop.ran) == ("fine", ["charge"] * 2)
    else:
        shop.client.cancel(id)
        shop.work()
        assert (shop.state(id), shop.ran) == ("cancelled", ["charge", "refund"])


def test_a_crash_after_the_step_is_saved_does_not_repeat_it(shop, monkeypatch):
    def crashing(*args):
        if not crashed:
            crashed.append(True)
            take_away(shop.client)
        return finish(*args)

    crashed, finish = [], results.finish
    replace_operation(monkeypatch, finish, crashing)
    id = shop.start(lambda job: job.step("charge", lambda: shop.ran.append("charge") or UNSTORABLE))
    assert_stopped(shop, id, "--from-step charge")
    assert (crashed, shop.ran, list(calls.all_calls(shop.client.store, id))) == (
        [True],
        ["charge"],
        ["charge"],
    )


def test_a_call_that_needs_the_output_stops_its_job(shop):
    def order(job):
        job.undo("refund", act("refund"))
        with suppress(Exception):
            return job.call("ship", act("ship"))

    shop.script("ship", Complete(UNSTORABLE))
    id = shop.start(order)
    assert_stopped(shop, id, f"pgqueue retry {id} --from-step ship")
    assert shop.ran == ["ship"]
    shop.client.retry(id, from_step="ship")
    shop.work()
    assert (shop.output(id), shop.ran) == ("ship", ["ship"] * 2)


def test_a_dependant_runs_unless_it_needs_the_output(shop):
    shop.script("ship", Complete(UNSTORABLE))
    parent = shop.client.enqueue(act("ship")).id
    assert shop.output(shop.start(lambda job: "ran", after=[parent])) == "ran"
    id = shop.start(lambda job: job.parent_outputs()[parent], after=[parent])
    assert_stopped(shop, id, f"pgqueue cancel {id}")


def test_the_steps_of_a_job_that_merely_waits_are_not_forgotten(lite):
    id = lite.start(lambda job: (job.step("charge", int), job.wait("nap", DAY)))
    with pytest.raises(WrongState, match="cannot be forgotten"):
        lite.client.retry(id, from_step="charge")
