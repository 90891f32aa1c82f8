"""Roles with the least privileges, on a server that grants nothing to PUBLIC."""

import contextlib
import os
import subprocess
import sys

import psycopg
import pytest

from pgqueue import Batch, Client, DatabaseError, Limit, Mux, Request, Unique, Worker, new_key
from pgqueue.store.grants import USES, grants
from tests.support.postgres import Postgres

READS = "stats activity demand jobs workers ended_workers holds kinds dead_letters workflows"
READS += " schedules"
#: What the roles of 0.1.0 and 0.2.0 were given, by hand.
EARLIER_GRANTS = """
GRANT USAGE ON SCHEMA pgqueue TO reader, producer, worker;
GRANT SELECT ON ALL TABLES IN SCHEMA pgqueue TO reader;
GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA pgqueue TO producer, worker;
GRANT USAGE ON ALL SEQUENCES IN SCHEMA pgqueue TO producer, worker;
GRANT EXECUTE ON FUNCTION pgqueue.now TO reader, producer, worker
"""


@pytest.fixture(scope="module")
def server():
    with Postgres() as server:
        for role in USES:
            server.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{server.password}'")
        server.execute("ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC")
        server.execute("REVOKE SELECT ON pg_stat_activity FROM PUBLIC")
        yield server


@pytest.fixture
def clients(server):
    """A client for each role, and for the owner of the tables."""
    key = new_key()
    with contextlib.ExitStack() as stack:
        yield {
            role: stack.enter_context(Client(url_of(server, role), keys=[key]))
            for role in ("postgres", *USES)
        }
    server.execute("DROP SCHEMA pgqueue CASCADE")


@pytest.fixture
def owner(server, clients):
    """It has migrated, and given each role what `pgqueue grants` prints."""
    owner = clients["postgres"]
    owner.migrate()
    for use in USES:
        server.execute(";".join(grants(owner.driver.statements, use, use)))
    return owner


def url_of(server, role):
    return server.url.replace("postgres:", f"{role}:", 1)


def use_each_role(server, clients):
    reader, producer, worker = (clients[use] for use in USES)
    with psycopg.connect(url_of(server, "producer")) as still_open:
        producer.enqueue("job", conn=still_open)  # so the next one must defer its notice
        with psycopg.connect(url_of(server, "producer")) as conn:
            first = producer.enqueue("job", conn=conn).id
            conn.execute("SELECT pgqueue.enqueue('job'), pgqueue.signal('from SQL')")
    producer.enqueue_many([Request("job"), Request("job", after=[first], sequence="s")])
    for n in range(2):
        producer.enqueue("job", n, unique=Unique(key="k", replace=True))
    flow = producer.start(Batch("batch", [Request("job")], on_finish=Request("job")))
    producer.extend(flow.id, [Request("job")])
    producer.signal("go")

    mux = Mux()
    mux.handler("job")(lambda job: job.wait_for("go"))
    worker.set_limit(Limit(concurrency=5, rate=1000), kind="job")
    worker.set_schedule("daily", Request("job"), every=86400)
    worker.cancel(worker.enqueue("job").id)
    Worker(worker, mux).drain()
    assert producer.count(state="completed") == 9

    for read in READS.split():
        getattr(reader, read)()
    assert reader.timeline(first)
    producer.enqueue("waiting", queue="other")
    with psycopg.connect(url_of(server, "reader")) as conn:
        query = "SELECT pgqueue.demand('{other}'), count(*) FROM pgqueue.jobs WHERE queue = 'other'"
        assert conn.execute(query).fetchone() == (1, 1)
    worker.delete_many(state="available", queue="other")
    assert [finding.check for finding in reader.doctor(listen=False)] == ["leader"]
    assert "pg_stat_activity" in reader.advice()[0].advice
    assert [finding.check for finding in reader.doctor()] == ["leader"]
    with pytest.raises(DatabaseError, match="permission denied"):
        reader.enqueue("job")
    return first


def test_each_role_can_do_its_work_and_no_more(server, clients, owner):
    job, producer = use_each_role(server, clients), clients["producer"]
    for refused in lambda: producer.delete(job), lambda: producer.pause("default"):
        with pytest.raises(DatabaseError, match="permission denied"):
            refused()


def test_those_privileges_survive_the_latest_migration(server, clients, owner):
    owner.migrate(target=owner.schema_status().latest - 1)
    owner.migrate()
    use_each_role(server, clients)


@pytest.mark.parametrize("version", [1, 2])
def test_the_roles_of_earlier_releases_keep_working(server, clients, version):
    clients["postgres"].migrate(target=version)
    server.execute(EARLIER_GRANTS)
    clients["postgres"].migrate()
    use_each_role(server, clients)


def test_the_command_quotes_the_role(server):
    def run(url):
        command = [sys.executable, "-m", "pgqueue", "grants", 'pgqueue."a', "--for", "reader"]
        environment = os.environ | {"PGQUEUE_DATABASE_URL": url}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    lines = run(server.url).stdout.splitlines()
    assert lines and all(line.endswith(' TO "pgqueue.""a";') for line in lines)
    assert "SQLite has no roles" in run("sqlite://").stderr
