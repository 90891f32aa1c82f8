"""Values that a job shows to others."""

from contextlib import suppress

import pytest

from pgqueue import JobNotFound, MoveToDlq, Retry, Worker
from pgqueue.model.work import Note
from pgqueue.runtime.job import run_of
from pgqueue.store.jobs import results
from tests.runtime.durable.conftest import act, take_away, transaction
from tests.support.waiting import eventually


def store_now(job):
    """Do what the worker does within a second, and return what can then be seen."""
    run = run_of(job)
    notes = [Note(job.id, run.claim.token, *body) for body in run.notes.bodies(job.attempt)]
    results.save_notes(job.client.store, notes)
    return job.client.published(job.id).get("status")


def test_values_are_stored_by_each_wait_and_by_the_end(shop):
    def order(job):
        job.publish("status", "open")
        job.publish("link", {"url": "https://example.com/pay"})
        try:
            job.wait_for("status")
        finally:
            job.publish("status", "closed")

    id = shop.start(order)
    shown = {"status": "open", "link": {"url": "https://example.com/pay"}}
    assert shop.client.published(id) == shop.client.get(id).published == shown
    shop.client.signal("status")
    shop.work()
    assert shop.client.published(id) == shown | {"status": "closed"}
    shop.client.delete(id)
    with pytest.raises(JobNotFound):
        shop.client.published(id)


def test_a_running_job_shows_its_value(lite):
    def order(job):
        job.publish("status", "working")
        return eventually(lambda: job.client.published(job.id))

    id = lite.client.enqueue(lite.define(order)).id
    with Worker(lite.client, lite.mux):
        assert lite.client.wait(id, timeout=30).output == {"status": "working"}


def test_a_replay_shows_no_older_value(shop):
    def order(job):
        def show(status):
            job.publish("status", status)
            shop.ran.append(store_now(job))

        show("new")
        show("checked")
        job.step("reserve", lambda: show("reserved"))
        job.wait("first", 60)
        show("paid")
        job.wait("second", 60)

    id = shop.start(order)
    shop.work(after=61)
    shop.work(after=61)
    assert shop.ran == ["new", "checked", *["reserved"] * 3, *["paid"] * 4]
    assert shop.client.published(id) == {"status": "paid"}


def test_a_replay_stores_what_a_crash_lost(shop):
    def order(job):
        job.publish("status", "new")
        store_now(job)
        job.publish("status", "paying")
        job.step("pay", int)
        if not shop.ran:
            shop.ran.append("crashed")
            take_away(job.client)
        job.wait_for("never")

    id = shop.start(order)
    shop.work(after=60)
    assert shop.client.published(id) == {"status": "paying"}


@pytest.mark.parametrize("ending", ["returns", "raises", "joins"])
def test_a_crash_loses_no_value_of_a_saved_step(shop, database, ending):
    def order(job):
        def make_link():
            shop.ran.append("made")
            job.publish("link", "/pay")
            if ending == "raises":
                raise LookupError

        if ending == "joins":
            with transaction(database.connect()) as conn:
                job.step("link", make_link, conn=conn)
        else:
            with suppress(LookupError):
                job.step("link", make_link)
        job.step("mail", int)
        if "crashed" not in shop.ran:
            shop.ran.append("crashed")
            take_away(job.client)
        job.wait_for("never")

    id = shop.start(order)
    shop.work(after=60)
    assert shop.ran == ["made", "crashed"]
    assert shop.client.published(id) == {"link": "/pay"}


def test_work_that_is_done_again_shows_its_values_again(lite):
    def order(job):
        job.publish("status", "paying")
        job.step("pay", int)
        job.step("ship", lambda: lite.ran.append(store_now(job)))
        job.publish("status", "failed")
        raise MoveToDlq("no") if job.attempt > 1 else Retry(0)

    id = lite.start(order)
    lite.client.retry(id, from_step="pay")
    lite.work()
    assert lite.ran == ["paying", "paying"]


def test_values_commit_with_complete_in(shop, database):
    def order(job):
        job.publish("status", "done")
        with transaction(database.connect()) as conn:
            job.complete_in(conn)
            if database.kind == "postgres":  # the worker must not wait for this transaction
                assert store_now(job) is None
        shop.ran.append(job.client.published(job.id))

    shop.start(order)
    assert shop.ran == [{"status": "done"}]


def test_the_limits_are_named(lite):
    def many(job):
        for n in range(101):
            job.publish(str(n), n)

    assert "at most 100 keys" in lite.error(lite.start(many, max_attempts=1))
    large = lite.start(lambda job: job.publish("big", "x" * 2**16), max_attempts=1)
    assert "64 KiB" in lite.error(large)


def test_a_purge_erases_a_published_copy(shop):
    id = shop.start(lambda job: job.publish("who", job.call("name", act("ada", tags=["ada"]))))
    shop.client.purge(tags="ada")
    assert shop.client.published(id) == {"who": "(erased)"}


def test_results_gives_a_large_value_whole(lite):
    id = lite.start(lambda job: job.publish("report", "x" * 60_000))
    [job] = lite.client.results([id])
    assert job.published == {"report": "x" * 60_000}
