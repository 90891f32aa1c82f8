"""The doctor's findings, and the rebuilding of indexes."""

import contextlib
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from pgqueue import Client, Mux, Request, Worker
from pgqueue.store.upkeep import upkeep_of
from tests.support.pgbouncer import PgBouncer
from tests.support.tuning import tuned
from tests.support.waiting import eventually

on_postgres = pytest.mark.parametrize("database", ["postgres"], indirect=True)


def found(client, check, **options):
    return [f for f in client.doctor(**{"listen": False, **options}) if f.check == check]


def test_from_nothing_to_well(cli, database):
    client, mux = database.client(), Mux()
    assert [finding.check for finding in client.doctor()] == ["migration"]
    client.migrate()
    client.enqueue("greet", {})
    assert [finding.check for finding in client.doctor()] == ["leader", "unhandled"]
    result = cli.run("doctor")
    assert result.exit_code == 1
    assert "greet (1)" in result.stdout and "pgqueue work" in result.stdout
    mux.handler("greet")(lambda job: None)
    with Worker(client, mux):
        eventually(lambda: client.doctor() == [])
        assert cli("doctor") == "All is well.\n"
        assert cli.json("doctor") == []


def test_it_reads_inside_a_transaction(client, database):
    conn = database.connect()
    client.enqueue("greet", {}, conn=conn)
    assert found(client, "unhandled", conn=conn) and not found(client, "unhandled")


def test_a_stuck_handler(client):
    mux, release = Mux(), threading.Event()
    mux.handler("hang", timeout=0.01)(lambda job: release.wait(60) and None)
    job = client.enqueue("hang", {})
    with Worker(client, mux, stuck_after=0, name="ada"):
        [finding] = eventually(lambda: found(client, "stuck"))
        release.set()
    assert f"worker ada, job {job.id} " in finding.problem


def test_an_old_snapshot_and_who_holds_it(own_postgres):
    with Client(own_postgres.url) as client:
        client.migrate()
        with psycopg.connect(own_postgres.url, application_name="report") as holder:
            holder.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            holder.execute("SELECT 'hunter2'")
            assert not found(client, "snapshot")
            [finding] = found(client, "snapshot", old_after=0)
            assert "report" in finding.problem and "hunter2" not in finding.problem
            assert f"pg_terminate_backend({holder.info.backend_pid})" in finding.advice
        assert not found(client, "snapshot", old_after=0)


@contextlib.contextmanager
def waiting_behind(url, holder, *statements):
    """Sessions that each begin to wait for a lock, in turn, until the holder's transaction ends."""

    def run(statement):
        with psycopg.connect(url) as conn:
            conn.execute(statement)

    query = "SELECT count(*) FROM pg_locks WHERE waitstart IS NOT NULL"
    with ThreadPoolExecutor() as threads, psycopg.connect(url, autocommit=True) as watcher:
        try:
            for count, statement in enumerate(statements, 1):
                threads.submit(run, statement)
                eventually(lambda count=count: watcher.execute(query).fetchone() == (count,))
            yield
        finally:
            holder.rollback()


def test_the_blocker_is_named_and_not_those_that_wait_for_it(own_postgres):
    own_postgres.execute(
        "CREATE TABLE account AS SELECT 1 AS balance;"
        " CREATE ROLE app LOGIN PASSWORD 'app' IN ROLE pg_read_all_data;"
        " CREATE ROLE analyst LOGIN PASSWORD 'analyst'; GRANT ALL ON account TO app, analyst"
    )
    app, analyst = (make_conninfo(own_postgres.url, user=r, password=r) for r in ("app", "analyst"))
    with Client(own_postgres.url) as owner:
        owner.migrate()
    with Client(app) as client, psycopg.connect(analyst) as holder:
        holder.execute(update := "UPDATE account SET balance = 2")
        # PostgreSQL has the second wait for the first, which is next in line for the row.
        with waiting_behind(app, holder, update, update):
            assert not found(client, "lock")
            [finding] = found(client, "lock", old_after=0)
            assert finding.problem.startswith("2 sessions waited")
            assert f"session {holder.info.backend_pid} (analyst)" in finding.problem
            assert f"pg_terminate_backend({holder.info.backend_pid})" in finding.advice
            assert not found(client, "snapshot", old_after=0)
        assert not found(client, "lock", old_after=0)


def test_a_blocker_is_named_even_if_it_has_locked_the_jobs(own_postgres):
    with Client(own_postgres.url) as owner:
        owner.migrate()
    with Client(own_postgres.url, timeout=1) as client, psycopg.connect(own_postgres.url) as holder:
        holder.execute("LOCK TABLE pgqueue.job")
        with waiting_behind(own_postgres.url, holder, "SELECT FROM pgqueue.job"):
            blocker, rest = client.doctor(old_after=0)
        assert f"session {holder.info.backend_pid} " in blocker.problem
        assert rest.problem.startswith("The other checks could not be made")


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_pinned_log_and_an_emptied_file(client, database):
    reader, writer = database.connect(isolation_level=None), database.connect(isolation_level=None)
    reader.execute("BEGIN")
    reader.execute("SELECT * FROM pgqueue_job").fetchall()
    writer.execute("PRAGMA synchronous = OFF")
    writer.execute("CREATE TABLE large AS SELECT zeroblob(70000000)")
    assert found(client, "snapshot") and not found(client, "bloat")
    reader.execute("COMMIT")
    writer.execute("DROP TABLE large")
    assert "VACUUM" in found(client, "bloat")[0].advice
    assert not found(client, "snapshot")


@on_postgres
def test_listen_behind_a_pooler(client, database):
    with PgBouncer(database.url, prepared_statements=False) as pooler:
        with Client(pooler.url, schema=database.schema) as pooled:
            assert "listen_url" in found(pooled, "listen", listen=True)[0].advice
        with Client(pooler.url, schema=database.schema, listen_url=database.url) as pooled:
            assert not found(pooled, "listen", listen=True)


def test_a_table_that_vacuum_does_not_visit(own_postgres):
    with Client(own_postgres.url) as client:
        client.migrate()
        with psycopg.connect(own_postgres.url) as conn:
            conn.execute("ALTER TABLE pgqueue.settler_inbox SET (autovacuum_enabled = false)")
            conn.execute(
                "INSERT INTO pgqueue.settler_inbox (job_id) SELECT generate_series(0, 100000)"
            )
            conn.execute("DELETE FROM pgqueue.settler_inbox")
        [finding] = eventually(lambda: found(client, "bloat"))
        assert "VACUUM pgqueue.settler_inbox;" in finding.advice


@pytest.fixture
def bloated(own_postgres):
    """A connection to a server whose index job_lane is bloated. No other test holds it back."""
    with (
        Client(own_postgres.url) as client,
        psycopg.connect(own_postgres.url, autocommit=True) as conn,
    ):
        client.migrate()
        wide = {name: secrets.token_hex(125) for name in ("kind", "queue", "grp")}
        conn.execute(
            "INSERT INTO pgqueue.job"
            " (kind, queue, grp, args, state, run_at, priority, max_attempts)"
            " SELECT %(kind)s, %(queue)s, %(grp)s, '{}', 'available', n, 0, 1"
            " FROM generate_series(1, 22000) AS n",
            wide,
        )
        conn.execute("ANALYZE pgqueue.job")
        assert not found(client, "bloat")
        conn.execute("DELETE FROM pgqueue.job")
        eventually(lambda: conn.execute("VACUUM pgqueue.job") and found(client, "bloat"))
        yield conn


def invalid_indexes(conn):
    return conn.execute("SELECT count(*) FROM pg_index WHERE NOT indisvalid").fetchone()[0]


@pytest.mark.parametrize("pooled", [False, True], ids=["direct", "pooled"])
def test_a_rebuild_blocks_nobody_and_its_leftovers_are_dropped(own_postgres, bloated, pooled):
    mux, url = Mux(), own_postgres.url
    mux.handler("greet")(lambda job: None)
    with contextlib.ExitStack() as stack:
        if pooled:
            url = stack.enter_context(PgBouncer(url, prepared_statements=False)).url
        client = stack.enter_context(Client(url))
        client.set_retention(completed=0.1)
        producer = stack.enter_context(psycopg.connect(own_postgres.url))
        client.enqueue("greet", {}, conn=producer)  # the rebuild has to wait for its commit
        with tuned(Worker(client, mux), first_shrink=0, shrink_every=0.1) as worker:
            eventually(lambda: invalid_indexes(bloated))
            client.enqueue_many([Request("greet", {})] * 3)
            eventually(lambda: client.count() == 0)  # run, and then pruned
            assert worker.stop()
        rebuilds = "SELECT FROM pg_stat_progress_create_index"
        eventually(lambda: not bloated.execute(rebuilds).rowcount)
        producer.commit()
        assert invalid_indexes(bloated) and found(client, "bloat")
        with tuned(Worker(client, mux), first_shrink=0, shrink_every=0.1):
            eventually(lambda: not found(client, "bloat") and not invalid_indexes(bloated), 60)


def test_a_reader_on_a_standby_is_spared(own_postgres, bloated):
    standby = own_postgres.standby()
    with Client(own_postgres.url) as client, psycopg.connect(standby.url) as backup:
        backup.execute("SELECT count(*) FROM pgqueue.job")  # locks the table and its indexes
        upkeep = upkeep_of(client.store)
        assert not upkeep.rebuild_index("pgqueue.job_lane", lambda: True)
        upkeep.truncate_tables(lambda: True)
        job = client.enqueue("later")
        eventually(lambda: standby.execute("SELECT 1 FROM pgqueue.job WHERE id = %s", [job.id]))
        advice = [finding.advice for finding in found(client, "bloat")]
        assert all("standby" in each and "leader" not in each for each in advice)
        assert "CONCURRENTLY pgqueue.job_lane;" in advice[0]
        assert "VACUUM (TRUNCATE) pgqueue.job;" in advice[-1]


def test_without_a_standby_a_hollow_table_is_truncated(own_postgres, bloated):
    with Client(own_postgres.url) as client:
        upkeep_of(client.store).truncate_tables(lambda: True)
    assert bloated.execute("SELECT pg_relation_size('pgqueue.job')").fetchone() == (0,)


@on_postgres
def test_autovacuum_truncates_no_table_whose_rows_change(client, database):
    with psycopg.connect(database.url) as conn:
        truncated = conn.execute(
            "SELECT relname FROM pg_class WHERE relnamespace = %s::regnamespace AND relkind = 'r'"
            " AND coalesce(reloptions::text, '') !~ 'vacuum_truncate=(false|off)'",
            [database.schema],
        )
        assert {name for (name,) in truncated} <= {"migration", "encryption", "inbox"}


def test_a_role_that_owns_nothing_only_advises(own_postgres, bloated):
    bloated.execute("CREATE ROLE app LOGIN PASSWORD 'app' IN ROLE pg_read_all_data")
    with Client(make_conninfo(own_postgres.url, user="app", password="app")) as client:
        [finding] = found(client, "bloat")
        assert finding.advice == "As its owner, run REINDEX INDEX CONCURRENTLY pgqueue.job_lane;"
        assert not upkeep_of(client.store).rebuild_index("pgqueue.job_lane", lambda: True)
