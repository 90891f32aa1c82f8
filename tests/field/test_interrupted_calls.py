"""A call that fails half-way leaves nothing behind, on the server or in a borrowed pool."""

import signal
import threading
from functools import partial

import pytest
from psycopg_pool import ConnectionPool

import pgqueue
from pgqueue.drivers import PsycopgDriver
from pgqueue.drivers.postgres.connection import Connection
from tests.support.waiting import eventually


def waiting_for(conn, table):
    waiters = "SELECT 1 FROM pg_locks WHERE relation = %s::regclass AND NOT granted"
    return conn.execute(waiters, [table]).fetchall()


def test_ctrl_c_just_after_a_statement_is_sent_ends_it_too(postgres, monkeypatch):
    client, table = postgres.client(), f"{postgres.schema}.job"
    client.migrate()
    client.enqueue("first")
    locker = postgres.connect()
    locker.execute(f"LOCK {table}")

    def interrupted(*_):
        eventually(lambda: waiting_for(locker, table))
        raise KeyboardInterrupt

    monkeypatch.setattr(Connection, "is_alive", lambda _: True)  # a ping would be interrupted first
    monkeypatch.setattr(Connection, "_answer", interrupted)
    with pytest.raises(KeyboardInterrupt):
        client.enqueue("interrupted")
    eventually(lambda: not waiting_for(locker, table))


def test_ctrl_c_ends_the_statement_on_the_server_too(postgres):
    client, table = postgres.client(), f"{postgres.schema}.job"
    client.migrate()
    client.enqueue("first")
    locker = postgres.connect()
    locker.execute(f"LOCK {table}")

    waiting = partial(waiting_for, locker, table)

    def press_ctrl_c():
        eventually(waiting)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=press_ctrl_c).start()
            client.enqueue("interrupted")
    finally:
        signal.signal(signal.SIGINT, usual)
    eventually(lambda: not waiting())
    locker.rollback()
    assert client.count() == 1


def test_a_pool_to_which_close_returns_a_connection_gets_it_back_once(postgres):
    with ConnectionPool(postgres.url, min_size=1, close_returns=True, open=True) as pool:
        client = pgqueue.Client(PsycopgDriver(pool, schema=postgres.schema))
        with pytest.raises(pgqueue.Error, match="migrate"):
            client.count()
        client.migrate()
        assert client.count() == 0
