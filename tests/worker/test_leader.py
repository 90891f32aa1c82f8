"""Leader election, and the chores of a worker with no handlers."""

from pgqueue import Cancel, MoveToDlq, Mux, Request, Worker, events
from pgqueue.model.work import Token
from pgqueue.store import fleet, rules
from pgqueue.store.jobs import claim, operate
from tests.support.waiting import eventually
from tests.worker.helpers import PATIENCE, SHORT_LEASE, seen, until_count, until_state

HOUR = 3600 * 10**6


def leaders(client):
    return [worker.name for worker in client.workers() if worker.leader]


def test_one_worker_leads_and_another_takes_over_when_it_stops(client, start):
    first = start(name="first")
    [gained] = eventually(lambda: seen(first, events.LeaderGained))
    second = start(name="second", lease=SHORT_LEASE)
    assert (leaders(client), first.health().leader) == (["first"], True)
    assert not seen(second, events.LeaderGained)
    first.stop()
    assert eventually(lambda: seen(second, events.LeaderGained))[0].term > gained.term
    eventually(lambda: leaders(client) == ["second"])


def test_a_killed_leader_is_replaced(client, spawn, start):
    victim = spawn(name="victim", lease=1)
    victim.until_said("LeaderGained")
    victim.kill()
    start(name="heir", lease=SHORT_LEASE)
    eventually(lambda: leaders(client) == ["heir"])


def test_a_worker_with_an_empty_mux_promotes_due_jobs_and_runs_none(client, start):
    id = client.enqueue("job", {}, delay=0.05).id
    start()
    assert until_state(client, id, "available").attempt == 0


def finish_some(client, *queues):
    mux, results = Mux(), [None, Cancel("moot"), MoveToDlq("bad")]
    mux.handler("job")(lambda job: results[job.args["n"]])
    client.enqueue_many(Request("job", {"n": n}, queue=q) for q in queues for n in range(3))
    Worker(client, mux).drain()


def test_by_default_the_leader_prunes_all_but_dead_jobs_after_a_day(client, start):
    finish_some(client, "old")
    operate.shift_times(client.store, 2 * HOUR)
    finish_some(client, "recent")
    operate.shift_times(client.store, 23 * HOUR)
    start()
    eventually(lambda: client.count(queue="old") == 1, PATIENCE)
    assert client.jobs(queue="old")[0].state == "dead"
    assert client.count(queue="recent") == 3


def test_the_leader_follows_the_stored_retention_of_each_queue(client, start):
    finish_some(client, "brief", "default")
    client.set_retention(queue="brief", completed=60, cancelled=60, dead=60)
    operate.shift_times(client.store, HOUR)
    start()
    until_count(client, 0, queue="brief")
    assert client.count() == 3
    assert client.retention("brief")["dead"] == 60


def test_workers_that_each_live_for_less_than_a_lease_still_rescue(client, mux):
    mux.handler("job")(lambda job: None)
    job, store = client.enqueue("job"), client.store
    info = dict(host="h", pid=1, threads=1, queues=None, kinds=[], schedules=[], limits={})  # noqa: C408
    gone = fleet.register(store, "gone", info, 500_000)
    take = ("default", "job", 0, "", 0, 0, 1)
    assert claim.claim_jobs(
        store, Token(gone, 1), rules.read_rules(store).version, [take], [], 1000
    )

    def one_short_life():
        with Worker(client, mux, lease=60) as worker:
            eventually(lambda: worker.health().leader)
        return client.get(job.id).state != "running"

    eventually(one_short_life)
