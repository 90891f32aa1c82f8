import contextlib
import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from pgqueue import Mux, Worker
from tests.support.tuning import tuned
from tests.worker.helpers import PATIENCE, Process


@pytest.fixture
def mux():
    return Mux()


@pytest.fixture
def gate():
    """Handlers wait on it. It opens by itself before the workers are stopped."""
    return threading.Event()


@pytest.fixture
def start(client, mux, gate):
    """Starts a worker, whose events are gathered in `worker.events`."""
    workers = []

    def start(handlers=mux, tunings=None, **options):
        worker = tuned(Worker(client, handlers, **options), **tunings or {})
        worker.events = []
        worker.subscribe(worker.events.append)
        workers.append(worker)
        worker.start()
        return worker

    yield start
    gate.set()
    assert all([worker.stop(PATIENCE) for worker in workers])  # noqa: C419 - stop every one


@pytest.fixture
def spawn(database, client, tmp_path):
    """Runs app.py, which calls one method of a Worker, in a process of its own."""
    with contextlib.ExitStack() as stack:

        def spawn(method="run", call=None, **options):
            order = [database.url, database.schema, method, call or {}, options]
            output = tmp_path / "output"
            popen = subprocess.Popen(
                [sys.executable, Path(__file__).with_name("app.py"), json.dumps(order)],
                cwd=tmp_path,
                stdout=stack.enter_context(output.open("a")),
                stderr=subprocess.STDOUT,
            )
            stack.callback(popen.wait)
            stack.callback(popen.kill)
            return Process(popen, tmp_path, database)

        yield spawn
