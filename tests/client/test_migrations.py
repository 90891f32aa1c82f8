"""Migrations."""

import json
import subprocess
import sys

import pytest

from pgqueue import InvalidInput, Mux, Request, SchemaError, Worker

MIGRATE = """
import sys, pgqueue
client = pgqueue.Client(sys.argv[1], schema=sys.argv[2])
print(flush=True)
sys.stdin.read()
print(client.migrate())
client.enqueue("job")
"""


def test_many_processes_migrate_at_once(database):
    command = [sys.executable, "-c", MIGRATE, database.url, database.schema]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen(command, **pipes) for _ in range(4)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    versions = []
    for process in processes:
        with process:
            versions += json.loads(process.stdout.read())
    client = database.client()
    assert versions == list(range(1, client.schema_status().latest + 1))
    assert client.count() == 4


def test_down_and_up_again(client):
    client.enqueue("job")
    assert client.migrate() == []
    assert client.migrate(target=0)[-1] == 1
    with pytest.raises(SchemaError, match="pgqueue migrate"):
        client.check_schema()
    client.migrate()
    assert client.count() == 0
    with pytest.raises(InvalidInput, match="newer pgqueue"):
        client.migrate(target=999)


def test_the_script_does_what_migrate_does(database):
    client, conn = database.client(), database.connect()
    for statement in client.migration_sql():
        conn.execute(statement)
    conn.commit()
    assert client.migrate() == []
    assert client.get(client.enqueue("job").id).state == "available"
    for statement in client.migration_sql(current=client.schema_status().latest, target=0):
        conn.execute(statement)
    conn.commit()
    assert client.schema_status().current == 0


def test_a_migration_joins_the_callers_transaction(database):
    client, conn = database.client(), database.connect()
    assert client.migrate(conn=conn)
    client.check_schema(conn=conn)
    conn.rollback()
    assert client.schema_status().current == 0


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_an_unfinished_function_is_dropped_on_the_way_to_version_0(client):
    mux = Mux()
    mux.handler("order")(lambda job: job.wait_for("paid"))
    client.enqueue("order")
    Worker(client, mux).drain()
    assert client.migrate(target=0)[-1] == 1


def test_no_message_is_lost_on_the_way_to_version_2(client):
    mux = Mux()
    mux.handler("chat")(lambda job: job.receive("first", "chat"))
    id = client.enqueue("chat").id
    Worker(client, mux).drain()
    with pytest.raises(SchemaError, match=f"cannot hold job {id}"):
        client.migrate(target=2)
    client.send("chat")
    with pytest.raises(SchemaError, match="cannot hold the messages to 'chat'"):
        client.migrate(target=2)
    Worker(client, mux).drain()
    assert client.migrate(target=2) == [3]


def test_no_unfinished_function_is_left_to_version_1(client):
    mux = Mux()

    @mux.handler("order")
    def order(job):
        job.undo("refund", Request("refund"))
        job.wait_for("paid")

    id = client.enqueue("order").id
    Worker(client, mux).drain()
    with pytest.raises(SchemaError, match=f"cannot hold job {id}"):
        client.migrate(target=1)
    client.signal("paid")
    Worker(client, mux).drain()
    assert client.migrate(target=1)[-1] == 2


@pytest.mark.parametrize("options", [{}, {"delay": 1}], ids=["plain", "delayed"])
def test_an_enqueue_on_outdated_tables_says_to_migrate(database, options):
    client = database.client()
    client.migrate(target=1)
    with pytest.raises(SchemaError, match="pgqueue migrate"):
        client.enqueue("job", **options)
