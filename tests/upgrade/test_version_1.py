"""A store of version 1 is upgraded without loss, and the code of that version does it no harm."""

import json
import re
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from pathlib import Path

import psycopg
import pytest

from pgqueue import FOREVER, Client, Complete, JobState, Limit, Mux, Request, Unique, Worker
from pgqueue.store.flow import settle
from tests.support.waiting import eventually

VERSION_1 = Path(__file__).parent / "version_1"
CENTURY = timedelta(days=36_500)
#: The dumped jobs' labels, in the order of their ids, and their states.
STATES = {
    "completed": "completed",
    "dead": "dead",
    "halted": "pending",
    "cancelled": "cancelled",
    "retryable": "retryable",
    "child": "pending",
    "charge": "retryable",
    "ship": "pending",
    "on_success": "pending",
    "running": "running",
    "available": "available",
    "unsettled": "pending",
    "scheduled": "scheduled",
    "paused": "available",
    "member": "available",
    "on_finish": "pending",
}
IDS = {label: id for id, label in enumerate(STATES, 1)}
CRASHED = {"worker": 3, "claim": 1}


class OldCode:
    """Runs the statements of version 1 on a connection that commits each."""

    def __init__(self, database):
        self.on_postgres = database.kind == "postgres"
        self._schema = database.schema
        self._statements = json.loads((VERSION_1 / f"{database.kind}.json").read_text())
        self.conn = database.connect(
            **({"autocommit": True} if self.on_postgres else {"isolation_level": None})
        )
        dump = self._placed((VERSION_1 / f"{database.kind}.sql").read_text("utf-8"))
        (self.conn.execute if self.on_postgres else self.conn.executescript)(dump)

    def run(self, statement, /, **params):
        sql = self._placed(self._statements[statement])
        for name, value in params.items():
            if name == "rows" or (isinstance(value, list) and not self.on_postgres):
                params[name] = json.dumps(value)
        unset = dict.fromkeys(re.findall(r"(?:%\(|:)(\w+)", sql))
        cursor = self.conn.execute(sql, unset | params)
        return cursor.fetchall() if cursor.description else []

    def may_claim(self):
        [version] = [int(value) for topic, _, value in self.run("rules") if topic == "version"]
        if not self.on_postgres:
            return bool(self.run("may_claim", rules=version, **CRASHED))
        lane = {"queues": ["default"], "priorities": [0], "groups": [""], "kinds": ["job"]}
        take = {"run_ats": [0], "ids": [0], "counts": [1], "max_bytes": 1000}
        with self.conn.transaction(force_rollback=True):
            return bool(self.run("claim", rules=version, **CRASHED, **lane, **take))

    def insert(self, id, pending=False, key=None, **columns):
        row = {"kind": "job", "queue": "default", "priority": 0, "group": "", "max_attempts": 1}
        row |= {"delay": 0, "pending": pending, **columns}
        if self.on_postgres:
            self.run("insert_jobs", each_id=str(id), each_args="{}", each_key=key, **row)
        else:
            self.run("insert_job", id=id, args="{}", key=key, now=0, **row)

    def end(self, id, state, kind):
        """As its cancel, its rescue and its results do."""
        self.conn.execute("BEGIN")
        try:
            self.run("archive", rows=[{"job_id": id, "new_state": state, "refund": 0}])
            self.run("drop_jobs", ids=[id])
            self.count(state, kind, 1)
        except BaseException:
            self.conn.execute("ROLLBACK")
            raise
        self.conn.execute("COMMIT")

    def count(self, state, kind, kept):
        cell = {"state": state, "queue": "default", "kind": kind}
        self.run("tally", rows=[{**cell, "kept": kept, "ended": 0, "waited": 0}])

    def _placed(self, sql):
        return sql.replace("pgqueue", self._schema)


@pytest.fixture
def old(database):
    return OldCode(database)


@pytest.fixture
def mux():
    mux = Mux()
    mux.handler("job")(lambda job: Complete(job.step("first", lambda: "run again")))
    return mux


def test_it_is_migrated_read_whole_and_worked_to_its_end(database, old, mux):
    client = database.client()
    assert client.migrate() == list(range(2, client.schema_status().latest + 1))

    jobs = {job.args["label"]: job for job in client.jobs()}
    assert {label: job.state for label, job in jobs.items()} == STATES
    done = jobs["completed"]
    assert (done.output, done.tags, done.meta) == ({"é": 1}, ["a"], {"m": 1})
    assert (done.steps, done.progress.note) == ({"first": "saved by version 1"}, "half way")
    assert [error.message for error in jobs["dead"].errors] == ["no"]
    assert jobs["child"].after == [IDS["retryable"]]
    assert [job.id for job in client.jobs(tags=["a"])] == [done.id]
    assert [client.why_waiting(IDS[label]) is None for label in STATES] == [
        state in ("completed", "dead", "cancelled", "running") for state in STATES.values()
    ]
    stats = client.stats()
    assert sum((Counter(q.counts) for q in stats.queues.values()), Counter()) == Counter(
        STATES.values()
    )
    assert stats.queues["paused"].paused
    assert [rule.limit for rule in stats.limits] == [
        Limit(concurrency=1, rate=1000, per_group=True)
    ]
    assert client.retention()[JobState.COMPLETED] == FOREVER
    assert client.retention()[JobState.CANCELLED] == CENTURY.total_seconds()
    assert client.retention("forgetful")[JobState.COMPLETED] == 0
    assert [(s.name, s.paused) for s in client.schedules()] == [("hourly", True), ("yearly", False)]
    assert [flow.name for flow in client.workflows()] == ["batch", "order"]
    assert [(w.name, w.running) for w in client.workers()] == [("crashed", [IDS["running"]])]
    assert client.enqueue("job", unique=Unique(key="live")) == (IDS["available"], True)
    assert client.enqueue("job", unique=Unique(key="period", period=CENTURY)) == (done.id, True)

    assert client.release_worker("crashed") == 1
    client.resume("paused")
    client.retry_many(state=["dead", "cancelled", "retryable", "scheduled"])
    mux.cron(
        "0 9 1 1 *",
        Request("job", {"label": "tick"}, tags=["yearly"]),
        tz="Asia/Tokyo",
        name="yearly",
    )
    with Worker(client, mux):
        eventually(lambda: client.count(state="completed") == len(STATES) + 1)
    assert client.count(tags=["yearly"]) == 1
    resumed = {job.args["label"] for job in client.jobs() if job.output == "saved by version 1"}
    assert resumed == {"dead", "retryable", "charge", "running"}
    assert {flow.state for flow in client.workflows()} == {"completed"}


def test_old_workers_claim_lead_settle_and_prune_nothing_until_a_downgrade(database, old):
    client = database.client()
    client.migrate()
    client.set_retention(completed=0, cancelled=0, dead=0)
    assert not old.may_claim()
    assert not old.run("lead", worker=3, lease=1)
    assert not old.run("take_inbox", limit=100)
    assert old.run("pulse")[0][-1] is None
    retentions = {row for row in old.run("rules") if row[0] in ("completed", "cancelled", "dead")}
    assert retentions == {("completed", "", "inf"), ("cancelled", "", "inf")}

    client.migrate(target=1)
    assert old.may_claim()
    assert old.run("lead", worker=3, lease=1)
    assert len(old.run("take_inbox", limit=100)) == 2
    assert ("completed", "", "0.0") in {tuple(row) for row in old.run("rules")}


def test_old_heartbeats_results_and_enqueues_still_commit(database, old, mux):
    client, running = database.client(), IDS["running"]
    client.migrate()
    assert old.run("heartbeat", worker=3, lease=10**9, state="running", stuck="[]")

    old.insert(100, key="k")
    assert old.run("insert_key", key="k", id=100, until="finished")
    old.insert(101, pending=True)
    assert any(topic == "version" for topic, _, _ in old.run("rules"))
    old.run("insert_edges", rows=[{"parent": running, "child": 101, "state": "new"}])
    old.insert(102, pending=True, sequence="s")
    [(flow,)] = old.run("insert_workflow", name="old")
    old.insert(103, pending=True, workflow_id=flow, name="on_finish", awaits="finish")
    old.run("post_to_inbox", rows=[{"job": 101}, {"sequence": "s"}, {"job": 103}])
    settle.settle(client.store, 100)
    assert client.get(101).state == "pending"

    if old.on_postgres:
        lots = [{"claim": 1, "ids": [running]}]
        assert old.run("complete", rows=lots, worker=3, count=1, keep=True) == [(None, True)]
    else:
        for statement in "post_completed", "archive_completed", "drop_jobs":
            old.run(statement, ids=[running])
    Worker(client, mux).drain()
    assert {client.get(id).state for id in (running, 100, 101, 102, 103)} == {"completed"}


refused = partial(pytest.raises, (psycopg.Error, sqlite3.Error), match="newer than this release")


def test_old_code_is_refused_a_change_of_the_rules(database, old):
    client = database.client()
    client.migrate()
    for queue in "first", "second":  # before any change by this release, and after one
        with refused():
            old.run("set_rule", topic="completed", name="", value="0")
        with refused():
            old.run("drop_rule", topic="pause", name="paused")
        client.pause(queue)
    assert {hold.queue for hold in client.holds()} == {"first", "paused", "second"}

    client.migrate(target=1)
    old.run("drop_rule", topic="pause", name="paused")


def test_old_code_cannot_break_up_a_durable_function(database, old):
    client, mux = database.client(), Mux()
    client.migrate()

    @mux.handler("order")
    def order(job):
        job.undo("refund", Request("refund"))
        job.call("ship", Request("ship"))

    parent, other = (client.enqueue("order").id for _ in range(2))
    Worker(client, mux).drain()
    [child] = client.ids(parent=parent)
    for id, kind in (parent, "order"), (child, "ship"):
        for state in "dead", "cancelled":
            with refused():
                old.end(id, state, kind)
    with refused():  # as its retry and its delete do
        old.count("dead", "job", -1)
    assert (client.get(parent).state, client.get(child).parent_id) == ("pending", parent)

    client.cancel(other)
    assert client.count(state="cancelled", kind=["order", "ship"]) == 2
    for kind in "order", "ship":
        old.end(client.enqueue(kind).id, "cancelled", kind)
    old.end(IDS["running"], "dead", "job")
    assert client.get(IDS["running"]).state == "dead"


def test_the_migration_gives_way_to_a_transaction_that_it_would_deadlock_with(postgres):
    old, client, app = OldCode(postgres), postgres.client(), postgres.connect()
    history = f"{postgres.schema}.history"
    waits = f"SELECT FROM pg_locks WHERE NOT granted AND relation = '{history}'::regclass"
    app.execute(f"SELECT FROM {history}")
    with ThreadPoolExecutor(1) as pool:
        migration = pool.submit(client.migrate)
        eventually(lambda: old.conn.execute(waits).fetchall())
        app.execute(f"SELECT {postgres.schema}.enqueue('job')")
        app.commit()
        assert 2 in migration.result()
    assert client.count() == len(STATES) + 1


def test_a_role_keeps_its_rights_over_all_the_tables(own_postgres):
    with Client(own_postgres.url) as client, psycopg.connect(own_postgres.url) as conn:
        client.migrate(target=1)
        own_postgres.execute("CREATE ROLE app")
        own_postgres.execute("GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA pgqueue TO app")
        client.migrate()
        rights = conn.execute(
            "SELECT relname, has_table_privilege('app', oid, 'INSERT'),"
            " has_table_privilege('app', oid, 'DELETE')"
            " FROM pg_class WHERE relnamespace = 'pgqueue'::regnamespace AND relkind IN ('r', 'v')"
            " AND relname <> 'notice'"  # which is open to all
        ).fetchall()
    assert rights == [(name, True, False) for name, _, _ in rights]
    assert "inbox" in {name for name, _, _ in rights}


def test_the_manuals_indexes_can_be_built_beforehand(postgres):
    old, client, schema = OldCode(postgres), postgres.client(), postgres.schema
    manual = (Path(__file__).parents[2] / "docs/howto/deploying.rst").read_text("utf-8")
    indexes = "SELECT indexname, indexdef FROM pg_indexes WHERE schemaname = %s ORDER BY 1"
    oids = f"SELECT indexrelid FROM pg_index WHERE indrelid = '{schema}.job'::regclass"
    before = set(old.conn.execute(oids))
    for statement in re.findall(r"CREATE INDEX CONCURRENTLY \w+ ON [^;]+", manual):
        old.conn.execute(statement.replace("pgqueue.", f"{schema}."))
    built = set(old.conn.execute(oids)) - before
    client.migrate()
    assert len(built) == 3 and built <= set(old.conn.execute(oids))
    prebuilt = old.conn.execute(indexes, [schema]).fetchall()
    client.migrate(target=0)
    client.migrate()
    assert old.conn.execute(indexes, [schema]).fetchall() == prebuilt
