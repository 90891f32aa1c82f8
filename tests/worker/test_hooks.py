"""Start-up and shutdown hooks."""

import pytest

from pgqueue import Mux, SchemaError, Worker


@pytest.fixture
def database(sqlite):
    return sqlite


@pytest.fixture
def seen():
    return []


@pytest.fixture
def mux(client, seen):
    mux, inner = Mux(client=client), Mux()
    mux.include(inner)
    mux.on_startup(lambda: seen.append(("up", client.count(state="running"))))
    inner.on_startup(lambda: seen.append("inner up"))
    mux.on_shutdown(lambda: seen.append(("down", client.count(state="completed"))))
    inner.on_shutdown(lambda: seen.append("inner down"))
    inner.task(name="job")(lambda: seen.append("job"))
    return mux


def in_the_background(worker):
    with worker:
        worker.client.wait(1, timeout=30)


@pytest.mark.parametrize(
    "work", [Worker.drain, Worker.work_inline, Worker.work_one, in_the_background]
)
def test_they_run_once_around_all_the_jobs(client, mux, seen, work):
    client.enqueue("job")
    work(Worker(client, mux))
    assert seen == [("up", 0), "inner up", "job", "inner down", ("down", 1)]


def test_each_run_of_a_worker_has_its_own(client, mux, seen):
    worker = Worker(client, mux)
    worker.drain()
    worker.drain()
    assert seen.count("inner up") == seen.count("inner down") == 2


@pytest.mark.parametrize("work", [Worker.drain, Worker.start, Worker.run])
def test_a_failed_start_is_raised_and_claims_nothing(client, mux, seen, work):
    @mux.on_startup
    def load():
        raise ConnectionError("no model")

    job, worker = client.enqueue("job"), Worker(client, mux)
    for _ in range(2):
        with pytest.raises(ConnectionError, match="no model"):
            work(worker)
    assert (client.get(job.id).attempt, client.workers()) == (0, [])
    assert "inner down" not in seen


def test_a_worker_that_cannot_open_still_shuts_down(sqlite):
    mux, seen = Mux(), []
    mux.on_shutdown(lambda: seen.append("down"))
    with pytest.raises(SchemaError):
        Worker(sqlite.client(), mux).drain()
    assert seen == ["down"]


def test_a_failed_shutdown_is_logged_and_the_others_run(client, mux, seen, caplog):
    mux.on_shutdown(lambda: 1 / 0)
    Worker(client, mux).drain()
    assert seen[-1] == ("down", 0) and "ZeroDivisionError" in caplog.text
