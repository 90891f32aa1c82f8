"""Fixtures for every test: real databases, and checks that a test leaves nothing behind."""

import contextlib
import gc
import os
import threading
import time
from pathlib import Path

import hypothesis
import psycopg
import pytest

from tests.support.databases import PostgresDatabase, SqliteDatabase
from tests.support.postgres import Postgres

THREAD_GRACE_SECONDS = 20

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk all the imported frameworks


@pytest.fixture(scope="session", autouse=True)
def installed_wheel():
    """Under tox, what is tested is the wheel."""
    if environment := os.environ.get("TOX_ENV_DIR"):
        import pgqueue

        assert Path(pgqueue.__file__).resolve().is_relative_to(Path(environment).resolve())


@pytest.fixture(autouse=True)
def no_leaked_threads():
    before = set(threading.enumerate())
    yield
    deadline = time.monotonic() + THREAD_GRACE_SECONDS
    while leaked := [
        thread.name
        for thread in threading.enumerate()
        if thread not in before and thread.name.startswith("pgqueue-")
    ]:
        if time.monotonic() > deadline:
            pytest.fail(f"The test left threads running: {sorted(leaked)}", pytrace=False)
        time.sleep(0.005)


@pytest.fixture(scope="session")
def postgres_url():
    """A server that tests share, so they must not restart or reconfigure it."""
    if url := os.environ.get("PGQUEUE_TEST_DATABASE_URL"):
        yield url
    else:
        with Postgres() as server:
            yield server.url


@pytest.fixture
def own_postgres():
    """A server for this test alone."""
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def schema_cleaner(postgres_url):
    """One session drops every test's schema, since starting one costs more than the drop."""
    with psycopg.connect(postgres_url, autocommit=True) as conn:
        conn.execute("SET lock_timeout = '20s'")  # a leaked transaction fails the test
        yield conn


@pytest.fixture
def postgres(postgres_url, schema_cleaner):
    with contextlib.closing(PostgresDatabase(postgres_url, schema_cleaner)) as database:
        yield database


@pytest.fixture
def sqlite(tmp_path):
    with contextlib.closing(SqliteDatabase(tmp_path / "pgqueue.db")) as database:
        yield database


@pytest.fixture(params=["postgres", "sqlite"])
def database(request):
    """Runs the test once on each database."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def client(database):
    """A client on `database`, migrated."""
    client = database.client()
    client.migrate()
    return client


@pytest.fixture
def quick_beats(monkeypatch):
    """Workers beat often. A short lease would do that too, but a busy machine can outlast one."""
    monkeypatch.setattr("pgqueue.worker.lease.heartbeat.BEAT_EVERY", 0.1)


@pytest.fixture
def kept_claims(monkeypatch):
    """Jobs that were claimed ahead stay in line, even if the machine stalls."""
    monkeypatch.setattr("pgqueue.worker.claiming.dispatcher.SLOW_AFTER", 3600)


@pytest.fixture
def brisk_surveys(monkeypatch):
    """A busy worker soon looks for new lanes, even if the machine made its last look slow."""
    monkeypatch.setattr("pgqueue.worker.claiming.backlog.REST", 1)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """xdist cannot send a lone surrogate, and some tests log one on purpose."""
    report = yield
    report.sections = [
        (title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections
    ]
    return report
