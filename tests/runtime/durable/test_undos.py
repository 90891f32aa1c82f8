"""``undo``."""

import pytest

import pgqueue
from pgqueue import Cancel, MoveToDlq, Worker, WrongState
from pgqueue.testing import advance_time
from tests.runtime.durable.conftest import DAY, act, take_away, transaction

NO = MoveToDlq("no")


def saga(then):
    def order(job):
        for label in "123":
            job.undo(f"undo-{label}", act(label))
        return then(job)

    return order


def fail(job):
    raise NO


def park(job):
    job.wait_for("never")


def _raise(error):
    raise error


def _cancel_while_running(job):
    job.client.cancel(job.id)
    job.sleep(30)


def _crash_and_cancel(job):
    job.client.cancel(job.id)
    take_away(job.client)


ROADS = {
    "dead letter": fail,
    "last attempt": lambda job: 1 / 0,
    "its own cancel": lambda job: _raise(Cancel()),
    "timeout": lambda job: job.wait_for("never", timeout=600),
    "cancel while running": _cancel_while_running,
    "cancel and crash": _crash_and_cancel,
    "expiry": lambda job: _raise(pgqueue.Snooze(3600)),
}


@pytest.mark.parametrize("road", ROADS)
def test_undos_run_once_and_newest_first_by_any_road(lite, road):
    id = lite.start(saga(ROADS[road]), max_attempts=2, expires=60)
    lite.work(after=600)
    assert lite.state(id) in ("dead", "cancelled")
    assert lite.ran == ["3", "2", "1"]
    assert [job.name for job in lite.children(id)] == ["undo-3", "undo-2", "undo-1"]


def test_a_completed_job_is_not_undone(lite):
    assert lite.output(lite.start(saga(lambda job: job.attempt > 1 or 1 / 0))) is True
    assert lite.ran == []


def test_undos_run_one_after_another_on_many_threads(shop):
    def alone(job):
        others = shop.client.jobs(kind="act", state=["running", "available"])
        assert [other.id for other in others] == [job.id]

    for label in "123":
        shop.script(label, alone)
    shop.client.enqueue(shop.define(saga(fail)))
    Worker(shop.client, shop.mux).drain()
    assert shop.ran == ["3", "2", "1"]


def test_undos_wait_for_running_descendants_and_their_undos(shop):
    def slow(job):
        shop.client.cancel(id)
        assert shop.client.count(kind="act") == 1
        shop.ran.append("slow has ended")

    def middle(job):
        job.undo("inner", act("inner"))
        job.call("slow", act("slow"))

    shop.script("slow", slow)
    child = shop.define(middle)
    id = shop.client.enqueue(shop.define(saga(lambda job: job.call("middle", child)))).id
    shop.work()
    assert shop.ran == ["slow", "slow has ended", "inner", "3", "2", "1"]


@pytest.mark.parametrize("way_out", ["retry", "cancel", "delete"])
def test_a_dead_undo_halts_the_rest_until_an_operator_acts(shop, way_out):
    def findings():
        return [f.problem for f in shop.client.doctor(listen=False) if f.check == "undo"]

    shop.script("2", NO)
    id = shop.start(saga(fail))
    _, dead, last = shop.children(id)
    assert (shop.ran, last.state) == (["3", "2"], "pending")
    assert f"after the undo {dead.id} (dead)" in shop.client.why_waiting(last.id)
    assert f"job {id} are halted: job {dead.id}" in findings()[0]
    getattr(shop.client, way_out)(dead.id)
    shop.work()
    assert (shop.ran[2:], findings()) == (["2", "1"] if way_out == "retry" else ["1"], [])


def test_cancelling_a_later_undo_lets_none_jump_the_line(shop):
    shop.script("3", pgqueue.Snooze(DAY))
    id = shop.start(saga(fail))
    second = shop.children(id)[1].id
    shop.client.cancel(second)
    shop.work()
    shop.client.retry(second)
    shop.work()
    assert shop.ran == ["3"]
    shop.work(after=DAY)
    assert shop.ran == ["3", "3", "2", "1"]


def test_a_job_that_was_undone_is_never_retried(shop, caplog):
    id, plain = shop.start(saga(fail)), shop.start(fail)
    for options in {}, {"from_step": "undo-1"}:
        with pytest.raises(WrongState, match="recorded undos"):
            shop.client.retry(id, **options)
    assert shop.client.retry_many(state="dead") == 1
    assert f"skipped 1 job(s), such as job {id}: it recorded undos" in caplog.text
    assert (shop.state(id), shop.state(plain)) == ("dead", "available")


def test_an_undone_child_is_not_brought_back_through_its_parent(lite):
    child = lite.define(saga(lambda job: len(lite.ran) or fail(job)))
    id = lite.start(lambda job: job.call("book", child))
    with pytest.raises(WrongState, match="from the step 'book'"):
        lite.client.retry(id)
    lite.client.retry(id, from_step="book")
    lite.work()
    assert lite.output(id) == 3


def test_it_keeps_its_key_its_sequence_and_its_row_until_its_undos_have_ended(shop):
    shop.client.set_retention(cancelled=0)
    shop.script("1", pgqueue.Snooze(DAY))
    request = shop.define(saga(park), unique=pgqueue.Unique(period=1), sequence="order")
    id = shop.client.enqueue(request).id
    shop.client.enqueue(act("behind", sequence="order"))
    shop.work()
    with pytest.raises(WrongState, match="cancel it first, so that they run"):
        shop.client.delete(id)
    shop.client.cancel(id)
    advance_time(shop.client, 60)
    Worker(shop.client, shop.mux).drain()
    assert shop.ran == ["3", "2", "1"]
    assert shop.client.enqueue(request) == (id, True)
    with pytest.raises(WrongState, match="undos have not ended"):
        shop.client.delete(id)
    advance_time(shop.client, DAY)
    Worker(shop.client, shop.mux).drain()
    assert shop.ran[3:] == ["1", "behind"]
    assert not shop.client.enqueue(request).duplicate
    assert shop.client.count(state="cancelled") == 0


def test_undos_never_expire_are_never_duplicates_and_escape_bulk_actions(shop):
    def order(job):
        job.undo("a", act("same", unique=True, expires=1, sequence="order"))
        job.undo("b", act("same", unique=True, expires=1, sequence="other"))
        park(job)

    id = shop.start(order, sequence="order")
    shop.client.enqueue(act("same", unique=True, delay=9 * DAY))
    shop.client.cancel(id)
    assert shop.client.cancel_many(state=["pending", "available"]) == 0
    assert shop.client.delete_many(state=["pending", "available"]) == 0
    shop.work(after=DAY)
    assert shop.ran == ["same", "same"]


def test_an_undo_can_be_recorded_in_a_transaction(shop, database):
    conn = database.connect()

    def order(job):
        job.undo("lost", act("lost"), conn=conn)
        conn.rollback()
        with transaction(conn):
            job.undo("kept", act("kept"), conn=conn)
        fail(job)

    shop.start(order)
    assert shop.ran == ["kept"]


def test_an_undo_that_commits_as_its_job_is_rescued_is_run(pg, postgres):
    def order(job):
        with transaction(postgres.connect()) as conn:
            job.undo("late", act("late"), conn=conn)
            _crash_and_cancel(job)
        take_away(pg.client)

    pg.start(order)
    pg.work()
    assert pg.ran == ["late"]
