"""A worker freezes while it has a schedule locked, and the others fire that tick all the same."""

import threading
import time

import pytest

from pgqueue import Mux, Request, Worker
from pgqueue.store import schedules
from tests.support.tuning import tuned
from tests.support.waiting import eventually


@pytest.fixture
def client(postgres):
    client = postgres.client()
    client.migrate()
    return client


def impatient(*args, **options):
    return tuned(Worker(*args, **options), scheduler_patience=0.1)


def on_firing(monkeypatch, action):
    """Call it whenever a tick is about to be enqueued, with its schedule locked."""
    enqueue = schedules._enqueue

    def act_and_enqueue(session, ticks):
        if ticks:
            action()
        return enqueue(session, ticks)

    monkeypatch.setattr(schedules, "_enqueue", act_and_enqueue)


@pytest.mark.parametrize("stored", [True, False])
def test_a_frozen_worker_keeps_no_schedule_from_the_others(client, mux, monkeypatch, stored):
    first, thaw = threading.Lock(), threading.Event()
    on_firing(monkeypatch, lambda: first.acquire(blocking=False) and thaw.wait())
    if stored:
        client.set_schedule("tick", Request("tick"), every=0.1)
    else:
        mux.every(0.1, Request("tick"))
    with impatient(client, mux, lease=3600), impatient(client, mux, lease=3600):
        try:
            eventually(lambda: client.count(kind="tick"))
        finally:
            thaw.set()


def test_a_worker_that_is_always_slow_still_fires(client, monkeypatch):
    on_firing(monkeypatch, lambda: time.sleep(0.2))
    client.set_schedule("tick", Request("tick"), every=0.1)
    with impatient(client, Mux()):
        eventually(lambda: client.count(kind="tick"))
