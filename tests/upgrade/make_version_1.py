"""Writes ``version_1/``: a store on each database, and the statements of the code that wrote it.

Run it from a checkout of 92d309b, the last commit whose schema is version 1:
``PYTHONPATH=. python path/to/make_version_1.py``.
"""

import contextlib
import json
import os
import socket
import sqlite3
import subprocess
import tempfile
from datetime import timedelta
from pathlib import Path

from pgqueue import (
    FOREVER,
    Batch,
    Client,
    Complete,
    Limit,
    MoveToDlq,
    Mux,
    Request,
    Retry,
    Unique,
    Worker,
    Workflow,
)
from pgqueue.testing import advance_time
from tests.support.postgres import Postgres

OUT = Path(__file__).parent / "version_1"
CENTURY = timedelta(days=36_500)
STATEMENTS = {
    "both": "rules pulse heartbeat register lead take_inbox post_to_inbox insert_edges insert_key"
    " insert_workflow reserve_ids archive drop_jobs claim set_rule drop_rule tally",
    "postgres": "complete insert_jobs insert_plain_job",
    "sqlite": "may_claim insert_job post_completed archive_completed",
}

mux = Mux()
mux.cron("0 9 1 1 *", Request("job", tags=["yearly"]), tz="Asia/Tokyo", name="yearly")
mux.every(3600, Request("job", unique=True), name="hourly")


@mux.handler("job")
def handle(job):
    job.step("first", lambda: "saved by version 1")
    job.progress(1, 2, "half way")
    if job.args.get("do") == "crash":
        os._exit(0)
    results = {"die": MoveToDlq("no"), "fail": Retry(CENTURY)}
    return results.get(job.args.get("do"), Complete({"é": 1}))


def fill(client):
    def add(label, do=None, **options):
        return client.enqueue("job", {"label": label, "do": do}, **options).id

    client.migrate()
    client.set_retention(completed=FOREVER, cancelled=CENTURY)
    client.set_retention(completed=0, queue="forgetful")
    client.set_limit(Limit(concurrency=1, rate=1000, per_group=True), kind="job")
    with Worker(client, mux):
        client.pause_schedule("hourly")
    add("completed", tags=["a"], meta={"m": 1}, unique=Unique(key="period", period=CENTURY))
    add("dead", "die", sequence="halted")
    add("halted", sequence="halted")
    client.cancel(add("cancelled"))
    add("child", after=[add("retryable", "fail")])
    flow = Workflow("order")
    flow.add(Request("job", {"label": "charge", "do": "fail"}), name="charge")
    flow.add(Request("job", {"label": "ship"}), name="ship", after=["charge"])
    flow.on_success(Request("job", {"label": "on_success"}))
    client.start(flow)
    Worker(client, mux).drain()
    add("running", "crash")
    if not os.fork():
        Worker(client, mux, name="crashed").drain()
    os.wait()
    add("unsettled", after=[add("available", group="acme", priority=3, unique=Unique(key="live"))])
    add("scheduled", delay=CENTURY)
    client.pause("paused")
    add("paused", queue="paused")
    member, callback = (Request("job", {"label": label}) for label in ("member", "on_finish"))
    client.start(Batch("batch", [member], on_finish=callback))
    advance_time(client, timedelta(days=3650))  # so that no reader's clock is behind it


def write_statements(client, database):
    names = f"{STATEMENTS['both']} {STATEMENTS[database]}".split()
    statements = {name: client.driver.statements[name] for name in names}
    (OUT / f"{database}.json").write_text(json.dumps(statements, indent=1) + "\n")


if __name__ == "__main__":
    socket.gethostname = lambda: "host"
    with Postgres() as server, Client(server.url) as client:
        fill(client)
        write_statements(client, "postgres")
        command = [server.bin / "pg_dump", "--inserts", "--no-owner", server.url]
        lines = subprocess.check_output(command, text=True).splitlines()
        kept = [line for line in lines if line and not line.startswith(("--", "\\", "SET "))]
        (OUT / "postgres.sql").write_text("\n".join(kept) + "\n")
    with tempfile.TemporaryDirectory() as folder, Client(f"sqlite:///{folder}/db") as client:
        fill(client)
        write_statements(client, "sqlite")
        with contextlib.closing(sqlite3.connect(f"{folder}/db")) as conn:
            (OUT / "sqlite.sql").write_text("\n".join(conn.iterdump()) + "\n")
