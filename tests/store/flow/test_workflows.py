import pytest
from hypothesis import given
from hypothesis import strategies as st

import pgqueue
from pgqueue import Batch, MoveToDlq, Retry, Workflow
from tests.store.flow.conftest import step
from tests.support.waiting import eventually


def graph(**parents):
    workflow = Workflow("graph")
    for name, after in parents.items():
        workflow.add(step(name), name=name, after=list(after))
    return workflow


def diamond():
    return graph(d="bc", b="a", c="a", a="")


def counts(record):
    return {state: jobs for state, jobs in record.counts.items() if jobs}


def test_jobs_run_in_the_order_of_the_graph_and_read_outputs_by_name(each_way):
    flow, outputs = each_way, []
    flow.script("d", lambda job: outputs.append(job.parent_outputs()))
    started = flow.client.start(diamond())
    record = flow.client.workflow(started.id)
    assert (record.name, record.state) == ("graph", "running")
    assert counts(record) == {"available": 1, "pending": 3}
    flow.work()
    assert (flow.ran[0], flow.ran[-1], outputs) == ("a", "d", [{"b": "b", "c": "c"}])
    assert flow.client.workflow(started.id).state == "completed"
    assert {job.name: job.id for job in flow.client.jobs(workflow=started.id)} == started.jobs


def test_it_exists_exactly_when_the_transaction_commits(database, client):
    conn = database.connect()
    client.start(diamond(), conn=conn)
    conn.rollback()
    assert (client.count(), client.workflows()) == (0, [])
    started = client.start(diamond(), conn=conn)
    conn.commit()
    assert (client.count(), [record.id for record in client.workflows()]) == (4, [started.id])


def unique_member():
    return Batch("b", [step("a"), step("b", unique=True)])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: graph(a="c", b="a", c="b", d=""), "cycle: . -> . -> . -> ."),
        (lambda: graph(a="a"), "cycle: a -> a"),
        (lambda: graph(fetch="", merge=["fetsh"]), "'fetsh': did you mean 'fetch'"),
        (lambda: graph(a=["on_success"]), "no job can follow it"),
        (lambda: graph(on_finish=""), "is a callback's"),
        (lambda: graph(a="").add(step("a"), name="a"), "two jobs named 'a'"),
        (lambda: graph(a=[7]), "after must be"),
        (graph, "is empty"),
        (unique_member, "cannot be unique"),
        (lambda: Batch("b", on_finish=step("a", sequence="s")), "cannot be in a sequence"),
        (lambda: Batch("b", step("a")), "items must be a list"),
        (lambda: [step("a")], "must be a Workflow"),
    ],
)
def test_a_bad_graph_is_refused_and_nothing_is_enqueued(sqlite, build, message):
    client, conn = sqlite.client(), sqlite.connect()
    client.migrate()
    with pytest.raises(pgqueue.Error, match=message):
        client.start(build(), conn=conn)
    conn.commit()
    assert (client.count(), client.workflows()) == (0, [])


@given(st.permutations(range(7)), st.sets(st.tuples(st.integers(0, 6), st.integers(0, 6))))
def test_any_graph_without_a_cycle_is_ordered_parents_first(order, pairs):
    parents = {str(n): [str(a) for a, b in pairs if a < b == n] for n in order}
    names = [node.name for node in graph(**parents).ordered([])]
    assert sorted(names) == sorted(parents)
    assert all(names.index(p) < names.index(name) for name in names for p in parents[name])


def test_a_sequence_keeps_the_order_given_when_the_graph_is_sorted(flow):
    workflow = graph(b="a", a="")
    workflow.add(step("first", sequence="s"))
    workflow.add(step("second", sequence="s"), name="second")
    flow.client.start(workflow)
    flow.work()
    assert flow.ran.index("first") < flow.ran.index("second")


def test_a_job_extends_its_workflow_once_however_often_it_runs(each_way):
    flow = each_way

    def plan(job):
        job.extend(graph(part=["plan"], merge=["part", "other"], **{f"try{job.attempt}": ["part"]}))
        return Retry() if job.attempt == 1 else None

    flow.script("plan", plan, plan)
    started = flow.client.start(graph(plan="", other=""))
    flow.work()
    assert sorted(flow.ran) == ["merge", "other", "part", "plan", "plan", "try1", "try2"]
    assert flow.ran.index("part") < min(map(flow.ran.index, ["merge", "try1", "try2"]))
    assert counts(flow.client.workflow(started.id)) == {"completed": 6}


def test_a_bad_extension_adds_nothing(client):
    started = client.start(graph(a=""))
    with pytest.raises(pgqueue.Error, match="'z'"):
        client.extend(started.id, graph(b="a", c="z"))
    with pytest.raises(pgqueue.Error, match="no workflow 99"):
        client.extend(99, [step("b")])
    assert client.count() == 1


def test_it_is_retried_as_a_whole(each_way):
    flow = each_way
    flow.script("b", MoveToDlq("no"))
    flow.script("c", pgqueue.Cancel("no"))
    workflow = diamond()
    workflow.on_success(step("done"))
    started = flow.client.start(workflow)
    flow.work()
    record = flow.client.workflow(started.id)
    assert (record.state, counts(record)) == ("dead", {"completed": 1, "dead": 1, "cancelled": 2})
    assert flow.client.retry_workflow(started.id) == 4
    flow.work()
    assert (sorted(flow.ran), flow.ran[-2:]) == ([*"abbccd", "done"], ["d", "done"])


def test_it_is_cancelled_as_a_whole_callbacks_included(each_way):
    flow, workflow = each_way, diamond()
    workflow.on_finish(step("finish"))
    started = flow.client.start(workflow)
    flow.enqueue("bystander")
    assert flow.client.cancel_workflow(started.id) == 5
    flow.work()
    assert (flow.ran, flow.client.workflow(started.id).state) == (["bystander"], "cancelled")
    flow.client.retry_workflow(started.id)
    flow.work()
    assert flow.ran[-2:] == ["d", "finish"]


def test_retention_removes_a_workflow_only_once_it_has_ended(flow):
    flow.client.set_retention(completed=0)
    flow.script("d", Retry(after=3600))
    started = flow.client.start(diamond())
    flow.work()
    assert counts(flow.client.workflow(started.id)) == {"completed": 3, "retryable": 1}
    flow.client.retry(started.jobs["d"])
    eventually(lambda: flow.work() and not flow.client.workflows())
    assert flow.client.count() == 0
