"""Jobs that wait for one which is dead, or missing, and is no part of their workflow."""

import pytest

from pgqueue import Batch, MoveToDlq
from tests.store.flow.conftest import step


@pytest.mark.parametrize("dies_first", [True, False])
@pytest.mark.parametrize("link", ["child", "grandchild", "sequence"])
def test_callbacks_run_when_all_that_is_left_waits_for_a_dead_outsider(flow, link, dies_first):
    flow.script("outsider", MoveToDlq("no"))
    outsider = flow.enqueue(
        "outsider", queue="outside", sequence="s" if link == "sequence" else None
    )
    parent = flow.enqueue("between", after=[outsider]) if link == "grandchild" else outsider
    member = step("member", **({"sequence": "s"} if link == "sequence" else {"after": [parent]}))
    callbacks = {name: step(name) for name in ("on_finish", "on_failure", "on_success")}
    if dies_first:
        flow.work()
    flow.client.start(Batch("batch", [member, step("free")], **callbacks))
    if not dies_first:
        flow.work(queues="default")
        assert flow.ran == ["free"]
    flow.work()
    assert sorted(flow.ran) == ["free", "on_failure", "on_finish", "outsider"]

    flow.client.retry(outsider)
    flow.work()
    assert flow.ran[-2:] == ["member", "on_success"]


def test_a_job_whose_parent_does_not_exist_is_logged_as_dead(flow, caplog):
    id = flow.enqueue("orphan", after=[10**9])
    flow.work()
    [record] = [record for record in caplog.records if record.levelname == "ERROR"]
    assert (record.pgqueue_job_id, record.pgqueue_kind) == (id, "step")
    assert "is dead" in record.message and "does not exist" in record.message
