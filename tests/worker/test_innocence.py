"""A job does not pay for what is not its fault, and does not run twice or against a cancel."""

import contextlib
import functools
import logging
import subprocess
import sys
import threading
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

import pgqueue
from pgqueue import Complete, InvalidInput, Mux, Request, Snooze, Unreadable, Worker, events
from pgqueue.runtime.job import run_of
from pgqueue.store.jobs.results import complete
from pgqueue.testing import advance_time
from tests.support.operations import replace_operation
from tests.support.tuning import tuned
from tests.support.waiting import eventually
from tests.worker.helpers import enqueue, seen, until_started, until_state

HOUR = 3600
only_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pgqueue.kind("charge")
@dataclass
class Charge:
    cents: int


def unreadable_findings(client):
    return [each for each in client.doctor(listen=False) if each.check == "unreadable"]


def test_a_job_that_a_newer_release_wrote_waits_for_a_worker_that_can_read_it(client, mux):
    mux.handler(Charge)(lambda job: None)
    id = client.enqueue("charge", {"cents": 5, "currency": "EUR"}, max_attempts=1).id
    for _ in range(3):
        job = Worker(client, mux).work_one()
        assert (job.state, job.attempt) == ("scheduled", 0)
        advance_time(client, HOUR)
    [error] = job.errors
    [finding] = unreadable_findings(client)
    assert "currency" in error.message and "currency" in finding.problem
    newer = Mux()
    newer.handler("charge")(lambda job: Complete(job.attempt))
    assert Worker(client, newer).work_one().output == 1
    assert client.get(id).state == "completed" and not unreadable_findings(client)


@pytest.mark.parametrize(("forever", "state"), [(False, "dead"), (True, "scheduled")])
def test_an_unreadable_job_is_dead_after_a_day(client, mux, forever, state):
    @mux.handler("job")
    def handle(job):
        raise Unreadable("no such task", wait_forever=forever)

    client.enqueue("job")
    states = []
    for hours in (0, 23, 2):
        advance_time(client, hours * HOUR)
        states.append((job := Worker(client, mux).work_one()).state)
    assert states == ["scheduled", "scheduled", state]
    assert [error.message for error in job.errors] == ["Unreadable: no such task"]


@only_sqlite
def test_the_day_starts_again_once_a_worker_has_read_the_job(client, mux):
    results = [Unreadable("first"), Snooze(HOUR), Unreadable("second")]

    @mux.handler("job")
    def handle(job):
        raise results.pop(0)

    client.enqueue("job")
    while results:
        assert Worker(client, mux).work_one().state == "scheduled"
        advance_time(client, 48 * HOUR)


@only_sqlite
def test_an_ignored_cancel_is_not_stuck_but_a_timeout_after_it_is(client, mux, start, gate):
    mux.handler("deaf")(lambda job: gate.wait() and None)
    mux.handler("timed", timeout=1)(lambda job: gate.wait() and None)
    deaf, timed = client.enqueue("deaf").id, client.enqueue("timed").id
    worker = start(stuck_after=0)
    until_started(worker, 2)
    client.cancel(deaf)
    client.cancel(timed)
    eventually(lambda: seen(worker, events.JobStuck))
    assert [event.id for event in seen(worker, events.JobStuck)] == [timed]


def test_a_job_that_is_cancelled_while_its_chunk_fills_does_not_run(client, mux, start):
    ran = []
    mux.chunk_handler("job", size=3, wait=HOUR)(lambda jobs: ran.extend(job.id for job in jobs))
    cancelled, kept = enqueue(client, "job", 2)
    worker = start()
    until_state(client, kept, "running")
    client.cancel(cancelled)
    last = client.enqueue("job").id
    until_state(client, cancelled, "cancelled")
    until_state(client, kept, "completed")
    assert cancelled not in ran and set(ran) <= {kept, last}
    assert [event.id for event in eventually(lambda: seen(worker, events.JobCancelled))] == [
        cancelled
    ]


FORKING = """
import os, sys
from pgqueue import *

client, mux = Client(sys.argv[1]), Mux()
ending, way = sys.argv[2:]

@mux.use
def report(job, call_next):
    try:
        return call_next(job)
    finally:
        os.write(1, b"%d\\n" % job.id)

@mux.handler("job")
def handle(job):
    if job.id % 100:
        return
    if child := os.fork():
        return Complete(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    if ending == "exit":
        sys.exit(3)
    if ending == "raise":
        raise KeyError

getattr(Worker(client, mux, threads=1), way)()
"""


@only_sqlite
@pytest.mark.parametrize(
    ("ending", "way", "status"),
    [("exit", "drain", 3), ("return", "work_inline", 0), ("raise", "drain", 1)],
)
def test_a_process_that_a_handler_forks_ends_with_it(database, client, ending, way, status):
    ids = enqueue(client, "job", 300)
    command = [sys.executable, "-c", FORKING, database.url, ending, way]
    printed = subprocess.run(command, capture_output=True, timeout=50, check=True).stdout
    assert sorted(map(int, printed.split())) == list(ids)
    assert client.get(100).output == status


def test_middleware_around_a_chunk_must_be_declared_for_chunks():
    def as_tenant(job, call_next):
        return call_next(job)

    def chunked(mux, **options):
        mux.chunk_handler("job", size=2, **options)(lambda jobs: None)
        return mux

    wrapping = Mux()
    wrapping.use(as_tenant)
    for register in (
        lambda: chunked(Mux(), middleware=[as_tenant]),
        lambda: chunked(Mux()).use(as_tenant),
        lambda: chunked(wrapping),
        lambda: wrapping.include(chunked(Mux())),
    ):
        with pytest.raises(InvalidInput, match=r"as_tenant.*for_chunks"):
            register()
    wrapping.include(later := Mux())
    chunked(later)
    with pytest.raises(InvalidInput, match="for_chunks"):
        wrapping.routes()


@only_sqlite
def test_middleware_for_chunks_sees_every_job(client, mux):
    groups = []

    @mux.use
    @pgqueue.for_chunks
    def note_groups(job, call_next):
        groups.append(sorted(each.group for each in job.chunk))
        return call_next(job)

    mux.chunk_handler("chunked", size=2, wait=HOUR)(lambda jobs: None)
    mux.handler("single")(lambda job: None)
    client.enqueue_many(Request("chunked", group=group) for group in "ab")
    client.enqueue("single", group="c")
    assert Worker(client, mux).drain().completed == 3
    assert sorted(groups) == [["a", "b"], ["c"]]


@only_sqlite
def test_a_batch_of_results_is_bounded_in_bytes_with_its_logs(client, mux, monkeypatch):
    sizes, together = [], threading.Barrier(8, timeout=30)

    def measured(store, worker, claims, outputs, keep, notes, *more):
        sizes.append(sum(len(note.body) for note in notes))
        return complete(store, worker, claims, outputs, keep, notes, *more)

    @mux.handler("job", capture_logs=True)
    def handle(job):
        for _ in range(10):
            logging.getLogger("shop").warning("x" * 2000)
        together.wait()

    replace_operation(monkeypatch, complete, measured)
    ids = enqueue(client, "job", 8)
    assert tuned(Worker(client, mux), result_batch_bytes=40_000).drain().completed == 8
    assert max(sizes) < 45_000 and all(len(client.get(id).logs) == 10 for id in ids)


def test_a_result_that_the_database_refuses_holds_up_no_other(postgres, mux):
    client, admin = postgres.client(), postgres.connect(autocommit=True)
    client.migrate()
    together = threading.Barrier(8, timeout=30)
    mux.handler("job")(lambda job: Complete(together.wait()))
    refused, *others = enqueue(client, "job", 8)
    history = f"{postgres.schema}.history"
    admin.execute(f"ALTER TABLE {history} ADD CONSTRAINT picky CHECK (id <> {refused})")
    with Worker(client, mux):
        for id in others:
            until_state(client, id, "completed")
        assert client.get(refused).state == "running"
        admin.execute(f"ALTER TABLE {history} DROP CONSTRAINT picky")
        until_state(client, refused, "completed")


@only_sqlite
def test_a_handler_can_stop_another_worker(client, mux):
    with Worker(client, Mux()) as other:
        mux.handler("job")(lambda job: Complete(other.stop()))
        id = client.enqueue("job").id
        Worker(client, mux).drain()
    assert client.get(id).output is True


@only_sqlite
@pytest.mark.usefixtures("kept_claims")
def test_a_job_that_was_claimed_ahead_does_not_start_after_a_cancel(client, mux):
    ran, cancelled = [], []

    @mux.handler("job")
    def handle(job):
        ran.append(job.id)
        if not cancelled and job.id < ids[-1] and client.get(job.id + 1).state == "running":
            cancelled.append(job.id + 1)
            client.cancel(job.id + 1)
            client.cancel(job.id)
            job.sleep(HOUR)  # until the worker has heard of both

    ids = enqueue(client, "job", 200)
    assert Worker(client, mux, threads=1).drain().cancelled == 2
    assert cancelled[0] not in ran and client.get(cancelled[0]).state == "cancelled"


@only_sqlite
@pytest.mark.parametrize("chunked", [False, True])
def test_middleware_cannot_complete_a_job_that_its_limit_held_back(client, mux, chunked):
    ran, refused = [], []

    @mux.use
    @pgqueue.for_chunks
    def swallow_everything(job, call_next):
        if not refused:
            refused.append(job.id)
            run_of(job).claim.permit = SimpleNamespace(admit=lambda: False)
        with contextlib.suppress(BaseException):
            return call_next(job)

    register = functools.partial(mux.chunk_handler, size=1) if chunked else mux.handler
    register("job", limit=pgqueue.Limit(concurrency=5))(ran.append)
    id = client.enqueue("job").id
    Worker(client, mux).drain()
    assert (len(ran), client.get(id).state, client.get(id).attempt) == (1, "completed", 1)
