import pytest

from pgqueue import Batch, Cancel, MoveToDlq, Retry, Snooze, Workflow
from pgqueue.store.flow import settle
from tests.field.tools import table
from tests.store.flow.conftest import step


def batch(*labels, **options):
    callbacks = {"on_success": step("success"), "on_finish": step("finish")}
    return Batch("batch", map(step, labels), **callbacks, **options)


def member(flow, label):
    return next(job.id for job in flow.client.jobs() if job.args["label"] == label)


def test_each_callback_runs_once_after_every_member(each_way):
    flow, outputs = each_way, []
    flow.script(1, Retry())
    flow.script("success", lambda job: outputs.extend(job.parent_outputs().values()))
    started = flow.client.start(batch(0, 1, 2, queue="members"))
    assert flow.client.count(queue="members") == 3
    flow.work()
    assert (sorted(flow.ran[:4]), sorted(flow.ran[4:])) == ([0, 1, 1, 2], ["finish", "success"])
    record = flow.client.workflow(started.id)
    assert (record.total, record.counts["completed"], outputs) == (3, 3, [0, 1, 2])
    assert record.callbacks == {"on_success": "completed", "on_finish": "completed"}


def test_an_empty_batch_has_succeeded(flow):
    flow.client.start(batch())
    flow.work()
    assert sorted(flow.ran) == ["finish", "success"]


def test_success_waits_for_a_dead_member_and_finish_is_not_repeated(each_way):
    flow = each_way
    flow.script(1, MoveToDlq("no"))
    started = flow.client.start(batch(0, 1))
    flow.work()
    callbacks = flow.client.workflow(started.id).callbacks
    assert callbacks == {"on_success": "pending", "on_finish": "completed"}
    flow.client.retry_workflow(started.id)
    flow.work()
    assert flow.ran[2:] == ["finish", 1, "success"]


@pytest.mark.parametrize("action", ["cancel", "delete"], ids=["cancelled", "deleted"])
@pytest.mark.parametrize("run", [Retry(after=3600), MoveToDlq("no")], ids=["waiting", "dead"])
def test_a_lost_member_cancels_success(flow, action, run):
    flow.script(1, run)
    started = flow.client.start(batch(0, 1))
    flow.work()
    getattr(flow.client, action)(member(flow, 1))
    flow.work()
    callbacks = flow.client.workflow(started.id).callbacks
    assert callbacks == {"on_success": "cancelled", "on_finish": "completed"}


@pytest.mark.parametrize("action", ["cancel", "delete"], ids=["cancelled", "deleted"])
def test_a_lost_member_is_noticed_however_far_behind_the_settling_is(database, flow, action):
    started, conn = flow.client.start(batch(0)), database.connect()
    getattr(flow.client, action)(member(flow, 0), conn=conn)
    conn.commit()
    while settle.settle(flow.client.store, 1).more:
        pass
    assert flow.states(started.jobs["on_success"]) == ["cancelled"]


def test_a_deleted_member_that_had_completed_still_counts(flow):
    flow.script(1, Retry(after=3600))
    flow.client.start(batch(0, 1))
    flow.work()
    flow.client.delete(member(flow, 0))
    flow.client.retry(member(flow, 1))
    flow.work()
    assert "success" in flow.ran


def test_success_is_not_left_pending_behind_a_cancelled_member(flow):
    flow.script(0, Cancel("no"))
    started = flow.client.start(Batch("batch", [step(0)]))
    flow.work()
    added = flow.client.extend(started.id, Batch("more", on_success=step("success")))
    flow.work()
    assert flow.states(added.jobs["on_success"]) == ["cancelled"]


def test_callbacks_wait_for_the_members_that_members_add(each_way):
    flow = each_way

    def add_next(job):
        job.extend([step(job.args["label"] + 1)])

    for n in range(3):
        flow.script(n, add_next)
    started = flow.client.start(batch(0))
    flow.work()
    assert (flow.ran[:4], len(flow.ran)) == ([0, 1, 2, 3], 6)
    assert flow.client.workflow(started.id).total == 4


def test_a_member_added_after_the_end_repeats_no_callback(flow):
    started = flow.client.start(batch(0))
    flow.work()
    flow.client.extend(started.id, batch(1))
    flow.work()
    assert flow.ran[3:] == [1]


def chain():
    workflow = Workflow("order")
    workflow.add(step("charge"), name="charge")
    workflow.add(step("ship"), name="ship", after=["charge"])
    workflow.add(step("thank"), after=["ship"])
    for name in "success", "failure", "finish":
        getattr(workflow, f"on_{name}")(step(name))
    return workflow


def test_callbacks_run_once_all_that_is_left_waits_behind_a_dead_job(flow):
    workflow = chain()
    workflow.add(step("audit", delay=3600), name="audit")
    started = flow.client.start(workflow)
    flow.script("charge", MoveToDlq("declined"))
    flow.work()
    assert flow.ran == ["charge"]
    flow.client.retry(started.jobs["audit"])
    flow.work()
    assert sorted(flow.ran[2:]) == ["failure", "finish"]
    flow.client.retry(started.jobs["charge"])
    flow.work()
    assert flow.ran[4:] == ["charge", "ship", "thank", "success"]


def test_callbacks_run_when_a_dead_member_halts_the_sequence_of_the_rest(flow):
    flow.client.start(Batch("b", map(step, "abc"), sequence="s", on_failure=step("failure")))
    flow.script("b", MoveToDlq("no"))
    flow.work()
    assert flow.ran == ["a", "b", "failure"]


def test_on_failure_is_not_needed_after_a_success(flow):
    started = flow.client.start(chain())
    flow.work()
    record = flow.client.workflow(started.id)
    assert (record.state, record.callbacks["on_failure"]) == ("completed", "cancelled")
    assert "failure" not in flow.ran


@pytest.mark.parametrize("action", ["cancel", "delete"])
def test_on_failure_runs_for_a_member_that_an_operator_removed(flow, action):
    flow.client.start(Batch("b", [step("a"), step("b")], on_failure=step("failure")))
    getattr(flow.client, action)(min(flow.client.ids()))
    flow.work()
    assert flow.ran == ["b", "failure"]


def adds(*labels, then=None):
    def run(job):
        for label in labels:
            job.extend([step(label)])
        return then

    return run


def test_a_rerun_adds_only_what_earlier_runs_did_not(each_way):
    flow = each_way
    flow.client.start(Batch("b", [step("split"), step("other")]))
    pages = adds(*"aab", then=Retry(0)), adds(*"baaa", then=Snooze(0)), adds(*"cd")
    flow.script("split", *pages)
    flow.script("other", adds("a"))
    flow.work(wait=1)
    assert sorted(label for label in flow.ran if len(label) == 1) == list("aaaabcd")


def test_jobs_that_a_run_rolled_back_and_added_again_are_not_repeated(flow, database):
    def twice(job):
        conn = database.connect()
        job.extend([step("a")], conn=conn)
        conn.rollback()
        return adds("a", then=Retry(0))(job)

    flow.client.start(Batch("b", [step("split")]))
    flow.script("split", twice, adds("a"))
    flow.work(wait=1)
    assert sorted(flow.ran) == ["a", "split", "split"]
    flow.client.delete_many(state="completed")
    assert not database.connect().execute(f"SELECT 1 FROM {table(database, 'addition')}").fetchall()
