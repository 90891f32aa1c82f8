"""Mending a job."""

from datetime import UTC, datetime

import attrs
import pytest

import pgqueue
from pgqueue import (
    EncodeError,
    InvalidInput,
    JobNotFound,
    MoveToDlq,
    Mux,
    Request,
    Unique,
    Worker,
    WrongState,
)


@pgqueue.kind("mail")
@attrs.frozen
class Mail:
    to: str


@pytest.fixture
def mux():
    mux = Mux()
    mux.handler(Mail)(lambda job: None if "@" in job.args.to else MoveToDlq("bad address"))
    return mux


def test_a_dead_job_is_mended_and_retried(client, mux):
    id = client.enqueue(Mail("ada"), tags=["old"], meta={"a": 1}).id
    Worker(client, mux).drain()
    job = client.update(id, args=Mail("ada@example.com"), queue="fixed", tags=["new"], meta={})
    assert (job.state, job.args, job.meta) == ("dead", {"to": "ada@example.com"}, {})
    assert client.ids(tags="new", queue="fixed") == [id]
    assert {q.name: q.counts["dead"] for q in client.stats().queues.values()} == {"fixed": 1}
    client.retry(id)
    assert Worker(client, mux, queues="fixed").drain().completed == 1
    with pytest.raises(WrongState, match="completed"):
        client.update(id, priority=1)


def test_a_waiting_job_moves_in_time_and_a_running_worker_follows(client, mux):
    id = client.enqueue(Mail("a@b"), tags=["kept"]).id
    child = client.enqueue(Mail("c@d"), after=[id]).id
    later = datetime(2100, 1, 1, tzinfo=UTC)
    job = client.update(id, run_at=later, priority=5, max_attempts=2)
    assert (job.state, job.run_at, job.priority, job.max_attempts) == ("scheduled", later, 5, 2)
    assert (job.args, job.tags) == ({"to": "a@b"}, ["kept"])
    assert client.update(child, delay=0).state == "pending"
    with Worker(client, mux, poll=3600):
        client.update(id, delay=0)
        assert client.wait(child, timeout=30).state == "completed"


def test_what_decides_a_unique_key_cannot_change(client):
    def job(n, unique):
        return Request("job", {"n": n, "note": "x"}, unique=unique)

    terms = [True, Unique(fields=["n"]), Unique(key="k"), Unique(key="q", per_queue=True)]
    first = client.enqueue(job(0, Unique(fields=["n"]))).id
    whole, fields, key, queue = (j.id for j in client.enqueue_many(map(job, range(1, 5), terms)))
    for id, changes in [
        (whole, {"args": {"n": 1, "note": "y"}}),
        (fields, {"args": {"n": 9, "note": "x"}}),
        (queue, {"queue": "other"}),
    ]:
        with pytest.raises(WrongState, match="unique key"):
            client.update(id, **changes)
    assert client.update(whole, args={"note": "x", "n": 1}, queue="other").queue == "other"
    for id, n in (first, 0), (fields, 2), (key, 9), (queue, 9):
        assert client.update(id, args={"n": n, "note": "y"}).args == {"n": n, "note": "y"}


def test_saved_steps_need_force_and_a_running_job_is_refused(client):
    mux = Mux()

    @mux.handler("job")
    def handle(job):
        job.step("one", lambda: 1)
        with pytest.raises(WrongState, match="running"):
            client.update(job.id, priority=1)
        return MoveToDlq("as planned")

    id = client.enqueue("job").id
    Worker(client, mux).work_inline(raise_errors=True)
    with pytest.raises(WrongState, match="force=True"):
        client.update(id, args={"n": 1})
    assert client.update(id, args={"n": 1}, force=True).steps == {"one": 1}


def test_mistakes_are_refused(client):
    id = client.enqueue("job").id
    for changes, error, message in [
        ({}, InvalidInput, "something to change"),
        ({"args": Mail("a")}, InvalidInput, "kind 'job'"),
        ({"args": {"at": object()}}, EncodeError, "at"),
        ({"queue": ""}, InvalidInput, "queue"),
        ({"max_attempts": 0}, InvalidInput, "max_attempts"),
    ]:
        with pytest.raises(error, match=message):
            client.update(id, **changes)
    with pytest.raises(JobNotFound):
        client.update(id + 1, priority=1)
