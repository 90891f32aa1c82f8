"""``call`` and ``map``."""

import dataclasses
import itertools
from decimal import Decimal

import pytest

import pgqueue
from pgqueue import Batch, JobFailed, Limit, MoveToDlq, Request, Worker, WrongState
from pgqueue.store.flow import settle
from pgqueue.store.jobs import enqueue
from pgqueue.testing import advance_time, run_one
from tests.runtime.durable.conftest import DAY, act, take_away, transaction

NO = MoveToDlq("no")


@dataclasses.dataclass
class Label:
    price: Decimal


def ship(job):
    return job.call("ship", act("ship"))


def three(job, **options):
    return job.map("all", [act("a"), act("b"), act("c")], **options)


def prune(shop):
    advance_time(shop.client, 2 * DAY)
    Worker(shop.client, shop.mux).drain()


def test_outputs_come_in_order_and_typed(shop):
    @shop.mux.task
    def label(cents: int) -> Label:
        return Label(Decimal(cents) / 100)

    def order(job):
        items = (label.using(priority=n).request(n) for n in range(3))
        assert job.map("labels", items) == [Label(Decimal(n) / 100) for n in range(3)]
        assert job.call("one", label.request(5)) == Label(Decimal("0.05"))
        return [job.map("none", []), ship(job)]

    id = shop.start(order, max_attempts=1)
    assert shop.output(id) == [[], "ship"]
    assert [(job.parent_id, job.name) for job in shop.children(id)] == [
        (id, name) for name in ("labels", "labels", "labels", "one", "ship")
    ]


def test_parents_fill_no_thread_and_no_limit(lite):
    def tree(job):
        depth = job.args["depth"]
        below = [Request(job.kind, {"depth": depth - 1})] * 2 if depth else []
        return 1 + sum(job.map("below", below))

    lite.client.set_limit(Limit(concurrency=1), queue="default")
    id = lite.client.enqueue(lite.define(tree).with_args({"depth": 3})).id
    Worker(lite.client, lite.mux, threads=1).drain()
    assert lite.output(id) == 15


def test_children_are_not_spawned_twice_after_a_crash(shop):
    def order(job):
        try:
            return three(job)
        except pgqueue.Suspended:
            if not shop.ran:
                shop.ran.append("crash")
                take_away(shop.client)
            raise

    id = shop.start(order)
    shop.work(after=5)
    assert (shop.output(id), sorted(shop.ran)) == (["a", "b", "c"], ["a", "b", "c", "crash"])


def test_a_run_that_has_lost_its_job_spawns_nothing(lite):
    def order(job):
        take_away(lite.client)
        lite.client.cancel(job.id)
        three(job)

    assert lite.children(lite.start(order)) == []


def test_middleware_that_tries_again_spawns_nothing_twice(lite):
    lite.client.use(lambda requests, call_next: call_next(requests) and call_next(requests))
    id = enqueue.insert(lite.client.store, [lite.define(ship).spec()], ["{}"])[0].id
    lite.work()
    assert (lite.output(id), lite.ran) == ("ship", ["ship"])


def test_a_map_waits_for_all_and_then_raises_the_first_failure(shop):
    shop.script("b", MoveToDlq("first"))
    shop.script("c", pgqueue.Snooze(DAY), MoveToDlq("second"))
    id = shop.start(three)
    assert "of 'all' (1 scheduled, 1 completed, 1 dead)" in shop.client.why_waiting(id)
    shop.client.retry(id)
    assert shop.work().waiting == 1
    shop.work(after=DAY)
    assert shop.error(id).endswith("is dead: first")
    assert shop.client.get(id).attempt == 1


def test_return_errors_puts_each_failure_in_its_place(shop):
    def order(job):
        items = [act("a"), act("dead"), act("cancelled", delay=DAY), act("deleted", delay=DAY)]
        a, *errors = job.map("all", items, return_errors=True)
        assert all(isinstance(error, JobFailed) for error in errors)
        return [a, *(error.job and error.job.state for error in errors)]

    shop.script("dead", NO)
    id = shop.start(order)
    *_, cancelled, deleted = shop.children(id)
    shop.client.cancel(cancelled.id)
    shop.client.delete(deleted.id)
    shop.work()
    assert shop.output(id) == ["a", "dead", "cancelled", None]


def test_a_failed_child_does_not_succeed_on_a_rerun(shop):
    def order(job):
        try:
            road = ship(job)
        except JobFailed:
            road = job.call("collect", act("collect"))
        job.wait("nap", DAY)
        return road

    shop.script("ship", NO)
    id, skipped = shop.start(order), {}
    child = shop.children(id)[0].id
    with pytest.raises(WrongState, match=f"child of job {id}"):
        shop.client.retry(child)
    assert shop.client.retry_many(state="dead", skipped=skipped.update) == 0
    assert list(skipped) == [child]
    shop.work(after=DAY)
    assert shop.output(id) == "collect"
    shop.client.delete(id)
    assert shop.client.why_no_retry(child)


def test_a_child_may_be_retried_while_its_parent_waits(lite):
    lite.script("a", NO)
    lite.script("c", pgqueue.Snooze(DAY))
    id = lite.start(three)
    lite.client.retry(lite.children(id)[0].id)
    lite.work(after=DAY)
    assert lite.output(id) == ["a", "b", "c"]


def test_a_child_that_is_retried_as_its_parent_wakes_is_waited_for(shop):
    shop.script("ship", NO)
    id = shop.client.enqueue(shop.define(ship)).id
    run_one(shop.client, shop.mux)
    child = run_one(shop.client, shop.mux)
    assert (child.state, shop.state(id)) == ("dead", "available")
    shop.client.retry(child.id)
    shop.work()
    assert shop.output(id) == "ship"


def test_a_retry_brings_back_only_the_failed_descendants(shop):
    middle = shop.define(three)
    shop.script("b", NO)
    shop.script("c", NO)
    id = shop.start(lambda job: job.map("top", [middle, act("d")]))
    a, _, c = shop.children(shop.children(id)[0].id)
    shop.client.delete(a.id)  # its output is kept all the same
    shop.client.delete(c.id)  # and this one is enqueued anew
    shop.ran.clear()
    assert shop.client.retry_many(state="dead") >= 1
    shop.work()
    assert (shop.output(id), sorted(shop.ran)) == ([["a", "b", "c"], "d"], ["b", "c"])


def test_cancelling_cancels_unfinished_descendants_and_a_retry_brings_them_back(shop):
    shop.script("b", pgqueue.Snooze(DAY))
    middle = shop.define(three)
    id = shop.start(lambda job: job.call("top", middle))
    [child] = shop.children(id)
    shop.client.cancel(id)
    assert shop.state(child.id) == "cancelled"
    assert [job.state for job in shop.children(child.id)] == ["completed", "cancelled", "completed"]
    with pytest.raises(WrongState, match="retry that job instead"):
        shop.client.retry(child.id)
    shop.client.retry(id)
    shop.work()
    assert (shop.output(id), shop.ran) == (["a", "b", "c"], ["a", "b", "c", "b"])


def test_a_running_child_is_asked_to_stop(shop):
    def slow(job):
        shop.client.cancel(shop.client.get(job.id).parent_id)
        job.sleep(30)

    shop.script("ship", slow)
    id = shop.start(ship)
    assert [job.state for job in shop.children(id)] == ["cancelled"]


def test_more_children_to_cancel_than_one_round_takes(shop, database):
    id = shop.start(lambda job: job.map("all", [act("a", delay=DAY)] * 7))
    with transaction(database.connect()) as conn:
        shop.client.cancel(id, conn=conn)
    while all(settle.settle(shop.client.store, 2)):
        pass
    assert shop.client.count(state="cancelled") == 8


def test_deleting_a_parent_cancels_its_children(shop):
    id = shop.start(lambda job: job.call("ship", act("ship", delay=DAY)))
    shop.client.delete(id)
    assert [job.state for job in shop.children(id)] == ["cancelled"]


def test_an_output_is_kept_for_as_long_as_the_parent_may_need_it(shop):
    shop.client.set_retention(completed=0, cancelled=0)
    shop.script("c", pgqueue.Snooze(3 * DAY))
    id = shop.start(lambda job: shop.ran.append(three(job)))
    prune(shop)
    with pytest.raises(WrongState, match="has not read its output"):
        shop.client.delete(shop.children(id)[0].id)
    assert shop.client.delete_many(state="completed") == 0
    prune(shop)
    prune(shop)
    assert (shop.ran[-1], shop.client.count()) == (["a", "b", "c"], 0)


def test_children_and_added_jobs_inherit_unless_they_have_their_own(shop):
    own = {"group": "own", "tags": ["own"], "meta": {"own": 1}}

    def order(job):
        job.extend([act("added")])
        job.undo("undo", act("undo"))
        job.map("all", [act("heir"), act("own", **own)])
        raise NO

    shop.client.start(Batch("b", [shop.define(order)], group="g", tags=["t"], meta={"m": 1}))
    shop.work()
    found = {
        job.args["label"]: (job.group, job.tags, job.meta) for job in shop.client.jobs(kind="act")
    }
    inherited = dict.fromkeys(["added", "undo", "heir"], ("g", ["t"], {"m": 1}))
    assert found == {**inherited, "own": tuple(own.values())}


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"unique": True}, "cannot be unique"), ({"sequence": "s"}, "behind an ancestor")],
)
def test_a_child_that_could_not_be_waited_for_is_refused(shop, options, reason):
    middle = shop.define(lambda job: job.map("all", [act("a"), act("b", **options)]))
    id = shop.start(lambda job: job.call("top", middle), sequence="s")
    assert reason in shop.error(shop.children(id)[0].id)
    assert shop.ran == []


def test_a_child_has_its_own_sequence_and_expiry(shop):
    items = [act("a", sequence="own"), act("b", sequence="own"), act("c", queue="far", expires=5)]
    id = shop.client.enqueue(shop.define(lambda job: job.map("all", items))).id
    shop.work(queues=["default"])
    shop.work(queues=["default"], after=10)
    assert shop.ran == ["a", "b"]
    assert "Expired" in shop.error(id)


def test_too_many_children_are_refused(lite):
    id = lite.start(lambda job: job.map("all", itertools.repeat(act("a"))))
    assert "more than the limit of 250,000 children" in lite.error(id)
    assert lite.ran == []


def test_too_much_output_stops_the_job(lite, monkeypatch):
    monkeypatch.setattr("pgqueue.store.durable.children.MAX_OUTPUT_BYTES", 10)
    job = lite.client.get(lite.start(three))
    assert (job.state, "store them elsewhere" in job.errors[-1].message) == ("scheduled", True)


def test_a_cancel_waits_for_the_retry_of_a_child(pg, postgres):
    """Or the child would come back after its parent's undos had run."""
    pg.script("a", NO)
    pg.script("c", pgqueue.Snooze(DAY))
    id = pg.start(three)
    with transaction(postgres.connect()) as conn:
        pg.client.retry(pg.children(id)[0].id, conn=conn)
        with pytest.raises(pgqueue.DatabaseError):
            postgres.client(timeout=0.1).cancel(id)
    pg.client.cancel(id)
    assert [job.state for job in pg.children(id)] == ["cancelled", "completed", "cancelled"]
