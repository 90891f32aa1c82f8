"""A scripted job, and the ways to work it."""

import contextlib
from collections import defaultdict

import pytest

from pgqueue import Complete, Mux, Request, Worker


def step(label, **options):
    return Request("step", {"label": label}, **options)


class Flow:
    """Jobs complete with their label as output, once their scripted runs are used up."""

    def __init__(self, client, way="drain", conn=None):
        self.client = client if conn is None else client.joining(lambda: conn)
        self.mux, self.ran = Mux(), []
        self._own_client, self._way, self._conn = client, way, conn
        self._scripts = defaultdict(list)
        self.mux.handler("step", backoff=0)(self._run)

    def script(self, label, *runs):
        """Each run is a result, or a function of the job that returns one."""
        self._scripts[label] += runs

    def enqueue(self, label, **options):
        return self.client.enqueue(step(label, **options)).id

    def work(self, *, wait=0, **options):
        worker = Worker(self._own_client, self.mux, **options)
        if self._way == "drain":
            return worker.drain(wait=wait)
        return worker.work_inline(wait=wait, conn=self._conn)

    def states(self, *ids):
        return [self.client.get(id).state for id in ids]

    def _run(self, job):
        label = job.args["label"]
        self.ran.append(label)
        if not self._scripts[label]:
            return Complete(label)
        run = self._scripts[label].pop(0)
        return run(job) if callable(run) else run


@pytest.fixture
def flow(client):
    return Flow(client)


@pytest.fixture(params=["drain", "inline", "inline in a transaction"])
def each_way(request, database, client):
    """A `Flow` for each way to work."""
    if request.param != "inline in a transaction":
        yield Flow(client, request.param)
        return
    with contextlib.closing(database.connect()) as conn:
        yield Flow(client, request.param, conn)
        conn.rollback()
    assert client.count() == 0


@pytest.fixture
def pg_flow(postgres):
    """For transactions that overlap, which SQLite's one writer rules out."""
    return Flow(postgres.migrated_client())
