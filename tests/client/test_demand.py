"""What machines read: the demand for workers, and the view of jobs."""

import contextlib
import itertools
from datetime import UTC, datetime, timedelta

import pytest

from pgqueue import InvalidInput, Mux, Request, WaitTimeout, Worker
from tests.support.waiting import eventually

MOMENT = 0.05


def execute(client, database, sql):
    conn = database.connect()
    conn.execute(client.driver.statements.place(sql))
    conn.commit()


def test_it_counts_what_could_run_in_the_queues_that_are_asked_for(client, work):
    client.enqueue_many([Request("job"), Request("job", {"do": "fail"})])
    work()
    client.enqueue("job", after=[client.enqueue("job", delay=3600).id])
    work()
    assert client.demand() == 0
    for queue, jobs in {"a": 1, "a_b": 2, "axb": 4, "m[1]": 8, "mail-eu": 16, "z": 32}.items():
        client.enqueue_many([Request("job", queue=queue, priority=n % 2) for n in range(jobs)])
    expected = {None: 63, "a": 1, "a_b": 2, "m[1]": 8, "m": 0, "a*": 7, "*b": 6, "m*-eu": 16}
    assert {queues: client.demand(queues) for queues in expected} == expected
    assert client.demand(["z", "a*", "a", "absent"]) == 39
    assert client.demand(cap=10) == 10
    with pytest.raises(InvalidInput, match="queues is empty"):
        client.demand([])


def test_jobs_on_hold_do_not_count(client, database):
    places = list(itertools.product(["q", "qq"], ["k", "kk"], ["g", "gg", None]))
    for delay in (0, 3600):
        client.enqueue_many([Request(k, queue=q, group=g, delay=delay) for q, k, g in places])
    execute(client, database, "UPDATE pgqueue.job SET run_at = created_at")
    for hold in list(itertools.product(["q", None], ["k", None], ["g", None]))[:-1]:
        selectors = dict(zip(["queue", "kind", "group"], hold, strict=True))
        client.pause(**selectors)
        free = [p for p in places if any(h not in (None, x) for h, x in zip(hold, p, strict=True))]
        assert client.demand() == 2 * len(free), hold
        client.resume(**selectors)
    client.pause("q")
    client.pause("qq", until=MOMENT)
    eventually(lambda: client.demand() == len(places))


def test_past_a_thousand_held_lanes_it_assumes_that_a_worker_is_needed(client):
    client.enqueue_many([Request("job", group="held", priority=n) for n in range(1_001)])
    client.pause(kind="job")
    assert client.demand() == 0  # one step passes over a whole kind
    client.resume(kind="job")
    client.pause(group="held")
    assert client.demand() == 1


def waiting_job(client, mux, **args):
    id = client.enqueue("wait", args).id
    Worker(client, mux).work_one()
    return id


def a_timeout(client, database, mux):
    id = waiting_job(client, mux, timeout=3600)
    Worker(client, mux).drain()
    assert client.demand() == 0
    for table in ("signal_wait", "note"):
        execute(client, database, f"UPDATE pgqueue.{table} SET due_at = 1")
    return id


def a_signal(client, database, mux):
    id = waiting_job(client, mux)
    Worker(client, mux).drain()
    assert client.demand() == 0
    client.signal("go")
    return id


def a_timer(client, database, mux):
    return client.enqueue("job", delay=MOMENT).id


def an_expiry(client, database, mux):
    client.pause("default")
    return client.enqueue("job", expires=MOMENT).id


def a_parent_that_ended(client, database, mux):
    parent = client.enqueue("job").id
    Worker(client, mux).drain()
    return client.enqueue("job", after=[parent]).id


def a_lost_worker(client, database, mux):
    id = client.enqueue("job").id
    running = "UPDATE pgqueue.job SET state = 'running', attempt = 1, worker_id = 99, claim = 1"
    execute(client, database, running)
    return id


@pytest.mark.parametrize(
    "cause", [a_timer, a_timeout, a_signal, an_expiry, a_parent_that_ended, a_lost_worker]
)
def test_with_no_worker_each_need_raises_it_until_one_has_come(client, database, mux, cause):
    @mux.handler("wait")
    def wait(job):
        with contextlib.suppress(WaitTimeout):
            job.wait_for("go", timeout=job.args.get("timeout"))

    id = cause(client, database, mux)
    eventually(lambda: client.demand("default") == 1)
    with Worker(client, mux, poll=MOMENT):
        eventually(lambda: client.get(id).state.is_final)
        Worker(client, mux).drain()
    assert client.demand() == 0


@pytest.mark.parametrize("stored", [True, False])
def test_a_tick_raises_it_until_a_worker_has_fired_it(client, database, mux, stored):
    if stored:
        client.set_schedule("job", Request("job"), cron="@yearly")
    else:
        mux.cron("@yearly", Request("job"))
        with Worker(client, mux):
            eventually(client.schedules)
    assert client.demand() == 0
    due = "next_at" if stored else "declared_next_at"
    execute(client, database, f"UPDATE pgqueue.schedule SET fired_until = 0, {due} = 1")
    assert client.demand() == 1
    client.pause_schedule("job")
    assert client.demand() == 0
    client.resume_schedule("job")
    execute(client, database, "UPDATE pgqueue.schedule SET fired_until = 0")
    with Worker(client, Mux(), queues="other"):  # it fires only the stored one
        eventually(lambda: client.count() == stored)
        assert client.demand("default") == 1
    with Worker(client, mux):
        eventually(lambda: client.count(state="completed") == 1)
    assert client.demand() == 0


def test_a_declared_tick_comes_due_after_its_worker_has_gone(client, mux):
    mux.every(MOMENT, Request("job", queue="other"))
    with Worker(client, mux):
        eventually(lambda: client.count(state="completed"))
    eventually(lambda: client.demand("default") == 1)


def test_the_view_has_every_job_with_real_times_and_no_data(client, database, work):
    done = client.enqueue("job", {"card": 1}, group="acme", tags=["vip"]).id
    work()
    later = client.enqueue("job", queue="mail", delay=3600, expires=60).id
    conn = database.connect()
    if database.kind == "sqlite":
        conn.execute("PRAGMA trusted_schema = OFF")
    cursor = conn.execute(client.driver.statements.place("SELECT * FROM pgqueue.jobs ORDER BY id"))
    columns = [column[0] for column in cursor.description]
    assert " ".join(columns) == (
        "id state kind queue group_name priority attempt max_attempts crashes sequence workflow_id"
        " parent_id name worker_id created_at scheduled_at run_at started_at finished_at expires_at"
    )
    for job, row in zip(map(client.get, [done, later]), cursor.fetchall(), strict=True):
        for column, value in zip(columns, row, strict=True):
            if value and column.endswith("_at") and database.kind == "sqlite":
                error = datetime.fromisoformat(value).replace(tzinfo=UTC) - getattr(job, column)
                assert abs(error) < timedelta(milliseconds=1)
            else:
                assert value == getattr(job, column.removesuffix("_name")), column
    conn.commit()
