"""What the manuals of PostgreSQL and SQLite warn of."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from random import Random

import psycopg
import pytest

from pgqueue import Batch, Client, MoveToDlq, Omitted, Request, Unique, Worker
from pgqueue.drivers.sqlite.file import KEPT_LOG
from pgqueue.store.upkeep import postgres as upkeep
from pgqueue.store.upkeep import upkeep_of
from pgqueue.store.upkeep.tidy import tidy
from tests.field.tools import commit, table
from tests.support.postgres import Postgres
from tests.support.waiting import eventually

on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def commit_during(site, name, produce, action):
    """Commit after any DELETE from the table has taken its snapshot, and before it reads a row."""
    lock, producer = f"pg_advisory_xact_lock({secrets.randbits(60)})", site.connect()
    site.sql(f"""
        CREATE FUNCTION pgqueue.halt() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM {lock}; RETURN NULL; END';
        CREATE TRIGGER halt BEFORE DELETE ON pgqueue.{name} EXECUTE FUNCTION pgqueue.halt()
    """)
    producer.execute(f"SELECT {lock}")
    produce(producer)
    with ThreadPoolExecutor(1) as pool:
        acting = pool.submit(action)
        try:
            eventually(lambda: acting.done() or site.sessions("wait_event = 'advisory'"))
        finally:
            producer.commit()
        acting.result()


def test_a_key_that_was_just_taken_over_does_not_expire(site, mux):
    client, job = site.client(), Request("note", {}, unique=Unique(period=1e-6))
    client.enqueue_many([job])
    Worker(client, mux).work_one()
    commit_during(
        site,
        "unique_key",
        lambda conn: client.enqueue_many([job], conn=conn),
        lambda: tidy(client.store),
    )
    assert client.count(state="available") == 1
    assert client.enqueue_many([job])[0].duplicate


def test_a_workflow_that_was_just_extended_is_not_removed(site):
    client = site.client()
    batch = client.start(Batch("batch", [Request("note", {})]))
    [first] = client.jobs()
    commit_during(
        site,
        "workflow",
        lambda conn: client.extend(batch.id, [Request("note", {})], conn=conn),
        lambda: client.delete(first.id),
    )
    assert client.workflow(batch.id).counts["available"] == 1


def test_two_phase_commit_works_without_notices():
    with Postgres(settings={"max_prepared_transactions": 1}) as server:
        with Client(server.url) as client, closing(psycopg.connect(server.url)) as conn:
            client.migrate()
            conn.tpc_begin("announced")
            client.enqueue("note", {}, conn=conn)
            with pytest.raises(psycopg.NotSupportedError, match="NOTIFY"):
                conn.tpc_prepare()
        with Client(server.url, notify=False) as client, psycopg.connect(server.url) as conn:
            conn.tpc_begin("silent")
            client.enqueue("note", {}, conn=conn)
            conn.tpc_prepare()
            conn.tpc_commit()
            assert client.count() == 1


def test_an_upserted_index_is_rebuilt_only_if_nobody_has_to_wait(site, monkeypatch):
    monkeypatch.setattr(upkeep, "LEAST_BLOAT", 0)
    client, name = site.client(), f"{site.schema}.unique_key_pkey"
    size = f"SELECT pg_relation_size('{name}')"
    with site.connect() as conn:  # rolled back, so that no other snapshot can keep the rows
        client.enqueue_many(
            [Request("note", {"n": n}, unique=True) for n in range(2000)], conn=conn
        )
        conn.rollback()
    [bloat] = [bloat for bloat in upkeep_of(client.store).bloat() if bloat.name == name]
    assert bloat.rebuildable and "CONCURRENTLY" not in bloat.remedy
    producer = site.connect()
    client.enqueue("note", {}, unique=True, conn=producer)
    assert not upkeep_of(client.store).rebuild_index(name, lambda: True)
    producer.commit()
    eventually(lambda: upkeep_of(client.store).rebuild_index(name, lambda: True))
    assert site.sql(size)[0][0] < bloat.size / 4
    assert client.enqueue("note", {}, unique=True).duplicate


def test_the_widest_names_and_error_fit_in_every_index(client, mux):
    random = Random(1)
    kind, queue, error = (
        "".join(chr(random.randrange(0x20000, 0x2A600)) for _ in range(255)) for _ in range(3)
    )
    mux.handler(kind)(lambda job: MoveToDlq(error))
    client.enqueue(kind, {}, queue=queue)
    assert Worker(client, mux).work_one().state == "dead"


def test_the_size_of_another_programs_text_is_in_bytes(client, database):
    id = client.enqueue("note", {}).id
    commit(database, f"""UPDATE {table(database, "job")} SET args = '"{"語" * 100}"' """)
    assert client.get(id, max_bytes=200).args == Omitted(302)


@on_sqlite
def test_the_log_shrinks_after_a_large_transaction(client, database):
    log, writer = Path(f"{database.path}-wal"), database.connect(isolation_level=None)
    client.enqueue("note", {})
    writer.execute("PRAGMA synchronous = OFF")
    writer.execute(f"CREATE TABLE large AS SELECT zeroblob({KEPT_LOG + 2**20})")
    assert log.stat().st_size > KEPT_LOG
    assert upkeep_of(client.store.on(writer)).old_snapshots(0) == []
    writer.execute("BEGIN IMMEDIATE")  # in which no checkpoint can run
    assert upkeep_of(client.store.on(writer)).old_snapshots(0) == []
    writer.execute("ROLLBACK")
    client.enqueue("note", {})
    assert log.stat().st_size <= KEPT_LOG


@on_sqlite
def test_the_doctor_keeps_to_the_callers_connection(client, database):
    client.close()
    conn = database.connect()
    conn.execute("PRAGMA journal_mode = DELETE")
    client.enqueue("note", {}, conn=conn)  # its write lock would keep out a second connection
    assert [finding.check for finding in client.doctor(conn=conn)] == ["leader", "unhandled"]


def test_stats_does_not_read_the_pages_that_vacuum_has_emptied(site):
    site.fill("ALTER TABLE pgqueue.job SET (autovacuum_enabled = off)")  # its reads would count
    client = site.client()
    with site.connect() as conn:
        client.enqueue_many([Request("note", {"text": "x" * 1000})] * 7000, conn=conn)
        conn.rollback()
    client.enqueue("note", {})
    client.close()
    site.fill("VACUUM ANALYZE pgqueue.job")
    [(pages,)] = site.sql("SELECT pg_relation_size('pgqueue.job') / 8192")
    assert site.buffers("job", Client.stats) < pages / 10
