"""Reading jobs, waiting for them, and the state of the whole queue."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import pgqueue
from pgqueue import InvalidInput, JobNotFound, JobState, Limit, Request, Worker
from pgqueue.store.reading import counts as counting
from pgqueue.store.reading import indexed
from pgqueue.testing import advance_time
from tests.support.waiting import eventually


def pages(client, limit, **filters):
    ids = []
    while True:
        page = client.jobs(limit=limit, before_id=ids[-1] if ids else None, **filters)
        ids += [job.id for job in page]
        if len(page) < limit:
            return ids


def test_filters_and_paging_agree_with_a_plain_search(client, work, monkeypatch):
    def spread():
        return client.enqueue_many(
            Request(
                "job" if n % 7 else "other",
                {"do": [None, "die", "cancel", "fail"][n % 4]},
                queue=f"q{n % 3}",
                tags=["a"] * (n % 2) + ["b"] * (n % 5 == 0),
                group="g" if n % 5 == 1 else None,
                delay=3600 * (n % 11 == 0),
            )
            for n in range(40)
        )

    spread(), work(), spread()
    everything = client.jobs()
    assert len(everything) == 80
    cases = [
        ({"state": " Dead "}, lambda j: j.state == "dead"),
        ({"state": ["retryable", "completed"]}, lambda j: j.state in ("retryable", "completed")),
        ({"kind": "other", "queue": None}, lambda j: j.kind == "other"),
        ({"queue": ["q0", "q2"], "kind": "job"}, lambda j: j.queue != "q1" and j.kind == "job"),
        ({"tags": ["b", "a"]}, lambda j: j.tags == ["a", "b"]),
        ({"tags": "a", "state": "dead"}, lambda j: j.state == "dead"),
        ({"group": "g", "queue": "q1"}, lambda j: (j.group, j.queue) == ("g", "q1")),
        ({"error": "no\nand more"}, lambda j: j.state == "dead"),
    ]
    # The narrow windows leave every search to the indexes, as a rare match in a big table does.
    for window in indexed.MAX_WINDOW, 1:
        monkeypatch.setattr(indexed, "MAX_WINDOW", window)
        for filters, matches in cases:
            expected = [job.id for job in everything if matches(job)]
            assert expected and pages(client, 9, **filters) == expected, filters
            assert client.count(**filters) == len(expected), filters
    assert client.jobs(queue=[]) == client.jobs(state=[]) == []


def test_bad_reads(client):
    with pytest.raises(JobNotFound, match="no job 7"):
        client.get(7)
    for call, message in [
        (lambda: client.get("seven"), "whole number"),
        (lambda: client.get(2**63), "whole number"),
        (lambda: client.jobs(limit=10_001), "10000"),
        (lambda: client.jobs(state="complete"), "did you mean 'completed'"),
        (lambda: client.count(tag="a"), "did you mean 'tags'"),
        (lambda: client.count(kind=dict), "not a kind"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            call()


def test_many_threads_wait_each_for_its_own_job(client, mux):
    ids = [job.id for job in client.enqueue_many(Request("job", {"n": n}) for n in range(8))]
    dead = client.enqueue("job", {"do": "die"}).id
    with ThreadPoolExecutor(8) as threads:
        waits = [threads.submit(client.wait, id, timeout=30) for id in ids]
        with Worker(client, mux):
            assert [wait.result().output for wait in waits] == [{"n": n} for n in range(8)]
            assert client.wait(dead, timeout=30).state == "dead"


def test_waits_that_cannot_end_well(client, database):
    id = client.enqueue("job").id
    for timeout in (0, 0.02):
        with pytest.raises(TimeoutError, match="still available") as caught:
            client.wait(id, timeout=timeout)
    assert isinstance(caught.value, pgqueue.Error)
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(client.wait, id, timeout=30)
        client.delete(id)
        assert isinstance(waiting.exception(), JobNotFound)
    conn = database.connect()
    with pytest.raises(InvalidInput, match="commit before"):
        client.wait(client.enqueue("job", conn=conn).id, conn=conn, timeout=5)


def test_a_wait_sees_past_the_callers_snapshot(client, database, work):
    id, conn = client.enqueue("job").id, database.connect()
    on_sqlite = database.kind == "sqlite"
    conn.execute("BEGIN" if on_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    client.get(id, conn=conn)
    work()
    assert client.wait(id, conn=conn, timeout=5).state == "completed"


def test_stats_activity_and_dead_letters(client, work):
    ends = [{}, {}, {"do": "fail"}, {"do": "cancel"}]
    ends += [{"do": "die", "why": why} for why in ("x\n1", "x\n2", "y")]
    client.enqueue_many(Request("job", args) for args in ends)
    client.enqueue("stranger", queue="q")
    advance_time(client, 100)
    work()
    client.pause("empty")
    stats = client.stats()
    counts = {state: n for state, n in stats.counts.items() if n}
    assert counts == {"completed": 2, "retryable": 1, "cancelled": 1, "dead": 3, "available": 1}
    assert (stats.unhandled_kinds, stats.workers, stats.has_leader) == (["stranger"], 0, False)
    assert stats.queues["empty"].paused and 100 <= stats.queues["q"].oldest_due_age < 200

    minutes = client.activity(period=600)
    ended = [sum(getattr(m, end) for m in minutes) for end in ("completed", "retried", "dead")]
    assert (len(minutes), ended) == (10, [2, 1, 3])
    assert all(100 <= m.mean_wait < 200 for m in minutes if m.completed)
    assert not any(m.completed for m in client.activity(queue="q"))

    assert [(group.error, group.count) for group in client.dead_letters()] == [("x", 2), ("y", 1)]
    assert client.retry_many(state="dead", error="x") == 2


def test_a_large_backlog_is_estimated_but_small_parts_stay_exact(client, monkeypatch):
    monkeypatch.setattr(counting, "EXACT_BACKLOG", 100)
    monkeypatch.setattr(counting, "EXACT_QUEUE", 20)
    client.enqueue("rare", queue="big")
    advance_time(client, 100)
    client.enqueue_many([Request("job", queue="big")] * 500 + [Request("job", queue="small")] * 5)
    big, small = client.stats().queues.values()
    assert (big.estimated, small.estimated) == ({JobState.AVAILABLE}, set())
    assert big.counts["available"] == pytest.approx(501, rel=0.2)
    assert (small.counts["available"], big.unhandled["rare"]) == (5, 1)
    assert big.oldest_due_age >= 100


def test_workers_and_why_a_job_waits(client, mux, monkeypatch):
    release = threading.Event()
    mux.handler("hold")(lambda job: release.wait(60) and None)

    def why(kind="job", **options):
        id = client.enqueue(kind, **options).id
        return eventually(lambda: client.why_waiting(id))  # it may be claimed ahead for a moment

    assert "No running worker handles job" in why()
    client.delete_many(state="available")
    client.pause("paused")
    client.set_limit(Limit(concurrency=1), queue="limited")
    held = client.enqueue("hold", sequence="s").id
    with Worker(client, mux, threads=1, name="w"):
        try:
            eventually(lambda: [w.running for w in client.workers() if w.leader] == [[held]])
            [worker] = client.workers()
            assert (worker.name, worker.threads, worker.alive) == ("w", 1, True)
            assert client.why_waiting(held) is None
            assert [job.id for job in client.jobs(state="running")] == [held]
            with monkeypatch.context() as patch:
                patch.setattr(counting, "EXACT_BACKLOG", 0)
                assert client.stats().counts["running"] == 1
            assert "free thread" in why()
            assert "No running worker handles stranger" in why("stranger")
            assert "is paused" in why(queue="paused")
            assert "1 at once" in why(queue="limited")
            assert "due at" in why(delay=60)
            assert f"job {held} (running)" in why(after=[held])
            assert f"Sequence s is at job {held}" in why(sequence="s")
        finally:
            release.set()
    assert client.workers() == []
