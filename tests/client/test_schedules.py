"""Schedules: each tick is enqueued once, whoever is running."""

from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from pgqueue import InvalidInput, Mux, NotFound, Request, Retry, Unique, Worker, new_key
from pgqueue.store import schedules
from pgqueue.testing import advance_time
from tests.field.tools import commit
from tests.support.waiting import eventually

YEAR = timedelta(days=366)


def yearly(expression="0 9 1 1 *", **options):
    mux = Mux()
    mux.cron(expression, Request("report", {"n": 1}, queue="q", **options), tz="Asia/Tokyo")
    return mux


def run_a_round(client, mux):
    """Run a worker until it has looked at each of the Mux's schedules, which come first."""
    fleet, beacon = Mux(), Mux()
    beacon.every(0.02, Request("beacon"))
    fleet.include(mux), fleet.include(beacon)
    before = client.count(kind="beacon")
    with Worker(client, fleet):
        eventually(lambda: client.count(kind="beacon") > before)
    client.delete_schedule("beacon")


def test_a_mixed_fleet_with_restarts_fires_each_tick_once(client, database):
    mux = Mux()
    mux.every(0.05, Request("tick"))
    with Worker(client, Mux()):
        eventually(lambda: client.stats().has_leader)  # the leader knows no schedule
        for round in range(1, 4):
            with ExitStack() as fleet:
                for _ in range(2):
                    fleet.enter_context(Worker(database.client(), mux))
                eventually(lambda round=round: client.count() >= 4 * round)
    ticks = [job.scheduled_at for job in client.jobs(limit=10_000)]
    assert all(later > earlier for later, earlier in pairwise(ticks))
    assert all(tick.microsecond % 50_000 == 0 for tick in ticks)


def test_missed_ticks_become_one_job_for_the_latest(client):
    run_a_round(client, yearly())
    assert client.count(kind="report") == 0
    advance_time(client, 3 * YEAR)
    for _ in range(2):
        run_a_round(client, yearly())
    [job] = client.jobs(kind="report")
    [schedule] = client.schedules()
    assert job.scheduled_at == schedule.next_run_at.replace(year=schedule.next_run_at.year - 1)
    assert (job.args, job.queue, schedule.last_job_id) == ({"n": 1}, "q", job.id)


def test_a_new_timing_has_missed_nothing(client):
    run_a_round(client, yearly())
    advance_time(client, 3 * YEAR)
    run_a_round(client, yearly("0 9 2 2 *"))
    assert client.count(kind="report") == 0


def test_ticks_during_a_pause_are_skipped(client):
    run_a_round(client, yearly())
    client.pause_schedule("report")
    advance_time(client, 3 * YEAR)
    run_a_round(client, yearly())
    assert client.schedules()[0].paused
    client.resume_schedule("report")
    run_a_round(client, yearly())
    assert (client.count(kind="report"), client.schedules()[0].paused) == (0, False)


def test_an_undeclared_schedule_stops_but_can_be_fired_without_its_code(client):
    with Worker(client, yearly(unique=Unique(fields=["n"], period=60), tags=["t"])):
        [schedule] = client.schedules()
    assert (schedule.declared, schedule.timing) == (True, "0 9 1 1 * (Asia/Tokyo)")
    assert schedule.next_run_at.astimezone(ZoneInfo("Asia/Tokyo")).hour == 9
    assert schedule.next_run_at.tzinfo == UTC
    advance_time(client, 3 * YEAR)
    run_a_round(client, Mux())
    assert (client.count(kind="report"), client.schedules()[0].declared) == (0, False)
    job = client.fire_schedule("report")
    assert client.get(job.id).tags == ["t"]
    assert client.fire_schedule("report") == (job.id, True)


def test_a_drain_fires_nothing(client):
    run_a_round(client, yearly())
    advance_time(client, 3 * YEAR)
    Worker(client, yearly()).drain()
    assert client.count(kind="report") == 0


def test_an_unknown_schedule(client):
    for act in ("pause", "resume", "fire", "delete"):
        with pytest.raises(NotFound, match="no schedule 'nope'"):
            getattr(client, f"{act}_schedule")("nope")


def test_mistakes_are_refused_at_registration():
    with pytest.raises(InvalidInput, match="never"):
        yearly("0 0 30 2 *")
    with pytest.raises(InvalidInput, match="drop delay"):
        yearly(delay=5)
    with pytest.raises(InvalidInput, match="already a schedule"):
        yearly().every(5, Request("report"))


def test_a_running_worker_takes_up_a_new_schedule_and_brings_back_a_deleted_one(client):
    mux = Mux()
    with Worker(client, mux):
        mux.include(yearly())
        eventually(lambda: [schedule.declared for schedule in client.schedules()] == [True])
        client.delete_schedule("report")
        eventually(client.schedules)
        mux.every(0.05, Request("tick"))
        eventually(lambda: client.count(kind="tick"))


def test_any_worker_fires_a_stored_schedule_once_for_each_tick(client, database):
    with Worker(client, Mux()), Worker(database.client(), Mux()):
        client.set_schedule("s", Request("tick", {"n": 1}, group="acme"), every=0.05)
        eventually(lambda: client.count() >= 5)
    jobs = client.jobs(limit=10_000)
    assert len({job.scheduled_at for job in jobs}) == len(jobs)
    assert {(job.args["n"], job.group) for job in jobs} == {(1, "acme")}


def test_a_new_item_moves_no_tick_and_a_new_timing_has_missed_none(client):
    for name in "item", "timing":
        client.set_schedule(name, Request("old"), cron="0 9 1 1 *")
    advance_time(client, YEAR)
    client.set_schedule("item", Request("new"), cron="0 9 1 1 *")
    client.set_schedule("timing", Request("old"), cron="0 9 2 2 *")
    schedules.fire_stored(client.store, 10)
    assert [job.kind for job in client.jobs()] == ["new"]


def test_jitter_delays_the_job_but_not_its_tick(client):
    for n in range(20):
        client.set_schedule(f"s{n}", Request("report"), every=YEAR, jitter=3600)
    advance_time(client, YEAR)
    schedules.fire_stored(client.store, 100)
    jobs = client.jobs()
    [tick] = {job.scheduled_at for job in jobs}
    assert tick.timestamp() % YEAR.total_seconds() == 0
    assert len({job.run_at for job in jobs}) == 20
    assert all(tick <= job.run_at <= tick + timedelta(hours=1) for job in jobs)


def test_a_name_is_stored_or_declared_but_not_both(client):
    client.set_schedule("report", Request("mine"), every=60)
    with pytest.raises(InvalidInput, match="made by set_schedule"):
        Worker(client, yearly()).start()
    assert [(s.kind, s.stored) for s in client.schedules()] == [("mine", True)]
    client.delete_schedule("report")
    with Worker(client, yearly()), pytest.raises(InvalidInput, match="declared by a worker"):
        client.set_schedule("report", Request("mine"), every=60)


def test_schedules_are_paged_and_filtered_by_prefix(client):
    for name in "a_1", "a_2", "a_3", "A_4", "ab5":
        client.set_schedule(name, Request("job"), every=60)
    assert [s.name for s in client.schedules(prefix="a_", limit=2)] == ["a_1", "a_2"]
    assert [s.name for s in client.schedules(prefix="a_", after="a_2")] == ["a_3"]


def test_a_stored_schedule_joins_a_transaction_and_holds_up_no_other(postgres):
    client, conn = postgres.client(), postgres.connect()
    client.migrate()
    for name in "held", "free", "unreadable":
        client.set_schedule(name, Request(name), every=YEAR)
    advance_time(client, YEAR)
    zone = """'["0 9 * * *", "Mars/Olympus"]'"""
    commit(postgres, f"UPDATE {postgres.schema}.schedule SET timing = {zone} WHERE name > 'u'")
    client.set_schedule("held", Request("rolled back"), every=YEAR, conn=conn)
    with Worker(client, Mux()):
        eventually(lambda: client.count(kind="free"))
        conn.rollback()
        eventually(lambda: client.count(kind="held"))
    assert client.count() == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one of cron and every"),
        ({"every": 5, "cron": "@daily"}, "exactly one of cron and every"),
        ({"every": 5, "tz": "Asia/Tokyo"}, "drop tz"),
        ({"every": 0}, "at least 0.01"),
        ({"every": 5, "jitter": -1}, "jitter"),
    ],
)
def test_a_bad_timing_is_refused(sqlite, options, message):
    with pytest.raises(InvalidInput, match=message):
        sqlite.client().set_schedule("s", Request("job"), **options)


def fire_due(client):
    return schedules.fire_stored(client.store, 100)


def test_an_interval_counts_from_start_and_stops_at_end(client):
    start, fortnight = datetime.now(UTC) + timedelta(days=20), timedelta(days=14)
    timing = {"every": fortnight, "start": start, "end": start + 2 * fortnight}
    client.set_schedule("trial", Request("remind"), **timing)
    assert client.next_runs(**timing) == [start, start + fortnight, start + 2 * fortnight]
    [schedule] = client.schedules()
    assert (schedule.start, schedule.end, schedule.next_run_at) == (start, timing["end"], start)


def test_a_stored_schedule_fires_only_between_its_bounds(client):
    start, day = datetime.now(UTC) + timedelta(hours=36), timedelta(days=1)
    client.set_schedule("trial", Request("remind"), every=day, start=start, end=start + day)
    counts = []
    for _ in range(5):
        advance_time(client, day)
        fire_due(client)
        counts.append(client.count())
    assert counts == [0, 1, 2, 2, 2]
    [ended] = client.schedules()
    assert ended.next_run_at is None
    # The ticks that it did not have were not missed.
    client.set_schedule("trial", Request("remind"), every=day, start=ended.start)
    assert fire_due(client).jobs == 0
    advance_time(client, day)
    assert fire_due(client).jobs == 1


def test_a_later_end_loses_no_tick_that_is_due(client):
    end = datetime.now(UTC) + 3 * YEAR
    client.set_schedule("report", Request("report"), cron="@yearly", end=end)
    advance_time(client, YEAR)
    client.set_schedule("report", Request("report"), cron="@yearly", end=end + YEAR)
    assert fire_due(client).jobs == 1


def test_a_declared_schedule_fires_only_between_its_bounds(client):
    now, mux = datetime.now(UTC), Mux()
    mux.every(0.01, Request("early"), start=now + YEAR)
    mux.every(0.01, Request("late"), end=now - YEAR)
    mux.cron("* * * * *", Request("minutely"), start=now + YEAR)
    run_a_round(client, mux)
    assert {job.kind for job in client.jobs()} == {"beacon"}
    early, late, minutely = client.schedules()
    assert (early.next_run_at, late.next_run_at) == (now + YEAR, None)
    assert timedelta() <= minutely.next_run_at - early.next_run_at < timedelta(minutes=1)
    with pytest.raises(InvalidInput, match="before its start"):
        mux.every(1, Request("job"), start=now, end=now - YEAR)
    with pytest.raises(InvalidInput, match="start must be an aware datetime"):
        mux.every(1, Request("job"), start=now.replace(tzinfo=None))


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_tick_ends_the_backoff_of_its_unique_job(client, by_hand):
    mux, attempts = Mux(), []

    @mux.handler("poll")
    def poll(job):
        attempts.append(job.attempt)
        return Retry(after=YEAR)

    client.set_schedule("poll", Request("poll", unique=True), every=3600)
    first = client.fire_schedule("poll")
    Worker(client, mux).drain()
    advance_time(client, 3600)
    [before] = client.schedules()
    client.fire_schedule("poll") if by_hand else fire_due(client)
    Worker(client, mux).drain()
    assert attempts == [1, 2]
    [after] = client.schedules()
    assert (after.last_run_at, after.last_job_id) == (before.last_run_at, first.id)
    assert before.last_skipped_at is None
    assert after.last_skipped_at > after.last_run_at


@pytest.mark.parametrize("keys", [[], [new_key()]], ids=["plain", "encrypted"])
def test_an_open_transaction_holds_up_only_the_tick_that_needs_its_key(postgres, keys):
    client = postgres.migrated_client(keys=keys)
    client.set_schedule("held", Request("held", unique=True), every=3600)
    client.set_schedule("plain", Request("plain"), every=3600)
    for n in range(3):
        client.set_schedule(f"free:{n}", Request("free", [n], unique=True), every=3600)
    advance_time(client, 3600)
    conn = postgres.connect()
    if keys:  # The first unique job makes the secret that all the others need.
        client.enqueue(Request("first", unique=True), conn=conn)
        eventually(lambda: fire_due(client) and client.count(kind="plain") == 1)
        conn.commit()
        advance_time(client, 1)
    client.enqueue(Request("held", unique=True), conn=conn)
    eventually(lambda: fire_due(client) and client.count(kind=["plain", "free"]) == 4)
    conn.rollback()
    eventually(lambda: fire_due(client) and client.count(kind="held") == 1)


def test_declared_schedules_go_on_while_an_open_transaction_holds_one_key(postgres):
    client, conn, mux = postgres.migrated_client(), postgres.connect(), Mux()
    mux.every(0.05, Request("held", unique=True))
    mux.every(0.05, Request("plain"))
    client.enqueue(Request("held", unique=True), conn=conn)
    with Worker(client, mux):
        eventually(lambda: client.count(kind="plain") >= 5)
        conn.commit()
        eventually(lambda: client.schedules()[0].last_skipped_at)
    assert client.count(kind="held") == 1
