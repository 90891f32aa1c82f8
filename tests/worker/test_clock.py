"""The database's clock leaps, or a writer hogs SQLite, and no healthy worker pays for it."""

import contextlib
import itertools
import threading
import time

import pytest

from pgqueue import Limit, Mux, Request, Worker
from pgqueue.model.checks import MAX_ID
from pgqueue.model.options import Spec
from pgqueue.model.schedules import Every, Fired, Schedule
from pgqueue.store.fleet import declare_lost, heartbeat, pulse, register
from pgqueue.worker.lease import clock
from pgqueue.worker.lease.detector import FailureDetector
from pgqueue.worker.tunings import Tunings
from tests.field.tools import commit
from tests.support.waiting import eventually

DAY = 86_400
LEASE = 30_000_000
TUNINGS = Tunings()
INFO = {"host": "h", "pid": 1, "threads": 1, "queues": None, "kinds": []}


@pytest.fixture
def client(postgres):
    client = postgres.client()
    client.migrate()
    return client


@pytest.fixture
def set_clock(postgres, client):
    """Puts the clock that pgqueue reads this many seconds ahead of the true time."""
    return lambda ahead: commit(
        postgres,
        f"CREATE OR REPLACE FUNCTION {postgres.schema}.now() RETURNS bigint LANGUAGE sql STABLE AS"
        f" $$ SELECT ((date_part('epoch', statement_timestamp()) + {ahead}) * 1000000)::bigint $$",
    )


def clock_findings(client):
    return [finding for finding in client.doctor(listen=False) if finding.check == "clock"]


def test_a_leap_ahead_makes_no_worker_lost(client, set_clock):
    passed = 0
    judge = Judge(client.store, 30, Tunings(monotonic=lambda: time.monotonic() + passed))
    for passed in range(0, 48, 6):  # both clocks run through a calm lease
        set_clock(passed)
        judge.pulse()
        judge.look()
    assert judge.cutoffs().sure_since < MAX_ID
    other = register(client.store, "other", INFO, LEASE)
    set_clock(passed + 35)
    assert judge.look() == 0
    judge.pulse()
    assert judge.look() == 0
    assert heartbeat(client.store, other, LEASE, "running", [], None)


class Judge:
    """The parts of a worker that declare others lost, stepped by the test."""

    def __init__(self, store, lease, tunings=TUNINGS):
        self._store, self._clock = store, clock.DatabaseClock(lease, tunings.monotonic)
        self._monotonic = tunings.monotonic
        self._detector = FailureDetector(self._clock, lease, lease / 5, tunings)
        self.pulse()

    def pulse(self):
        began = self._monotonic()
        self._clock.saw(pulse(self._store).now, began)

    def cutoffs(self):
        self._detector.saw_beat(self._monotonic())
        return self._detector.cutoffs()

    def look(self):
        return declare_lost(self._store, **self.cutoffs()._asdict())


@pytest.mark.parametrize("seen", [(), (1,), (2,), (1, 2)])
def test_a_second_leap_does_not_pass_for_the_wait_after_the_first(client, set_clock, seen):
    other, judge = register(client.store, "other", INFO, LEASE), Judge(client.store, 30)
    for days in 1, 2:
        set_clock(days * DAY)
        if days in seen:
            judge.pulse()
        assert judge.look() == 0
    assert heartbeat(client.store, other, LEASE, "running", [], None)


def test_a_beat_while_the_clock_is_briefly_behind_makes_no_worker_lost(client, set_clock):
    other, judge = register(client.store, "other", INFO, LEASE), Judge(client.store, 0.5)
    eventually(lambda: judge.cutoffs().sure_since < MAX_ID)
    set_clock(-DAY)
    heartbeat(client.store, other, LEASE, "running", [], None)
    set_clock(0)
    assert judge.look() == 0


def test_a_worker_first_found_overdue_a_day_ahead_is_lost_in_its_time(client, set_clock):
    register(client.store, "dead", INFO, 100_000)
    set_clock(DAY)
    assert Judge(client.store, 30).look() == 0
    set_clock(0)
    eventually(Judge(client.store, 30).look)


def test_a_clock_that_keeps_leaping_only_delays_a_rescue(client, set_clock):
    register(client.store, "dead", INFO, 100_000)
    judge, leaps = Judge(client.store, 0.2), itertools.count(1)

    def leap_and_look():
        set_clock(next(leaps))
        judge.pulse()
        return judge.look()

    eventually(leap_and_look)


def test_a_slow_pulse_puts_the_estimate_neither_ahead_nor_back():
    """The database's clock is 1,000 seconds ahead of the monotonic one."""
    now, seen = 12, clock.DatabaseClock(30, lambda: now)
    seen.saw(1_012_000_000, began=10)  # the request was slow
    assert (seen.now(), seen.monotonic_at(1_013_000_000)) == (1_012_000_000, 13)
    now = 15
    seen.saw(1_013_000_000, began=13)  # the reply was slow
    assert seen.now() == 1_015_000_000
    assert seen.is_steady


@pytest.mark.parametrize(("step", "far"), [(2, False), (-DAY, False), (DAY, True)])
def test_only_a_long_leap_ahead_holds_up_pruning_and_expiry(step, far):
    seen = clock.DatabaseClock(30, lambda: 0)
    seen.saw(10**15, began=0)
    seen.saw(10**15 + step * 10**6, began=0)
    assert seen.has_leapt_far is far


@pytest.mark.parametrize("held", [{"group": "acme"}, {"queue": "default"}, {"kind": "job"}])
def test_a_hold_ends_when_the_clock_leaps_past_it(client, mux, start, set_clock, held):
    mux.handler("job")(mux.handler("other")(lambda job: None))
    client.pause(**held, until=DAY / 2)
    id = client.enqueue("job", group="acme").id
    start(poll=0.05)
    # By the time that a later job has run, the worker has seen the first and left it.
    client.wait(client.enqueue("other", queue="other").id, timeout=60)
    assert client.get(id).state == "available"
    set_clock(DAY)
    assert client.wait(id, timeout=60).state == "completed"


def test_schedules_go_on_after_a_day_ahead(client, set_clock):
    mux = Mux()
    mux.every(0.05, Request("declared"))
    client.set_schedule("stored", Request("stored"), every=0.05)

    def ahead(kind):
        [job] = client.jobs(kind=kind, limit=1) or [None]
        return job and job.scheduled_at.timestamp() > time.time() + DAY / 2

    with Worker(client, mux):
        for seconds in 0, DAY, 0:
            set_clock(seconds)
            for kind in "declared", "stored":
                eventually(lambda kind=kind, seconds=seconds: ahead(kind) is bool(seconds))
        eventually(lambda: not clock_findings(client))


def test_doctor_reports_times_ahead_and_a_new_worker_mends_them(client, set_clock):
    mux = Mux()
    mux.handler("job", limit=Limit(rate=1, per=0.2))(lambda job: None)
    set_clock(DAY)
    client.enqueue("job")
    Worker(client, mux).drain()
    job = client.enqueue("job")
    set_clock(0)
    [finding] = clock_findings(client)
    assert "86,3" in finding.problem or "86,400" in finding.problem
    with Worker(client, mux):
        assert client.wait(job.id, timeout=15).state == "completed"
    assert not clock_findings(client)


def test_what_became_available_a_day_ahead_runs_when_the_clock_is_back(client, set_clock):
    mux = Mux()
    mux.handler("job")(lambda job: None)
    mux.handler("waiting")(lambda job: job.wait_for("go"))
    first = client.enqueue("job", queue="first", sequence="s")
    held_up = [
        client.enqueue("job", sequence="s"),
        client.enqueue("job", after=[first.id]),
        client.enqueue("waiting"),
    ]
    meant = client.enqueue("job", delay=DAY / 2)
    Worker(client, mux, queues=["default"]).drain()
    set_clock(DAY)
    client.signal("go")
    Worker(client, mux, queues=["first"]).drain()
    assert {client.get(job.id).state for job in [*held_up, meant]} == {"available"}
    set_clock(0)
    with Worker(client, mux):
        assert {client.wait(job.id, timeout=15).state for job in held_up} == {"completed"}
    assert client.get(meant.id).attempt == 0


def test_no_tick_fires_twice_and_none_is_lost_to_a_leap():
    schedule, fired, ticks = Schedule("s", Every(10), Spec("job"), "{}"), Fired(0), []
    for now in 10, 20, 101, 111, 131, 25, 15, *range(30, 160, 5):
        tick, fired = fired.take(schedule, now)
        ticks += [tick] if tick else []
    assert ticks == [10, 20, 100, 110, 130, *range(30, 100, 10), 140, 150]


def test_after_a_stall_only_silence_through_many_chances_counts():
    tunings = Tunings(monotonic=itertools.count(100, 0.001).__next__)
    seen = FailureDetector(clock.DatabaseClock(30, tunings.monotonic), 30, 2, tunings)
    seen.saw_beat(tunings.monotonic())
    assert seen.cutoffs().silent_since == MAX_ID
    for _ in range(50):
        seen.saw_beat(tunings.monotonic() - 2)
    assert seen.cutoffs().silent_since == 0
    for _ in range(12):
        seen.saw_beat(tunings.monotonic())
    assert seen.cutoffs().silent_since == MAX_ID


def test_a_writer_that_hogs_sqlite_makes_no_worker_lost(sqlite, caplog):
    client, conn, done, runs = sqlite.client(), sqlite.connect(), threading.Event(), []
    client.migrate()
    mux = Mux()
    mux.handler("job")(lambda job: runs.append(job.id) or (done.wait() and None))
    client.enqueue_many([Request("job")] * 3)
    with contextlib.ExitStack() as fleet:
        for _ in range(3):
            fleet.enter_context(Worker(sqlite.client(), mux, threads=1, lease=1))
        fleet.callback(done.set)
        eventually(lambda: len(runs) == 3)
        for _ in range(5):  # a worker that misses every gap of a longer run may rightly be lost
            conn.execute("BEGIN IMMEDIATE")
            time.sleep(0.7)
            conn.commit()
            time.sleep(0.01)
        eventually(lambda: all(worker.alive for worker in client.workers()))
    assert "lease ran out" not in caplog.text
    assert len(runs) == 3
