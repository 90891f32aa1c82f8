"""Args are exact or refused, error text is always stored, and one bad row fails no other."""

import contextlib
import logging

import psycopg
import pytest

from pgqueue import Client, Complete, DatabaseError, InvalidInput, MoveToDlq, Request, Worker
from tests.field.tools import commit, errors_of, notes, table
from tests.support.waiting import eventually

AWKWARD = "nul\0 half\ud800 é 😀 \u2028 \\u0000 %s :args '\"\n"


def finish_all(client, mux):
    worker = Worker(client, mux, poll=0.1, capture_logs=True)
    errors = errors_of(worker)
    with worker:
        eventually(lambda: errors or not client.count(state=["available", "running"]))
        worker.stop(0)
    assert errors == []


def test_a_value_comes_back_exactly_or_is_refused(database, client):
    conn, stored = database.connect(), {}
    values = [AWKWARD, "\0", float("nan"), float("inf"), 2**70, 10**5000, 1e22, -0.0, {"\0": 1}]
    for value in values:
        with contextlib.suppress(InvalidInput):
            stored[client.enqueue("note", {"v": value}, meta={"v": value}, conn=conn).id] = value
    conn.commit()
    assert client.count() == len(stored) >= 4
    for id, value in stored.items():
        assert repr(client.get(id).args) == repr(client.get(id).meta) == repr({"v": value})


@pytest.mark.parametrize(
    "name", ["NULL", "{a,b}", 'a"b\\', "%(kind)s :kind ?", "pgqueue.job", "é😀"]
)
def test_a_name_that_looks_like_syntax_stays_a_name(client, mux, name):
    mux.handler(name)(lambda job: Complete([job.kind, job.queue, job.group, *job.tags]))
    options = {"queue": name, "group": name, "tags": [name]}
    client.enqueue(name, {}, **options)
    client.enqueue_many([Request("note", {}), Request(name, {}, sequence=name, **options)])
    assert Worker(client, mux, queues=[name]).drain().completed == 2
    assert [job.output for job in client.jobs(kind=name, **options)] == [[name] * 4] * 2


def add_awkward_jobs(client, mux):
    class Unprintable(Exception):
        def __str__(self):
            raise RuntimeError

    @mux.handler("awkward")
    def awkward(job):
        logging.getLogger("app").warning("%s", AWKWARD)
        job.progress(1, note=AWKWARD)
        if job.args["n"] == 0:
            return MoveToDlq(AWKWARD)
        raise ValueError(AWKWARD * 100_000) if job.args["n"] == 1 else Unprintable()

    client.enqueue_many(notes(3, "awkward") + notes(20), max_attempts=1)


@pytest.fixture
def quiet_logs(monkeypatch):
    """pytest's own report cannot hold half a surrogate pair."""
    for name in "app", "pgqueue":
        monkeypatch.setattr(logging.getLogger(name), "propagate", False)
        monkeypatch.setattr(logging.getLogger(name), "handlers", [logging.NullHandler()])


def test_any_error_text_is_stored(client, mux, quiet_logs):
    add_awkward_jobs(client, mux)
    finish_all(client, mux)
    assert client.count(state="completed") == 20
    dead = client.jobs(state="dead")
    assert len(dead) == 3 and all(job.logs and job.progress for job in dead)
    assert all(len(job.errors[0].message) < 5_000 for job in dead)


def database_in(server, encoding):
    server.execute(f"CREATE DATABASE old ENCODING {encoding} TEMPLATE template0")
    return server.url.removesuffix("postgres") + "old"


def test_a_database_with_a_narrow_encoding_is_refused(own_postgres):
    url = database_in(own_postgres, "LATIN1")
    with Client(url) as client, pytest.raises(DatabaseError, match="UTF8"):
        client.migrate()


def test_a_sql_ascii_database_stores_them_too(own_postgres, mux, quiet_logs):
    url = database_in(own_postgres, "SQL_ASCII")
    with Client(url) as client, psycopg.connect(url) as conn:
        client.migrate()
        add_awkward_jobs(client, mux)
        mux.handler("echo")(lambda job: Complete(job.args))
        client.enqueue("echo", {"v": "é😀"})
        finish_all(client, mux)
        assert client.count(state="dead") == 3
        assert client.jobs(kind="echo")[0].output == {"v": "é😀"}

        job = client.enqueue("é", {"v": "é😀"}, tags=["é"], unique=True, conn=conn)
        assert client.enqueue("é", {"v": "é😀"}, unique=True, conn=conn) == (job.id, True)
        assert client.get(job.id, conn=conn).args == {"v": "é😀"}
        assert client.count(tags=["é"], conn=conn) == 1


@pytest.mark.parametrize("damage", ["attempt = max_attempts", "args = '{'", "args = ''"])
def test_one_damaged_row_holds_up_no_other(database, client, mux, damage):
    first, *_ = client.enqueue_many(notes(10), max_attempts=1)
    commit(database, f"UPDATE {table(database, 'job')} SET {damage} WHERE id = {first.id}")
    unreadable = damage.startswith("args")
    assert Worker(client, mux, threads=1).drain().remaining == unreadable
    assert client.count(state="completed") >= 9
    assert client.get(first.id).state.is_final != unreadable and len(client.jobs()) == 10


@pytest.mark.parametrize("args", ["x'7b7d'", "CAST(x'22e922' AS text)"], ids=["blob", "latin-1"])
def test_bytes_from_another_program_are_refused_or_hold_up_no_other(sqlite, mux, args):
    client, conn = sqlite.client(), sqlite.connect()
    client.migrate()
    with contextlib.suppress(conn.IntegrityError), conn:
        conn.execute(f"INSERT INTO pgqueue_job (kind, args, max_attempts) SELECT 'note', {args}, 1")
    client.enqueue_many(notes(10))
    finish_all(client, mux)
    assert client.count(state="completed") >= 10 and len(client.jobs()) >= 10
