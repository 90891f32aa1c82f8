"""No id is given out twice, whatever is done to the sequences, and a copied store works."""

import subprocess

import pytest

from pgqueue import Batch, Client, Complete, DatabaseError, Mux, Request, SchemaError, Worker
from pgqueue.drivers.session import Mode
from tests.support.waiting import eventually

SEQUENCES = """
SELECT sequence.oid::regclass::text, refobjid::regclass::text, attname FROM pg_class AS sequence
LEFT JOIN pg_depend ON objid = sequence.oid AND deptype IN ('a', 'i')
LEFT JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
WHERE relkind = 'S' AND relnamespace = %s::regnamespace
"""


@pytest.fixture
def mux():
    mux = Mux()
    mux.handler("order")(lambda job: Complete(job.step("charge", lambda: job.args)))
    return mux


def sql(client, statement, **params):
    with client.store.session(Mode.ATOMIC) as session:
        return session.execute(session.statements.place(statement), params or None)


def tables(client):
    if client.store.dialect.name == "sqlite":
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'pgqueue%'"
    else:
        schema = client.driver.statements.schema
        query = f"SELECT '{schema}.' || tablename FROM pg_tables WHERE schemaname = '{schema}'"
    return [name for (name,) in sql(client, query) if not name.endswith("migration")]


def restart_all(database, client):
    """As a logical copy leaves them."""
    if database.kind == "sqlite":
        sql(client, "DELETE FROM sqlite_sequence")
        return
    conn = database.connect(autocommit=True)
    for sequence, _, _ in conn.execute(SEQUENCES, [database.schema]).fetchall():
        conn.execute(f"SELECT setval('{sequence}', 1, false)")


def set_to_highest_rows(database, client):
    """The usual recipe after a move, here even for the sequences that no column owns."""
    for table in "job", "worker", "workflow":
        highest = f"(SELECT coalesce(max(id), 1) FROM pgqueue.{table})"
        if database.kind == "sqlite":
            sql(
                client, f"UPDATE sqlite_sequence SET seq = {highest} WHERE name = 'pgqueue.{table}'"
            )
        else:
            sql(client, f"SELECT setval('pgqueue.{table}_id', {highest})")


def use_ids(client, mux):
    """Run some jobs, and return the highest id of a job, a workflow and a worker."""
    client.start(Batch("first", [Request("order", "old")]))
    flow = client.start(Batch("second", [Request("order", "old")]))
    job = client.enqueue("order", "old")
    for _ in range(2):
        Worker(client, mux).drain()
    return job.id, flow.id, max(worker.id for worker in client.ended_workers())


@pytest.mark.parametrize("options", [{}, {"unique": True}, {"sequence": "s"}], ids=str)
@pytest.mark.parametrize("reset", [restart_all, set_to_highest_rows])
def test_a_new_job_never_gets_a_finished_ones_id(database, client, mux, reset, options):
    old = [client.enqueue("order", "old").id for _ in range(3)]
    while Worker(client, mux).work_one():  # so that nothing but the history tells of their ids
        pass
    reset(database, client)
    new = client.enqueue("order", "new", **options).id
    assert new > max(old)
    Worker(client, mux).drain()
    assert [client.get(id).output for id in (*old, new)] == ["old", "old", "old", "new"]


@pytest.mark.parametrize("reset", [restart_all, set_to_highest_rows])
def test_no_id_is_reused_even_once_its_rows_have_gone(database, client, mux, reset):
    before = use_ids(client, mux)
    for table in "history", "note", "workflow", "ended_worker":
        sql(client, f"DELETE FROM pgqueue.{table}")
    reset(database, client)
    with Worker(client, mux):
        worker = client.workers()[0].id
    flow = client.start(Batch("new", [Request("order")]))
    after = client.ids()[0], flow.id, worker
    assert [new > old for new, old in zip(after, before, strict=True)] == [True] * 3


def test_no_id_is_reused_in_the_second_of_an_enqueue(postgres):
    """All in one statement, for which the clock stands still."""
    client = postgres.migrated_client()
    script = """
        DO $$
        DECLARE
            highest bigint;
        BEGIN
            FOR size IN 1..3 LOOP FOR back IN 1..4 LOOP
                PERFORM pgqueue.enqueue('order') FROM generate_series(1, 4);
                INSERT INTO pgqueue.job
                    (state, kind, queue, grp, priority, args, run_at, max_attempts)
                SELECT 'available', 'order', 'q', '', 0, '{}', 0, 1 FROM generate_series(1, size);
                highest := currval('pgqueue.job_id');
                DELETE FROM pgqueue.job;
                DELETE FROM pgqueue.highest_id;
                INSERT INTO pgqueue.highest_id VALUES ('job', highest);
                PERFORM setval('pgqueue.job_id', highest - back);
                ASSERT pgqueue.enqueue('order') > highest;
            END LOOP; END LOOP;
        END $$
    """
    sql(client, script)
    assert client.count() == 1


def test_rows_that_are_copied_in_beside_a_used_sequence_keep_their_ids(postgres):
    client = postgres.migrated_client()
    for _ in range(3):
        client.enqueue("order")
    [(second,)] = sql(client, "SELECT pgqueue.now() / 1000000")
    sql(client, "INSERT INTO pgqueue.highest_id VALUES ('job', 1000)")
    eventually(lambda: sql(client, "SELECT pgqueue.now() / 1000000") != [(second,)])
    assert client.enqueue("order").id > 1000


def test_most_enqueues_read_no_table(postgres):
    conn, schema = postgres.connect(), postgres.migrated_client().driver.statements.schema
    conn.execute(f"SELECT {schema}.enqueue('order') FROM generate_series(1, 100)")
    scans = "SELECT sum(seq_scan + idx_scan) FROM pg_stat_xact_user_tables WHERE schemaname = %s"
    assert 0 < conn.execute(scans, [schema]).fetchone()[0] < 20


def test_no_trigger_has_a_condition_that_each_insert_must_parse(postgres):
    """PostgreSQL inlines a function that is written in SQL, and keeps no plan of a condition."""
    postgres.migrated_client()
    languages = """
        SELECT DISTINCT lanname FROM pg_trigger
        JOIN pg_depend ON (classid, objid) = ('pg_trigger'::regclass, pg_trigger.oid)
        JOIN pg_proc ON (refclassid, refobjid) = ('pg_proc'::regclass, pg_proc.oid)
        JOIN pg_language ON pg_language.oid = prolang
        WHERE tgrelid = %s::regclass
    """
    found = postgres.connect().execute(languages, [f"{postgres.schema}.job"])
    assert found.fetchall() == [("plpgsql",)]


def test_another_language_reuses_no_id(database, client, mux):
    job, _, _ = use_ids(client, mux)
    restart_all(database, client)
    if database.kind == "postgres":
        assert sql(client, "SELECT pgqueue.enqueue('order')")[0][0] > job
        return
    insert = "INSERT INTO pgqueue.job (kind) VALUES ('order') RETURNING id"
    with pytest.raises(Exception, match="counter of job ids has been reset"):
        sql(client, insert)
    client.enqueue("order")
    assert sql(client, insert)[0][0] > job


def test_truncating_every_table_restarts_no_id_that_may_be_remembered(postgres, mux):
    client = postgres.migrated_client()
    job, flow, worker = use_ids(client, mux)
    sql(client, f"TRUNCATE {', '.join(tables(client))} RESTART IDENTITY")
    assert use_ids(client, mux) == (2 * job, 2 * flow, 2 * worker)


def test_every_sequence_is_repaired(postgres):
    client, conn = postgres.migrated_client(), postgres.connect(autocommit=True)
    guarded = "SELECT FROM pg_trigger WHERE tgname = 'guard_ids' AND tgrelid = %s::regclass"
    for sequence, table, _ in conn.execute(SEQUENCES, [postgres.schema]).fetchall():
        table = table or sequence.removesuffix("_check").removesuffix("_id")
        assert conn.execute(guarded, [table]).fetchall(), sequence

    def fill(key):
        client.signal(key)
        sql(client, "INSERT INTO pgqueue.timing (at, body) VALUES (0, '{}')")
        sql(client, "INSERT INTO pgqueue.action_log (at, action, target) VALUES (0, '', '')")

    fill("first")
    restart_all(postgres, client)
    fill("second")
    assert sql(client, "SELECT key FROM pgqueue.signal ORDER BY id DESC") == [
        ("second",),
        ("first",),
    ]


def test_it_works_after_every_table_is_emptied(client, mux):
    for table in tables(client):
        sql(client, f"DELETE FROM {table}")
    client.enqueue("order", unique=True)
    assert Worker(client, mux).drain().completed == 1

    with Worker(client, mux):
        for table in tables(client):
            sql(client, f"DELETE FROM {table}")
        client.pause("paused")
        held, free = client.enqueue("order", queue="paused"), client.enqueue("order")
        eventually(lambda: any(worker.leader for worker in client.workers()))
        assert client.wait(free.id, timeout=30).state == "completed"
    assert client.get(held.id).state == "available"


def test_tables_that_do_not_say_their_version_name_the_cause_and_the_fix(client, mux):
    sql(client, "DELETE FROM pgqueue.migration")
    for call in client.migrate, Worker(client, mux).drain:
        with pytest.raises(SchemaError, match=r"migration.*is empty.*copy that table's rows"):
            call()


def test_a_staging_copy_and_a_restore_of_the_data_alone(own_postgres, mux):
    def copy(url, *options):
        dump = subprocess.check_output([own_postgres.bin / "pg_dump", *options, own_postgres.url])
        psql = [own_postgres.bin / "psql", "--no-psqlrc", url]
        subprocess.run(psql, input=dump, capture_output=True, check=True)

    staging, restored = map(own_postgres.create_database, ("staging", "restored"))
    with Client(own_postgres.url) as client:
        client.migrate()
        client.pause("first")
        client.pause("default")
        job, _, _ = use_ids(client, mux)

    copy(staging, "--exclude-table-data=pgqueue.*")
    copy(staging, "--data-only", "--table=pgqueue.migration")
    with Client(staging) as client:
        assert client.migrate() == []
        client.enqueue("order")
        assert Worker(client, mux).drain().completed == 1

    with Client(restored) as client:
        client.migrate()
        copy(restored, "--data-only")
        assert Worker(client, mux).drain().completed == 0
        client.resume("default")
        assert client.enqueue("order").id == job + 1
        assert Worker(client, mux).drain().completed == 4


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_an_id_that_was_drawn_before_the_repair_is_refused(database, client, mux):
    def enqueue_as_0_2_0():
        [(id,)] = sql(client, "SELECT nextval('pgqueue.job_id')")
        sql(
            client,
            "INSERT INTO pgqueue.job (id, state, kind, queue, grp, priority, args, run_at,"
            f" max_attempts) VALUES ({id}, 'available', 'order', 'default', '', 0, '1', 0, 25)",
        )
        return id

    old, *_ = use_ids(client, mux)
    restart_all(database, client)
    with pytest.raises(DatabaseError, match="enqueue the job again"):
        enqueue_as_0_2_0()
    assert enqueue_as_0_2_0() > old


def test_a_retry_can_be_the_first_write_after_a_reset(database, client, mux):
    client.cancel(id := client.enqueue("order", "first").id)
    client.cancel(last := client.enqueue("order", "last").id)
    restart_all(database, client)
    assert client.retry(id).state == "available"
    assert client.enqueue("order", "new").id > last
