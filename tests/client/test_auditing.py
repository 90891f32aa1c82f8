import subprocess
import sys

import pytest

from pgqueue import JobState, Mux, Request, Worker, Workflow
from pgqueue.model.text import shape_of
from pgqueue.store import action_log
from pgqueue.store.reading import indexed
from pgqueue.store.upkeep import tidy
from tests.support.waiting import eventually
from tests.web.site import bury


@pytest.mark.parametrize(
    ("error", "shape"),
    [
        ("ValueError: order 7 has no price", "ValueError: order * has no price"),
        ("Boto3Error: S3 took 1.5 s", "Boto3Error: S3 took * s"),
        ("no user 0b9e6f0a-7c1d-4e2f-9a3b-5d6c7e8f9a0b", "no user *"),
        ("ch_3Nq8xLkT2a bounced from ada@example.com", "ch_* bounced from *"),
        ("HTTP 429 from /orders/17", "HTTP 429 from /orders/*"),
        ("upstream returned 404 for order 404", "upstream returned 404 for order *"),
        ("OSError: 502 Bad Gateway after 500 ms", "OSError: 502 Bad Gateway after * ms"),
        ("status_code=503, got 5000 of 7000", "status_code=503, got * of *"),
        ("order 404 not found", "order * not found"),
        ("." * 199 + "7", "." * 199 + "7"),
        ("KeyError: 'price'", "KeyError: 'price'"),
    ],
)
def test_shapes(error, shape):
    assert shape_of(error) == shape.replace("*", "<*>")


def test_a_group_of_dead_letters_selects_exactly_its_jobs(client, monkeypatch):
    monkeypatch.setattr(indexed, "ERROR_PAGE", 2)
    long = " and so on" * 30
    errors = [f"order {n} has no price" for n in (1, 20, 300)] + ["order x has no price"]
    errors += [f"order 4 has no price{long}", f"order 5000 has no price{long}"]
    ids = bury(client, lambda job: errors[job.id - 1], len(errors))
    groups = client.dead_letters()
    assert groups[0].error == "order <*> has no price"
    selected = [client.ids(state="dead", error=group.error) for group in groups]
    assert selected == [ids[2::-1], ids[:3:-1], [ids[3]]]
    assert [client.count(error=group.error) for group in groups] == [3, 2, 1]
    assert client.ids(error=errors[1]) == [ids[1]]
    assert client.retry_many(state="dead", error=groups[0].error) == 3
    assert client.count(state="dead") == 3


def test_dependants_are_those_that_would_be_cancelled(client):
    flow = Workflow("release")
    for name, after in {"a": [], "b": ["a"], "c": ["b"], "d": ["a"], "e": []}.items():
        flow.add(Request("step"), name=name, after=after)
    flow.on_success(Request("announce"))
    flow.on_finish(Request("tidy"))
    jobs = client.start(flow).jobs
    client.enqueue("outside", after=[jobs["c"]])
    assert len(client.dependants([jobs["a"]], limit=2)) == 2
    assert len(client.dependants([jobs["a"], jobs["b"]])) == 4
    foretold = client.dependants([jobs["a"]])
    client.delete(jobs["a"])
    assert foretold == sorted(client.ids(state="cancelled"))
    assert len(foretold) == 5
    assert client.dependants([jobs["e"]]) == []


def test_the_action_log_is_bounded(client, monkeypatch):
    monkeypatch.setattr(action_log, "KEEP_AT_MOST", 2)
    ids = [client.record_action("retry", f"job {n}", actor="ada\0") for n in range(3)]
    client.record_outcome(ids[1], "Done.")
    client.record_outcome(ids[1], "Rewritten.")
    assert [(entry.actor, entry.target, entry.outcome) for entry in client.actions()] == [
        ("ada\\x00", "job 2", None),
        ("ada\\x00", "job 1", "Done."),
    ]
    assert [entry.id for entry in client.actions(before_id=ids[2])] == [ids[1]]


DYING = """
import os, sys, pgqueue
mux = pgqueue.Mux()
mux.handler("fatal")(lambda job: os._exit(1))
pgqueue.Worker(pgqueue.Client(sys.argv[1], schema=sys.argv[2]), mux, name="dying", lease=1).run()
"""


def test_a_worker_that_falls_silent_is_remembered(database, client):
    id = client.enqueue("fatal").id
    subprocess.run([sys.executable, "-c", DYING, database.url, database.schema], timeout=60)
    mux = Mux()
    mux.handler("other")(lambda job: None)
    with Worker(client, mux, name="heir", lease=1):
        eventually(lambda: client.ended_workers(job=id), timeout=60)
    tidy.tidy(client.store)
    ended = {worker.name: worker for worker in client.ended_workers()}
    assert (ended["heir"].ending, ended["dying"].ending) == ("stopped", "lost")
    [rescue] = ended["dying"].rescued
    assert (rescue.job_id, rescue.attempt, rescue.state) == (id, 1, JobState.SCHEDULED)
    assert any("dying fell silent" in finding.problem for finding in client.doctor(listen=False))
