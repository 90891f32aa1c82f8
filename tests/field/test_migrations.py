"""Migrating is explicit and safe to race, and a worker needs no right to do it."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pgqueue import Client, DatabaseUnavailable, SchemaError, Worker
from tests.field.tools import notes
from tests.support.waiting import eventually


def test_ten_at_once_apply_each_version_once(database):
    clients, together = [database.client() for _ in range(10)], threading.Barrier(10)

    def migrate(client):
        together.wait()
        return client.migrate()

    with ThreadPoolExecutor(10) as pool:
        applied = [version for versions in pool.map(migrate, clients) for version in versions]
    assert applied == list(range(1, clients[0].schema_status().latest + 1))


def test_a_migration_that_dies_before_its_commit_leaves_the_next_a_clean_start(database):
    client, conn = database.client(), database.connect()
    versions = client.migrate(conn=conn)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(client.migrate)
        conn.close()
        assert waiting.result() == versions


def test_without_tables_each_call_says_what_to_run(database, mux):
    client = database.client()
    for call in client.stats, lambda: client.enqueue("note", {}), Worker(client, mux).start:
        with pytest.raises(SchemaError, match="pgqueue migrate"):
            call()
    assert client.schema_status().current == 0


def test_a_worker_without_ddl_rights_starts_during_a_backup(own_postgres, own_site, mux):
    own_site.sql(f"""
        CREATE ROLE app LOGIN PASSWORD '{own_postgres.password}';
        GRANT USAGE ON SCHEMA pgqueue TO app;
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA pgqueue TO app;
        GRANT USAGE ON ALL SEQUENCES IN SCHEMA pgqueue TO app
    """)
    own_site.connect().execute("LOCK pgqueue.job, pgqueue.history IN ACCESS SHARE MODE")
    with Client(own_postgres.url.replace("postgres:", "app:", 1)) as client:
        assert client.migrate() == []
        client.enqueue_many(notes(10), unique=True)
        assert Worker(client, mux).drain().completed == 10


def test_ddl_that_waits_for_a_backup_does_not_stall_enqueues(site):
    backup = site.connect()
    backup.execute(f"LOCK {site.schema}.job IN ACCESS SHARE MODE")
    with ThreadPoolExecutor(1) as pool:
        migration = pool.submit(site.client().migrate, target=0)
        try:
            eventually(lambda: migration.done() or site.sessions("wait_event_type = 'Lock'"))
            site.client(timeout=15).enqueue("note", {})
        finally:
            backup.rollback()
        with contextlib.suppress(DatabaseUnavailable):  # it may give up, or try again
            migration.result()


def test_prepared_statements_survive_a_migration_on_their_connection(client):
    for _ in range(2):
        job = client.enqueue("note", {})
        assert client.get(job.id).state == "available"
        client.migrate(target=0)
        client.migrate()
