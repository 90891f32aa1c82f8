"""A function that a test scripts, with children and undos that record their runs."""

import contextlib
from collections import defaultdict

import pytest

from pgqueue import Complete, Mux, Request, Worker
from pgqueue.testing import advance_time

DAY = 86400


def act(label, **options):
    return Request("act", {"label": label}, **options)


class Shop:
    """An `act` completes with its label, once its scripted runs are used up."""

    def __init__(self, client):
        self.client, self.mux, self.ran = client, Mux(client=client), []
        self._scripts, self._functions = defaultdict(list), 0
        self.mux.handler("act", backoff=0)(self._act)

    def script(self, label, *runs):
        """Each run is a result, or a function of the job that returns one."""
        self._scripts[label] += runs

    def define(self, function, **options):
        """A request for a job whose output is what `function(job)` returns."""
        self._functions += 1
        kind = f"function-{self._functions}"
        self.mux.handler(kind, backoff=0)(lambda job: Complete(function(job)))
        return Request(kind, **options)

    def start(self, function, **options):
        """Enqueue it, run it as far as it goes, and return its id."""
        id = self.client.enqueue(self.define(function, **options)).id
        self.work()
        return id

    def work(self, *, after=0, **options):
        if after:
            advance_time(self.client, after)
        return Worker(self.client, self.mux, **options).work_inline()

    def state(self, id):
        return self.client.get(id).state

    def output(self, id):
        job = self.client.get(id)
        assert job.state == "completed", job.errors
        return job.output

    def error(self, id):
        job = self.client.get(id)
        assert job.state == "dead"
        return job.errors[-1].message

    def children(self, id):
        return self.client.jobs(parent=id)[::-1]

    def _act(self, job):
        label = job.args["label"]
        self.ran.append(label)
        if not self._scripts[label]:
            return Complete(label)
        run = self._scripts[label].pop(0)
        return run(job) if callable(run) else run


@pytest.fixture
def shop(client):
    return Shop(client)


@pytest.fixture
def lite(sqlite):
    """For what is decided in Python alone."""
    return Shop(sqlite.migrated_client())


@pytest.fixture
def pg(postgres):
    """For transactions that overlap, which SQLite's one writer rules out."""
    return Shop(postgres.migrated_client())


@contextlib.contextmanager
def transaction(conn):
    try:
        yield conn
        conn.commit()
    finally:
        conn.rollback()


def take_away(client):
    """Rescue every running job, as if its worker had died."""
    for name in {worker.name for worker in client.workers()}:
        client.release_worker(name)
