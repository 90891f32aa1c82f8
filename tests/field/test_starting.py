"""A worker that starts before its database waits for it. A mistake still fails."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from pgqueue import Client, DatabaseUnavailable, SchemaError, Worker
from tests.field.tools import errors_of
from tests.support.waiting import eventually


@pytest.fixture
def down(proxy):
    proxy.refuse()
    return proxy


def completes(site):
    client = site.client()
    return client.wait(client.enqueue("note").id, timeout=45).state == "completed"


def test_start_returns_and_the_worker_begins_once_the_database_is_up(site, down, mux, caplog):
    with Worker(site.client(down.url), mux) as worker:
        [problem] = worker.health().problems
        assert "Connection refused" in problem
        eventually(lambda: "Connection refused" in caplog.text)
        down.accept()
        assert completes(site)
        eventually(worker.health)
    assert site.client().workers() == []


def test_a_waiting_worker_can_be_stopped_and_started_again(site, down, mux):
    worker = Worker(site.client(down.url), mux)
    worker.start()
    assert worker.stop()
    down.accept()
    with worker:
        assert completes(site) and len(site.client().workers()) == 1


def test_run_waits_and_then_raises_a_mistake_that_the_outage_hid(down, mux):
    with Client(down.url, schema="never_migrated") as client, ThreadPoolExecutor() as threads:
        worker = Worker(client, mux)
        errors = errors_of(worker)
        running = threads.submit(worker.run)
        try:
            eventually(lambda: len(errors) > 1 or running.done())
            down.accept()
            assert isinstance(running.exception(45), SchemaError)
        finally:
            worker.stop()


def test_a_background_worker_outlasts_a_migration_that_comes_late(site, down, mux):
    site.client().migrate(target=0)
    worker = Worker(site.client(down.url), mux)
    errors = errors_of(worker)
    with worker:
        down.accept()
        eventually(lambda: errors and isinstance(errors[-1].error, SchemaError))
        site.client().migrate()
        assert completes(site)


def test_a_wrong_path_is_a_mistake(tmp_path, mux):
    client = Client(f"sqlite:///{tmp_path}/missing/jobs.db")
    with pytest.raises(DatabaseUnavailable, match="missing"):
        Worker(client, mux).start()


@pytest.mark.parametrize("comes_up", [True, False])
def test_the_work_command_waits_and_obeys_signals(site, down, tmp_path, monkeypatch, comes_up):
    app = "import pgqueue; mux = pgqueue.Mux(); mux.handler('note')(lambda job: None)"
    (tmp_path / "app.py").write_text(app)
    monkeypatch.setenv("PGQUEUE_DATABASE_URL", down.url)
    monkeypatch.setenv("PGQUEUE_SCHEMA", site.schema)
    command, log = [sys.executable, "-m", "pgqueue", "work", "app:mux"], tmp_path / "log"
    with log.open("w") as output, subprocess.Popen(command, cwd=tmp_path, stderr=output) as work:
        try:
            eventually(lambda: "refused" in log.read_text(), timeout=60)
            assert "will try again" in log.read_text()
            if comes_up:
                down.accept()
                assert completes(site)
            work.send_signal(signal.SIGTERM)
            assert work.wait(60) == 0
        finally:
            work.kill()
    assert "does not respond" not in log.read_text()
