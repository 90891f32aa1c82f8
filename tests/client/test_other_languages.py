"""Enqueueing with nothing but SQL."""

import sqlite3

import psycopg
import pytest

from pgqueue import Worker, events
from tests.support.waiting import eventually

on_postgres = pytest.mark.parametrize("database", ["postgres"], indirect=True)
on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@on_postgres
def test_the_function_takes_the_options(client, database):
    conn = database.connect(autocommit=True)
    [(id,)] = conn.execute(f"""
        SELECT {database.schema}.enqueue(
            'job', '{{"z": 1,\n "a": 2}}', queue => 'q', priority => 3, max_attempts => 4,
            run_at => '2100-01-01 00:00+02', tags => '{{é,b}}', meta => '{{"m": 1}}', "group" => 'g'
        )""")
    [job] = client.jobs(tags="é", queue="q", group="g", state="scheduled")
    assert (job.id, list(job.args), job.priority, job.max_attempts) == (id, ["z", "a"], 3, 4)
    assert (job.meta, job.run_at.isoformat()) == ({"m": 1}, "2099-12-31T22:00:00+00:00")
    for bad in [
        "''",
        "NULL",
        "'job', NULL",
        "'job', queue => ' q'",
        "'job', tags => '{a,NULL}'",
        "'job', meta => '[]'",
        "'job', max_attempts => 0",
        "'job', run_at => 'infinity'",
        "'job', expires_at => 'infinity'",
        "'job', expires => '-1 s'",
        "'job', expires => '1 s', expires_at => now()",
    ]:
        with pytest.raises(psycopg.errors.RaiseException):
            conn.execute(f"SELECT {database.schema}.enqueue({bad})")


@on_postgres
def test_the_function_takes_an_expiry(client, database, work):
    conn = database.connect(autocommit=True)
    for options in [
        "run_at => now() - interval '2 hours', expires => '1 hour'",
        "run_at => now() - interval '2 hours', expires => '3 hours'",
        "expires_at => now() - interval '1 s'",
        "expires_at => now() + interval '1 hour'",
    ]:
        conn.execute(f"SELECT {database.schema}.enqueue('job', {options})")
    work()
    assert [job.state for job in client.jobs()] == ["completed", "cancelled"] * 2


def check_wakes_a_worker(client, mux, insert):
    worker, idle = Worker(client, mux, poll=600), []
    worker.subscribe(idle.append, events.QueueEmpty)
    client.enqueue("other")
    with worker:
        eventually(lambda: idle)
        insert()
        [job] = eventually(lambda: client.jobs(kind="job", state="completed"))
    assert job.output == {"id": 7}


@on_postgres
def test_a_trigger_wakes_a_worker(client, database, mux):
    conn, schema = database.connect(autocommit=True), database.schema
    conn.execute(f"""
        CREATE TABLE {schema}.users (id integer);
        CREATE FUNCTION {schema}.welcome() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM {schema}.enqueue('job', json_build_object('id', NEW.id));
            RETURN NULL;
        END $$;
        CREATE TRIGGER welcome AFTER INSERT ON {schema}.users
        FOR EACH ROW EXECUTE FUNCTION {schema}.welcome()""")
    check_wakes_a_worker(
        client, mux, lambda: conn.execute(f"INSERT INTO {schema}.users VALUES (7)")
    )


@on_sqlite
def test_a_plain_insert_wakes_a_worker(client, database, mux):
    conn = database.connect(isolation_level=None)
    insert = "INSERT INTO pgqueue_job (kind, args) VALUES ('job', json_object('id', 7))"
    check_wakes_a_worker(client, mux, lambda: conn.execute(insert))
    with pytest.raises(sqlite3.IntegrityError, match="run_at"):
        conn.execute("INSERT INTO pgqueue_job (kind, run_at) VALUES ('job', datetime('now'))")


@on_sqlite
def test_args_that_are_not_json_hold_back_only_their_own_job(client, database, work):
    conn = database.connect(isolation_level=None)
    conn.execute("INSERT INTO pgqueue_job (kind, args, max_attempts) VALUES ('job', '{oops', 1)")
    client.enqueue("job")
    work()
    assert [(job.state, job.args) for job in client.jobs()] == [
        ("completed", {}),
        ("scheduled", "{oops"),
    ]
