"""Quieting and stopping workers through the database."""

import threading

import pytest

from pgqueue import Mux, NotFound, Worker
from tests.support.tuning import QUICK_BEATS, tuned
from tests.support.waiting import eventually


def test_one_worker_goes_quiet_and_then_all_stop(client):
    mux, go = Mux(), threading.Event()
    mux.handler("slow")(lambda job: go.wait(30) and None)
    job = client.enqueue("slow")
    with tuned(Worker(client, mux, name="busy"), **QUICK_BEATS) as busy:
        eventually(lambda: client.count(state="running"))
        with tuned(Worker(client, Mux(), name="idle"), **QUICK_BEATS):
            client.quiet_worker(client.workers()[0].id)
            assert [worker.order for worker in client.workers()] == ["quiet", None]
            eventually(
                lambda: [worker.state for worker in client.workers()] == ["quiet", "running"]
            )
            assert client.stop_all_workers() == 2
            eventually(lambda: [worker.state for worker in client.workers()] == ["stopping"])
        go.set()
        eventually(lambda: not busy.health().running and not client.workers())
    assert client.get(job.id).state == "completed"
    with tuned(Worker(client, mux), **QUICK_BEATS):
        assert [worker.order for worker in client.workers()] == [None]
    with pytest.raises(NotFound, match="no worker 999"):
        client.stop_worker(999)


def test_an_order_in_an_open_transaction_blocks_no_heartbeat(postgres):
    client, conn = postgres.client(), postgres.connect()
    client.migrate()
    with tuned(Worker(client, Mux()), **QUICK_BEATS):
        assert client.stop_all_workers(conn=conn) == 1
        [before] = client.workers()
        eventually(lambda: client.workers()[0].heartbeat_at > before.heartbeat_at)
        conn.rollback()
