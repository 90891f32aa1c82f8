"""A call that fails half-way leaves nothing behind, on the server or in a borrowed pool."""

import signal
import threading

import pytest
from psycopg_pool import ConnectionPool

import pgqueue
from pgqueue.drivers import PsycopgDriver
from tests.support.waiting import eventually


def test_ctrl_c_ends_the_statement_on_the_server_too(postgres):
    client, table = postgres.client(), f"{postgres.schema}.job"
    client.migrate()
    client.enqueue("first")
    locker = postgres.connect()
    locker.execute(f"LOCK {table}")

    def waiting():
        waiters = "SELECT 1 FROM pg_locks WHERE relation = %s::regclass AND NOT granted"
        return locker.execute(waiters, [table]).fetchall()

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
