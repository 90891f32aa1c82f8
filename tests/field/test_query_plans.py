"""What a worker reads does not depend on rows that it has no use for, whatever the statistics."""

import re

import pytest

from pgqueue import Batch, MoveToDlq, Mux, Request, Retry, Unique, Worker
from tests.field.tools import commit, notes, table
from tests.support.tuning import tuned

FEW, MANY = 2_000, 20_000
#: The state, queue, kind and priority of rows that a worker of the default queue must not walk.
BALLAST = {
    "another queue": "'available', 'other', 'note', 0",
    "unknown kind": "'available', 'default', 'unknown', 9",
    "future": "'scheduled', 'default', 'note', 9",
    "pending": "'pending', 'default', 'note', 9",
    "lower priority": "'available', 'default', 'note', -9",
}


def add_ballast(name, values, count):
    return f"""
        WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
        INSERT INTO {name} (state, queue, kind, priority, grp, args, max_attempts, run_at)
        SELECT {values}, '', '{{}}', 1, {10**17 if "scheduled" in values else 0} + i FROM n
    """


@pytest.fixture
def misled(site):
    """The planner has seen every table empty, and is never told better."""
    tables = site.sql(f"SELECT tablename FROM pg_tables WHERE schemaname = '{site.schema}'")
    for (name,) in tables:
        site.sql(f"ALTER TABLE pgqueue.{name} SET (autovacuum_enabled = off)")
    site.fill("VACUUM ANALYZE " + ", ".join(f"pgqueue.{name}" for (name,) in tables))
    return site


def without_heartbeats(worker):
    """On a slow machine `work_one` would begin to beat, and those reads would count."""
    return tuned(worker, quick_job=3600)


def assert_level(costs, unit, within):
    few, many = costs
    assert 0 < many < within * few, f"{few} {unit} beside {FEW} rows, {many} after {MANY} more"


def work_ten(client, mux, conn=None):
    client.enqueue_many(notes(10), conn=conn)
    for _ in range(10):
        assert (
            without_heartbeats(Worker(client, mux, queues=["default"])).work_one(conn=conn).state
            == "completed"
        )


@pytest.mark.parametrize("ballast", BALLAST.values(), ids=BALLAST)
def test_a_claim_reads_no_ballast_on_postgres(misled, mux, ballast):
    pages = []
    for count in FEW, MANY:
        misled.fill(add_ballast("pgqueue.job", ballast, count))
        pages.append(misled.buffers("job", lambda client: work_ten(client, mux)))
    assert_level(pages, "pages", within=2.5)


@pytest.mark.parametrize("ballast", BALLAST.values(), ids=BALLAST)
def test_a_claim_reads_no_ballast_on_sqlite(sqlite, mux, ballast):
    client, conn, steps = sqlite.client(), sqlite.connect(), []
    client.migrate()

    def count_step():
        steps[-1] += 1

    conn.set_progress_handler(count_step, 100)
    for count in FEW, MANY:
        commit(sqlite, add_ballast(table(sqlite, "job"), ballast, count))
        steps.append(0)
        work_ten(client, mux, conn)
        conn.commit()
    assert_level(steps, "hundred steps", within=2)


def assert_no_scan(site, work):
    site.fill(add_ballast("pgqueue.job", BALLAST["another queue"], 100_000))
    [(size,)] = site.sql("SELECT pg_relation_size('pgqueue.job') / 8192")
    pages = site.buffers("job", work)
    assert 0 < pages < size, f"read {pages} pages, and the table has {size}"


def test_each_kind_of_write_finds_its_rows_by_key(misled, mux):
    mux.handler("flaky", backoff=0)(lambda job: job.progress(1) or Retry())

    def work(client):
        parent = client.enqueue("note", {}, unique=True)
        client.enqueue("note", {}, after=[parent.id], sequence="one by one")
        flaky = client.enqueue("flaky", {}, max_attempts=2)
        for _ in range(4):
            assert without_heartbeats(Worker(client, mux, queues=["default"])).work_one()
        assert client.retry(flaky.id).state == "available"
        assert client.cancel(flaky.id).state == "cancelled"
        client.delete(flaky.id)

    assert_no_scan(misled, work)


def test_a_drain_does_not_read_another_queues_backlog(misled, mux):
    def work(client):
        client.enqueue("note", {})
        assert Worker(client, mux, queues=["default"]).drain().completed == 1

    assert_no_scan(misled, work)


def test_no_recurring_query_reads_the_history(misled, mux):
    def recurring(client):
        client.enqueue("note", {})
        Worker(client, mux).drain()  # ends with a round of the leader's chores
        client.stats(), client.activity(), client.workers(), client.jobs(limit=10)

    pages = []
    for first, count in (10**6, FEW), (10**7, MANY):
        misled.fill(f"""
            INSERT INTO pgqueue.history (
                id, state, queue, kind, grp, args, priority, attempt, max_attempts, crashes,
                watched, created_at, run_at, finished_at
            )
            SELECT {first} + i, 'completed', 'default', 'note', '', '{{}}', 0, 1, 1, 0, false,
                pgqueue.now(), pgqueue.now(), pgqueue.now()
            FROM generate_series(1, {count}) AS i
        """)
        pages.append(misled.buffers("history", recurring))
    assert_level(pages, "pages", within=2.5)


def add_waiting_families(first, count):
    """Jobs that wait for signals, each with a call, and with a child that has completed."""
    ids = f"generate_series({first}, {first + count - 1}) AS i"
    columns = "id, state, queue, kind, priority, grp, args, max_attempts, run_at, parent_id"
    values = "'other', 'note', 0, '', '{}', 1, 0"
    return f"""
        INSERT INTO pgqueue.job ({columns}, wait)
        SELECT i, 'pending', {values}, 7000, 'w' FROM {ids};
        INSERT INTO pgqueue.history ({columns}, created_at, attempt, crashes, watched, finished_at)
        SELECT -i, 'completed', {values}, i, 0, 1, 0, false, 0 FROM {ids};
        INSERT INTO pgqueue.note (job_id, topic, name, body) SELECT i, 'step', 'w', '1' FROM {ids};
        INSERT INTO pgqueue.message (key, id, payload) SELECT 'key' || i % 2, i, '1' FROM {ids};
        INSERT INTO pgqueue.signal_wait (job_id, key) SELECT i, 'key' || i FROM {ids}
    """


def test_a_durable_function_reads_nothing_of_the_others(misled):
    mux = Mux()
    mux.handler("child")(lambda job: MoveToDlq("no"))

    @mux.handler("order")
    def order(job):
        job.undo("undo", Request("child"))
        job.wait_for(f"paid:{job.id}")
        job.publish("status", job.receive("first", "key1"))
        job.step("send", lambda: job.client.send(f"own:{job.id}", id="a"))
        job.receive("second", f"own:{job.id}")
        job.receive("third", f"cart:{job.id}")
        job.map("ship", [Request("child")], return_errors=True)
        job.wait_for("never", timeout=0.001)

    def work(client):
        id, worker = client.enqueue("order").id, Worker(client, mux, queues=["default"])
        while client.get(id).state != "dead":
            worker.work_one()
            client.signal(f"paid:{id}")
            if (call := client.waiting_for(id)) and call.sort == "message":
                client.send(call.keys[0])
        assert client.why_no_retry(client.ids(parent=id)[-1])
        assert client.cancel_many(state="available", queue="default") == 0
        assert worker.work_one().name == "undo"

    pages = []
    for count in FEW, MANY:
        misled.fill(add_waiting_families(100 * count, count))
        pages.append(misled.buffers_by_table(work))
    for name in "job", "history", "note", "signal_wait", "message":
        assert_level([read[name] for read in pages], f"pages of {name}", within=2)


def test_no_statement_on_the_callers_connection_looks_worth_compiling(site, mux):
    """There pgqueue cannot turn JIT off, and compiling takes up to half a second at each call."""
    site.fill(add_ballast("pgqueue.job", BALLAST["another queue"], 100_000))
    site.fill("ANALYZE pgqueue.job")
    plans = []

    @mux.handler("pay")
    def pay(job):
        job.step("reserve", lambda: 1, conn=conn)
        job.complete_in(conn, "paid")
        conn.commit()

    mux.handler("flaky")(lambda job: Retry())
    with site.client() as client, site.connect() as conn:
        conn.add_notice_handler(lambda notice: plans.append(notice.message_primary))
        conn.execute("LOAD 'auto_explain'; SET auto_explain.log_min_duration = 0")
        conn.execute("SET auto_explain.log_level = notice; SET auto_explain.log_settings = on")
        conn.execute("SET jit = on; SET jit_above_cost = -1")
        conn.execute("SET auto_explain.log_nested_statements = on")  # in functions and triggers
        client.enqueue("note", {}, conn=conn)
        client.start(Batch("both", notes(2)), conn=conn)
        client.send("mailbox", conn=conn)
        conn.execute(f"SELECT {site.schema}.enqueue('note'), {site.schema}.send('mailbox')")
        for _ in range(2):
            paying = client.enqueue("pay", {}, unique=Unique(replace=True), conn=conn)
        client.enqueue("note", {}, after=[paying.id], sequence="one by one", conn=conn)
        flaky = client.enqueue("flaky", {}, conn=conn)
        client.signal("paid", conn=conn)
        conn.commit()
        Worker(client, mux, queues=["default"]).work_inline()
        client.cancel(flaky.id, conn=conn)
        client.retry(flaky.id, conn=conn)
    costs = {plan: float(re.search(r"\(cost=\S+\.\.(\S+)", plan)[1]) for plan in plans}
    assert any("history" in plan for plan in costs) and any("highest_id" in plan for plan in costs)
    costs = {plan: cost for plan, cost in costs.items() if "jit = 'off'" not in plan}
    # A tenth of the default jit_above_cost, so that it holds for ten times as many jobs.
    assert [f"{cost}: {plan[30:150]}" for plan, cost in costs.items() if cost > 10_000] == []
