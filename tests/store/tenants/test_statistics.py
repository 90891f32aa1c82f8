"""PostgreSQL's statistics keep no sample of a job's data."""

import uuid

import pytest
from psycopg.conninfo import make_conninfo

import pgqueue
from pgqueue import Complete, MoveToDlq, Mux, Request, Worker
from pgqueue.store.encryption.columns import COLUMNS
from tests.store.tenants.test_purge import MARKER, TAG, dump


def samples(conn, schema):
    """The columns, of tables and of indexes, whose statistics quote the customer."""
    found = conn.execute(
        "SELECT tablename, attname, pg_stats::text FROM pg_stats WHERE schemaname = %s", [schema]
    )
    return {f"{table}.{name}" for table, name, text in found if MARKER in text or TAG in text}


def analyze(conn, schema):
    tables = conn.execute("SELECT tablename FROM pg_tables WHERE schemaname = %s", [schema])
    conn.execute("ANALYZE " + ", ".join(f"{schema}.{table}" for (table,) in tables.fetchall()))


def test_a_purge_leaves_nothing_in_any_table_or_its_statistics(postgres):
    client, conn, mux = postgres.client(), postgres.connect(autocommit=True), Mux()
    client.migrate()
    mux.handler("die")(lambda job: MoveToDlq(job.step("look up", lambda: MARKER)))

    @mux.handler("send")
    def send(job):
        job.undo("recall", Request("recall", MARKER, tags=TAG))
        return Complete(MARKER)

    for n in range(3):
        jobs = [Request(kind, MARKER) for kind in ("send", "die", "unhandled")]
        client.enqueue_many(jobs, tags=TAG, meta={"to": MARKER})
        client.signal(f"paid:{n}", MARKER, tags=[TAG])
        client.set_schedule(f"digest:{n}", Request("send", MARKER, tags=TAG), cron="@yearly")
        client.record_outcome(client.record_action("retry", f"tags {TAG}"), f"retried {TAG}")
    Worker(client, mux).work_inline()
    analyze(conn, postgres.schema)
    assert client.purge(tags=TAG) == 9
    assert samples(conn, postgres.schema) == set()
    assert MARKER not in (left := dump(postgres)) and TAG not in left

    unsampled = conn.execute(
        "SELECT relname, attname FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid"
        " WHERE relnamespace = %s::regnamespace AND attstattarget = 0",
        [postgres.schema],
    )
    assert set(unsampled) >= {(table, each.name) for each in COLUMNS for table in each.tables}


@pytest.fixture
def schema(postgres):
    """An empty schema, and a role of the same name that owns it and is no superuser."""
    name, admin = f"owner_{uuid.uuid4().hex}", postgres.connect(autocommit=True)
    admin.execute(f"CREATE ROLE {name}; CREATE SCHEMA {name} AUTHORIZATION {name}")
    yield name
    admin.execute(f"DROP OWNED BY {name} CASCADE; DROP ROLE {name}")


@pytest.mark.parametrize(
    ("superuser", "jobs"), [(True, 8_000), (False, 10), (False, 8_000)], ids=str
)
def test_the_migration_clears_old_samples_and_rewrites_no_large_table(
    postgres, schema, superuser, jobs
):
    options = "" if superuser else f"-c role={schema}"
    conn = postgres.connect(autocommit=True, options=options)
    with pgqueue.Client(make_conninfo(postgres.url, options=options), schema=schema) as client:
        client.migrate(target=2)
        conn.execute(
            f"INSERT INTO {schema}.history (id, created_at, run_at, finished_at, priority, attempt,"
            " max_attempts, crashes, watched, state, queue, grp, kind, args, output, error, tags,"
            " meta) SELECT n, 0, 0, 0, 0, 1, 1, 0, false, 'dead', 'default', '', 'send', %(text)s,"
            " %(text)s, %(text)s, %(tags)s, repeat(' ', 1200) || '{}'"
            " FROM generate_series(1, %(jobs)s) AS n",
            {"text": f'"{MARKER}"', "tags": f'["{TAG}"]', "jobs": jobs},
        )
        conn.execute(  # as `keys require` of 0.2.0 does
            f"CREATE TRIGGER encrypted_history BEFORE UPDATE OF args ON {schema}.history"
            " FOR EACH ROW WHEN (substr(NEW.args, 1, 5) <> 'enc1:')"
            f" EXECUTE FUNCTION {schema}.refuse_plain('refused')"
        )
        analyze(conn, schema)
        assert len(samples(conn, schema)) == 6
        facts = (
            "SELECT pg_relation_filenode(%(table)s), pg_relation_filenode(%(table)s || '_pkey'),"
            " (SELECT count(*) FROM pg_trigger WHERE tgrelid = %(table)s::regclass),"
            " (SELECT attcompression FROM pg_attribute"
            "  WHERE attrelid = %(table)s::regclass AND attname = 'output')"
        )
        before = conn.execute(facts, {"table": f"{schema}.history"}).fetchone()
        client.migrate()
        assert conn.execute(facts, {"table": f"{schema}.history"}).fetchone() == before

        remedies = [finding.advice for finding in client.advice() if "samples" in finding.problem]
        assert len(remedies) == (0 if superuser or jobs == 10 else 2)
        for remedy in remedies:
            for statement in remedy.partition(": ")[2].split("; "):
                conn.execute(statement)
        analyze(conn, schema)
        assert samples(conn, schema) == set()
