import math
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgqueue import InvalidInput, MoveToDlq, Mux, Request, Worker
from pgqueue.drivers.session import Mode
from pgqueue.model.statistics import histogram_of, percentiles
from pgqueue.store import fleet
from pgqueue.store.reading import statistics
from pgqueue.store.upkeep import tidy
from tests.field.tools import commit, table
from tests.support.waiting import eventually

MINUTE, HOUR, DAY = 60_000_000, 3_600_000_000, 86_400_000_000


def ran(client, database, ages, seconds, kind="a"):
    """One run of this length at each of these ages, as workers would have reported them."""
    now, body = (
        fleet.pulse(client.store).now,
        statistics.to_json({kind: (histogram_of([seconds]), [1])}),
    )
    ends = ", ".join(f"({now - age}, 'completed', 'q', '{kind}', 0, 1, 0)" for age in ages)
    timings = ", ".join(f"({now - age}, '{body}')" for age in ages)
    columns = "at, state, queue, kind, kept, ended, waited"
    commit(database, f"INSERT INTO {table(database, 'tally')} ({columns}) VALUES {ends}")
    commit(database, f"INSERT INTO {table(database, 'timing')} (at, body) VALUES {timings}")


def rows_in(client, database, name):
    with client.store.session(Mode.READ) as session:
        return session.execute(f"SELECT count(*) FROM {table(database, name)}")[0][0]


@given(st.lists(st.floats(0.0001, 3e6), min_size=1))
def test_percentiles_are_right_to_within_a_tenth(seconds):
    found = percentiles(histogram_of(seconds))
    for percent, value in [(50, found.p50), (95, found.p95), (99, found.p99)]:
        exact = sorted(seconds)[math.ceil(len(seconds) * percent / 100) - 1]
        assert value == pytest.approx(exact, rel=0.1)


def test_times_beyond_the_buckets_still_count():
    assert sum(histogram_of([-1.0, 0.0, 1e9, 1e10])) == 4


def test_every_end_is_counted_once_before_and_after_a_fold(client, mux):
    jobs = [Request("job", {"do": do}) for do in [None] * 6 + ["die", "fail", "snooze", "cancel"]]
    client.enqueue_many(jobs)
    while Worker(client, mux).work_one():
        pass
    for _ in range(2):
        [stats] = client.stats().kinds.values()
        assert (stats.kind, stats.completed, stats.retried, stats.dead) == ("job", 6, 1, 1)
        assert stats.failure_rate == 0.25
        assert 6 / 3600 <= stats.throughput <= 6 / 3300
        assert 0 < stats.run.p50 <= stats.run.p95 <= stats.run.p99
        assert sum(step.completed for step in client.kind_history("job", "week")) == 6
        tidy.tidy(client.store)
    assert client.stats(period=None).kinds == {}
    with pytest.raises(InvalidInput, match="'hour', 'day' or 'week'"):
        client.kinds("month")


def test_run_time_is_the_handlers_own(client):
    mux = Mux()
    mux.handler("slow")(lambda job: time.sleep(0.3))
    mux.handler("quick")(lambda job: None)
    client.enqueue("slow", priority=1)
    client.enqueue_many([Request("quick")] * 20)
    Worker(client, mux, threads=1).drain()
    slow, quick = client.kinds()["slow"], client.kinds()["quick"]
    assert quick.run.p50 < 0.27 < slow.run.p50
    assert quick.wait.p50 > 0.27


def test_a_worker_that_has_gone_idle_saves_its_last_timings(sqlite, mux):
    client = sqlite.client()
    client.migrate()
    with Worker(client, mux, poll=0.05):
        for kind in "job", "other":
            client.wait(client.enqueue(kind).id, timeout=30)
        eventually(lambda: client.kinds()["other"].run)


def test_each_period_has_its_own_runs_and_storage_is_bounded(client, database):
    eventually(
        lambda: fleet.pulse(client.store).now % HOUR < HOUR - 20_000_000
    )  # the windows stay put
    ran(client, database, range(9 * DAY, 8 * DAY, -HOUR), 500, kind="retired")
    ran(client, database, range(9 * DAY, 2 * HOUR, -5 * MINUTE), 1)
    ran(client, database, [40 * MINUTE, 20 * MINUTE, 0], 8)
    while tidy.tidy(client.store):
        pass
    hour, day, week = (client.kinds(period)["a"] for period in ("hour", "day", "week"))
    assert hour.completed == 3
    assert 21 * 12 <= day.completed - 3 <= 22 * 12
    assert 160 * 12 <= week.completed - 3 <= 166 * 12
    assert hour.run.p50 == pytest.approx(8, rel=0.1)
    assert day.run.p50 == pytest.approx(1, rel=0.1)
    assert hour.slowdown == week.slowdown == pytest.approx(8)
    assert hour.run_before.p95 == pytest.approx(1, rel=0.1)
    for period, whole, steps in [("hour", hour, 12), ("day", day, 24), ("week", week, 28)]:
        history = client.kind_history("a", period)
        assert (len(history), sum(step.completed for step in history)) == (steps, whole.completed)
    assert {step.completed for step in client.kind_history("a", "week")[:-2]} == {72}
    assert rows_in(client, database, "kind_mark") <= 64
    assert rows_in(client, database, "kind_total") == 1
    assert rows_in(client, database, "timing") == 0


def test_a_slowdown_keeps_its_start_as_the_steps_widen_and_goes_once_mended(client, database):
    def checked():
        commit(database, f"UPDATE {table(database, 'kind_total')} SET checked_at = 0")
        tidy.tidy(client.store)
        return client.kinds("week")["a"]

    ran(client, database, range(6 * DAY, 12 * HOUR, -HOUR), 1)
    ran(client, database, range(12 * HOUR, HOUR, -HOUR), 5)
    slow = checked()
    assert slow.slowdown == pytest.approx(5, rel=0.2)
    age = (client.stats().at - slow.slow_since).total_seconds()
    assert age == pytest.approx(12 * 3600, abs=360)
    marks = table(database, "kind_mark")
    commit(database, f"DELETE FROM {marks} WHERE at = {round(slow.slow_since.timestamp())}000000")
    assert checked().slow_since == slow.slow_since
    ran(client, database, [20 * MINUTE, 10 * MINUTE, 0], 1)
    assert checked().slowdown is None


def test_a_clock_that_leapt_ahead_does_not_stop_the_steps(client, database):
    ran(client, database, [-30 * DAY], 1)
    tidy.tidy(client.store)
    ran(client, database, [0], 1)
    tidy.tidy(client.store)
    assert client.kinds()["a"].completed == 1
    assert sum(step.completed for step in client.kind_history("a")) == 1


def test_a_page_of_rare_jobs_is_found_among_more_kinds_than_it_has_rows(client):
    mux = Mux()
    for kind in "abcde":
        mux.handler(kind)(lambda job: MoveToDlq("no"))
    dead = [job.id for job in client.enqueue_many([Request(kind) for kind in "cabdeee"])][::-1]
    mux.handler("fine")(lambda job: None)
    client.enqueue_many([Request("fine")] * 100)
    Worker(client, mux).drain()
    assert client.ids(state="dead", limit=2) == dead[:2]
    assert [job.id for job in client.jobs(state="dead", limit=3, before_id=dead[1])] == dead[2:5]
    assert client.jobs(state="dead", limit=1, before_id=dead[-1]) == []
