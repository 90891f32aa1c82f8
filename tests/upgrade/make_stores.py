"""Writes ``stores/``: what each earlier release stored on each database, and how it asked for it.

    python -m tests.upgrade.make_stores

It takes each release from the repository's history, and runs this file on it.
"""

import contextlib
import json
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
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

STORES = Path(__file__).parent / "stores"
COMMITS = {"0.1.0": "92d309b", "0.2.0": "3f009c0"}
CENTURY = timedelta(days=36_500)
#: It protects nothing but these stores.
KEY = "pgqk_4a1d14541bfe39c70e64ecace81e3bbe78427762c17ce14d10ffc463cfc19fe6"


def check_out(release, folder):
    """Put that release in the folder, from which it can then be imported."""
    archive = ["git", "archive", COMMITS[release], "pgqueue", "sql", "pyproject.toml"]
    source = subprocess.check_output(archive, cwd=Path(__file__).parents[2])
    subprocess.run(["tar", "-x", "-C", folder], input=source, check=True)


def durable_functions(charge):
    """Each order saves what ``charge`` returns, and then stops in the way that its label says."""
    mux = Mux()
    mux.handler("refund")(lambda job: Complete("refunded"))
    mux.handler("pack")(lambda job: Complete(job.args["label"]))

    @mux.handler("order")
    def order(job):
        label, outcome = job.args["label"], None
        job.undo("refund", Request("refund", {"label": f"undo of {label}"}))
        charged = job.step("charge", charge)
        if label == "undoing":
            return MoveToDlq("out of stock")
        if label == "napping":
            job.wait("nap", CENTURY)
        elif label == "parent":
            held = Request("pack", {"label": "held child"}, group="held")
            outcome = job.map("parcels", [Request("pack", {"label": "done child"}), held])
        else:
            outcome = job.wait_for(label, timeout=CENTURY)
        return Complete([charged, outcome])

    return mux


def add_durable_functions(client, url):
    client.set_retention(signals=FOREVER)
    client.pause(group="held")
    client.pause(kind="refund")
    client.set_schedule("stored", Request("job", {"label": "stored tick"}), cron="0 9 1 1 *")
    with Client(url, keys=[]) as keyless:
        keyless.enqueue("order", {"label": "signalled"})
    for label in "waiting", "napping", "parent", "undoing":
        client.enqueue("order", {"label": label})
    Worker(client, durable_functions(lambda: "charged before")).drain()


def add_jobs(client):
    mux = Mux()
    mux.cron("0 9 1 1 *", Request("job", tags=["yearly"]), tz="Asia/Tokyo", name="yearly")
    mux.every(3600, Request("job", unique=True), name="hourly")

    @mux.handler("job")
    def handle(job):
        job.step("first", lambda: "saved before")
        job.progress(1, 2, "half way")
        if job.args.get("do") == "crash":
            os._exit(0)
        results = {"die": MoveToDlq("no"), "fail": Retry(CENTURY)}
        return results.get(job.args.get("do"), Complete({"é": 1}))

    def add(label, do=None, **options):
        return client.enqueue("job", {"label": label, "do": do}, **options).id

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
        Worker(client, mux, name="crashed", lease=1).drain()
    os.wait()
    while client.workers()[0].alive:
        time.sleep(0.1)
    add("unsettled", after=[add("available", group="acme", priority=3, unique=Unique(key="live"))])
    add("scheduled", delay=CENTURY)
    client.pause("paused")
    add("paused", queue="paused")
    member, callback = (Request("job", {"label": label}) for label in ("member", "on_finish"))
    client.start(Batch("batch", [member], on_finish=callback))


def fill(release, url):
    with Client(url, **({} if release == "0.1.0" else {"keys": [KEY]})) as client:
        client.migrate()
        client.set_retention(completed=FOREVER, cancelled=CENTURY)
        if release != "0.1.0":
            add_durable_functions(client, url)
        add_jobs(client)
        if release != "0.1.0":
            client.signal("signalled", {"paid": 5})  # no worker has seen it yet
        advance_time(client, timedelta(days=3650))  # so that no reader's clock is behind it


def web_servers_calls(client):
    """What must go on working on the next version of the tables."""
    tags = {"tags": ["old"]}
    first = client.enqueue("job", **tags).id
    client.enqueue_many([Request("job", delay=n, expires=CENTURY, **tags) for n in (0, 0.001)])
    client.enqueue("job", after=[first], sequence="old", **tags)
    for _ in range(2):
        client.enqueue("job", unique=Unique(key="old"), **tags)
    flow = client.start(Batch("old", [Request("job", **tags)], on_finish=Request("job", **tags)))
    client.signal("waiting", {"paid": 7})

    client.check_schema()
    for job in client.jobs():
        for read in client.get, client.why_waiting, client.timeline:
            read(job.id)
    client.wait(client.ids(state="completed")[0])
    client.jobs(**tags)
    client.count(state="available")
    client.search("acme")
    client.workflow(flow.id)
    reads = "stats activity workers ended_workers holds groups group_limits kinds dead_letters"
    for name in f"{reads} workflows schedules retention actions key_usage".split():
        getattr(client, name)()


def record(url):
    """The statements and parameters of some calls by 0.2.0, for a test to send again."""
    from pgqueue.drivers.postgres.session import PostgresSession
    from pgqueue.drivers.sqlite.session import SqliteSession

    sent = []

    class Cursor:
        def __init__(self, cursor):
            self.cursor = cursor

        def execute(self, sql, params):
            sent.append((sql, {name: value for name, value in params.items() if f":{name}" in sql}))
            return self.cursor.execute(sql, params)

        def executemany(self, sql, rows):
            for params in rows:
                self.execute(sql, params)

    def on_sqlite(session, *args, init=SqliteSession.__init__):
        init(session, *args)
        session._cursor = Cursor(session._cursor)

    def on_postgres(session, fetch, *args, init=PostgresSession.__init__, **options):
        def recorded(sql, params):
            sent.append((sql, params and dict(params)))
            return fetch(sql, params)

        init(session, recorded, *args, **options)

    SqliteSession.__init__, PostgresSession.__init__ = on_sqlite, on_postgres
    mux = Mux()
    mux.handler("job")(lambda job: None)
    with Client(url, keys=[KEY]) as client:
        calls = {
            "web": lambda: web_servers_calls(client),
            "pause": lambda: client.pause("by old"),
            "cancel": lambda: client.cancel_many(state="scheduled", kind="job"),
            "tick": lambda: client.store.fire_stored(10),
            "heartbeat": lambda: client.store.heartbeat(0, 10**9, "running", [], None),
            "work": Worker(client, mux).work_one,
        }
        texts, recorded = {}, {}
        for call, run in calls.items():
            sent.clear()
            run()
            names = {sql: name for name, sql in client.driver.statements.items()}
            recorded[call] = []
            for sql, params in sent:
                name = names.setdefault(sql, f"{call} {len(texts)}")
                is_repeated_read = sql.startswith("SELECT") and name in dict(recorded[call])
                if not (is_repeated_read and "insert" not in name and "reserve" not in name):
                    texts[name] = sql
                    recorded[call].append((name, params))
    return {"statements": texts, "calls": recorded}


def write_store(release, url, pg_dump):
    """This runs on the earlier release."""
    socket.gethostname = lambda: "host"
    fill(release, url)
    if url.startswith("sqlite"):
        path = STORES / release / "sqlite.sql"
        with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as conn:
            lines = list(conn.iterdump())
    else:
        path = STORES / release / "postgres.sql"
        dump = subprocess.check_output([pg_dump, "--inserts", "--no-owner", url], text=True)
        lines = [line for line in dump.splitlines() if not line.startswith(("--", "\\", "SET "))]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines if line), "utf-8")
    if release != "0.1.0":
        path.with_suffix(".json").write_text(json.dumps(record(url), indent=1) + "\n")


def main():
    from tests.support.postgres import Postgres

    for release in COMMITS:
        with tempfile.TemporaryDirectory() as folder, Postgres() as server:
            check_out(release, folder)
            for url in server.url, f"sqlite:///{folder}/jobs.db":
                command = [sys.executable, __file__, release, url, server.bin / "pg_dump"]
                subprocess.run(command, env=os.environ | {"PYTHONPATH": folder}, check=True)


if __name__ == "__main__":
    write_store(*sys.argv[1:]) if sys.argv[1:] else main()
