"""Fixtures for every test: real databases, and checks that a test leaves nothing behind."""

import contextlib
import fcntl
import gc
import os
import signal
import sys
import threading
import time
from pathlib import Path

# Some images switch the bytecode cache off. Each of the hundreds of processes that the tests start
# would then compile pgqueue and its frameworks anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

# ruff: noqa: E402
import hypothesis
import psycopg
import pytest

import pgqueue
from pgqueue.model import commands
from tests.support.databases import PostgresDatabase, SqliteDatabase
from tests.support.postgres import Postgres
from tests.support.quick import QuickSubset
from tests.support.statements import StatementCoverage
from tests.support.templates import PostgresTemplate, SqliteTemplate
from tests.support.tuning import tune_all

THREAD_GRACE_SECONDS = 20

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="only the fast tests, on SQLite")


def pytest_configure(config):
    # A run in the background, or under nohup, ignores these, and so would the processes that tests
    # start and then signal. A handler is not inherited, so they get the defaults back.
    for number in signal.SIGINT, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    config.pluginmanager.register(StatementCoverage())
    if config.getoption("quick"):
        config.pluginmanager.register(QuickSubset())


@pytest.hookimpl(wrapper=True)
def pytest_collection(session):
    """The first xdist worker compiles the tests, and the others wait to read its bytecode."""
    with open(__file__) as lock:
        if hasattr(session.config, "workerinput"):
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                fcntl.flock(lock, fcntl.LOCK_SH)
        return (yield)


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk all the imported frameworks


@pytest.fixture(scope="session", autouse=True)
def installed_wheel(pytestconfig):
    """Under tox, what is tested is the wheel, except by the quick tests."""
    if (environment := os.environ.get("TOX_ENV_DIR")) and not pytestconfig.getoption("quick"):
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
    """A server that tests share, so they must not restart or reconfigure it.

    Each xdist worker has its own, since a test's open transaction would keep another's dead rows.
    """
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
    """One session clears up after every test, since starting one costs more than the work."""
    with psycopg.connect(postgres_url, autocommit=True) as conn:
        conn.execute("SET lock_timeout = '20s'")  # a leaked transaction fails the test
        yield conn


@pytest.fixture(scope="session")
def postgres_template(postgres_url, schema_cleaner):
    with contextlib.closing(PostgresTemplate(postgres_url, schema_cleaner)) as template:
        yield template


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    return SqliteTemplate(tmp_path_factory.mktemp("template") / "pgqueue.db")


@pytest.fixture
def postgres(postgres_template):
    with contextlib.closing(PostgresDatabase(postgres_template)) as database:
        yield database


@pytest.fixture
def sqlite(tmp_path, sqlite_template):
    with contextlib.closing(SqliteDatabase(tmp_path / "pgqueue.db", sqlite_template)) as database:
        yield database


@pytest.fixture(params=["postgres", "sqlite"])
def database(request):
    """Runs the test once on each database."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def client(database):
    """A client on `database`, migrated."""
    return database.migrated_client()


@pytest.fixture
def kept_claims(monkeypatch):
    """Jobs that were claimed ahead stay in line, even if the machine stalls."""
    tune_all(monkeypatch, stale_after=3600)


@pytest.fixture
def brisk_surveys(monkeypatch):
    """A busy worker soon looks for new lanes, even if the machine made its last look slow."""
    tune_all(monkeypatch, survey_rest=1)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """xdist cannot send a lone surrogate, and some tests log one on purpose."""
    report = yield
    report.sections = [
        (title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections
    ]
    return report


@pytest.fixture(autouse=True)
def standalone_commands(monkeypatch):
    """A test that sets up a Flask app must not change the messages of later tests."""
    monkeypatch.setattr(commands, "program", "pgqueue")
    monkeypatch.setattr(commands, "migrate", "pgqueue migrate")
