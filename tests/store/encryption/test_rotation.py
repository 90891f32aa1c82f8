"""Turning keys on and changing them, beside producers and workers."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import pgqueue
from pgqueue import Batch, Complete, MissingKey, Request, Retry, Unique, Worker
from pgqueue.store.encryption import reencrypt, scan
from pgqueue.testing import advance_time
from tests.store.encryption.tools import NEW, NEW_ID, OLD, OLD_ID, protected, sql, stolen
from tests.support.waiting import eventually


def test_unique_jobs_stay_unique_from_no_keys_through_a_rotation(database, client, mux):
    def add(client):
        kept = Request("done", [0], unique=Unique(until="deleted"))
        return client.enqueue_many([kept, *(Request("pay", [n], unique=True) for n in range(3))])

    mux.handler("done")(lambda job: None)
    twins = [(job.id, True) for job in add(client)]
    Worker(client, mux).work_inline()
    for keys in ([OLD], [OLD, NEW], [NEW, OLD], [NEW]):
        keyed = database.client(keys=keys)
        assert add(keyed) == twins
        assert keyed.enqueue("pay", [1], unique=True) == twins[2]
        keyed.reencrypt()
        assert add(keyed) == twins
    keyed.delete(twins[0][0])
    assert len(sql(keyed, "SELECT key FROM pgqueue.unique_key")) == 3
    assert [job.duplicate for job in add(keyed)] == [False, True, True, True]


def test_a_digest_confirms_no_guess(database, client, keyed, mux):
    mux.handler("pay")(lambda job: None)
    client.enqueue("pay", [1], unique=True)
    Worker(client, mux).work_inline()
    new = keyed.enqueue_many([Request("pay", [1]), Request("pay", [2])], unique=True)
    assert not any(job.duplicate for job in new)
    assert Unique().digest("pay", "default", "[2]") not in stolen(database)
    assert sql(keyed, "SELECT key FROM pgqueue.unique_key WHERE key < 'h'") == []


@pytest.mark.parametrize("keys", [[], [NEW]], ids=["none", "wrong"])
def test_once_the_secret_exists_a_unique_job_needs_its_key(database, client, keyed, keys):
    client.enqueue("pay", [0], unique=True)
    keyed.enqueue("pay", [1], unique=True)
    lacking, conn = database.client(keys=keys), database.connect()
    for numbers in ([0], [1], [2], [2, 3]):
        with pytest.raises(MissingKey, match=OLD_ID):
            lacking.enqueue_many([Request("pay", [n]) for n in numbers], unique=True, conn=conn)
    lacking.enqueue("pay", conn=conn)
    conn.commit()
    assert client.count() == 3


def test_a_secret_that_was_rolled_back_is_not_used(database, keyed):
    conn = database.connect()
    keyed.enqueue("pay", unique=True, conn=conn)
    conn.rollback()
    first = keyed.enqueue("pay", unique=True)
    assert database.client(keys=[OLD]).enqueue("pay", unique=True) == (first.id, True)


def test_the_first_keyed_enqueue_sees_a_keyless_one_that_has_not_committed(postgres):
    client, keyed, conn = postgres.client(), postgres.client(keys=[OLD]), postgres.connect()
    client.migrate()
    first = client.enqueue("pay", unique=True, conn=conn)
    waiting = (
        "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'pgqueue.unique_key'::regclass"
    )
    with ThreadPoolExecutor() as pool:
        second = pool.submit(keyed.enqueue, "pay", unique=True)
        eventually(lambda: sql(client, waiting))
        conn.commit()
    assert second.result() == (first.id, True)


@pytest.mark.parametrize("old_snapshot", ["keyless", "keyed"])
def test_an_old_snapshot_cannot_miss_a_twin_as_keys_are_turned_on(postgres, old_snapshot):
    late, early = postgres.client(), postgres.client(keys=[OLD])
    late.migrate()
    if old_snapshot == "keyed":
        late, early = early, late
    conn = postgres.connect()
    conn.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
    late.count(conn=conn)
    early.enqueue("pay", unique=True)
    with pytest.raises(psycopg.errors.SerializationFailure):
        late.enqueue("pay", unique=True, conn=conn)
    conn.rollback()
    assert postgres.client(keys=[OLD]).enqueue("pay", unique=True, conn=conn).duplicate


def test_an_old_snapshot_hides_its_digests_where_none_was_ever_plain(postgres):
    keyed, conn = postgres.client(keys=[OLD]), postgres.connect()
    keyed.migrate()
    conn.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
    for number in range(2):
        keyed.enqueue("pay", [number], unique=True, conn=conn)
    conn.commit()
    assert None not in protected(keyed)


def test_producers_find_their_twins_while_the_digests_are_being_hidden(postgres, monkeypatch):
    monkeypatch.setattr(reencrypt, "BATCH", 2)
    client, keyed = postgres.client(), postgres.client(keys=[OLD])
    client.migrate()
    requests = [Request("pay", [n], unique=True) for n in range(60)]
    twins = [(job.id, True) for job in client.enqueue_many(requests)]

    def produce(part):
        while not hiding.done():
            assert keyed.enqueue_many(requests[part]) == twins[part]
            part = slice(start := (part.start + 7) % 60, start + part.stop - part.start)

    with ThreadPoolExecutor(3) as pool:
        hiding = pool.submit(keyed.reencrypt)
        list(pool.map(produce, [slice(0, 1), slice(0, 20)]))
    assert hiding.result() == 120
    assert keyed.enqueue_many(requests) == twins


def test_a_rerun_with_keys_repeats_no_job_that_was_added_without(client, keyed, mux):
    @mux.handler("grow")
    def grow(job):
        job.extend([Request("leaf", [1])] * job.attempt)
        return Retry(after=60)

    client.start(Batch("tree", [Request("grow")]))
    for attempt, each in enumerate((client, keyed, keyed), 1):
        Worker(each, mux).work_inline()
        advance_time(client, 60)
        assert client.count(kind="leaf") == attempt


def test_reencrypt_reads_in_pages_and_says_what_it_cannot_read(database, keyed, mux, monkeypatch):
    monkeypatch.setattr(scan, "PAGE", 3)
    monkeypatch.setattr(reencrypt, "BATCH", 2)
    mux.handler("done")(lambda job: Complete([job.step(name, lambda: 1) for name in "ab"]))
    keyed.enqueue_many(
        Request(kind, [n], unique=True) for n in range(4) for kind in ("done", "not")
    )
    Worker(keyed, mux).work_inline()
    database.client(keys=[pgqueue.new_key()]).enqueue("lost")
    rotated = database.client(keys=[NEW, OLD])
    with pytest.raises(MissingKey, match="21 values were rewritten, but 1 cannot be read"):
        rotated.reencrypt()
    new, old, lost = rotated.key_usage()
    assert new.values == {"unique secret": 1, "args": 8, "outputs": 4, "steps": 8}
    assert (old.values, lost.values, lost.held) == ({}, {"args": 1}, False)


def test_reencrypt_passes_over_a_held_row_and_does_not_call_that_done(postgres):
    client, keyed, conn = postgres.client(), postgres.client(keys=[OLD]), postgres.connect()
    client.migrate()
    held, _ = client.enqueue_many([Request("pay", [1]), Request("pay", [2])], unique=True)
    conn.execute(f"SELECT FROM {postgres.schema}.job WHERE id = {held.id} FOR UPDATE")
    with pytest.raises(TimeoutError, match="still found 2"):
        keyed.reencrypt(patience=0)
    assert keyed.enqueue("pay", [1], unique=True) == (held.id, True)
    conn.commit()
    assert keyed.reencrypt() == 2
    assert set(protected(keyed)) == {OLD_ID}


def test_reencrypt_is_killed_and_run_again_while_workers_run(database, keyed, mux):
    @mux.handler("pay", backoff=lambda attempt: 0)
    def pay(job):
        charged = job.step("charge", lambda: job.args)
        return Retry() if job.attempt == 1 else Complete(charged)

    def add(numbers, **options):
        return rotated.enqueue_many([Request("pay", [n]) for n in numbers], unique=True, **options)

    keyed.enqueue_many([Request("pay", [n]) for n in range(300)], unique=True, delay=3600)
    rotated = database.client(keys=[NEW, OLD])
    # Small batches, so that there is time to kill it between two.
    program = (
        "import pgqueue.store.encryption.reencrypt as r, pgqueue.cli as c; r.BATCH = 1; c.main()"
    )
    env = {"DATABASE_URL": database.url, "SCHEMA": database.schema, "KEYS": f"{NEW},{OLD}"}
    env = os.environ | {f"PGQUEUE_{name}": value for name, value in env.items()}
    old = f"SELECT count(*) FROM pgqueue.job WHERE substr(args, 6, 8) = '{OLD_ID}'"
    with Worker(database.client(keys=[OLD, NEW]), mux), Worker(rotated, mux):
        with subprocess.Popen([sys.executable, "-c", program, "keys", "reencrypt"], env=env) as run:
            add(range(300, 350))
            eventually(lambda: sql(keyed, old) < [(300,)], timeout=60)
            run.kill()
        assert all(job.duplicate for job in add(range(300)))
        rotated.retry_many(state="scheduled")
        rotated.reencrypt()
        eventually(lambda: rotated.count(state="completed") == 350, timeout=60)
    rotated.reencrypt()
    jobs = database.client(keys=[NEW]).jobs(limit=1000)
    assert [(job.output, job.attempt) for job in jobs[::-1]] == [([n], 2) for n in range(350)]
    assert set(protected(rotated)) == {NEW_ID}
