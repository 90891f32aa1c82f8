"""Each migration says which releases' workers may run on it, and workers obey."""

import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pgqueue import Mux, SchemaError, Worker
from pgqueue.drivers.session import Mode
from pgqueue.model.releases import RELEASE, as_number
from tests.support.later import migrate_further
from tests.support.tuning import tuned
from tests.support.waiting import eventually

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
TOO_OLD = r"need workers of pgqueue 9\.1\.0 or later.*upgrade pgqueue"


@pytest.fixture
def mux():
    mux = Mux()
    mux.handler("quick")(lambda job: None)
    return mux


def test_the_code_knows_its_release_and_the_latest_migration_names_one(client):
    assert as_number(PROJECT["version"]) == RELEASE
    [(oldest,)] = client.store.once(Mode.READ, "oldest_release")
    assert as_number("0.3.0") <= oldest <= RELEASE


def test_a_migration_that_allows_this_release_disturbs_no_worker(client, mux):
    with Worker(client, mux):
        migrate_further(client, PROJECT["version"])
        assert client.wait(client.enqueue("quick").id, timeout=30).state == "completed"
    client.enqueue("quick")
    assert Worker(client, mux).drain().completed == 1


@pytest.mark.parametrize("method", ["start", "run", "drain", "work_inline", "work_one"])
def test_a_worker_that_is_too_old_cannot_start_but_a_producer_goes_on(client, mux, method):
    migrate_further(client, "9.1.0")
    job = client.enqueue("quick")
    with pytest.raises(SchemaError, match=TOO_OLD):
        getattr(Worker(client, mux), method)()
    assert (client.get(job.id).state, client.workers()) == ("available", [])


@pytest.mark.parametrize("method", ["run", "drain"])
def test_one_that_is_running_finishes_its_jobs_claims_no_more_and_says_why(client, mux, method):
    go_on = threading.Event()

    @mux.handler("slow")
    def slow(job):
        go_on.wait(30)
        job.check()

    running = client.enqueue("slow").id
    worker = tuned(Worker(client, mux, poll=0.01), beat_every=0.2)
    with ThreadPoolExecutor(1) as pool:
        ended = pool.submit(getattr(worker, method))
        try:
            eventually(lambda: client.get(running).state == "running")
            migrate_further(client, "9.1.0")
            later = client.enqueue("quick").id
            eventually(lambda: client.workers()[0].state == "stopping")
        finally:
            go_on.set()
        with pytest.raises(SchemaError, match=TOO_OLD):
            ended.result()
    assert client.get(running).state == "completed"
    assert (client.get(later).state, client.get(later).started_at) == ("available", None)
    assert client.workers() == []
