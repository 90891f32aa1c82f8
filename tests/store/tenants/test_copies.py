"""A purge erases the copies of a customer's data that untagged jobs hold."""

import logging

import pytest

import pgqueue
from pgqueue import Batch, Complete, MoveToDlq, Mux, Request, Retry, Worker, WrongState
from tests.store.encryption.tools import OLD, sql
from tests.store.tenants.test_purge import MARKER, TAG, dump

BOB = "bob@other.example"


def bill(to, **more):
    tags = TAG if to == MARKER else None
    return Request("bill", {"to": to, "currency": "EUR", **more}, tags=tags, max_attempts=1)


@pytest.fixture(params=[[], [OLD]], ids=["plain", "keyed"])
def owner(request, database, client):
    return database.client(keys=request.param)


@pytest.fixture
def billed():
    return []


@pytest.fixture
def mux(billed):
    mux = Mux()

    @mux.handler("bill")
    def charge(job):
        billed.append(job.args["to"])
        if job.args.get("fail") and job.attempt == 1:
            raise LookupError(f"{job.args['to']} has no card {'.' * job.args['fail']} {job.args}")
        return Complete({"receipt for": job.args["to"], "cents": 4200 + len(job.args["to"])})

    @mux.handler("nightly")
    def nightly(job):
        job.step("currency", lambda: "EUR")
        results = job.map("bills", [bill(to, fail=job.args) for to in (MARKER, BOB)])
        logging.getLogger("app").warning("billed %s", results)
        job.call("mail", Request("echo", results))
        job.progress(1, note=f"billed {results}")
        return Complete(job.step("report", lambda: {"results": results, "currency": "EUR"}))

    mux.handler("echo")(lambda job: Complete(job.args))
    mux.handler("monthly")(lambda job: Complete([job.call("night", Request("nightly", 0))]))
    mux.handler("collect")(lambda job: Complete(list(job.parent_outputs().values())))
    return mux


def work(client, mux):
    Worker(client, mux, capture_logs=True).work_inline()


def left(database, client):
    """Every table, and all that a reader with the keys can get."""
    jobs = client.jobs()
    return dump(database) + repr(
        [jobs, client.dead_letters(), *(client.timeline(j.id) for j in jobs)]
    )


def test_an_output_goes_from_ancestors_and_their_later_children(database, owner, mux):
    monthly = owner.enqueue("monthly").id
    work(owner, mux)
    assert owner.purge(tags=TAG) == 1
    assert MARKER not in left(database, owner)
    bobs = {"receipt for": BOB, "cents": 4217}
    assert owner.get(monthly).output == [{"results": ["(erased)", bobs], "currency": "EUR"}]


@pytest.mark.parametrize("length", [1, 3000])
def test_an_error_goes_from_the_parent_whose_retry_skips_that_child(
    database, owner, mux, billed, length
):
    nightly = owner.enqueue("nightly", length, max_attempts=1).id
    work(owner, mux)
    assert MARKER in owner.get(nightly).errors[0].message
    assert owner.purge(tags=TAG) == 1
    assert MARKER not in left(database, owner)
    billed.clear()
    owner.retry(nightly)
    work(owner, mux)
    assert billed == [BOB]
    assert "was deleted" in owner.get(nightly).errors[-1].message


def test_a_step_that_was_erased_is_never_replayed(client, mux):
    @mux.handler("listed")
    def listed(job):
        job.map("bills", [bill(to, fail=1) for to in job.step("list", lambda: [MARKER, BOB])])

    id = client.enqueue("listed", max_attempts=1).id
    work(client, mux)
    client.purge(tags=TAG)
    assert client.timeline(id)[0].value == ["(erased)", BOB]
    with pytest.raises(WrongState, match="purge has erased"):
        client.retry(id)
    assert client.retry(id, from_step="list").state == "available"


def test_an_unfinished_grandparent_is_named(client, mux):
    @mux.handler("yearly")
    def yearly(job):
        job.call("night", Request("nightly", 0))
        job.wait_for("new year")

    id = client.enqueue("yearly").id
    work(client, mux)
    with pytest.raises(WrongState, match=f"needed by job {id}, which is unfinished"):
        client.purge(tags=TAG)


def test_an_output_goes_from_dependants_and_callbacks(database, owner, mux):
    jobs = owner.start(Batch("bills", [bill(MARKER), bill(BOB)], on_finish=Request("collect"))).jobs
    [first] = owner.ids(tags=TAG)
    second = owner.enqueue("collect", after=[first]).id
    third = owner.enqueue("collect", after=[second]).id
    work(owner, mux)
    assert owner.purge(tags=TAG) == 1
    assert MARKER not in left(database, owner)
    assert owner.get(third).output == [["(erased)"]]
    assert owner.get(jobs["on_finish"]).output[1]["receipt for"] == BOB


@pytest.mark.parametrize("end", [Complete, MoveToDlq])
def test_a_tagged_undo_or_signal_goes_from_an_untagged_job(database, owner, mux, end):
    @mux.handler("order")
    def order(job):
        job.undo("refund", bill(MARKER))
        name = job.wait_for("paid")
        job.wait_for("shipped")
        return end(f"paid by {name}")

    id = owner.enqueue("order").id
    owner.signal("paid", "Ada Lovelace", tags=[TAG])
    work(owner, mux)
    with pytest.raises(WrongState, match=f"needed by job {id}, which is unfinished"):
        owner.purge(tags=TAG)
    owner.signal("shipped")
    work(owner, mux)
    assert owner.purge(tags=TAG) == (end is MoveToDlq)
    text = left(database, owner)
    assert [secret for secret in (MARKER, TAG, "Lovelace") if secret in text] == []
    assert "paid by (erased)" in text


def test_without_the_key_it_refuses_to_leave_a_copy(database, client, mux):
    keyed = database.client(keys=[OLD])
    keyed.enqueue("nightly", 0)
    work(keyed, mux)
    with pytest.raises(pgqueue.MissingKey):
        client.purge(tags=TAG)
    assert keyed.purge(tags=TAG) == 1


def test_a_queue_that_keeps_no_completed_jobs_keeps_no_notes_or_edges(database, client, mux):
    @mux.handler("flaky")
    def flaky(job):
        if job.attempt == 1:
            logging.getLogger("app").warning(MARKER)
            return Retry(0)

    client.set_retention(completed=0, queue="brief")
    first = client.enqueue("collect").id
    client.enqueue("collect", after=[first], queue="brief", tags=TAG)
    client.enqueue("flaky", queue="brief", tags=TAG)
    work(client, mux)
    assert client.ids() == [first]
    assert sql(client, "SELECT 1 FROM pgqueue.edge") == []
    assert MARKER not in dump(database)


def test_notes_that_an_earlier_release_left_without_a_job_go(database, client, mux, monkeypatch):
    monkeypatch.setattr("pgqueue.store.jobs.purge.NOTES_PAGE", 1)
    mux.handler("look")(lambda job: job.step("up", lambda: job.args) and None)
    kept, gone, _ = client.enqueue_many([Request("look", to) for to in (BOB, MARKER, MARKER)])
    work(client, mux)
    client.set_retention(completed=0, queue="brief")
    sql(client, "DELETE FROM pgqueue.history WHERE id >= :id", id=gone.id)
    client.purge(tags=TAG)
    assert MARKER not in dump(database)
    assert client.get(kept.id).steps == {"up": BOB}


def test_a_failed_job_loses_the_copy_in_its_args_and_never_runs_without_it(database, owner, mux):
    mux.handler("post")(lambda job: MoveToDlq("no stamps"))
    mux.handler("mailing")(
        lambda job: job.call("post", Request("post", job.call("b", bill(MARKER))))
    )
    parent = owner.enqueue("mailing").id
    work(owner, mux)
    [first] = owner.ids(tags=TAG)
    dependant = owner.enqueue("post", [MARKER, BOB], after=[first]).id
    work(owner, mux)
    assert owner.purge(tags=TAG) == 1
    assert MARKER not in left(database, owner)
    assert owner.get(dependant).args == ["(erased)", BOB]
    with pytest.raises(WrongState, match=r"purge has erased .* 'post'"):
        owner.retry(parent)
    with pytest.raises(WrongState, match="erased part of its args"):
        owner.retry(dependant)
    owner.update(dependant, args=[BOB])
    assert owner.retry(dependant).state == "available"


@pytest.mark.parametrize("reader", ["dependant", "callback", "second dependant"])
def test_an_unfinished_reader_is_named(database, client, mux, reader):
    @mux.handler("review")
    def review(job):
        job.step("read", lambda: list(job.parent_outputs().values()))
        job.wait_for("approved")

    callback = Request("review") if reader == "callback" else None
    client.start(Batch("bills", [bill(MARKER), bill(BOB)], on_finish=callback))
    after = client.ids(tags=TAG)
    if reader == "second dependant":
        after = [client.enqueue("collect", after=after).id]
    if not callback:
        client.enqueue("review", after=after)
    work(client, mux)
    [id] = client.ids(kind="review")
    with pytest.raises(WrongState, match=f"needed by job {id}, which is unfinished"):
        client.purge(tags=TAG)
    client.cancel(id)
    assert client.purge(tags=TAG) == 1
    assert MARKER not in left(database, client)


def test_an_unfinished_reader_that_matches_goes_in_a_later_batch(client, mux, monkeypatch):
    monkeypatch.setattr("pgqueue.client.purge.BATCH", 1)
    mux.handler("review")(lambda job: job.wait_for("approved"))
    client.enqueue("review", after=[client.enqueue(bill(MARKER)).id], tags=TAG)
    work(client, mux)
    assert client.purge(tags=TAG) == 2


def test_a_taken_message_leaves_neither_its_tags_nor_its_id(database, owner, mux):
    mux.handler("chat")(lambda job: Complete(job.receive("first", "chat")))
    id = owner.enqueue("chat").id
    owner.send("chat", "Ada Lovelace", id=MARKER, tags=[TAG])
    work(owner, mux)
    owner.purge(tags=TAG)
    text = left(database, owner)
    assert [secret for secret in (MARKER, TAG, "Lovelace") if secret in text] == []
    assert owner.timeline(id)[0].keys == ["chat"]
