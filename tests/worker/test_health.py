"""Which of a worker's problems are fatal, so that a liveness probe has it restarted."""

import pytest

from pgqueue import DatabaseUnavailable
from pgqueue.store.jobs.claim import claim_jobs
from tests.support.operations import replace_operation
from tests.support.waiting import eventually
from tests.worker.helpers import until_state


@pytest.fixture
def database(sqlite):
    return sqlite


@pytest.mark.parametrize(("error", "fatal"), [(TypeError, True), (DatabaseUnavailable, False)])
def test_a_thread_that_keeps_failing_is_fatal_unless_the_database_is_to_blame(
    client, mux, start, monkeypatch, error, fatal
):
    def fail(*args):
        raise error("no")

    mux.handler("job")(lambda job: None)
    worker, problem = start(), "the dispatcher is failing"
    with monkeypatch.context() as patch:
        replace_operation(patch, claim_jobs, fail)
        id = client.enqueue("job").id
        eventually(lambda: problem in worker.health().problems)
        assert not worker.health().fatal
        worker._engine.loops.by_name["dispatcher"].progressed_at -= 3600
        assert worker.health().fatal == ([problem] if fatal else [])
    until_state(client, id, "completed")
    eventually(worker.health)


def test_a_stuck_handler_is_fatal(client, mux, start, gate):
    mux.handler("job", timeout=0.01)(lambda job: gate.wait())
    client.enqueue("job")
    worker = start(stuck_after=0)
    eventually(lambda: worker.health().fatal == ["1 handler(s) are stuck"])
