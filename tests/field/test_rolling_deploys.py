"""Old and new code share one queue, and neither harms the other's jobs."""

import subprocess
from dataclasses import dataclass

import pgqueue
from pgqueue import Complete, Mux, Worker
from tests.field.tools import commit, run_script, script, table
from tests.support.waiting import eventually


def test_a_leader_rescues_and_spares_kinds_that_it_lacks(database, client, mux, runs, caplog):
    killed = client.enqueue("old", {}, max_attempts=1)
    early = client.enqueue("new", {}, max_attempts=1, priority=9)
    dies = """
        import os
        mux = pgqueue.Mux()
        mux.handler("old")(lambda job: os._exit(9))
        pgqueue.Worker(client, mux, lease=1).run()
    """
    assert subprocess.run(script(database, dies), timeout=60).returncode == 9
    with Worker(client, mux, lease=1, poll=0.1):
        client.enqueue("note", {})
        eventually(lambda: runs and client.stats().unhandled_kinds == ["new", "old"], timeout=45)
    assert "'new'" in caplog.text
    assert client.get(killed.id).attempt == client.get(early.id).attempt == 0

    upgraded = Mux()
    upgraded.handler("new", aliases=["old"])(lambda job: None)
    assert Worker(client, upgraded).drain().completed == 2


def test_args_that_no_longer_fit_wait_and_name_their_field(client, mux):
    @pgqueue.kind("charge")
    @dataclass
    class Charge:
        cents: int
        currency: str = "EUR"

    mux.handler(Charge, backoff=0)(lambda job: Complete(job.args.currency))
    fits = client.enqueue("charge", {"cents": 1})
    misfits = [
        (field, client.enqueue("charge", args, max_attempts=2))
        for field, args in [
            ("cents", {}),
            ("cents", {"cents": "1"}),
            ("cents", {"cents": 1.5}),
            ("currency", {"cents": 1, "currency": None}),
            ("coupon", {"cents": 1, "coupon": "FREE"}),
        ]
    ]
    Worker(client, mux).drain()
    assert client.get(fits.id).output == "EUR"
    for field, job in misfits:
        record = client.get(job.id)
        assert (record.state, record.attempt) == ("scheduled", 0)
        assert [field in error.message for error in record.errors] == [True]


def test_a_kind_does_not_depend_on_where_its_class_lives(database, client, mux, runs):
    run_script(
        database,
        """
        import dataclasses
        Note = pgqueue.kind("note")(dataclasses.make_dataclass("Note", []))
        client.enqueue(Note())
        """,
    )
    assert Worker(client, mux).drain().completed == 1


def test_a_worker_runs_on_a_newer_schema(database, client, mux):
    with Worker(client, mux, poll=0.1):
        for n in range(20):  # before and after, so that prepared statements meet the change
            if n == 10:
                for name in "job", "history", "worker":
                    commit(database, f"ALTER TABLE {table(database, name)} ADD later integer")
                migrations = table(database, "migration")
                commit(database, f"INSERT INTO {migrations} (version) VALUES (999)")
            job = client.wait(client.enqueue("note", {}).id, timeout=30)
            assert job.state == "completed" and job.finished_at
            assert client.get(client.enqueue("idle", {}).id).finished_at is None
    assert client.migrate() == []
    client.enqueue("note", {})
    assert Worker(client, mux).drain().completed == 1
