"""Connections are made as the application makes its own, and few are kept."""

import secrets
import select
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import flask
import psycopg
import pytest
import sqlalchemy as sa
from flask_sqlalchemy import SQLAlchemy
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg_pool import ConnectionPool

from pgqueue import Client, DatabaseUnavailable, InvalidInput, Worker
from pgqueue.drivers import Mode, PsycopgDriver, elastic
from pgqueue.drivers.postgres.driver import DEFAULT_CONNECTIONS
from pgqueue.flask import PgQueue
from tests.field.tools import NEVER, errors_of, notes
from tests.support.pgbouncer import PgBouncer
from tests.support.postgres import cheap_secret
from tests.support.tuning import QUICK_BEATS, tuned
from tests.support.waiting import eventually


class Login:
    """A role whose password rotates. It has no rights until it assumes ``owner``."""

    def __init__(self, site):
        self._site, self.owner = site, f"{site.schema}_owner"
        self.name = f"{site.schema}_login"
        site.sql(f"""
            CREATE ROLE {self.owner}; CREATE ROLE {self.name} LOGIN NOINHERIT IN ROLE {self.owner};
            GRANT ALL ON SCHEMA {site.schema} TO {self.owner};
            GRANT ALL ON ALL TABLES IN SCHEMA {site.schema} TO {self.owner};
            GRANT ALL ON ALL SEQUENCES IN SCHEMA {site.schema} TO {self.owner}
        """)
        self.rotate()

    def url(self):
        given = {"user": self.name, "password": self.password}
        return make_conninfo(self._site.url, application_name=self._site.schema, **given)

    def rotate(self):
        self.password = secrets.token_hex(8)
        self._site.sql(f"ALTER ROLE {self.name} PASSWORD '{cheap_secret(self.password)}'")
        self._site.end_sessions()

    def assume(self, conn):
        conn.cursor().execute(f"SET ROLE {self.owner}")
        conn.commit()
        conn.isolation_level = 3  # repeatable read or above, which pgqueue must not copy


@pytest.fixture
def login(site):
    login = Login(site)
    yield login
    site.sql(f"DROP OWNED BY {login.owner}; DROP ROLE {login.name}, {login.owner}")


def outlives_a_rotation(site, login, worker):
    with worker, Client(site.url, schema=site.schema) as producer:
        login.rotate()
        assert producer.wait(producer.enqueue("note", {}).id, timeout=30).state == "completed"


def test_a_function_gives_the_url_for_each_connection(site, login, mux):
    site.sql(f"ALTER ROLE {login.name} SET role = {login.owner}")
    with Client(login.url, schema=site.schema) as client:
        outlives_a_rotation(site, login, Worker(client, mux, poll=0.1))


def test_a_function_that_fails_or_gives_no_url_is_reported():
    with pytest.raises(DatabaseUnavailable, match="KeyError"):
        Client(lambda: {}["vault"]).count()
    with pytest.raises(InvalidInput, match="NoneType"):
        Client(lambda: None).count()
    with pytest.raises(InvalidInput, match="PostgreSQL URL"):
        Client(lambda: "sqlite:///jobs.db").count()


def test_a_worker_connects_as_its_borrowed_pool_does(site, login, mux):
    with ConnectionPool(login.url, min_size=1, configure=login.assume, open=True) as pool:
        client = Client(PsycopgDriver(pool, schema=site.schema))
        outlives_a_rotation(site, login, Worker(client, mux, poll=0.1))


@pytest.mark.parametrize("library", ["psycopg", "psycopg2"])
def test_flask_connects_through_the_engines_events(site, login, mux, library):
    app = flask.Flask("shop")
    app.config.update(
        SQLALCHEMY_DATABASE_URI=f"postgresql+{library}://", PGQUEUE_SCHEMA=site.schema
    )
    db, queue = SQLAlchemy(app), PgQueue(app, mux=mux)
    with app.app_context():
        engine = db.engine
    credentials = lambda *given: given[-1].update(conninfo_to_dict(login.url()))  # noqa: E731
    sa.event.listen(engine, "do_connect", credentials)
    sa.event.listen(engine, "connect", lambda conn, _: login.assume(conn))
    with queue.client:
        outlives_a_rotation(site, login, queue.worker(poll=0.1))


DJANGO = """
import sys, django, psycopg
from django.conf import settings
url, schema, role = sys.argv[1:]
given = psycopg.conninfo.conninfo_to_dict(url)
database = {key.upper(): given[key] for key in ("host", "port", "user", "password")}
database |= {"ENGINE": "django.db.backends.postgresql", "NAME": given["dbname"]}
database["OPTIONS"] = {"assume_role": role, "application_name": schema}
settings.configure(
    DATABASES={"default": database}, INSTALLED_APPS=["pgqueue.django"], PGQUEUE={"SCHEMA": schema}
)
django.setup()
from pgqueue.django import mux, worker
mux.handler("note")(lambda job: None)
with worker(poll=0.1):
    print(flush=True)
    for password in sys.stdin:
        settings.DATABASES["default"]["PASSWORD"] = password.strip()
"""


@pytest.mark.parametrize("pooled", [False, True], ids=["rotating", "pooled"])
def test_a_django_worker_has_the_role_and_the_password_of_the_moment(site, login, pooled):
    url, producer = login.url(), site.enter_context(Client(site.url, schema=site.schema))
    if pooled:
        given = conninfo_to_dict(url)
        url = "postgresql://{user}:{password}@{host}:{port}/{dbname}".format_map(given)
        url = site.enter_context(PgBouncer(url, prepared_statements=False)).url
    command = [sys.executable, "-c", DJANGO, url, site.schema, login.owner]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as app:
        assert app.stdout.readline()
        if not pooled:
            login.rotate()
            print(login.password, file=app.stdin, flush=True)
        assert producer.wait(producer.enqueue("note", {}).id, timeout=30).state == "completed"
    assert app.returncode == 0


def test_an_idle_worker_keeps_three_connections(site, mux, monkeypatch):
    monkeypatch.setattr(elastic, "PERIOD", 0.5)
    mux.handler("busy")(lambda job: [job.client.count() for _ in range(5)] and None)
    client = site.client()
    with Worker(client, mux):
        client.enqueue_many(notes(100, "busy"))
        eventually(lambda: client.count(state="completed") == 100)
        eventually(lambda: len(site.sessions()) <= 3)


def test_a_worker_works_and_beats_within_a_limit_of_four(site, login, mux):
    site.sql(f"ALTER ROLE {login.name} CONNECTION LIMIT 4")
    mux.handler("busy")(lambda job: job.step("count", job.client.count) and None)
    driver = PsycopgDriver(login.url, schema=site.schema, role=login.owner)
    with Client(driver) as client, Client(site.url, schema=site.schema) as producer:
        worker = tuned(Worker(client, mux, poll=0.1), **QUICK_BEATS)
        errors = errors_of(worker)
        with worker:
            [before] = producer.workers()
            producer.enqueue_many(notes(300, "busy", max_attempts=1))
            eventually(lambda: producer.count(state=["completed", "dead"]) == 300, timeout=45)
            eventually(lambda: producer.workers()[0].heartbeat_at > before.heartbeat_at)
        assert (producer.count(state="completed"), errors) == (300, [])


def test_a_pool_with_no_connection_is_given_room_by_its_relatives(site, login):
    site.sql(f"ALTER ROLE {login.name} CONNECTION LIMIT 3")
    with closing(PsycopgDriver(login.url, schema=site.schema)) as driver:
        with driver.session(Mode.READ), driver.session(Mode.READ), driver.session(Mode.READ):
            assert len(site.sessions()) == 3
        with closing(driver.separate(5)) as heartbeats, heartbeats.session(Mode.READ) as session:
            assert session.execute("SELECT 1") == [(1,)]


def test_a_pool_waits_for_room_no_longer_than_its_timeout(site, login, monkeypatch):
    def sleep(seconds):
        pauses.append(seconds)
        time.sleep(seconds)

    pauses = []
    monkeypatch.setattr(elastic, "time", SimpleNamespace(monotonic=time.monotonic, sleep=sleep))
    site.sql(f"ALTER ROLE {login.name} CONNECTION LIMIT 1")
    with closing(PsycopgDriver(login.url, schema=site.schema)) as driver, driver.session(Mode.READ):
        refused = pytest.raises(DatabaseUnavailable, match="too many connections")
        with closing(driver.separate(0.5)) as heartbeats, refused, heartbeats.session(Mode.READ):
            pass
    assert sum(pauses) <= 0.5


def test_the_heartbeat_waits_for_no_other_connection_when_the_fleet_changes(site, mux):
    client = site.client()
    with tuned(Worker(client, mux), **QUICK_BEATS) as worker, ExitStack() as held:
        engine = worker._engine
        eventually(lambda: engine._peers.hears_notices)
        for _ in range(DEFAULT_CONNECTIONS):
            held.enter_context(engine.store.session(Mode.READ))
        with Worker(client, mux):
            eventually(lambda: engine._peers.takes_turns)
            before = engine.heartbeat.term.valid_until
            eventually(lambda: engine.heartbeat.term.valid_until > before)


def test_a_commit_that_waits_for_a_standby_is_cancelled(own_postgres, own_site):
    client = own_site.client(timeout=0.2)
    own_site.sql("ALTER SYSTEM SET synchronous_standby_names = 'away'")
    own_postgres.restart()
    with pytest.raises(DatabaseUnavailable, match="no answer"):
        client.enqueue("note", {})
    waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    eventually(lambda: not own_postgres.execute(waiting))


def test_wake_ups_arrive_through_a_pooler_of_sessions(site, mux, runs):
    with PgBouncer(site.url, prepared_statements=False, mode="session") as pooler:
        client = site.client(pooler.url)
        assert "listen" not in [finding.check for finding in client.doctor()]
        with Worker(client, mux, poll=NEVER):
            client.enqueue("note", {})
            eventually(lambda: runs)


def test_it_needs_no_poll_in_select(site, monkeypatch):
    monkeypatch.delattr(select, "poll")
    assert site.client().count() == 0


def test_the_environments_connect_timeout_counts(site, monkeypatch):
    monkeypatch.setenv("PGCONNECT_TIMEOUT", "17")
    asked = []
    connect = psycopg.Connection.connect
    monkeypatch.setattr(psycopg.Connection, "connect", lambda **o: asked.append(o) or connect(**o))
    site.client().count()
    assert [options.get("connect_timeout") for options in asked] == [None]


def test_tools_that_reset_sequences_do_not_find_that_of_the_ids(site):
    [(name,)] = site.sql("SELECT pg_get_serial_sequence('pgqueue.job', 'id')")
    assert name is None
