import os
import re
import socket
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from contextlib import closing
from pathlib import Path

import pytest
from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.parser import text_string_to_metric_families

import pgqueue
from pgqueue import Cancel, MoveToDlq, Mux, Request, Retry, Snooze, Worker, events, metrics
from pgqueue.metrics.workers import BUCKETS
from tests.support.waiting import eventually

MANUAL = Path(__file__).parents[2] / "docs" / "production" / "monitoring.rst"

# For what is counted in the worker, whatever its database.
on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture
def registry():
    return CollectorRegistry()


def fetch(port, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://127.0.0.1:{port}{path}", timeout=60) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def total(text, name, **labels):
    return sum(
        sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    )


def test_every_outcome_is_counted_by_the_time_a_drain_returns(client, registry):
    results = {
        "completed": None,
        "retried": Retry(600),
        "snoozed": Snooze(600),
        "dead": MoveToDlq("no"),
        "cancelled": Cancel(),
    }
    mux = Mux()
    mux.handler("act")(lambda job: results[job.args["end"]])
    worker = Worker(client, mux)
    metrics.instrument(worker, registry=registry)
    for runs in (1, 2):
        client.enqueue_many([Request("act", {"end": end}) for end in results], queue="q")
        worker.drain()
        for outcome in [*results, "interrupted"]:
            labels = {"queue": "q", "kind": "act", "outcome": outcome}
            count = registry.get_sample_value("pgqueue_runs_total", labels)
            assert count == (runs if outcome in results else 0)


@on_sqlite
def test_times_match_observing_each_job(client, registry):
    mux = Mux()
    mux.handler("nap")(lambda job: job.sleep(job.args["for"]))
    client.enqueue_many([Request("nap", {"for": n % 3 * 0.02}) for n in range(60)])
    worker, ended = Worker(client, mux), []
    metrics.instrument(worker, registry=registry)
    worker.subscribe(ended.append, events.JobEnded)
    worker.drain()
    labels = {"queue": "default", "kind": "nap"}
    for name in ("wait", "run"):
        plain = Histogram(f"pgqueue_{name}_seconds", "", registry=None, buckets=BUCKETS)
        for event in ended:
            plain.observe(getattr(event, f"{name}_time"))
        for sample in plain.collect()[0].samples:
            if not sample.name.endswith("_created"):
                value = registry.get_sample_value(sample.name, labels | sample.labels)
                assert value == pytest.approx(sample.value)
    assert registry.get_sample_value("pgqueue_run_seconds_count", labels) == 60
    assert registry.get_sample_value("pgqueue_run_seconds_sum", labels) >= 1.2


def test_labels_are_bounded_and_nothing_goes_uncounted(client, registry, monkeypatch):
    monkeypatch.setattr(metrics.workers, "MAX_LABELS", 5)
    monkeypatch.setattr(metrics.database, "MAX_LABELS", 5)
    mux = Mux()
    mux.fallback(lambda job: None)
    client.enqueue_many(Request(f"kind-{n}", queue=f"queue-{n}") for n in range(20))
    worker = Worker(client, mux)
    metrics.instrument(worker, registry=registry)
    registry.register(metrics.DatabaseCollector(client))
    worker.drain()
    for family in registry.collect():
        assert len({sample.labels.get("queue") for sample in family.samples}) <= 6
    text = generate_latest(registry).decode()
    assert total(text, "pgqueue_runs_total") == total(text, "pgqueue_jobs") == 20
    assert total(text, "pgqueue_runs_total", kind="(other)") == 15


@on_sqlite
def test_stuck_handlers_and_leadership_come_and_go(client, registry):
    def gauges():
        names = ("running_handlers", "stuck_handlers", "leader")
        return [registry.get_sample_value(f"pgqueue_{name}") for name in names]

    release, mux = threading.Event(), Mux()
    mux.handler("hang", timeout=0.05)(lambda job: release.wait(60) and None)
    first, second = (Worker(client, mux, stuck_after=0.05) for _ in range(2))
    metrics.instrument(first, registry=registry).watch(second)
    client.enqueue("hang", max_attempts=1)
    with first, second:
        try:
            eventually(lambda: gauges() == [1, 1, 1])
        finally:
            release.set()
        eventually(lambda: gauges() == [0, 0, 1])
    assert gauges() == [0, 0, 0]
    assert registry.get_sample_value("pgqueue_stuck_runs_total") == 1


def test_the_server_gives_the_backlog_and_the_health(client):
    odd = 'a "b" \\ é'
    client.enqueue_many([Request("mail")] * 3, queue=odd)
    client.pause(odd)
    problems = []
    with closing(metrics.serve(client, port=0, healthy=lambda: problems)) as server:
        status, text = fetch(server.port, "/metrics")
        assert status == 200
        assert total(text, "pgqueue_jobs", queue=odd, state="available") == 3
        assert total(text, "pgqueue_unhandled_jobs", queue=odd) == 3
        assert total(text, "pgqueue_queue_paused", queue=odd) == 1
        age = client.stats().queues[odd].oldest_due_age
        assert 0 < total(text, "pgqueue_oldest_due_age_seconds", queue=odd) <= age
        assert "\npgqueue_has_leader 0.0" in text
        assert fetch(server.port, "/healthz") == (200, "ok")
        problems.append("its lease has run out")
        assert fetch(server.port, "/healthz") == (503, "its lease has run out")
        assert fetch(server.port, "/")[0] == 404

        client.migrate(target=0)
        status, text = fetch(server.port, "/metrics")
        assert (status, "\npgqueue_database_up 0.0" in text) == (200, True)
        assert "pgqueue_jobs{" not in text


def test_a_port_in_use_is_a_clear_error(sqlite):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(pgqueue.Error, match="choose another port"),
    ):
        metrics.serve(sqlite.client(), port=taken.getsockname()[1])


CHILD = """
import sys, pgqueue, pgqueue.metrics, prometheus_client
prometheus_client.Histogram("the_apps_own", "").observe(3)
prometheus_client.Gauge("busy", "").set(1)
prometheus_client.Info("build", "").info({"version": "7"})
prometheus_client.Enum("mood", "", states=["calm", "cross"]).state("cross")
url, schema, queue = sys.argv[1:]
mux = pgqueue.Mux()
mux.handler("nap")(lambda job: job.sleep(job.args["for"]))
worker = pgqueue.Worker(pgqueue.Client(url, schema=schema), mux, queues=queue)
pgqueue.metrics.instrument(worker)
worker.run()
"""


@on_sqlite
def test_processes_add_up_and_their_counts_outlive_them(database, client, tmp_path):
    folder = tmp_path / "metrics"
    folder.mkdir()
    env = {**os.environ, "PROMETHEUS_MULTIPROC_DIR": str(folder)}
    children = []

    def figures():
        text = fetch(server.port, "/metrics")[1]
        names = ("runs_total", "run_seconds_count", "running_handlers")
        within = total(text, "pgqueue_run_seconds_bucket", le="3600.0")
        states = [total(text, "busy"), total(text, "build_info", version="7"), total(text, "mood")]
        return [within, *(total(text, f"pgqueue_{name}") for name in names), *states]

    with closing(metrics.serve(client, port=0, folder=folder)) as server:
        try:
            for queue in ("a", "b"):
                naps = [Request("nap", {"for": seconds}) for seconds in [0] * 50 + [600]]
                client.enqueue_many(naps, queue=queue)
                command = [sys.executable, "-c", CHILD, database.url, database.schema, queue]
                children.append(subprocess.Popen(command, env=env))
            eventually(lambda: figures() == [100, 100, 100, 2, 2, 2, 2], timeout=90)
            for left, child in zip((1, 0), children, strict=True):
                child.kill()
                child.wait()
                metrics.child_exited(folder, child.pid)
                assert figures() == [100, 100, 100, *[left] * 4]
                text = fetch(server.port, "/metrics")[1]
                assert total(text, "the_apps_own_bucket", le="5.0") == 2
        finally:
            for child in children:
                child.kill()
                child.wait()
    assert {path.name for path in folder.iterdir()} == {"pgqueue_exited.json", "pgqueue.lock"}


@on_sqlite
def test_the_manual_names_every_metric_and_no_other(client, registry):
    client.enqueue("mail")
    metrics.WorkerMetrics(registry)
    registry.register(metrics.DatabaseCollector(client))
    section = MANUAL.read_text().partition("\nPrometheus\n")[2].partition("\nOpenTelemetry\n")[0]
    named = set(re.findall(r"\bpgqueue_\w+", section))
    families = {re.sub("_(total|bucket|sum|count)$", "", name) for name in named}
    assert families == {family.name for family in registry.collect()}
