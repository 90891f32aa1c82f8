"""SQLite has one writer at a time, and a wait for it is never the end of a worker."""

import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import pytest

from pgqueue import (
    Client,
    DatabaseError,
    DatabaseUnavailable,
    MissingKey,
    SchemaError,
    Worker,
    new_key,
)
from pgqueue.drivers.sqlite.file import begin_eagerly
from pgqueue.store import fleet
from tests.field.tools import commit, errors_of, notes, script
from tests.support.waiting import eventually


@pytest.fixture
def database(sqlite):
    return sqlite


def test_four_processes_and_an_outside_writer_run_each_job_once(sqlite, client):
    work = """
        import os
        mux = pgqueue.Mux()
        mux.handler("note")(lambda job: os.write(1, b"%d\\n" % job.id) and None)
        with pgqueue.Worker(client, mux, threads=4, lease=20, poll=0.1):
            sys.stdin.read()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    workers = [subprocess.Popen(script(sqlite, work), **pipes) for _ in range(4)]
    try:
        eventually(lambda: len(client.workers()) == 4, timeout=60)
        jobs, outsider = [], sqlite.connect(timeout=60)
        for _ in range(5):
            jobs += client.enqueue_many(notes(400))
            outsider.execute("BEGIN IMMEDIATE")
            with pytest.raises(DatabaseUnavailable, match="locked"):
                sqlite.client(timeout=0.1).enqueue("note", {})
            outsider.commit()
        eventually(lambda: client.count(state="completed") == len(jobs), timeout=60)
    finally:
        printed = b"".join(worker.communicate(timeout=60)[0] for worker in workers)
    assert [worker.returncode for worker in workers] == [0] * 4
    assert sorted(map(int, printed.split())) == [job.id for job in jobs]


def test_a_starved_writer_tries_often_enough_to_find_a_short_gap(sqlite, client, monkeypatch):
    hog, starved, statements = sqlite.connect(), sqlite.client(timeout=0.1), []

    def watch_and_wait_longer(conn, timeout):
        conn.set_trace_callback(statements.append)
        begin_eagerly(conn, 60)

    monkeypatch.setattr("pgqueue.drivers.sqlite.driver.begin_eagerly", watch_and_wait_longer)
    hog.execute("BEGIN IMMEDIATE")
    with pytest.raises(DatabaseUnavailable, match="locked"):
        starved.enqueue("note", {})
    assert not statements

    with ThreadPoolExecutor() as threads:
        enqueuing = threads.submit(starved.enqueue, "note", {})
        try:
            eventually(lambda: statements.count("BEGIN IMMEDIATE") > 50)
        finally:
            hog.commit()
    assert client.ids() == [enqueuing.result().id]
    assert "PRAGMA busy_timeout = 1" in statements  # SQLite's own tries end up 100 ms apart


def test_a_lock_that_outlasts_the_lease_repeats_no_job(sqlite, client, mux, runs):
    outsider = sqlite.connect(timeout=60)

    @mux.handler("locks")
    def locks(job):
        outsider.execute("BEGIN IMMEDIATE")
        runs.append(job.id)

    with Worker(client, mux, lease=2, poll=0.1) as worker:
        job = client.enqueue("locks", {})
        eventually(lambda: runs and "its lease has run out" in worker.health().problems)
        outsider.commit()
        assert client.wait(job.id, timeout=30).state == "completed" and runs == [job.id]
        eventually(worker.health)


def test_forgetting_conn_inside_a_transaction_says_so(sqlite, client):
    sqlite.connect().execute("BEGIN IMMEDIATE")
    with pytest.raises(DatabaseUnavailable, match="conn="):
        sqlite.client(timeout=0.1).enqueue("note", {})
    assert client.count() == 0  # readers do not wait


def test_the_file_is_in_wal_mode_and_its_times_are_integers(sqlite, client):
    client.enqueue("note", {}, delay=0.25)
    conn = sqlite.connect()
    assert conn.execute("PRAGMA journal_mode").fetchall() == [("wal",)]
    types = conn.execute("SELECT typeof(run_at), typeof(created_at) FROM pgqueue_job")
    assert types.fetchall() == [("integer", "integer")]


def test_a_path_that_is_no_database_is_named_and_left_alone(tmp_path):
    letter = tmp_path / "letter.txt"
    letter.write_text("Dear Ada, " * 100)
    for path in letter, tmp_path / "missing/jobs.db", tmp_path:
        with Client(f"sqlite:///{path}") as client, pytest.raises(DatabaseError) as raised:
            client.migrate()
        assert str(path) in str(raised.value)
    assert letter.read_text() == "Dear Ada, " * 100


@pytest.mark.parametrize("journal", ["delete", "truncate"])
def test_the_applications_file_keeps_its_journal_mode(tmp_path, mux, runs, journal):
    path = tmp_path / "app.db"
    with closing(sqlite3.connect(path, timeout=60)) as app, Client(f"sqlite:///{path}") as client:
        app.execute(f"PRAGMA journal_mode = {journal}")
        client.migrate()
        with Worker(client, mux):
            for _ in range(10):
                client.enqueue_many(notes(10), conn=app)
                app.commit()
            eventually(lambda: client.count(state="completed") == 100)
        assert app.execute("PRAGMA journal_mode").fetchall() == [(journal,)]
        assert "journal_mode = WAL" in client.advice()[0].advice
    assert len(runs) == 100


def test_a_uris_options_reach_every_connection(tmp_path):
    path = tmp_path / "a b?.db"
    url = f"sqlite:///{quote(str(path))}"
    with Client(f"{url}?vfs=unix-dotfile") as client:
        client.migrate()
        Path(f"{path}.lock").mkdir()  # that VFS's lock
        with pytest.raises(DatabaseUnavailable, match="locked"):
            fleet.pulse(client.store.separate(0.1))
    with Client(f"{url}?mode=ro") as client, pytest.raises(DatabaseError, match="readonly"):
        client.enqueue("note", {})


def new_file_with_a_job(folder):
    with Client(f"sqlite:///{folder}/new.db") as other:
        other.migrate()
        return folder / "new.db", other.enqueue("note", {}).id


def test_a_worker_moves_on_to_a_file_that_replaces_its_own(sqlite, client, mux, runs, tmp_path):
    new, id = new_file_with_a_job(tmp_path)
    with Worker(client, mux, poll=0.1) as worker:
        errors = errors_of(worker)
        client.wait(client.enqueue_many(notes(3))[-1].id)
        new.replace(sqlite.path)
        with pytest.raises(DatabaseUnavailable, match=r"replaced while in use.*-wal"):
            client.enqueue("note", {})
        eventually(lambda: any("replaced while in use" in str(error) for error in errors))
        for ending in "-shm", "-wal":
            Path(f"{sqlite.path}{ending}").unlink()
        assert client.wait(id, timeout=60).state == "completed"
    assert (client.count(), len(runs)) == (1, 4)


def test_no_job_is_enqueued_into_a_deleted_file(sqlite, client):
    client.enqueue("note", {})
    sqlite.path.unlink()
    for _ in range(2):
        with pytest.raises(DatabaseUnavailable, match="deleted or moved"):
            client.enqueue("note", {})
    assert not sqlite.path.exists()


def test_an_application_that_distrusts_the_schema_reads_and_enqueues(sqlite, client, mux):
    commit(sqlite, "CREATE TABLE orders (id)")
    conn = sqlite.connect()
    conn.execute("PRAGMA trusted_schema = OFF")
    assert conn.execute("SELECT * FROM orders").fetchall() == []
    client.enqueue("note", {}, tags=["a"], meta={"b": 1}, unique=True, conn=conn)
    client.signal("paid", conn=conn)
    insert = "INSERT INTO pgqueue_job (kind, tags, meta) VALUES ('note', ?, ?)"
    conn.execute(insert, ['["a"]', '{"b": [1]}'])
    for bad, message in (
        (['{"a": []}', None], "tags is a JSON array"),
        ([None, "[{}]"], "meta is a JSON object"),
        (["[a]", None], "malformed JSON"),
    ):
        with pytest.raises(sqlite3.Error, match=message):
            conn.execute(insert, bad)
    assert Worker(client, mux).work_inline(conn=conn).completed == 2


@pytest.mark.parametrize("start", [0, 2])
def test_a_connection_that_distrusts_the_schema_is_told_how_to_migrate(sqlite, start):
    client, conn = sqlite.client(), sqlite.connect()
    client.migrate(target=start)
    conn.execute("PRAGMA trusted_schema = OFF")
    try:
        client.migrate(conn=conn)  # later releases of SQLite allow it
    except SchemaError as error:
        assert "trusted_schema off" in str(error)
        conn.rollback()
        client.migrate()
    assert client.enqueue("note", {}, conn=conn).id == 1


def test_the_new_job_table_keeps_the_jobs_their_ids_and_required_encryption(sqlite):
    client, conn = sqlite.client(), sqlite.connect(isolation_level=None)
    client.migrate(target=2)
    conn.executescript("""
        INSERT INTO pgqueue_job (id, kind, tags) VALUES (5, 'note', '["a"]'), (9, 'note', NULL);
        DELETE FROM pgqueue_job WHERE id = 9;
        INSERT INTO pgqueue_encryption (name) VALUES ('required');
        CREATE VIEW backlog AS SELECT id FROM pgqueue_job;
    """)
    client.migrate()
    assert conn.execute("SELECT * FROM backlog").fetchall() == [(5,)]
    assert [job.id for job in client.jobs(tags="a")] == [5]
    with pytest.raises(MissingKey, match="requires encryption"):
        client.enqueue("note", {})
    assert sqlite.client(keys=new_key()).enqueue("note", {}).id == 10
