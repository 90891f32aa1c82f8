"""pgqueue relies on no session state, and leaves none behind."""

import contextlib

import psycopg
import pytest
from psycopg_pool import ConnectionPool

from pgqueue import Client, Limit, Request, Retry, Worker
from pgqueue.drivers import PsycopgDriver
from pgqueue.testing.conformance import DriverConformance
from tests.field.tools import LISTENING, NEVER, errors_of, notes
from tests.support.pgbouncer import PgBouncer
from tests.support.waiting import eventually

SESSION_STATE = """
SELECT name FROM pg_settings
WHERE source = 'session' AND name !~* 'name|encoding|zone|style|conform'
UNION ALL SELECT pg_listening_channels()
UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
"""


@pytest.fixture(params=[False, True], ids=["unprepared", "prepared"])
def pooler(request, site):
    with PgBouncer(site.url, prepared_statements=request.param, pool_size=2) as pooler:
        yield pooler


def work_as_a_busy_fleet(client, mux, runs):
    mux.handler("flaky", backoff=0)(lambda job: Retry() if job.attempt == 1 else None)
    mux.handler("limited", limit=Limit(concurrency=2))(lambda job: job.step("one", lambda: None))
    workers = [Worker(client, mux, threads=4, poll=0.05) for _ in range(3)]
    errors = [errors_of(worker) for worker in workers]
    with contextlib.ExitStack() as fleet:
        for worker in workers:
            fleet.enter_context(worker)
        jobs = client.enqueue_many(notes(440))
        jobs += [client.enqueue("note", {"n": n}, unique=True, tags=["é"]) for n in range(20)]
        jobs += client.enqueue_many(notes(20), sequence="in order")
        jobs += client.enqueue_many(notes(20), after=[jobs[0].id])
        client.enqueue_many(notes(20, "flaky") + notes(20, "limited"))
        client.enqueue_many([Request("flaky", {}, delay=0.1)])
        eventually(lambda: client.count(state="completed") == 541, timeout=60)
        eventually(lambda: sum(worker.health().leader for worker in workers) == 1)
        assert client.stats().workers == 3 and client.count(tags=["é"]) == 20
    assert sorted(runs) == [job.id for job in jobs]
    assert errors == [[], [], []]


def test_a_busy_fleet_shares_two_backends_and_leaves_them_clean(site, pooler, mux, runs):
    work_as_a_busy_fleet(site.client(pooler.url), mux, runs)
    with (
        psycopg.connect(pooler.url, prepare_threshold=None) as one,
        psycopg.connect(pooler.url, prepare_threshold=None) as other,
    ):
        assert one.execute(SESSION_STATE).fetchall() == []
        assert other.execute(SESSION_STATE).fetchall() == []


def test_a_callers_default_connection_can_enqueue_through_a_pooler(site, pooler):
    client = site.client(pooler.url)
    with psycopg.connect(pooler.url) as one, psycopg.connect(pooler.url) as other:
        for conn in [one, other] * 10:
            client.enqueue("note", {}, conn=conn)
            conn.commit()
    assert client.count() == 20


@pytest.mark.parametrize("given", [True, False], ids=["given", "in the environment"])
def test_a_direct_listen_url_brings_wake_ups_back(site, pooler, mux, runs, monkeypatch, given):
    direct = f"{site.url}?application_name={site.schema}"
    monkeypatch.setenv("PGQUEUE_LISTEN_URL", pooler.url if given else direct)
    client = site.client(pooler.url, listen_url=direct if given else None)
    with Worker(client, mux, poll=NEVER):
        eventually(lambda: site.sessions(LISTENING))
        client.enqueue("note", {})
        eventually(lambda: runs)


@pytest.mark.parametrize("pooled", [False, True], ids=["direct", "pooled"])
def test_odd_defaults_of_the_database_change_nothing(own_postgres, pooled, mux, runs):
    url = own_postgres.create_database("odd")
    for setting in [
        "default_transaction_isolation = serializable",
        "search_path = ''",
        "timezone = 'Pacific/Chatham'",
        "datestyle = 'SQL, DMY'",
        "client_encoding = LATIN1",
        "standard_conforming_strings = off",
        "array_nulls = off",
        "extra_float_digits = -10",
    ]:
        own_postgres.execute(f"ALTER DATABASE odd SET {setting}")
    with contextlib.ExitStack() as stack:
        if pooled:
            url = stack.enter_context(PgBouncer(url, prepared_statements=False)).url
        client = stack.enter_context(Client(url))
        client.migrate()
        work_as_a_busy_fleet(client, mux, runs)


def test_a_borrowed_pool_comes_back_as_it_was(site, mux, runs):
    options = {"row_factory": psycopg.rows.dict_row, "cursor_factory": psycopg.ClientCursor}
    with ConnectionPool(site.url, min_size=1, max_size=1, kwargs=options, open=True) as pool:
        with Client(PsycopgDriver(pool, schema=site.schema)) as client:
            work_as_a_busy_fleet(client, mux, runs)
        with pool.connection() as conn:
            assert not conn.autocommit and conn.execute(SESSION_STATE).fetchall() == []


@pytest.fixture(scope="module", params=[False, True], ids=["unprepared", "prepared"])
def shared_pooler(request, postgres_url):
    with PgBouncer(postgres_url, prepared_statements=request.param) as pooler:
        yield pooler


class TestConformanceThroughPgBouncer(DriverConformance):
    @pytest.fixture
    def driver(self, postgres, shared_pooler):
        # Wake-ups need a session of their own. All else goes through the pooler.
        return PsycopgDriver(shared_pooler.url, schema=postgres.schema, listen_url=postgres.url)

    @pytest.fixture
    def conn(self, postgres, shared_pooler):
        with contextlib.closing(psycopg.connect(shared_pooler.url, prepare_threshold=None)) as conn:
            yield conn
