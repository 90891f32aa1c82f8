"""Processes that lack a key, and databases that require one."""

import pytest

import pgqueue
from pgqueue import Complete, MissingKey, Request, Retry, Worker
from pgqueue.store import schedules
from pgqueue.testing import advance_time
from tests.store.encryption.tools import NEW, NEW_ID, OLD, OLD_ID
from tests.support.waiting import eventually

DAY = 86400


@pytest.mark.parametrize("keys", [[], [NEW]], ids=["none", "wrong"])
def test_a_job_waits_unharmed_for_its_key(database, keyed, mux, keys, caplog):
    mux.handler("pay")(lambda job: Complete(job.args))
    id = keyed.enqueue("pay", [7], max_attempts=1).id
    lacking = database.client(keys=keys)
    for _ in range(3):
        Worker(lacking, mux).work_inline()
        job = keyed.get(id)
        assert (job.state, job.attempt, job.errors, job.snoozes) == ("scheduled", 0, [], 0)
        assert lacking.stats().missing_keys == {OLD_ID: 1}
        assert f"encryption key {OLD_ID}" in lacking.why_waiting(id)
        advance_time(keyed, 2 * DAY)
    [finding] = [
        each for each in lacking.doctor(listen=False) if each.check in ("key", "unreadable")
    ]
    assert OLD_ID in finding.problem and OLD_ID in caplog.text
    assert NEW[10:30] not in caplog.text + finding.problem
    Worker(keyed, mux).work_inline()
    assert keyed.get(id).output == [7]
    assert keyed.stats().missing_keys == {}


def test_a_wait_for_a_key_does_not_count_towards_the_day_of_an_unreadable_job(client, keyed, mux):
    @mux.handler("pay")
    def pay(job):
        raise pgqueue.Unreadable("too new")

    id = keyed.enqueue("pay").id
    Worker(client, mux).work_inline()
    advance_time(keyed, 2 * DAY)
    Worker(keyed, mux).work_inline()
    assert keyed.get(id).state == "scheduled"


def test_a_step_or_a_signal_under_a_missing_key_sends_the_job_back(client, keyed, mux):
    ran = []

    @mux.handler("step", retry_on=ConnectionError)
    def step(job):
        job.step("charge", lambda: ran.append(job.id))
        return Retry(after=60) if job.attempt == 1 else None

    mux.handler("wait")(lambda job: Complete(job.wait_for("paid")))
    stepping, waiting = client.enqueue("step", max_attempts=2).id, client.enqueue("wait").id
    Worker(keyed, mux).work_inline()
    keyed.signal("paid", 7)
    advance_time(client, 60)
    Worker(client, mux).work_inline()
    assert client.stats().missing_keys == {OLD_ID: 2}
    advance_time(client, 60)
    Worker(keyed, mux).work_inline()
    assert (ran, keyed.get(stepping).state) == ([stepping], "completed")
    assert keyed.get(waiting).output == 7


def test_a_task_result_is_never_a_marker(client, keyed):
    mux = pgqueue.Mux(client=client)
    task = mux.task(name="seven")(lambda: 7)
    id = task.enqueue().id
    Worker(keyed, mux).work_inline()
    with pytest.raises(MissingKey, match=OLD_ID):
        task.result(id)


def test_a_worker_without_the_key_fires_the_schedules_that_need_no_digest(client, keyed):
    keyed.set_schedule("unique", Request("unique", [1], unique=True), every=3600)
    client.set_schedule("plain", Request("plain", [2], unique=True), every=3600)
    keyed.set_schedule("copied", Request("copied", [3]), every=3600)
    keyed.fire_schedule("unique")
    advance_time(client, 3600)
    assert schedules.fire_stored(client.store, 10).jobs == 1
    assert [job.args for job in keyed.jobs()] == [[3], [1]]


@pytest.mark.parametrize(("hours", "fired"), [(2, 1), (0, 0)])
def test_a_worker_without_the_key_first_leaves_a_schedule_to_others(
    client, keyed, monkeypatch, hours, fired
):
    monkeypatch.setattr("pgqueue.store.schedules.LEFT_TO_OTHERS_FOR", hours * 3600 * 10**6)
    keyed.set_schedule("unique", Request("unique", [1], unique=True), every=3600)
    advance_time(client, 3600)
    assert schedules.fire_stored(client.store, 10).jobs == 0
    assert schedules.fire_stored(keyed.store, 10).jobs == fired


def test_doctor_sees_a_rotation_that_was_done_in_one_step(sqlite, mux):
    mux.handler("pay")(lambda job: None)
    old, new = sqlite.client(keys=[OLD]), sqlite.client(keys=[NEW, OLD])
    old.migrate()
    with Worker(old, mux, name="behind"), Worker(new, mux):
        [finding] = [each for each in old.doctor(listen=False) if each.check == "key"]
        assert NEW_ID in finding.problem and "behind" in finding.problem
        assert [(key.id, key.held, key.writers) for key in old.key_usage()] == [
            (OLD_ID, True, 1),
            (NEW_ID, False, 1),
        ]


def test_once_required_nothing_without_a_key_writes(database, client, keyed, mux):
    mux.handler("pay")(lambda job: pgqueue.MoveToDlq("no"))
    dead = client.enqueue("pay", [1]).id
    Worker(client, mux).work_inline()
    waiting = client.enqueue("pay", [2]).id
    keyed.require_encryption()
    keyed.require_encryption()
    assert client.encryption_required()
    conn = database.connect()
    for attempt in (
        lambda: client.enqueue("pay"),
        lambda: client.enqueue("pay", conn=conn),
        lambda: client.enqueue_many([Request("pay")] * 2),
        lambda: client.signal("paid"),
        lambda: client.set_schedule("daily", Request("pay"), cron="@daily"),
        lambda: client.update(waiting, args=[3]),
        lambda: client.update(dead, args=[3]),
        Worker(client, mux).start,
        Worker(client, mux).work_one,
    ):
        with pytest.raises(MissingKey, match="requires encryption"):
            attempt()
        conn.rollback()
    if database.kind == "postgres":
        statements = [f"SELECT {database.schema}.{name}('pay')" for name in ("enqueue", "signal")]
    else:
        statements = [
            "INSERT INTO pgqueue_job (kind) VALUES ('pay')",
            "INSERT INTO pgqueue_signal (key) VALUES ('pay')",
        ]
    for statement in statements:
        with pytest.raises(conn.IntegrityError, match="requires encryption"):
            conn.execute(statement)
        conn.rollback()

    client.retry(dead)  # the jobs from before go on
    keyed.enqueue("pay")
    assert Worker(keyed, mux).work_inline().dead == 3
    keyed.require_encryption(False)
    client.enqueue("pay")
    assert not client.encryption_required()


def test_a_cancel_without_a_key_leaves_plain_undos_to_the_workers(client, keyed, mux):
    mux.handler("release")(lambda job: None)

    @mux.handler("order")
    def order(job):
        job.undo("release", Request("release"))
        job.wait_for("paid")

    id = client.enqueue("order").id
    Worker(client, mux).work_inline()
    keyed.require_encryption()
    assert client.cancel(id).state == "cancelled"
    Worker(keyed, mux).work_inline()
    assert [job.state for job in keyed.jobs(parent=id)] == ["completed"]


def test_require_waits_for_workers_to_have_keys(database, client, keyed, mux):
    mux.handler("pay")(lambda job: None)
    with pytest.raises(pgqueue.InvalidInput, match="needs a key"):
        client.require_encryption()
    with Worker(client, mux, name="keyless"), pytest.raises(pgqueue.Error, match="keyless"):
        keyed.require_encryption()
    eventually(lambda: not client.workers())
    keyed.require_encryption()
    with pytest.raises(MissingKey, match=OLD_ID):
        database.client(keys=[NEW]).require_encryption(False)
    client.migrate(target=1)
    client.migrate()
    assert not client.encryption_required()
    client.enqueue("pay")


def test_no_encrypted_job_is_left_to_version_1(client, keyed):
    id = keyed.enqueue("pay").id
    with pytest.raises(pgqueue.SchemaError, match="encrypted args"):
        client.migrate(target=1)
    client.delete(id)
    assert client.migrate(target=1)[-1] == 2
