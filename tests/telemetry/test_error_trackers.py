"""The manual's Sentry and structlog set-ups, each in a process of its own."""

import gzip
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from sentry_sdk.envelope import Envelope

from pgqueue.model.work import START, Token
from pgqueue.store import fleet
from pgqueue.store.jobs import claim

EXAMPLES = Path(__file__).parents[2] / "examples"
INFO = {
    "host": "h",
    "pid": 1,
    "threads": 1,
    "queues": None,
    "kinds": None,
    "schedules": [],
    "limits": {},
}


@pytest.fixture
def database(sqlite):
    return sqlite


@pytest.fixture
def sentry():
    """Stands in for Sentry's server, on loopback. It gives its DSN and the events that came."""
    events = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))
            events.extend(filter(None, [Envelope.deserialize(body).get_event()]))
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://key@127.0.0.1:{server.server_port}/1", events
        server.shutdown()


def run(database, *arguments, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    environment |= {"PGQUEUE_DATABASE_URL": database.url, **variables}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=EXAMPLES, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


IN_FORKS = """
import os, pgqueue, with_sentry
client = pgqueue.Client(os.environ["PGQUEUE_DATABASE_URL"])
pgqueue.Worker(client, with_sentry.mux).drain(processes=2)
"""


@pytest.mark.parametrize(
    "arguments",
    [["-m", "pgqueue", "work", "with_sentry:mux", "--drain", "--threads=1"], ["-c", IN_FORKS]],
    ids=["supervised", "forked"],
)
def test_sentry_gets_one_event_for_each_dead_job(database, client, sentry, arguments):
    dsn, events = sentry
    orders = {
        client.enqueue("with_sentry.charge", {"order": n}, max_attempts=3).id: n for n in (7, 8)
    }
    run(database, *arguments, SENTRY_DSN=dsn)

    assert sorted(int(event["tags"]["pgqueue_job_id"]) for event in events) == sorted(orders)
    for event in events:
        assert event["tags"]["pgqueue_kind"] == "with_sentry.charge"
        [error] = event["exception"]["values"]
        assert error["type"] == "ConnectionError"
        assert [frame["function"] for frame in error["stacktrace"]["frames"]] == ["charge"]
        crumbs = [c["message"] for c in event["breadcrumbs"]["values"] if c["category"] == "shop"]
        assert crumbs == [f"Charging order {orders[int(event['tags']['pgqueue_job_id'])]}"]


def test_structlog_names_the_job_in_every_line(database, client):
    job = client.enqueue("with_structlog.charge", {"order": 7}, max_attempts=2)
    log = run(database, "-m", "pgqueue", "work", "with_structlog:mux", "--drain", "--threads=1")

    lines = [line for line in map(json.loads, log.splitlines()) if "pgqueue_job_id" in line]
    assert {(line["pgqueue_job_id"], line["pgqueue_kind"]) for line in lines} == {
        (job.id, "with_structlog.charge")
    }
    assert [line["level"] for line in lines] == ["info", "info", "warning", "info", "info", "error"]
    assert [line.get("order") for line in lines if line["level"] == "info"] == [None, 7, None, 7]
    assert "in charge" in lines[-1]["exception"] and "ConnectionError" in lines[-1]["exception"]


def test_a_job_that_dies_with_its_worker_is_logged_as_dead(client, caplog):
    job = client.enqueue("hang", max_attempts=1)
    store = client.store
    worker = fleet.register(store, "gone", INFO, 60_000_000)
    lane = ("default", "hang", 0, "", *START, 1)
    claim.claim_jobs(store, Token(worker, 1), fleet.pulse(store).rules_version, [lane], (), 2**20)
    fleet.set_trial(store, worker, job.id)
    client.release_worker("gone")

    [record] = [record for record in caplog.records if record.levelname == "ERROR"]
    assert (record.pgqueue_job_id, record.pgqueue_kind) == (job.id, "hang")
    assert "is dead: 'Crashed" in record.getMessage()
