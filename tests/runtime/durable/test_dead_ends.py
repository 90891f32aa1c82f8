"""A job that will never move without an operator is reported, with an action that works."""

import re
from contextlib import suppress
from functools import partial

import pytest

from pgqueue import JobFailed, MoveToDlq, Snooze, WaitTimeout, Workflow
from pgqueue.testing import advance_time, run_all, workflow_jobs
from tests.runtime.durable.conftest import DAY, act


def findings(client):
    """Those about jobs. No worker leads in these tests."""
    return {each.check: each for each in client.doctor(listen=False) if each.check != "leader"}


def advised(finding, action):
    return int(re.search(rf"`pgqueue {action} (\d+)`", finding.advice)[1])


def test_a_delayed_job_gets_a_signal_that_is_past_its_retention(shop):
    shop.client.signal("older")
    id = shop.start(lambda job: job.wait_for("paid"), delay=40 * DAY)
    shop.client.signal("paid", "in time")
    advance_time(shop.client, 39 * DAY)
    shop.work()
    assert shop.client.signal("older") and not shop.client.signal("paid")
    shop.work(after=DAY)
    assert shop.output(id) == "in time"
    assert shop.client.signal("paid")


WAITS = {
    "signal": lambda job: job.wait_for("approved", timeout=100 * DAY),
    "message": lambda job: job.receive("approval", "approvals", timeout=100 * DAY),
    "child": lambda job: job.call("approval", act("approve", delay=100 * DAY)),
}


@pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)
def test_a_retry_frees_a_job_only_if_its_wait_was_dropped(shop, wait):
    client, code = shop.client, [wait]
    id = shop.start(lambda job: [each(job) for each in code] or "freed")
    client.signal("later")
    advance_time(client, 59 * DAY)
    assert not findings(client)
    advance_time(client, 2 * DAY)
    before = client.waiting_for(id)
    assert advised(findings(client)["signal"], "retry") == id

    assert client.retry(id).state == "available"
    assert shop.work().waiting == 1
    assert client.waiting_for(id) == before

    code.clear()
    client.retry(id)
    shop.work()
    assert shop.output(id) == "freed"


def test_a_wait_still_ends_after_a_retry(shop):
    def order(job):
        with suppress(WaitTimeout):
            job.wait_for("never", timeout=DAY)
        return job.wait_for("paid")

    id = shop.start(order)
    shop.client.retry(id)
    shop.work()
    shop.work(after=DAY)
    shop.client.retry(id)
    shop.client.signal("paid", "while it was due")
    shop.work()
    assert shop.output(id) == "while it was due"


def test_an_undo_runs_in_the_sequence_of_a_dead_child(shop):
    def transfer(job):
        job.undo("refund", act("refund", sequence="account:7"))
        job.call("credit", act("credit", sequence="account:7"))

    shop.script("credit", MoveToDlq("closed"))
    id = shop.start(transfer)
    assert (shop.state(id), shop.ran) == ("dead", ["credit", "refund"])
    assert not findings(shop.client)


def test_a_map_in_one_sequence_ends_though_its_first_child_dies(shop):
    shop.script("a", MoveToDlq("closed"))
    id = shop.start(lambda job: job.map("all", [act(x, sequence="s") for x in "ab"]))
    assert shop.error(id).startswith("JobFailed")
    shop.client.retry(id)
    shop.work()
    assert (shop.output(id), shop.ran) == (["a", "b"], ["a", "b", "a"])


def test_a_dead_child_does_not_stall_a_workflow_in_its_sequence(shop):
    shop.script("child", MoveToDlq("closed"))
    shop.start(lambda job: job.call("child", act("child", sequence="s")))
    shop.client.enqueue(act("ahead", sequence="s", delay=DAY))
    flow = Workflow("flow")
    flow.on_finish(act("finished"))
    flow.add(act("member", sequence="s"))
    shop.client.start(flow)
    run_all(shop.client, shop.mux, advance=DAY)
    assert shop.ran == ["child", "ahead", "member", "finished"]


def test_a_dead_undo_halts_its_sequence(shop):
    def order(job):
        job.undo("refund", act("refund", sequence="s"))
        raise MoveToDlq("no")

    shop.script("refund", MoveToDlq("closed"))
    shop.start(order)
    shop.client.enqueue(act("next", sequence="s"))
    shop.work()
    [finding] = findings(shop.client).values()
    shop.client.retry(advised(finding, "retry"))
    shop.work()
    assert shop.ran == ["refund", "refund", "next"]


def test_transfers_that_wait_for_each_other_are_named(shop):
    def transfer_to(payee):
        def transfer(job):
            job.wait("nap", DAY)
            with suppress(JobFailed):
                return job.call("credit", act("credit", sequence=payee))

        return transfer

    a, b = (shop.start(transfer_to(payee), sequence=payer) for payer, payee in ("ab", "ba"))
    behind = shop.client.enqueue(act("behind", sequence="a")).id
    shop.work(after=DAY)
    [to_b], [to_a] = ([job.id for job in shop.children(id)] for id in (a, b))
    [finding] = findings(shop.client).values()
    assert re.findall(r"\d+", finding.problem) == list(map(str, [a, to_b, b, to_a, a]))
    for id in a, b, to_a, to_b, behind:
        assert shop.client.why_waiting(id).endswith(f"{finding.problem} {finding.advice}")
    shop.client.cancel(advised(finding, "cancel"))
    shop.work()
    assert [shop.state(id) for id in (a, b, behind)] == ["completed"] * 3


def test_a_callback_that_its_own_member_waits_for_is_named(shop):
    flow = Workflow("flow")
    flow.on_finish(act("finished"))
    flow.add(shop.define(lambda job: job.call("child", act("child", after=[callback]))))
    callback = workflow_jobs(shop.client, shop.client.start(flow).id)["on_finish"].id
    shop.work()
    shop.client.cancel(advised(findings(shop.client)["cycle"], "cancel"))
    shop.work()
    assert shop.ran == ["finished"]


@pytest.mark.parametrize("link", ["sequence", "after"])
def test_a_dead_job_that_a_function_waits_behind_is_named(shop, link):
    shop.script("first", MoveToDlq("closed"))
    first = shop.client.enqueue(act("first", sequence="s")).id
    shop.work()
    assert not findings(shop.client)
    child = act("child", **{link: "s" if link == "sequence" else [first]})
    id = shop.start(lambda job: job.call("child", child))
    assert f"job {first} (dead)" in shop.client.why_waiting(id)
    shop.client.retry(advised(findings(shop.client)["halted"], "retry"))
    shop.work()
    assert shop.output(id) == "child"


def test_a_dead_job_that_keeps_a_workflow_from_succeeding_is_named(shop):
    shop.script("member", MoveToDlq("closed"))
    flow = Workflow("flow")
    flow.on_success(act("succeeded"))
    flow.add(act("member"))
    shop.client.start(flow)
    shop.work()
    shop.client.retry(advised(findings(shop.client)["halted"], "retry"))
    shop.work()
    assert shop.ran[-1] == "succeeded"


def test_run_all_moves_time_from_one_due_moment_to_the_next(shop):
    def slow(job):
        for n in range(4):
            job.wait(f"nap-{n}", 100)
        with suppress(WaitTimeout):
            job.wait_for("never", timeout=100)
        job.call("child", act("held", group="g"))
        job.wait("last", 100)

    shop.script("held", Snooze(100, hold=True))
    id = shop.client.enqueue(shop.define(slow)).id
    summary = run_all(shop.client, shop.mux, advance=650)
    assert (summary.waiting, summary.completed, summary.remaining) == (7, 1, 1)
    assert run_all(shop.client, shop.mux, advance=50).completed == 1
    assert shop.state(id) == "completed"


PAUSES = {
    "time": lambda job, name: job.wait(name, DAY),
    "child": lambda job, name: job.call(name, act(name)),
    "a message that is there": lambda job, name: job.receive(name, "days"),
}


@pytest.mark.parametrize("pause", PAUSES.values(), ids=PAUSES)
def test_each_wait_starts_the_attempts_and_the_backoff_afresh(shop, pause):
    client, failed, backoffs = shop.client, set(), []

    def flaky(day):
        if day not in failed or day == 3:
            failed.add(day)
            raise ConnectionError

    @shop.mux.handler("daily", backoff=lambda failures: backoffs.append(failures) or 60)
    def daily(job):
        for day in range(4):
            job.step(f"report-{day}", partial(flaky, day))
            pause(job, f"pause-{day}")

    for _ in range(3):
        client.send("days")
    id = client.enqueue("daily", max_attempts=3).id
    run_all(client, shop.mux, advance=4 * DAY, raise_errors=False)
    job = client.get(id)
    assert (job.state, job.attempt, job.max_attempts) == ("dead", 6, 6)
    assert backoffs == [1, 1, 1, 1, 2]


def test_the_attempt_that_a_retry_adds_is_not_granted_again_at_a_wait(shop):
    def order(job):
        job.step("first", lambda: 1 / (job.attempt - 1))
        job.wait("nap", 0)
        shop.ran.append(job.attempt)
        raise ConnectionError

    id = shop.start(order, max_attempts=1)
    shop.client.retry(id)
    shop.work()
    assert (shop.state(id), shop.ran) == ("dead", [2])


def test_a_call_that_cannot_begin_gives_no_attempt_back(lite):
    id = lite.start(lambda job: job.call("child", object()), max_attempts=3)
    assert (lite.state(id), lite.client.get(id).attempt) == ("dead", 3)
