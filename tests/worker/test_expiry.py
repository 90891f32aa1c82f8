"""No attempt starts after a job's expiry."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from pgqueue import InvalidInput, Mux, Request, Retry, Unique, Worker, current_job
from pgqueue.store import schedules
from pgqueue.store.jobs import timers
from pgqueue.testing import advance_time
from tests.support.waiting import eventually

MINUTE = timedelta(minutes=1)


@pytest.fixture
def mux(client):
    return Mux(client=client)


@pytest.fixture
def ping(mux):
    return mux.task(name="ping", expires=MINUTE)(lambda n=0: "pong")


def expired(job):
    return job.state == "cancelled" and job.errors[-1].message.startswith("Expired")


def test_a_duration_counts_from_when_the_job_is_first_due(client, mux, ping):
    noon = datetime.now(UTC) + 10 * MINUTE
    requests = [
        ping.request(),
        ping.using(delay=2 * MINUTE).request(),
        ping.using(expires=noon).request(),
        Request("ping"),
    ]
    soon, later, fixed, never = (client.get(job.id) for job in client.enqueue_many(requests))
    assert soon.expires_at == soon.scheduled_at + MINUTE
    assert later.expires_at == later.scheduled_at + MINUTE
    assert (fixed.expires_at, never.expires_at) == (noon, None)

    advance_time(client, 2.5 * MINUTE)
    assert Worker(client, mux).drain().completed == 3
    assert expired(client.get(soon.id)) and client.get(soon.id).attempt == 0


def test_a_pending_job_is_first_due_when_it_is_released(client, mux, ping):
    parent = client.enqueue("ping", delay=5 * MINUTE)
    child = ping.using(after=[parent.id], queue="elsewhere").enqueue()
    advance_time(client, 5 * MINUTE)
    Worker(client, mux, queues="default").work_inline()
    job = client.get(child.id)
    assert (job.state, job.expires_at) == ("available", job.scheduled_at + MINUTE)


def test_it_is_cancelled_in_a_paused_queue_with_its_dependants(client, mux, ping):
    client.pause("default")
    with Worker(client, mux):
        job = ping.using(expires=0.05).enqueue()
        child = client.enqueue("ping", after=[job.id])
        eventually(lambda: client.get(child.id).state == "cancelled")
    assert expired(client.get(job.id))


def test_a_job_that_expires_after_its_claim_does_not_start(client, mux):
    handled = []
    mux.chunk_handler("batch", size=3, wait=0.3)(handled.extend)
    with Worker(client, mux):
        late, fine = client.enqueue_many([Request("batch", expires=0.2), Request("batch")])
        assert client.wait(fine.id, timeout=30).state == "completed"
        client.wait(late.id, timeout=30)
    assert [job.id for job in handled] == [fine.id]
    assert expired(client.get(late.id)) and client.get(late.id).attempt == 0


def test_a_running_attempt_goes_on_but_no_other_follows(client, mux):
    @mux.task(expires=MINUTE)
    def slow(fail: bool):
        advance_time(client, 2 * MINUTE)
        timers.cancel_expired(client.store, 10)
        return Retry(0) if fail else None

    done = slow.enqueue(False)
    Worker(client, mux).work_inline()
    failed = slow.enqueue(True)
    Worker(client, mux).work_inline()
    assert client.get(done.id).state == "completed"
    assert expired(client.get(failed.id)) and client.get(failed.id).attempt == 1


def test_a_job_that_has_saved_a_step_no_longer_expires(client, mux):
    @mux.task(expires=MINUTE, backoff=2 * MINUTE)
    def pay():
        current_job().step("charge", time.time)
        assert current_job().attempt == 2

    job = pay.enqueue()
    Worker(client, mux).work_inline()
    advance_time(client, 3 * MINUTE)
    Worker(client, mux).work_inline()
    assert client.get(job.id).state == "completed"


def test_retry_clears_the_expiry(client, mux, ping):
    gone = ping.using(expires=datetime.now(UTC) - MINUTE).enqueue()
    waiting = ping.using(delay=MINUTE).enqueue()
    Worker(client, mux).work_inline()
    assert expired(client.get(gone.id))
    assert [client.retry(job.id).expires_at for job in (gone, waiting)] == [None, None]
    assert Worker(client, mux).work_inline().completed == 2


def test_a_replacement_brings_its_own_expiry(client, ping):
    debounced = ping.using(unique=Unique(replace=True))
    debounced.enqueue()
    job = client.get(debounced.using(delay=5 * MINUTE).enqueue().id)
    assert job.expires_at == job.run_at + MINUTE


def test_each_tick_of_a_schedule_has_its_own_expiry(client, mux, ping):
    client.set_schedule("often", ping.request(), every=MINUTE)
    advance_time(client, MINUTE)
    schedules.fire_stored(client.store, 10)
    [job] = client.jobs()
    assert job.expires_at == job.scheduled_at + MINUTE
    with pytest.raises(InvalidInput, match="give expires as a duration"):
        mux.every(MINUTE, ping.using(expires=datetime.now(UTC)).request())


@pytest.mark.parametrize("expires", [0, -1, "soon", True, datetime.fromisoformat("2030-01-01")])
def test_a_bad_expiry_is_refused(expires):
    with pytest.raises(InvalidInput, match="expires must be"):
        Request("ping", expires=expires)
