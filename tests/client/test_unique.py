"""Unique jobs."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from pgqueue import Request, Unique, Worker
from pgqueue.testing import advance_time, run_one
from tests.support.waiting import eventually

on_postgres = pytest.mark.parametrize("database", ["postgres"], indirect=True)

BLOCKED_BY_ME = (
    "SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
)


def test_what_makes_two_jobs_the_same(client):
    def same(unique, first, second, kind="job", **options):
        id = client.enqueue("job", first, unique=unique).id
        twin = client.enqueue(kind, second, unique=unique, **options)
        client.delete_many(state="available")
        assert twin.duplicate == (twin.id == id)
        return twin.duplicate

    assert same(True, {"a": 1, "b": {"c": 2, "d": 3}}, {"b": {"d": 3, "c": 2}, "a": 1}, queue="q")
    assert not same(True, {"a": 1}, {"a": "1"})
    assert not same(True, {}, {}, kind="other")
    assert not same(False, {}, {})
    assert same(Unique(key="k"), {"a": 1}, {"a": 2})
    assert not same(Unique(key="k"), {}, {}, kind="other")
    assert same(Unique(fields=["a"]), {"a": 1, "b": 1}, {"a": 1, "b": 2})
    assert not same(Unique(fields=["a"]), {"a": 1}, {"a": 2})
    assert same(Unique(per_queue=True), {}, {})
    assert not same(Unique(per_queue=True), {}, {}, queue="q")


def test_which_ends_free_the_key(client, work):
    ends = (None, "die", "cancel", "fail", "snooze")
    held_after = {
        Unique(until="started"): set(),
        Unique(replace=True): set(),
        Unique(): {"fail", "snooze"},
        Unique(period=3600): {None, "fail", "snooze"},
        Unique(until="deleted"): set(ends),
    }
    requests = {
        (unique, end): Request("job", {"do": end, "form": repr(unique)}, unique=unique)
        for unique in held_after
        for end in ends
    }
    client.enqueue_many(requests.values())
    work()
    for (unique, end), job in zip(requests, client.enqueue_many(requests.values()), strict=True):
        assert job.duplicate == (end in held_after[unique]), (unique, end)
    client.delete_many(state=[s for s, n in client.stats().counts.items() if n])
    assert not any(job.duplicate for job in client.enqueue_many(requests.values()))


def test_duplicates_within_one_call(client):
    old = client.enqueue("job", {"n": 0}, unique=True).id
    items = [Request("job", {"n": n}, unique=n < 9) for n in (1, 0, 9, 1, 9)]
    jobs = client.enqueue_many(items)
    assert [job.duplicate for job in jobs] == [False, True, False, True, False]
    assert (jobs[1].id, jobs[3].id, client.count()) == (old, jobs[0].id, 4)


def test_replace_debounces(client):
    unique = Unique(key="k", replace=True)
    first, _ = client.enqueue_many([Request("job", {"n": n}) for n in (1, 2)], unique=unique)
    assert client.get(first.id).args == {"n": 2}
    for n in (3, 4):
        assert client.enqueue("job", {"n": n}, unique=unique, delay=600) == (first.id, True)
        advance_time(client, 400)
        assert (client.get(first.id).args, client.get(first.id).state) == ({"n": n}, "scheduled")
    advance_time(client, 400)
    assert client.get(first.id).state == "available"


def test_a_period_outlasts_pruning_and_deleted_outlasts_retention(client, work):
    client.set_retention(completed=0)
    hourly = Request("job", {"n": 1}, unique=Unique(period=3600))
    once = Request("job", {"n": 2}, unique=Unique(until="deleted"))
    first = client.enqueue_many([hourly, once, Request("job", unique=True)])
    eventually(lambda: work() and client.count() == 1)
    advance_time(client, 3000)
    assert client.enqueue_many([hourly, once]) == [(job.id, True) for job in first[:2]]
    advance_time(client, 700)
    assert [job.duplicate for job in client.enqueue_many([hourly, once])] == [False, True]


def test_a_retry_never_fails_on_a_key(client, work):
    dead = client.enqueue("job", {"do": "die"}, unique=True).id
    work()
    successor = client.enqueue("job", {"do": "die"}, unique=True).id
    assert client.retry(dead).state == "available"
    client.delete(dead)
    assert client.enqueue("job", {"do": "die"}, unique=True) == (successor, True)


def test_one_can_wait_while_one_runs(client, mux):
    seen = []

    @mux.handler("sync")
    def sync(job):
        seen.extend(client.enqueue("sync", unique=Unique(until="started")) for _ in range(2))

    client.enqueue("sync", unique=Unique(until="started"))
    run_one(client, mux)
    assert [job.duplicate for job in seen] == [False, True]


@pytest.mark.parametrize("unique", [Unique(), Unique(until="started"), Unique(replace=True)])
def test_producers_in_opposite_orders_beside_a_worker(client, mux, unique):
    ran, requests = [], [Request("count", {"n": n}) for n in range(30)]
    mux.handler("count")(lambda job: ran.append(job.id))

    def produce(step):
        return [j for _ in range(8) for j in client.enqueue_many(requests[::step], unique=unique)]

    with Worker(client, mux, poll=0.05), ThreadPoolExecutor(4) as threads:
        jobs = [job for jobs in threads.map(produce, [1, -1, 1, -1]) for job in jobs]
        eventually(lambda: client.count(state="completed") == client.count())
    assert Counter(ran) == Counter(job.id for job in jobs if not job.duplicate)
    assert {job.id for job in jobs} == set(ran)
    if unique == Unique():  # no two jobs of a key were ever live together
        ended = {}
        for job in sorted(client.jobs(limit=1000), key=lambda job: job.created_at):
            assert ended.get(job.args["n"], job.created_at) <= job.created_at
            ended[job.args["n"]] = job.finished_at


@on_postgres
@pytest.mark.parametrize("unique", [Unique(until="started"), Unique(replace=True)])
def test_the_twin_waits_for_the_duplicates_transaction(client, database, mux, unique):
    twin, conn = client.enqueue("job", unique=unique).id, database.connect()
    assert client.enqueue("job", unique=unique, conn=conn).duplicate
    behind = client.enqueue("job").id
    with Worker(client, mux):
        client.wait(behind, timeout=30)
        assert client.get(twin).state == "available"
        conn.commit()
        assert client.wait(twin, timeout=30).state == "completed"


@on_postgres
def test_lone_duplicates_do_not_wait_for_each_other(client, database):
    twin = client.enqueue("job", unique=True).id
    for conn in [database.connect(options="-c lock_timeout=5s") for _ in range(2)]:
        assert client.enqueue("job", unique=True, conn=conn) == (twin, True)


@on_postgres
@pytest.mark.parametrize(("end", "duplicate"), [("commit", True), ("rollback", False)])
def test_an_uncommitted_twin_decides_at_its_end(client, database, end, duplicate):
    conn, results = database.connect(), []
    client.enqueue("job", unique=True, conn=conn)
    rival = threading.Thread(target=lambda: results.append(client.enqueue("job", unique=True)))
    rival.start()
    eventually(lambda: conn.execute(BLOCKED_BY_ME).fetchall())
    getattr(conn, end)()
    rival.join()
    assert ([job.duplicate for job in results], client.count()) == ([duplicate], 1)


@on_postgres
def test_deleting_a_job_frees_a_key_that_an_open_batch_has_locked(client, database):
    hourly, conn = Request("job", unique=Unique(period=3600)), database.connect()
    id = client.enqueue(hourly).id
    assert client.enqueue_many([hourly, Request("other", unique=True)], conn=conn)[0].duplicate
    with ThreadPoolExecutor() as threads:
        deleting = threads.submit(client.delete, id)
        eventually(lambda: deleting.done() or conn.execute(BLOCKED_BY_ME).fetchall())
        conn.commit()
        deleting.result()
    assert not client.enqueue(hourly).duplicate


@on_postgres
def test_pruning_a_cancelled_job_frees_a_key_that_an_open_batch_had_locked(client, database, work):
    hourly, conn = Request("job", unique=Unique(period=3600)), database.connect()
    id = client.enqueue(hourly).id
    assert client.enqueue_many([hourly, Request("other", unique=True)], conn=conn)[0].duplicate
    client.cancel(id)
    client.set_retention(cancelled=0)
    work()
    conn.rollback()
    eventually(lambda: work() and client.count() == 0)
    assert not client.enqueue(hourly).duplicate
