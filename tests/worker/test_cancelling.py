"""A running job hears a cancel."""

import time

import pytest

from pgqueue import Complete, Retry, Snooze, events
from tests.support.waiting import eventually
from tests.worker.helpers import deafen, enqueue, seen, until_started, until_state


def keep_checking(job):
    while True:
        job.check()
        time.sleep(0.005)


@pytest.mark.parametrize("listens", [True, False], ids=["notices", "no notices"])
def test_a_running_job_hears_a_cancel(client, mux, start, monkeypatch, listens):
    if not listens:
        deafen(client, monkeypatch)
    mux.handler("sleeps")(lambda job: job.sleep(3600))
    mux.handler("checks")(keep_checking)
    sleeping, bystander = enqueue(client, "sleeps", 2)
    checking = client.enqueue("checks", {}).id
    worker = start(poll=3600, lease=3600)
    until_started(worker, 3)
    for id in (sleeping, checking):
        client.cancel(id)
        until_state(client, id, "cancelled")
    eventually(lambda: len(seen(worker, events.JobCancelled)) == 2)
    assert client.get(bystander).state == "running"


@pytest.mark.parametrize(
    ("result", "state"),
    [(Complete(), "completed"), (Retry(0), "cancelled"), (Snooze(0), "cancelled")],
)
def test_a_job_that_never_checks_is_cancelled_unless_it_completes(
    client, mux, start, gate, result, state
):
    mux.handler("job")(lambda job: gate.wait() and result)
    id = client.enqueue("job", {}).id
    worker = start()
    until_started(worker)
    client.cancel(id)
    gate.set()
    until_state(client, id, state)
    assert len(seen(worker, events.JobStarted)) == 1
