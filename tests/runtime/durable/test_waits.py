"""Waits for time and for signals."""

import contextlib
import logging
from datetime import UTC, datetime, timedelta

import pytest

import pgqueue
from pgqueue import Batch, InvalidInput, Limit, MoveToDlq, WaitTimeout, Worker, events
from pgqueue.store import fleet
from pgqueue.store.durable import signals
from pgqueue.store.flow import settle
from pgqueue.store.upkeep import tidy
from pgqueue.testing import advance_time, assert_waiting, clear_jobs, run_all, run_one
from tests.runtime.durable.conftest import DAY, act, take_away, transaction
from tests.support.waiting import eventually


def paid(job):
    return job.wait_for("paid", timeout=3 * DAY)


def test_a_wait_holds_only_a_row(shop):
    id = shop.start(lambda job: job.wait("nap", timedelta(days=3)), max_attempts=1)
    job = shop.client.get(id)
    assert (job.state, job.attempt, job.errors, job.worker_id) == ("scheduled", 0, [], None)
    assert "the end of 'nap', at" in shop.client.why_waiting(id)
    assert shop.work(after=2 * DAY).completed == 0
    assert shop.work(after=DAY).completed == 1


def test_a_wait_until_a_time(shop):
    until = datetime.now(UTC) + timedelta(hours=1)
    past = until - timedelta(days=1)
    id = shop.start(lambda job: [job.wait("a", past), job.wait("b", 0), job.wait("c", until)])
    assert shop.client.get(id).run_at == shop.client.waiting_for(id).due_at == until
    assert shop.work(after=3600).completed == 1


def test_a_wait_is_counted_from_the_first_time(lite):
    id = lite.start(lambda job: job.wait("nap", 3 * DAY))
    lite.client.cancel(id)
    advance_time(lite.client, 2 * DAY)
    lite.client.retry(id)
    assert lite.work().waiting == 1
    assert lite.work(after=DAY).completed == 1


def test_a_retry_ends_a_wait_for_time_but_not_one_for_a_signal(shop):
    id = shop.start(lambda job: [job.wait("nap", DAY), paid(job)])
    shop.client.retry(id)
    shop.work()
    assert shop.client.retry(id).state == "available"
    assert shop.work().waiting == 1
    assert_waiting(shop.client, id, signal="paid")
    assert "the signal 'paid', until" in shop.client.why_waiting(id)


def test_a_signal_wakes_every_job_that_waits_and_the_first_payload_stands(shop):
    ids = [shop.start(paid) for _ in range(3)]
    assert [shop.state(id) for id in ids] == ["pending"] * 3
    assert shop.client.signal("paid", {"cents": 5}) is True
    assert shop.client.signal("paid", {"cents": 6}) is False
    shop.work()
    assert [shop.output(id) for id in ids] == [{"cents": 5}] * 3


def test_a_signal_that_came_early_is_not_lost(lite):
    lite.client.signal("paid", 1)
    lite.client.enqueue(lite.define(paid))
    assert run_one(lite.client, lite.mux).output == 1


def test_a_signal_between_the_check_and_the_parking_is_not_lost(shop):
    def order(job):
        try:
            return paid(job)
        finally:
            shop.client.signal("paid", 1)
            settle.settle(shop.client.store, 100)  # and the settler finds nobody waiting

    assert shop.output(shop.start(order)) == 1


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
def test_a_signal_whose_transaction_outlasts_the_parking_is_not_lost(pg, postgres, isolation):
    with transaction(postgres.connect()) as conn:
        conn.execute(f"SET TRANSACTION ISOLATION LEVEL {isolation}")
        pg.client.signal("paid", 1, conn=conn)
        id = pg.start(paid)
        assert pg.state(id) == "pending"
    pg.work()
    assert pg.output(id) == 1


def test_a_signal_exists_only_if_its_transaction_commits(shop, database):
    id, conn = shop.start(paid), database.connect()
    assert shop.client.signal("paid", 1, conn=conn)
    assert not shop.client.signal("paid", 2, conn=conn)
    conn.rollback()
    shop.work()
    assert shop.state(id) == "pending"
    assert shop.client.signal("paid", 3)


def test_a_job_that_a_transaction_holds_is_woken_afterwards(pg, postgres):
    held, free = pg.start(paid), pg.start(paid)
    with transaction(postgres.connect()) as conn:
        pg.client.retry(held, conn=conn)
        pg.client.signal("paid", 1)
        assert settle.settle(pg.client.store, 100).more
        assert (pg.state(held), pg.state(free)) == ("pending", "available")
    pg.work()
    assert pg.output(held) == 1


def test_more_waiters_than_one_round_takes(shop):
    shop.client.enqueue_many([shop.define(paid)] * 7)
    shop.work()
    shop.client.signal("paid")
    while all(settle.settle(shop.client.store, 2)):
        pass
    assert shop.client.count(state="available") == 7


def test_a_null_payload_is_no_timeout(lite):
    id = lite.start(lambda job: ["got", paid(job)])
    lite.client.signal("paid")
    lite.work()
    assert lite.output(id) == ["got", None]


def test_a_timeout_is_recorded_so_a_loop_stays_in_step(lite):
    def remind(job):
        for n in range(3):
            with contextlib.suppress(WaitTimeout):
                return [n, job.wait_for("paid", timeout=DAY, name=f"reminder-{n}")]

    id = lite.start(remind)
    lite.work(after=DAY)
    lite.client.signal("paid", "late")
    lite.work()
    assert lite.output(id) == [1, "late"]
    assert [call.state for call in lite.client.timeline(id)] == ["failed", "done"]


def test_a_signal_that_is_there_when_the_timeout_is_settled_wins(shop):
    id = shop.start(paid)
    advance_time(shop.client, 4 * DAY)
    shop.client.signal("paid", "late")
    shop.work()
    assert shop.output(id) == "late"


def test_an_uncaught_timeout_is_fatal_and_a_retry_waits_afresh(shop):
    id = shop.start(paid)
    shop.work(after=3 * DAY)
    assert "WaitTimeout" in shop.error(id)
    assert shop.client.get(id).attempt == 1
    shop.client.retry(id)
    shop.work()
    shop.work(after=2 * DAY)
    shop.client.signal("paid", 1)
    shop.work()
    assert shop.output(id) == 1


def test_another_timeout_is_retried_as_any_error_is(lite):
    other = lite.client.enqueue(act("never", queue="other", delay=DAY)).id
    id = lite.start(lambda job: job.attempt > 1 or job.client.wait(other, timeout=0))
    assert lite.output(id) is True


def test_the_first_of_several_signals(shop):
    def decide(job):
        return job.wait_for_any("decision", ["approved", "rejected"])

    waiting = shop.start(decide)
    shop.client.signal("rejected", "no")
    shop.client.signal("approved", "yes")
    late = shop.start(decide)
    assert shop.output(waiting) == shop.output(late) == ["rejected", "no"]


def test_a_running_worker_hears_of_signals_and_timeouts(shop):
    def order(job):
        with contextlib.suppress(WaitTimeout):
            job.wait_for("never", timeout=0.05)
        job.wait("nap", 0.05)
        return paid(job)

    id = shop.client.enqueue(shop.define(order)).id
    with Worker(shop.client, shop.mux):
        eventually(lambda: (call := shop.client.waiting_for(id)) and call.name == "paid")
        shop.client.signal("paid", 1)
        assert shop.client.wait(id, timeout=15).output == 1


def test_a_drain_waits_for_a_timeout_that_is_near(shop):
    id = shop.client.enqueue(shop.define(lambda job: job.wait_for("never", timeout=0.1))).id
    Worker(shop.client, shop.mux).drain(wait=5)
    assert "WaitTimeout" in shop.error(id)


def test_except_exception_does_not_catch_the_unwinding(lite):
    def order(job):
        with contextlib.suppress(Exception):
            return paid(job)
        return "swallowed"

    assert lite.state(lite.start(order)) == "pending"


@pytest.mark.parametrize("then", ["return", "step", "raise", "complete_in"])
def test_a_handler_that_swallows_the_unwinding_still_waits(lite, sqlite, then, caplog):
    def order(job):
        with contextlib.suppress(BaseException):
            return paid(job)
        if then == "step":
            job.step("ship", lambda: lite.ran.append("shipped"))
        if then == "complete_in":
            with transaction(sqlite.connect()) as conn:
                job.complete_in(conn)
        return 1 / (then != "raise")

    id = lite.start(order)
    assert (lite.state(id), lite.client.get(id).errors, lite.ran) == ("pending", [], [])
    warned = [record for record in caplog.records if record.levelno == logging.WARNING]
    assert len(warned) == (then in ("return", "raise"))
    lite.client.signal("paid", 1)
    lite.work()
    assert lite.output(id) == 1


def test_a_wait_inside_a_step_is_refused(lite):
    lite.client.signal("paid")
    id = lite.start(lambda job: job.step("outer", lambda: paid(job)))
    assert "inside the step 'outer'" in lite.error(id)


def test_a_wait_inside_an_open_transaction_is_refused(shop, database):
    conn = database.connect()

    def order(job):
        with transaction(conn):
            job.step("first", lambda: 1, conn=conn)
        job.wait("fine", 0)
        with transaction(conn):
            job.step("second", lambda: 2, conn=conn)
            paid(job)

    id = shop.start(order)
    assert "job.wait_for('paid') is inside an open transaction" in shop.error(id)
    assert [call.name for call in shop.client.timeline(id)] == ["first", "fine"]


def test_a_connection_that_has_gone_to_someone_else_refuses_no_wait(pg, postgres):
    conn = postgres.connect()

    def order(job):
        with transaction(conn):
            job.step("first", lambda: 1, conn=conn)
        conn.execute("SELECT pg_current_xact_id()")
        paid(job)

    assert pg.state(pg.start(order)) == "pending"


def test_a_chunk_handler_cannot_wait(lite):
    lite.mux.chunk_handler("chunk", size=2)(lambda jobs: jobs[0].wait("nap", 1))
    id = lite.client.enqueue("chunk").id
    lite.work()
    assert "a chunk handler cannot wait" in lite.error(id)


def test_all_calls_share_one_set_of_names(lite):
    id = lite.start(lambda job: [job.step("x", lambda: 1), job.wait("x", 5)])
    assert "'x' was used twice" in lite.error(id)


def test_a_late_parking_changes_nothing(shop):
    def order(job):
        if not shop.ran:
            shop.ran.append("stale")
            take_away(shop.client)
            shop.client.cancel(job.id)
            job.wait_for("stale")

    id = shop.start(order)
    assert (shop.state(id), shop.client.timeline(id)) == ("cancelled", [])


def test_a_cancel_beats_a_parking(lite):
    id = lite.start(lambda job: [lite.client.cancel(job.id).id, paid(job)])
    assert lite.state(id) == "cancelled"


def test_parked_time_is_no_run_time(lite):
    seen = []
    lite.mux.subscribe(seen.append, events.JobEnded)
    lite.mux.handler("slow", timeout=60)(lambda job: paid(job) or job.check())
    id = lite.client.enqueue("slow", expires=60).id
    lite.work()
    advance_time(lite.client, 2 * DAY)
    lite.client.signal("paid")
    lite.work()
    assert [type(event) for event in seen] == [events.JobWaiting, events.JobCompleted]
    assert all(event.run_time < 60 and event.wait_time < 60 for event in seen)
    assert (seen[0].error, lite.client.get(id).attempt) == (None, 1)
    assert sum(step.retried for step in lite.client.activity()) == 0


def test_a_deployment_may_add_drop_and_reorder_calls(lite):
    def before(job):
        return [job.step("a", lambda: 1), job.step("b", lambda: 2), paid(job)]

    def after(job):
        return [job.step("new", lambda: 3), paid(job), job.step("a", lambda: "again")]

    release = before
    id = lite.start(lambda job: release(job))
    release = after
    lite.client.signal("paid", "p")
    lite.work()
    assert lite.output(id) == [3, "p", 1]


def test_a_name_that_now_means_another_sort_of_call_waits_for_another_release(lite):
    def order(job):
        if lite.ran:
            job.wait("a", 1)
        lite.ran.append(job.step("a", lambda: 1))
        job.wait("nap", DAY)

    id = lite.start(order)
    lite.work(after=DAY)
    job = lite.client.get(id)
    assert (job.state, job.attempt) == ("scheduled", 0)
    assert "was saved as a step" in job.errors[-1].message


def test_a_waiting_job_keeps_its_key_and_its_sequence_but_no_slot(shop):
    shop.client.set_limit(Limit(concurrency=1), queue="default")
    request = shop.define(paid, unique=True, sequence="order")
    id = shop.client.enqueue(request).id
    shop.client.enqueue_many([act("behind", sequence="order"), act("beside")])
    shop.work()
    assert shop.client.enqueue(request) == (id, True)
    assert shop.ran == ["beside"]
    shop.client.signal("paid")
    shop.work()
    assert shop.ran == ["beside", "behind"]


def test_an_earlier_job_that_commits_late_does_not_cut_into_a_function(pg, postgres):
    with transaction(postgres.connect()) as conn:
        pg.client.enqueue(act("earlier", sequence="order"), conn=conn)
        pg.start(paid, sequence="order")
    pg.work()
    assert pg.ran == []
    pg.client.signal("paid")
    pg.work()
    assert pg.ran == ["earlier"]


def test_a_callback_may_wait_and_a_waiting_member_holds_it_back(shop):
    shop.script("bad", MoveToDlq("no"))
    members = [shop.define(paid), act("bad")]
    callback = shop.define(lambda job: job.wait_for("seen"))
    id = shop.client.start(Batch("b", members, on_failure=callback)).jobs["on_failure"]
    shop.work()
    assert shop.client.get(id).started_at is None
    shop.client.signal("paid")
    assert shop.work().waiting == 1
    shop.client.retry_many(state="dead")
    assert shop.work().waiting == 0
    shop.client.signal("seen", 1)
    shop.work()
    assert shop.output(id) == 1


def test_signals_are_kept_for_30_days_and_for_older_jobs_that_wait(shop):
    def is_kept(key, *, after):
        advance_time(shop.client, after)
        tidy.tidy(shop.client.store)
        return signals.first_signal(shop.client.store, [key]) is not None

    shop.client.signal("old")
    advance_time(shop.client, 1)
    id = shop.start(lambda job: [job.wait("nap", 40 * DAY), job.wait_for("new")])
    advance_time(shop.client, 1)
    shop.client.signal("new", 1)
    assert is_kept("old", after=29 * DAY)
    assert not is_kept("old", after=2 * DAY)
    assert is_kept("new", after=10 * DAY)
    shop.client.set_retention(signals=pgqueue.FOREVER)
    shop.work()
    assert shop.output(id) == [None, 1]
    assert is_kept("new", after=0)
    shop.client.set_retention(signals=DAY)
    assert not is_kept("new", after=0)


@pytest.mark.parametrize("action", ["cancel", "delete"])
def test_a_wait_that_is_abandoned_leaves_nothing_to_settle(shop, action):
    getattr(shop.client, action)(shop.start(paid))
    advance_time(shop.client, 4 * DAY)
    assert not fleet.pulse(shop.client.store).unsettled


def test_other_programs_can_signal(shop, database):
    id = shop.start(paid)
    with transaction(database.connect()) as conn:
        if database.kind == "sqlite":
            conn.execute(
                "INSERT OR IGNORE INTO pgqueue_signal (key, payload) VALUES ('paid', '[1]')"
            )
        else:
            call = f"SELECT {database.schema}.signal('paid', '[1]', tags => '{{a}}')"
            assert [conn.execute(call).fetchone()[0] for _ in range(2)] == [True, False]
    shop.work()
    assert shop.output(id) == [1]


def test_a_whole_function_runs_inside_a_tests_transaction(shop, database):
    def order(job):
        job.undo("undo", act("undo"))
        return [job.step("a", lambda: 1, conn=conn), paid(job), job.call("ship", act("ship"))]

    conn = database.connect()
    client = shop.client.joining(lambda: conn)
    id = client.enqueue(shop.define(order)).id
    run_all(client, shop.mux)
    client.signal("paid", 2)
    run_all(client, shop.mux)
    assert client.get(id).output == [1, 2, "ship"]
    conn.rollback()
    assert shop.client.count() == 0


def test_the_testing_helpers(lite):
    id = lite.start(lambda job: [job.undo("undo", act("undo")), paid(job)])
    assert assert_waiting(lite.client, id, "paid").keys == ["paid"]
    with pytest.raises(AssertionError, match="waits for the signal 'paid'"):
        assert_waiting(lite.client, id, signal="shipped")
    lite.client.signal("other")
    assert clear_jobs(lite.client) == 1
    assert (lite.client.count(), lite.client.signal("other")) == (0, True)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda job: job.wait("nap", datetime.fromisoformat("2030-01-01")), "aware datetime"),
        (lambda job: job.wait("nap", -1), "at least 0"),
        (lambda job: job.wait_for(""), "non-empty string"),
        (lambda job: job.wait_for_any("none", []), "from 1 to 10,000 keys"),
        (lambda job: job.wait_for("paid"), "dispatch stores nothing"),
        (lambda job: job.map("all", [act("a")]), "dispatch stores nothing"),
    ],
)
def test_mistakes_are_named(mistake, message):
    mux = pgqueue.Mux()
    mux.handler("order")(mistake)
    with pytest.raises(InvalidInput, match=message):
        mux.dispatch("order")
