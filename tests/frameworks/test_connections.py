"""What `conn=` takes: psycopg2's and SQLAlchemy's objects. Django's are tested with Django."""

import asyncio
import contextlib
import subprocess
import sys

import psycopg
import psycopg2
import psycopg2.extras
import pytest
import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

import pgqueue
from pgqueue import Complete, Mux, Request, Unique, Worker
from tests.support.postgres import end_session


def make_engine(database, driver="psycopg", **options):
    return sa.create_engine(database.url.replace("postgresql:", f"postgresql+{driver}:"), **options)


@pytest.fixture(params=["postgres-psycopg", "postgres-psycopg2", "sqlite-"])
def backend(request):
    name, _, driver = request.param.partition("-")
    database = request.getfixturevalue(name)
    client, engine = database.client(), make_engine(database, driver)
    client.migrate()
    yield client, engine
    engine.dispose()


@pytest.fixture(params=["connection", "session", "scoped_session"])
def caller(request, backend):
    client, engine = backend
    make = {
        "connection": engine.connect,
        "session": lambda: orm.Session(engine),
        "scoped_session": lambda: orm.scoped_session(orm.sessionmaker(engine)),
    }
    with contextlib.closing(make[request.param]()) as conn:
        yield client, conn


@pytest.fixture
def old_driver(postgres):
    client = postgres.client()
    client.migrate()
    conn = psycopg2.connect(postgres.url, cursor_factory=psycopg2.extras.RealDictCursor)
    with contextlib.closing(conn):
        yield client, conn


def kinds(client):
    return sorted(job.kind for job in client.jobs())


def test_a_job_that_is_the_first_statement_follows_the_transaction(caller):
    client, conn = caller
    client.enqueue("undone", conn=conn)
    client.enqueue_many([Request("undone", unique=True)], conn=conn)
    conn.rollback()
    client.enqueue("kept", conn=conn)
    assert (client.count(conn=conn), client.count()) == (1, 0)
    conn.commit()
    assert kinds(client) == ["kept"]


def test_jobs_follow_savepoints(caller):
    client, conn = caller
    client.enqueue("outer", conn=conn)
    with pytest.raises(ZeroDivisionError), conn.begin_nested():
        client.enqueue("undone", conn=conn)
        raise ZeroDivisionError
    with conn.begin_nested():
        client.enqueue("released", conn=conn)
    assert kinds(client) == []
    conn.commit()
    assert kinds(client) == ["outer", "released"]


@pytest.mark.parametrize("first", ["SELECT 1", "UPDATE item SET n = n"], ids=["read", "write"])
def test_a_savepoint_that_opens_a_transaction_does_not_commit_its_job(caller, first):
    client, conn = caller
    conn.execute(sa.text("CREATE TEMPORARY TABLE item (n integer)"))
    conn.commit()
    for end, expected in [(conn.rollback, []), (conn.commit, ["job"]), (conn.rollback, ["job"])]:
        before = kinds(client)
        with conn.begin_nested():
            conn.execute(sa.text(first))
            with conn.begin_nested():
                client.enqueue("job", conn=conn)
        with pytest.raises(ZeroDivisionError), conn.begin_nested():
            client.enqueue("undone", conn=conn)
            raise ZeroDivisionError
        assert kinds(client) == before
        end()
        assert kinds(client) == expected


def test_a_savepoint_that_opens_a_transaction_still_undoes_all_its_writes(caller):
    client, conn = caller
    conn.execute(sa.text("CREATE TEMPORARY TABLE item (n integer)"))
    conn.commit()
    with pytest.raises(ZeroDivisionError), conn.begin_nested():
        conn.execute(sa.text("INSERT INTO item VALUES (1)"))
        client.enqueue("undone", conn=conn)
        raise ZeroDivisionError
    conn.commit()
    assert (kinds(client), conn.scalar(sa.text("SELECT count(*) FROM item"))) == ([], 0)


def test_a_duplicate_or_a_bad_argument_leaves_the_transaction_usable(caller):
    client, conn = caller
    first = client.enqueue("once", unique=True, conn=conn)
    assert client.enqueue("once", unique=True, conn=conn) == (first.id, True)
    with pytest.raises(pgqueue.EncodeError):
        client.enqueue("bad", {"value": object()}, conn=conn)
    conn.commit()
    assert kinds(client) == ["once"]


def test_an_autocommit_connection_commits_at_once(backend):
    client, engine = backend
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as conn:
        client.enqueue_many([Request("a", unique=True), Request("b")], conn=conn)
        assert kinds(client) == ["a", "b"]


def test_every_kind_of_call_works_inside_the_transaction(backend):
    client, engine = backend
    mux, text = Mux(), "100% 'quoted' \\ é :name %(x)s"

    @mux.handler("echo")
    def echo(job):
        job.progress(1, 2, text)
        return Complete(job.step("step", lambda: job.args))

    with orm.Session(engine) as session:
        joined = client.joining(lambda: session)
        first = joined.enqueue("echo", {"text": text}, tags=[text], priority=-5, group=text)
        later = joined.enqueue("echo", delay=600, unique=Unique(key=text, replace=True))
        child = joined.enqueue("echo", after=[first.id], sequence="s")
        assert Worker(client, mux).work_inline(conn=session, raise_errors=True).completed == 2
        assert joined.get(first.id).output == {"text": text}
        assert joined.get(child.id).state == "completed"
        assert [job.id for job in joined.jobs(tags=[text])] == [first.id]
        joined.cancel(later.id)
        assert joined.retry_many(state="cancelled") == 1
        joined.pause("default")
        assert joined.stats().queues["default"].paused
    assert kinds(client) == []


@pytest.mark.parametrize("commit", [True, False])
def test_complete_in_follows_a_session(backend, commit):
    client, engine = backend
    mux = Mux()

    @mux.handler("pay")
    def pay(job):
        with orm.Session(engine) as session:
            job.complete_in(session, "paid")
            if commit:
                session.commit()

    client.enqueue("pay")
    assert Worker(client, mux).work_one().state == ("completed" if commit else "retryable")


def test_a_database_error_is_sqlalchemys_own(postgres):
    client, engine = postgres.client(), make_engine(postgres, poolclass=sa.NullPool)
    client.migrate()
    with engine.connect() as conn:
        pid = conn.scalar(sa.text("SELECT pg_backend_pid()"))
        end_session(postgres.connect(autocommit=True).cursor(), pid)
        with pytest.raises(sa.exc.OperationalError):
            client.enqueue("lost", conn=conn)
        conn.rollback()
        client.enqueue("kept", conn=conn)
        conn.commit()
    assert kinds(client) == ["kept"]


def test_psycopg2_follows_its_transaction_and_savepoints(old_driver):
    client, conn = old_driver
    client.enqueue("undone", conn=conn)
    conn.rollback()
    client.enqueue("kept", conn=conn)
    conn.cursor().execute("SAVEPOINT inner_part")
    client.enqueue("undone", unique=True, conn=conn)
    conn.cursor().execute("ROLLBACK TO inner_part")
    assert kinds(client) == []
    conn.commit()
    assert kinds(client) == ["kept"]


def test_psycopg2s_with_block_overrides_autocommit(old_driver):
    client, conn = old_driver
    conn.autocommit = True
    with pytest.raises(ZeroDivisionError), conn:
        client.enqueue("undone", unique=True, conn=conn)
        raise ZeroDivisionError
    client.enqueue("kept", unique=True, conn=conn)
    assert kinds(client) == ["kept"]


def test_async_connections_are_refused(client, postgres_url):
    async def attempt():
        async with await psycopg.AsyncConnection.connect(postgres_url) as conn:
            client.enqueue("job", conn=conn)

    with pytest.raises(pgqueue.InvalidInput, match="async connection"):
        asyncio.run(attempt())
    with pytest.raises(pgqueue.InvalidInput, match=r"async connection.*run_sync"):
        client.enqueue("job", conn=AsyncSession())


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "AUTOCOMMIT"])
def test_an_async_session_is_joined_inside_run_sync(postgres, isolation):
    client = postgres.client()
    client.migrate()
    url = postgres.url.replace("postgresql:", "postgresql+psycopg:")
    engine = create_async_engine(url, isolation_level=isolation, poolclass=sa.NullPool)

    def enqueue(session, kind):
        client.enqueue(kind, conn=session)
        client.enqueue_many([Request(kind, {"n": n}) for n in (1, 2, 2)], unique=True, conn=session)
        return client.count(kind=kind, conn=session)

    async def request(kind, end):
        async with AsyncSession(engine) as session:
            assert await session.run_sync(enqueue, kind) == 3
            await end(session)

    async def both():
        await asyncio.gather(
            request("kept", AsyncSession.commit), request("undone", AsyncSession.rollback)
        )

    asyncio.run(both())
    assert kinds(client) == ["kept"] * 3 + ["undone"] * 3 * (isolation == "AUTOCOMMIT")


def test_another_kind_of_database_is_refused(postgres, sqlite):
    for ours, other, name in [(postgres, sqlite, "PostgreSQL"), (sqlite, postgres, "SQLite")]:
        engine = make_engine(other, poolclass=sa.NullPool)
        with orm.Session(engine) as session:
            for conn in (session, other.connect(), engine):
                with pytest.raises(pgqueue.InvalidInput, match=f"this queue is in {name}"):
                    ours.client().enqueue("job", conn=conn)


def test_on_sqlite_the_callers_own_write_points_to_conn(sqlite):
    client = sqlite.client(timeout=0.1)
    client.migrate()
    with orm.Session(make_engine(sqlite, poolclass=sa.NullPool)) as session:
        client.enqueue("first", conn=session)
        with pytest.raises(pgqueue.Error, match="conn="):
            client.enqueue("second")


def test_on_sqlite_a_half_read_write_is_named(sqlite):
    client, conn = sqlite.client(), sqlite.connect()
    client.migrate()
    conn.execute("CREATE TABLE item (n integer)")
    rows = conn.execute("INSERT INTO item VALUES (1), (2), (3) RETURNING n")
    with pytest.raises(pgqueue.InvalidInput, match="fetchall"):
        client.enqueue("early", conn=conn)
    rows.fetchall()
    client.enqueue("kept", conn=conn)
    conn.commit()
    assert kinds(client) == ["kept"]


def test_no_framework_is_imported_for_a_plain_connection(postgres):
    script = """
import sys, psycopg, pgqueue
with psycopg.connect(sys.argv[1]) as conn:
    pgqueue.Client(sys.argv[1], schema=sys.argv[2]).migrate(conn=conn)
assert not {"django", "flask", "sqlalchemy", "psycopg2"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script, postgres.url, postgres.schema], check=True)
