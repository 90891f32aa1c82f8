"""Dead rows that another session keeps alive cost little, and pgqueue keeps none alive itself."""

import threading

from pgqueue import Cancel, MoveToDlq, Request, Worker
from pgqueue.store.upkeep import postgres as upkeep
from tests.field.tools import notes
from tests.support.tuning import tuned
from tests.support.waiting import eventually

JOBS = 20_000


def test_a_held_snapshot_does_not_make_each_claim_walk_the_dead(own_site, mux):
    def churn(client):
        client.enqueue_many(notes(JOBS))
        assert Worker(client, mux).drain().completed == JOBS

    own_site.fill("ALTER TABLE pgqueue.job SET (autovacuum_enabled = off)")
    healthy = own_site.buffers("job", churn)
    backup = own_site.connect()
    backup.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    own_site.buffers("job", churn)
    assert own_site.buffers("job", churn) < 3 * healthy


def test_a_late_commit_is_found_under_a_held_snapshot(own_site, mux, runs):
    client, slow = own_site.client(notify=False), own_site.connect()
    late = client.enqueue("note", {}, conn=slow)  # its transaction also holds back vacuum
    with Worker(client, mux, poll=0.1):
        client.enqueue_many(notes(JOBS // 4))
        eventually(lambda: len(runs) == JOBS // 4, timeout=60)
        slow.commit()
        eventually(lambda: late.id in runs)


def test_the_table_of_jobs_shrinks_after_a_backlog(own_site, mux, monkeypatch):
    def size():
        return own_site.sql("SELECT pg_relation_size('pgqueue.job')")[0][0]

    monkeypatch.setattr(upkeep, "LEAST_BLOAT", 100_000)
    client = own_site.client()
    later = client.enqueue("note", delay=3600)
    client.enqueue_many(notes(JOBS // 4))
    Worker(client, mux).drain()
    own_site.sql("VACUUM ANALYZE pgqueue.job")  # as autovacuum does
    assert size() > 500_000
    with tuned(Worker(client, mux), first_shrink=0, shrink_every=0.1):
        eventually(lambda: size() < 100_000, timeout=60)
    assert client.get(later.id).state == "scheduled"


def test_no_transaction_stays_open_while_a_handler_runs(site, mux):
    client, waiting, finish = site.client(), threading.Event(), threading.Event()

    @mux.handler("long")
    def long(job):
        job.step("first", lambda: job.client.enqueue("note", {}).id)
        job.progress(1)
        waiting.set()
        finish.wait(60)

    client.enqueue("long", {})
    with Worker(client, mux):
        assert waiting.wait(30)
        eventually(lambda: not site.sessions("xact_start IS NOT NULL OR backend_xmin IS NOT NULL"))
        finish.set()


def test_retention_removes_every_final_state_but_the_dead(client, mux):
    mux.handler("cancels")(lambda job: Cancel())
    mux.handler("dies")(lambda job: MoveToDlq("no"))
    mux.handler("tick")(lambda job: None)
    client.enqueue_many(notes(120) + notes(5, "cancels") + notes(5, "dies"))
    Worker(client, mux).drain()
    client.set_retention(completed=0.1, cancelled=0.1)
    client.set_retention(completed=3600, queue="ticks")
    mux.every(0.1, Request("tick", {}, queue="ticks"))
    with tuned(Worker(client, mux), prune_batch=50):
        eventually(lambda: client.count(queue="default") == 5, timeout=60)
        eventually(lambda: client.count(queue="ticks", state="completed"))
        assert client.count(state="dead") == 5
        client.set_retention(dead=0.1)
        eventually(lambda: client.count(queue="default") == 0, timeout=60)
    assert not any(client.stats().queues["ticks"].counts[end] for end in ("dead", "cancelled"))
