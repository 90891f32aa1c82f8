"""`on_failure` gets one job for each time that a live job becomes dead or cancelled."""

from datetime import UTC, datetime

import attrs
import pytest

from pgqueue import (
    Cancel,
    InvalidInput,
    MoveToDlq,
    Mux,
    Request,
    Worker,
    Workflow,
    WrongState,
    current_job,
    events,
    testing,
)
from pgqueue.model.checks import MAX_ID
from pgqueue.model.work import START, Token
from pgqueue.store import fleet
from pgqueue.store.jobs import claim
from pgqueue.store.upkeep import prune
from tests.store.encryption.tools import NEW, NEW_ID, OLD, protected, sql, stolen
from tests.support.waiting import eventually
from tests.worker.helpers import seen

INFO = {
    "host": "h",
    "pid": 1,
    "threads": 1,
    "queues": None,
    "kinds": [],
    "schedules": [],
    "limits": {},
}
HOOK = "pay (on_failure)"
ENDINGS = {"dead": MoveToDlq("no funds"), "cancelled": Cancel("withdrawn"), None: None}


@pytest.fixture
def heard():
    return []


@pytest.fixture
def mux(heard):
    mux = Mux()

    @mux.handler("pay", on_failure=heard.append, aliases=["old pay"])
    def pay(job):
        job.step(f"step {job.attempt}", lambda: job.attempt)
        if job.args.get("end") == "raise":
            raise ValueError(f"declined {job.args.get('card')}")
        return ENDINGS[job.args.get("end")]

    mux.handler("plain")(lambda job: ENDINGS[job.args.get("end")])
    return mux


def drain(client, mux):
    return Worker(client, mux).work_inline()


def declare(client, mux):
    assert Worker(client, mux, queues=["idle"]).work_one() is None


def abandon_as_stuck(client, id):
    """Leave the job with a lost worker, which had reported that it ignores its timeout."""
    store = client.store
    worker = fleet.register(store, "gone", INFO, 60_000_000)
    lane, version = ("default", "pay", 0, "", *START, 1), fleet.pulse(store).rules_version
    claim.claim_jobs(store, Token(worker, 1), version, [lane], (), 2**20)
    sql(client, f"UPDATE pgqueue.worker SET lost = true, stuck = '[{id}]'")


def hooks(client):
    return client.jobs(kind=HOOK)


def test_each_end_by_a_handler_is_reported_with_its_record(client, mux, heard):
    ids = [
        client.enqueue(kind, {"end": end}, max_attempts=1).id
        for kind, end in [("pay", "raise"), ("pay", "dead"), ("old pay", "cancelled")]
    ]
    client.enqueue("pay", {})
    client.enqueue("plain", {"end": "dead"})
    drain(client, mux)
    assert sorted(heard, key=lambda job: job.id) == [client.get(id) for id in ids]
    assert client.count() == 5 + 3


def test_the_hooks_job_takes_only_its_place_from_the_failed_one(client, mux):
    declare(client, mux)
    own = {"queue": "q", "group": "g", "tags": ["t"]}
    others = {"max_attempts": 2, "expires": 60, "sequence": "s", "unique": True}
    client.cancel(id := client.enqueue("pay", {}, **own, **others).id)
    [hook] = hooks(client)
    assert {name: getattr(hook, name) for name in own} == own
    assert (hook.state, hook.max_attempts, hook.expires_at) == ("available", 25, None)
    assert (hook.sequence, hook.name) == (None, f"on_failure of job {id}")
    assert not client.enqueue("pay", {}, unique=True).duplicate


def test_ends_without_a_run_are_reported_to_the_hook_and_to_subscribers(client, mux, heard, start):
    hung = client.enqueue("pay", {}, max_attempts=1).id
    abandon_as_stuck(client, hung)
    expired = client.enqueue("pay", {}, expires=datetime(2000, 1, 1, tzinfo=UTC), delay=60).id
    orphan = client.enqueue("pay", {}, after=[expired]).id
    unknown = client.enqueue("pay", {}, after=[10**6]).id
    worker = start(mux)
    expected = {hung: "dead", expired: "cancelled", orphan: "cancelled", unknown: "dead"}
    eventually(lambda: len(heard) == len(seen(worker, events.JobDead | events.JobCancelled)) == 4)
    assert {job.id: job.state for job in heard} == expected
    for state, event in ("dead", events.JobDead), ("cancelled", events.JobCancelled):
        assert {(each.id, each.error) for each in seen(worker, event)} == {
            (job.id, job.errors[-1].message) for job in heard if job.state == state
        }


def test_the_child_of_a_cancelled_parent_is_reported(client, mux, heard):
    mux.handler("parent")(lambda job: job.call("c", Request("pay", {}, delay=60)))
    parent = client.enqueue("parent").id
    drain(client, mux)
    client.cancel(parent)
    drain(client, mux)
    assert [(job.parent_id, job.state) for job in heard] == [(parent, "cancelled")]


def test_the_hook_is_part_of_the_transaction_that_cancels(database, client, mux):
    declare(client, mux)
    id, conn = client.enqueue("pay", {}).id, database.connect()
    client.cancel(id, conn=conn)
    assert client.count(kind=HOOK, conn=conn) == 1
    conn.rollback()
    assert not hooks(client)


def test_what_is_no_failure_enqueues_no_hook(client, mux, heard):
    declare(client, mux)
    workflow = Workflow("fine")
    workflow.add(Request("plain"))
    workflow.on_failure(Request("pay"))
    client.start(workflow)
    client.delete(client.enqueue("pay").id)
    client.enqueue("pay", tags=["gone"])
    purged = Workflow("purged")
    purged.add(Request("plain", tags=["gone"]))
    purged.add(Request("plain", {"end": "dead"}, tags=["gone"]))
    purged.on_finish(Request("pay"))
    client.start(purged)
    client.purge(tags="gone")
    dead = client.enqueue("pay", {"end": "dead"}, sequence="s").id
    drain(client, mux)
    client.cancel(dead)
    drain(client, mux)
    assert client.get(dead).state == "cancelled"
    assert [(job.id, job.state) for job in heard] == [(dead, "dead")]


def test_each_ending_is_reported_as_it_was_though_the_job_has_moved_on(client, mux, heard):
    def work():
        Worker(client, mux).work_inline()
        return client.get(id)

    client.pause(kind=HOOK)
    id = client.enqueue("pay", {"end": "raise"}, max_attempts=1, meta={"n": 1}).id
    first = work()
    client.update(id, args={"end": "cancelled"}, meta={"n": 2}, priority=3, force=True)
    client.retry(id)
    second = work()
    client.update(id, args={}, force=True)
    client.retry(id)
    assert work().state == "completed" and not heard
    client.resume(kind=HOOK)
    work()
    assert sorted(heard, key=lambda job: job.attempt) == [first, second]


def test_a_hook_holds_until_a_worker_declares_the_kind_without(client, mux):
    def cancel_one():
        client.cancel(client.enqueue("pay").id)
        return len(hooks(client))

    assert cancel_one() == 0
    declare(client, mux)
    declare(client, Mux())
    assert cancel_one() == 1
    without = Mux()
    without.handler("pay")(print)
    declare(client, without)
    assert cancel_one() == 1


def test_a_hook_that_is_added_to_a_running_worker_holds(client, heard, start):
    start(mux := Mux())
    mux.handler("late", on_failure=heard.append)(lambda job: MoveToDlq("no"))
    id = client.enqueue("late").id
    assert [job.id for job in eventually(lambda: heard)] == [id]


def test_a_failing_hook_is_retried_and_has_no_hook_itself(client):
    attempts = []

    async def report(job):
        attempts.append(current_job().attempt)
        return MoveToDlq("gave up") if len(attempts) == 2 else 1 / 0

    mux = Mux(defaults={"on_failure": report, "max_attempts": 1, "at_most_once": True})
    mux.fallback(lambda job: 1 / 0)
    client.enqueue("pay")
    testing.run_all(client, mux, advance=3600, raise_errors=False)
    assert attempts == [1, 2]
    assert [(job.kind, job.state) for job in client.jobs()] == [(HOOK, "dead"), ("pay", "dead")]


def test_a_fallback_leaves_the_hooks_of_other_workers_alone(client, mux):
    declare(client, mux)
    client.cancel(client.enqueue("pay").id)
    other = Mux()
    other.fallback(lambda job: None)
    assert Worker(client, other).drain().completed == 0


def test_a_hook_runs_inside_the_middleware_of_its_mux_alone(client):
    calls, mux = [], Mux()

    def noting(name):
        return lambda job, call_next: calls.append((name, job.kind)) or call_next(job)

    mux.use(noting("mux"))
    mux.handler("pay", on_failure=repr, middleware=[noting("own")])(lambda job: Cancel("no"))
    client.enqueue("pay")
    drain(client, mux)
    assert calls == [("mux", "pay"), ("own", "pay"), ("mux", HOOK)]


def test_a_hook_keeps_its_job_and_bulk_actions_skip_it(client, mux, heard):
    def prune_it():
        prune.prune(client.store, "cancelled", "default", "pay", MAX_ID, 0, 10)

    declare(client, mux)
    id = client.enqueue("pay").id
    assert client.cancel_many(state="available") == 1
    assert client.cancel_many(state="available") == 0
    assert client.delete_many(state=["available", "cancelled"]) == 0
    with pytest.raises(WrongState, match="its failure hook"):
        client.delete(id)
    prune_it()
    drain(client, mux)
    assert [job.id for job in heard] == [id]
    prune_it()
    assert client.count() == 0 and not sql(client, "SELECT 1 FROM pgqueue.failure")


def test_cancelling_a_hook_frees_its_job(client, mux):
    declare(client, mux)
    client.cancel(id := client.enqueue("pay").id)
    client.cancel(hooks(client)[0].id)
    client.delete(id)
    assert client.count() == 0
    client.cancel(client.enqueue("pay").id)
    assert testing.clear_jobs(client) == 2


@pytest.mark.parametrize("has_run", [False, True])
def test_purge_erases_the_hook_with_its_job(client, mux, has_run):
    declare(client, mux)
    client.cancel(client.enqueue("pay", {"card": "4242"}).id)
    if has_run:
        drain(client, mux)
    assert client.purge(kind="pay", args={"card": "4242"}) == 2
    assert client.count() == 0 and not sql(client, "SELECT 1 FROM pgqueue.failure")


def test_purge_erases_what_a_hook_has_quoted(client):
    def quote(job):
        raise MoveToDlq(job.errors[-1].message)

    mux = Mux()
    mux.task(name="find")(lambda: "Ada Lovelace")
    mux.handler("pay", on_failure=quote)(lambda job: MoveToDlq(f"not {job.parent_outputs()}"))
    client.enqueue("pay", after=[client.enqueue("find", tags=["ada"]).id])
    drain(client, mux)
    assert "Lovelace" in repr(hooks(client))
    client.purge(tags="ada")
    assert hooks(client) and "Lovelace" not in repr(client.jobs())


def test_a_process_with_no_keys_enqueues_a_hook_that_rotation_reaches(database, client, mux, heard):
    earlier = client.enqueue("pay", {"card": "plain"}).id
    keyed = database.client(keys=[OLD])
    keyed.require_encryption()
    declare(keyed, mux)
    sealed = keyed.enqueue("pay", {"card": "4242-secret"}).id
    before = [keyed.get(id) for id in (earlier, sealed)]
    assert client.cancel_many(state="available") == 2
    assert "4242-secret" not in stolen(database)

    database.client(keys=[NEW, OLD]).reencrypt()
    rotated = database.client(keys=[NEW])
    assert protected(rotated).keys() == {NEW_ID}
    drain(rotated, mux)
    heard.sort(key=lambda job: job.id)
    assert [attrs.evolve(job, state="available", finished_at=None) for job in heard] == before


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_hook_costs_a_job_that_succeeds_no_statement(database, client):
    def statements(**options):
        mux, ran, conn = Mux(), [], database.connect()
        mux.handler("job", **options)(lambda job: None)
        for trace in (None, ran.append):  # the first worker declares the hook
            conn.set_trace_callback(trace)
            client.enqueue("job", {}, conn=conn)
            assert Worker(client, mux).work_one(conn=conn).state == "completed"
        conn.rollback()
        return len(ran)

    assert statements(on_failure=print) == statements() > 0


def test_a_hook_that_could_not_be_called_is_refused():
    with pytest.raises(InvalidInput, match="one JobRecord"):
        Mux().handler("pay", on_failure=lambda self, exc, task_id: None)(print)
    with pytest.raises(InvalidInput, match="must be a function"):
        Mux(defaults={"on_failure": "report"})
