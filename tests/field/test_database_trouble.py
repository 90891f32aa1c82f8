"""A worker outlives trouble with its database, and a caller is told the cause."""

import socket
import threading
import time
import traceback

import pytest

import pgqueue
from pgqueue import Client, Complete, DatabaseUnavailable, Request, Worker
from tests.field.tools import Site, errors_of, notes
from tests.support.servers import free_port
from tests.support.waiting import eventually


@pytest.fixture
def gate(mux, runs):
    """A "held" job runs until this is set."""
    gate = threading.Event()
    mux.handler("held")(lambda job: runs.append(job.id) or (gate.wait(100) and None))
    yield gate
    gate.set()


def completes(client, job):
    return client.wait(job.id, timeout=45).state == "completed"


@pytest.mark.parametrize("end", ["stop", "crash"])
def test_results_cron_and_health_come_back_after_an_outage(
    own_postgres, own_site, mux, runs, gate, end
):
    client = own_site.client()
    mux.handler("tick")(lambda job: None)
    mux.every(0.2, Request("tick", {}))
    worker = Worker(client, mux, lease=2, poll=0.1)
    errors = errors_of(worker)
    with worker:
        held = client.enqueue("held", {})
        eventually(lambda: runs)
        began = time.monotonic()
        getattr(own_postgres, end)()
        gate.set()
        eventually(lambda: "its lease has run out" in worker.health().problems)
        assert 0 < len(errors) < 100 * (time.monotonic() - began), "a busy loop"
        own_postgres.start()

        assert completes(client, held) and runs == [held.id]
        ticks = client.count(kind="tick", state="completed")
        eventually(lambda: client.count(kind="tick", state="completed") > ticks + 1)
        eventually(worker.health)


def test_frozen_connections_are_replaced(site, proxy, mux, runs, gate):
    client = site.client()
    with Worker(site.client(proxy.url), mux, lease=4, poll=0.1) as worker:
        held = client.enqueue("held", {})
        eventually(lambda: runs)
        proxy.freeze()
        gate.set()
        later = client.enqueue("note", {})
        assert completes(client, held) and completes(client, later)
        assert runs == [held.id, later.id]
        eventually(worker.health, timeout=45)


def test_stop_returns_while_the_database_is_frozen(site, proxy, mux, caplog):
    worker = Worker(site.client(proxy.url), mux)
    worker.start()
    proxy.freeze()
    began = time.monotonic()
    worker.stop(0.5)
    assert time.monotonic() - began < 8  # well within a stalled statement's deadline
    proxy.cut()
    client = site.client()
    # The cut may break the very statement that removes its row.
    eventually(lambda: not client.workers() or "could not sign off" in caplog.text)


def test_sessions_that_turned_read_only_are_replaced(own_postgres, own_site, mux, runs):
    client = own_site.client()

    def set_read_only(value):
        own_postgres.execute(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
        own_postgres.execute("SELECT pg_reload_conf()")
        eventually(lambda: own_postgres.execute("SHOW transaction_read_only") == [(value,)])

    worker = Worker(client, mux, lease=2, poll=0.1)
    errors = errors_of(worker)
    with worker:
        set_read_only("on")
        with pytest.raises(DatabaseUnavailable, match="read-only"):
            client.enqueue("note", {})
        eventually(lambda: any("read-only" in str(event.error) for event in errors))
        set_read_only("off")
        assert completes(client, client.enqueue("note", {}))


def test_a_worker_that_met_the_standby_follows_a_failover(own_postgres, mux, runs):
    standby = own_postgres.standby()
    hosts = f"127.0.0.1:{own_postgres.port},127.0.0.1:{standby.port}"
    url = own_postgres.url.replace(f"127.0.0.1:{own_postgres.port}", hosts)
    with Site(url, "pgqueue") as site:
        client = site.client()
        job = client.enqueue("note", {}, delay=3600)
        worker = Worker(client, mux, lease=2, poll=0.1)
        errors = errors_of(worker)
        with worker:
            own_postgres.crash()
            eventually(lambda: any("read-only" in str(event.error) for event in errors))
            standby.promote()
            client.retry(job.id)
            assert completes(client, job) and runs == [job.id]


# The traps match parameters, since a prepared statement's text travels ahead of its execution.
@pytest.mark.parametrize(
    ("parameter", "claims"), [(b'{"rare group"}', 2), (b"rare output", 1)], ids=["claim", "result"]
)
def test_a_lost_reply_neither_strands_nor_repeats_a_job(site, proxy, mux, runs, parameter, claims):
    site.sql("""
        CREATE TABLE pgqueue.claimed ();
        CREATE FUNCTION pgqueue.count_claim() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO pgqueue.claimed DEFAULT VALUES; RETURN NULL; END';
        CREATE TRIGGER count_claim AFTER UPDATE ON pgqueue.job
        FOR EACH ROW WHEN (NEW.state = 'running') EXECUTE FUNCTION pgqueue.count_claim()
    """)
    mux.handler("rare kind")(lambda job: runs.append(job.id) or Complete("rare output"))
    client = site.client()
    with Worker(site.client(proxy.url), mux, poll=0.1):
        lost = proxy.lose_next_reply(parameter)
        job = client.enqueue("rare kind", {}, group="rare group")
        assert lost.wait(30) and completes(client, job)
    assert runs == [job.id] and client.get(job.id).attempt == 1
    assert len(site.sql("SELECT 1 FROM pgqueue.claimed")) == claims


def test_an_enqueue_whose_reply_is_lost_raises_and_is_not_repeated(site, proxy):
    client = site.client(proxy.url)
    proxy.lose_next_reply(b"rare args")
    with pytest.raises(DatabaseUnavailable):
        client.enqueue("note", "rare args")
    assert client.count() == 1


def test_a_result_that_always_times_out_holds_up_no_other(site, mux):
    client, admin = site.client(), site.connect(autocommit=True)
    admin.execute(f"""
        CREATE FUNCTION {site.schema}.time_out() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN RAISE query_canceled; END';
        CREATE TRIGGER slow BEFORE INSERT ON {site.schema}.history FOR EACH ROW
        WHEN (NEW.priority = 1) EXECUTE FUNCTION {site.schema}.time_out()
    """)
    worker = Worker(client, mux, lease=5)
    errors = errors_of(worker)
    with worker:
        slow = client.enqueue("note", priority=1)
        eventually(lambda: errors)
        assert completes(client, client.enqueue("note"))
        admin.execute(f"DROP TRIGGER slow ON {site.schema}.history")
        assert completes(client, slow)


def test_a_table_lock_leaves_no_session_behind(site, mux):
    client, hasty, locker = site.client(), site.client(timeout=0.3), site.connect()
    with Worker(client, mux, poll=0.1):
        locker.execute(f"LOCK {site.schema}.job")
        for _ in range(3):
            with pytest.raises(DatabaseUnavailable):
                hasty.enqueue_many(notes(2))
        locker.rollback()
        assert completes(client, client.enqueue("note", {})) and client.count() == 1
        eventually(lambda: not site.sessions("state LIKE 'idle in transaction%'"))
    client.close()
    hasty.close()
    eventually(lambda: not site.sessions())


def test_handlers_that_hold_every_connection_do_not_stop_results(site, mux):
    client, other, locker = site.client(), site.client(), site.connect()
    mux.handler("blocked")(lambda job: job.client.workflows() and None)
    locker.execute(f"LOCK {site.schema}.workflow")
    with Worker(client, mux, threads=15, poll=0.1):
        other.enqueue_many(notes(12, "blocked"))
        eventually(lambda: len(site.sessions("wait_event_type = 'Lock'")) >= 10)
        [before] = other.workers()
        assert completes(other, other.enqueue("note", {}))
        eventually(lambda: other.workers()[0].heartbeat_at > before.heartbeat_at)
        locker.rollback()


@pytest.mark.parametrize("death", ["terminated", "cut", "frozen"])
def test_a_connection_that_died_while_idle_is_replaced_quietly(site, proxy, monkeypatch, death):
    # A session's farewell is sent before it ends, but the proxy might not have passed it on yet.
    client = site.client(None if death == "terminated" else proxy.url)
    client.enqueue("note", {})
    if death == "terminated":
        site.end_sessions()
    elif death == "cut":
        proxy.cut()
    else:
        proxy.freeze()
        monkeypatch.setattr("pgqueue.drivers.postgres.connection.PING_AFTER", 0.1)
        time.sleep(0.1)  # a connection that was used more recently is trusted
    client.enqueue("note", {})
    assert client.count() == 2


def assert_reported(url, cause, password, ways):
    with Client(url) as client:
        worker = Worker(client, pgqueue.Mux())
        for call in client.migrate, *(getattr(worker, way) for way in ways):
            began = time.monotonic()
            with pytest.raises(DatabaseUnavailable, match=cause) as raised:
                call()
            assert time.monotonic() - began < 20
            told = "".join(traceback.format_exception(raised.value))
            assert password not in f"{told} {raised.value.__context__} {client!r} {client.driver!r}"


def test_a_wrong_password_or_database_is_reported(own_postgres):
    url, password = own_postgres.url, own_postgres.password
    wrong, ways = password[::-1], ["start", "run", "drain"]
    assert_reported(url.replace(password, wrong), "password authentication failed", wrong, ways)
    assert_reported(f"{url}_typo", '"postgres_typo" does not exist', password, ways)


def test_a_server_that_refuses_or_never_answers_is_reported():
    password, port = "swordfish".upper(), free_port()
    url = f"postgresql://app:{password}@127.0.0.1:{port}/shop"
    assert_reported(url, f"port {port} failed: Connection refused", password, ["drain"])
    with socket.create_server(("127.0.0.1", port)):
        assert_reported(f"{url}?connect_timeout=2", "timeout", password, ["drain"])
