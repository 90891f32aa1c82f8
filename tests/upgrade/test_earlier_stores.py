"""The stores of earlier releases are upgraded without loss, and their code does them no harm."""

import re
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from pgqueue import FOREVER, Complete, JobState, Limit, Request, SchemaError, Unique, Worker
from tests.support.waiting import eventually
from tests.upgrade.earlier import Earlier
from tests.upgrade.make_stores import CENTURY, COMMITS, durable_functions

#: The state of each stored job, by its label.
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
#: Only 0.2.0 has these.
DURABLE_STATES = {
    "signalled": "pending",
    "waiting": "pending",
    "napping": "scheduled",
    "parent": "pending",
    "done child": "completed",
    "held child": "available",
    "undoing": "dead",
    "undo of undoing": "available",
}
DATABASE_ERRORS = (psycopg.Error, sqlite3.Error)


@pytest.fixture
def mux():
    mux = durable_functions(lambda: "charged again")
    mux.handler("job")(lambda job: Complete(job.step("first", lambda: "run again")))
    return mux


def by_label(client):
    jobs = [job for job in client.jobs() if "label" in (job.args or {})]
    assert len(jobs) == len({job.args["label"] for job in jobs})
    return {job.args["label"]: job for job in jobs}


@pytest.mark.parametrize("release", COMMITS)
def test_it_is_migrated_read_whole_and_worked_to_its_end(database, release, mux):
    client, is_durable = Earlier(database, release).client, release != "0.1.0"
    assert client.migrate()[-1] == client.schema_status().latest

    jobs, states = by_label(client), STATES | (DURABLE_STATES if is_durable else {})
    assert {label: job.state for label, job in jobs.items()} == states
    done = jobs["completed"]
    assert (done.output, done.tags, done.meta) == ({"é": 1}, ["a"], {"m": 1})
    assert (done.steps, done.progress.note) == ({"first": "saved before"}, "half way")
    assert [error.message for error in jobs["dead"].errors] == ["no"]
    assert jobs["child"].after == [jobs["retryable"].id]
    assert [job.id for job in client.jobs(tags=["a"])] == [done.id]
    for job in jobs.values():
        is_waiting = job.state not in ("completed", "dead", "cancelled", "running")
        assert (client.why_waiting(job.id) is not None) == is_waiting
        assert client.timeline(job.id) or not job.steps
    stats = client.stats()
    counts = sum((Counter(queue.counts) for queue in stats.queues.values()), Counter())
    assert counts == Counter(states.values())
    assert stats.queues["paused"].paused
    limit = Limit(concurrency=1, rate=1000, per_group=True)
    assert [rule.limit for rule in stats.limits] == [limit]
    assert client.retention()[JobState.COMPLETED] == FOREVER
    assert client.retention()[JobState.CANCELLED] == CENTURY.total_seconds()
    assert client.retention("forgetful")[JobState.COMPLETED] == 0
    paused = {"hourly": True, "yearly": False} | ({"stored": False} if is_durable else {})
    assert {schedule.name: schedule.paused for schedule in client.schedules()} == paused
    assert [flow.name for flow in client.workflows()] == ["batch", "order"]
    [crashed] = client.workers()
    assert (crashed.name, crashed.lost, crashed.running) == ("crashed", True, [jobs["running"].id])
    assert client.enqueue("job", unique=Unique(key="live")) == (jobs["available"].id, True)
    assert client.enqueue("job", unique=Unique(key="period", period=CENTURY)) == (done.id, True)

    for hold in client.holds():
        client.resume(hold.queue, kind=hold.kind, group=hold.group)
    client.retry_many(state=["dead", "cancelled", "retryable"], kind="job")
    client.retry_many(state="scheduled")
    client.signal("waiting", {"paid": 7})
    tick = Request("job", {"label": "tick"}, tags=["yearly"])
    mux.cron("0 9 1 1 *", tick, tz="Asia/Tokyo", name="yearly")
    with Worker(client, mux):
        # Each schedule that is not paused adds one job, and "undoing" stays dead.
        eventually(lambda: client.count(state="completed") == len(states) + 1)
    jobs = by_label(client)
    resumed = {label for label, job in jobs.items() if job.output == "saved before"}
    assert resumed == {"dead", "retryable", "charge", "running"}
    assert jobs["tick"].tags == ["yearly"]
    assert {flow.state for flow in client.workflows()} == {"completed"}
    if is_durable:
        assert {label: jobs[label].output for label in DURABLE_STATES} == {
            "signalled": ["charged before", {"paid": 5}],
            "waiting": ["charged before", {"paid": 7}],
            "napping": ["charged before", None],
            "parent": ["charged before", ["done child", "held child"]],
            "done child": "done child",
            "held child": "held child",
            "undoing": None,
            "undo of undoing": "refunded",
        }
        assert jobs["stored tick"].state == "completed"


def test_the_web_servers_of_0_2_0_go_on_enqueueing_signalling_and_reading(database, mux):
    old = Earlier(database)
    client = old.client
    client.migrate()
    old.call("web")
    old.call("pause")
    assert "by old" in {hold.queue for hold in client.holds()}

    before = client.jobs()
    with pytest.raises(DATABASE_ERRORS):
        old.call("cancel")
    assert client.jobs() == before

    Worker(client, mux).drain()
    assert Counter(job.state for job in client.jobs(tags=["old"])) == {"completed": 7}
    assert by_label(client)["waiting"].output == ["charged before", {"paid": 7}]


def test_the_migration_refuses_while_an_earlier_worker_holds_a_lease(database):
    old = Earlier(database)
    [(worker,)] = old.conn.execute(
        old.client.driver.statements.place("SELECT id FROM pgqueue.worker")
    )
    assert old.call("heartbeat", worker=worker)
    with pytest.raises(SchemaError, match=r"stop the workers.*crashed"):
        old.client.migrate()

    old.conn.execute("BEGIN")
    with pytest.raises(DATABASE_ERRORS, match="stop the workers"):
        for statement in old.client.migration_sql(current=2):
            old.conn.execute(statement)
    old.conn.execute("ROLLBACK")
    assert old.client.schema_status().current == 2
    assert old.call("heartbeat", worker=worker)


def test_an_earlier_worker_that_was_suspended_can_do_no_more_than_fire_a_tick(database, mux):
    old = Earlier(database)
    client = old.client
    client.migrate()
    [worker] = [worker.id for worker in client.workers()]
    [(_, _, version)] = [row for row in old.call("work", only="rules") if not row[0]]
    claim = "claim" if database.kind == "postgres" else "may_claim"

    assert not old.call("heartbeat", worker=worker)
    assert not old.call("work", only=claim, worker=worker, rules=int(version))
    with pytest.raises(DATABASE_ERRORS, match=r"older than pgqueue 0\.3\.0"):
        old.call("work", only="register")
    with pytest.raises(DATABASE_ERRORS, match="column"):
        old.call("work", only="take_inbox")

    old.call("tick")
    with Worker(client, mux):
        eventually(lambda: by_label(client)["stored tick"].state == "completed")


def test_a_worker_of_0_2_0_can_work_again_after_a_downgrade(database):
    old = Earlier(database)
    old.client.migrate()
    old.client.migrate(target=2)
    [(worker,)] = old.call("work", only="register")
    assert old.call("heartbeat", worker=worker)
    assert old.call("work", only="pulse")[0][1] is not None
    old.call("cancel")


@pytest.mark.parametrize("release", COMMITS)
def test_the_migration_gives_way_to_a_transaction_that_it_would_deadlock_with(postgres, release):
    old, app = Earlier(postgres, release), postgres.connect()
    history = f"{postgres.schema}.history"
    waits = f"SELECT FROM pg_locks WHERE NOT granted AND relation = '{history}'::regclass"
    app.execute(f"SELECT FROM {history}")
    with ThreadPoolExecutor(1) as pool:
        migration = pool.submit(old.client.migrate)
        eventually(lambda: old.conn.execute(waits).fetchall())
        [(id,)] = app.execute(f"SELECT {postgres.schema}.enqueue('job')")
        app.commit()
        assert migration.result()
    assert old.client.get(id).state == "available"


def test_no_migration_after_the_second_reads_or_rewrites_the_history(postgres):
    old = Earlier(postgres)
    tables = [f"{postgres.schema}.{table}" for table in ("history", "note")]
    query = """
        SELECT pg_stat_get_xact_numscans(oid), ARRAY(
            SELECT pg_relation_filenode(indexrelid) FROM pg_index WHERE indrelid = oid ORDER BY 1
        ) FROM unnest(%s::regclass[]) AS oid
    """
    with old.conn.transaction():
        before = old.conn.execute(query, [tables]).fetchall()
        old.client.migrate(conn=old.conn)
        assert old.conn.execute(query, [tables]).fetchall() == before


def test_the_manuals_indexes_can_be_built_beforehand(postgres):
    old, client, schema = Earlier(postgres, "0.1.0"), postgres.client(), postgres.schema
    manual = (Path(__file__).parents[2] / "docs/advanced/upgrading.rst").read_text("utf-8")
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
