"""The claimer alone, one claim at a time, so that no thread's timing decides the order."""

import random
import time
from collections import Counter, defaultdict, deque

import pytest

from pgqueue import Limit, Request
from pgqueue.events import QueueEmpty, QueuePaused, QueueResumed, WorkerStarted
from pgqueue.model.rules import Hold
from pgqueue.model.work import LaneKey, Notice
from pgqueue.store import fleet, rules
from pgqueue.store.jobs import claim
from pgqueue.worker.claiming import claimer, turns
from pgqueue.worker.claiming.plan import Demand
from pgqueue.worker.lease.clock import DatabaseClock
from tests.support.operations import replace_operation
from tests.support.tuning import tune_all


@pytest.fixture
def small_pages(monkeypatch):
    tune_all(monkeypatch, survey_page=4, smallest_page=3, most_ready=7)


@pytest.fixture
def rare_surveys(monkeypatch):
    """As on a busy worker: it surveys only when told to, or when it has nothing else to claim."""
    tune_all(monkeypatch, survey_rest=1e9)


def in_order(jobs, queues):
    """The ids by queue, then priority, with the groups taking turns from the last name down."""
    levels = defaultdict(lambda: defaultdict(deque))
    for id, job in sorted(jobs.items()):
        levels[queues.index(job["queue"]), -job["priority"]][job["group"] or ""].append(id)
    for _, groups in sorted(levels.items()):
        while any(groups.values()):
            yield from (groups[g].popleft() for g in sorted(groups, reverse=True) if groups[g])


@pytest.mark.parametrize("seed", range(8))
def test_a_random_backlog_is_claimed_in_the_order_of_a_simple_model(client, rig, small_pages, seed):
    pick, queues = random.Random(seed), ["b", "c", "a"]
    groups = [None, *(f"g{n}" for n in range(pick.choice([2, 8, 25])))]
    kinds = ["job"] * 4 + ["other", "limited", "unknown"]
    jobs = [
        {
            "kind": pick.choice(kinds),
            "queue": pick.choice(queues),
            "priority": pick.choice([0, 0, 0, 1, -1]),
            "group": pick.choice(groups),
        }
        for _ in range(150)
    ]
    requests = [Request(j["kind"], **{k: j[k] for k in j if k != "kind"}) for j in jobs]
    by_id = {job.id: jobs[n] for n, job in enumerate(client.enqueue_many(requests))}
    client.enqueue_many([Request("unknown", queue="b")] * pick.choice([0, 120]))
    client.set_limit(Limit(concurrency=1000, per_group=seed % 2 == 0), kind="limited")
    holds = pick.sample([Hold(group="g0"), Hold(kind="other", group="g1"), Hold("c", "job")], 2)
    rules.set_rules(client.store, [("pause", hold.encode(), "") for hold in holds])

    def may_run(job):
        return job["kind"] != "unknown" and not any(
            all(part in (None, job[name]) for name, part in hold._asdict().items())
            for hold in holds
        )

    worker, claimed = rig(queues), []
    while runs := worker.claim(pick.choice([1, 2, 5, 20])):
        claimed += [run.id for run in runs]
    assert claimed == list(in_order({id: j for id, j in by_id.items() if may_run(j)}, queues))


def test_a_kind_that_turns_slow_is_not_claimed_twice(client, rig, rare_surveys):
    client.enqueue_many([Request("job")] * 6)
    worker = rig()
    [run] = worker.claim()
    run.binding.pace.mark_slow()
    worker.claimer.hear(Notice(LaneKey("default", 0, "", "job"), run.row.run_at, "default"))
    ids = [run.id for _ in range(3) for run in worker.claim(5)]
    assert sorted(ids) == list(range(run.id + 1, run.id + 6))


def test_a_lane_that_is_asked_for_twice_gives_each_job_once(client, rig):
    client.enqueue_many([Request("job")] * 2)
    worker = rig()
    [first] = worker.claim()
    takes = [("default", kind, 0, "", 0, 0, 1) for kind in ("", "job")]
    rows = claim.claim_jobs(
        client.store, first.claim.token, worker.claimer.rules.version, takes, ["job"], 1000
    )
    assert [row[1] for row in rows] == [first.id + 1]


def test_many_new_groups_of_a_higher_priority_all_go_first(client, rig, small_pages, rare_surveys):
    client.enqueue_many([Request("job")] * 50)
    worker = rig()
    worker.claim()
    client.enqueue_many([Request("job", priority=1, group=f"g{n}") for n in range(30)])
    worker.claimer.pace_changed()  # which brings on one survey
    assert [worker.claim()[0].lane.priority for _ in range(31)] == [1] * 30 + [0]


@pytest.mark.parametrize("others", [[None], ["b"], ["a", "b", "c", "x", "y"]])
def test_groups_share_a_full_limit_beside_other_jobs(client, rig, others):
    client.set_limit(Limit(concurrency=1), kind="limited")
    client.enqueue_many([Request("limited", group=group) for group in "abc"] * 20)
    client.enqueue_many([Request("job", group=group) for group in others] * 100)
    worker, limited, plain = rig(), Counter(), Counter()
    while limited.total() < 9:
        [run] = worker.claim()
        if run.binding.kind == "job":
            plain[run.lane.group] += 1
            continue
        limited[run.lane.group] += 1
        plain.update(worker.claim()[0].lane.group for _ in range(len(others) * 2))
        worker.complete([run])
    assert min(limited[group] for group in "abc") >= 2
    assert min(plain[group or ""] for group in others) >= plain.total() / len(others) / 2


@pytest.mark.parametrize("calm", [1, 3])
def test_queues_share_a_full_limit_though_one_has_other_jobs(client, rig, calm):
    queues = ["busy", *(f"calm {n}" for n in range(calm))]
    client.set_limit(Limit(concurrency=1), kind="limited")
    client.enqueue_many([Request("limited", queue=queue) for queue in queues] * 20)
    client.enqueue_many([Request("job", queue="busy")] * 100)
    worker, limited = rig(), Counter()
    for _ in range(3 * len(queues)):
        [run] = worker.claim()
        limited[run.lane.queue] += 1
        assert [worker.claim()[0].binding.kind for _ in range(3)] == ["job"] * 3
        worker.complete([run])
    assert limited == dict.fromkeys(queues, 3)


def test_a_job_that_waited_for_a_limit_does_not_overtake_its_own_group(client, rig):
    client.set_limit(Limit(concurrency=1), kind="limited")
    client.enqueue_many([Request("job", group="a")] * 20)
    client.enqueue_many([Request("limited", group=group) for group in "abc"] * 5)
    client.enqueue_many([Request("job", group="x")] * 50)
    worker, runs = rig(), []
    for _ in range(6):
        runs += (claimed := [run for _ in range(5) for run in worker.claim()])
        worker.complete(claimed)
    assert {run.lane.group for run in runs if run.binding.kind == "limited"} == {"b", "c"}


def test_groups_take_turns_while_a_full_limit_is_read_again_and_again(client, rig):
    client.set_limit(Limit(concurrency=1), kind="limited")
    client.enqueue_many([Request("limited", group="z")] * 2)
    client.enqueue_many([Request("job", group=group) for group in "abcd"] * 4)
    worker = rig()
    [running], groups = worker.claim(), ""
    for _ in range(12):
        worker.claimer.hear_of_ended([running])  # though it has not, as if another took its place
        groups += worker.claim()[0].lane.group
    assert groups == "dcba" * 3


def test_groups_take_turns_when_their_args_fill_a_claim(client, rig, monkeypatch):
    tune_all(monkeypatch, claim_bytes=100)
    client.enqueue_many([Request("job", "x" * 200, group=group) for group in "abc"] * 3)
    worker = rig()
    assert "".join(run.lane.group for _ in range(6) for run in worker.claim(3)) == "cbacba"


def test_a_pause_on_an_empty_queue_ends_on_time(client, rig, monkeypatch):
    end = fleet.pulse(client.store).now + 3600 * 10**6
    rules.set_rules(client.store, [("pause", Hold("default").encode(), str(end))])
    worker = rig()
    assert not worker.claim()
    assert worker.claimer.next_look() - time.monotonic() == pytest.approx(3600, abs=100)
    assert worker.events == [QueuePaused("default"), WorkerStarted()]

    monkeypatch.setattr(DatabaseClock, "now", lambda _: end)
    assert not worker.claim()
    assert worker.events[-1] == QueueResumed("default")
    assert worker.claimer.hear(Notice(queue="default"))


@pytest.mark.parametrize("group", [None, "a"])
def test_a_hold_on_a_kind_holds_its_aliases(client, rig, group):
    rules.set_rules(client.store, [("pause", Hold(kind="job", group=group).encode(), "")])
    client.enqueue_many([Request("old job", group="a"), Request("other", group="a")])
    assert [run.binding.kind for run in rig().claim(5)] == ["other"]


def test_jobs_are_given_back_if_a_claim_fails_after_its_commit(client, rig, monkeypatch):
    job, worker = client.enqueue("job"), rig()
    monkeypatch.setattr(claimer, "Run", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        worker.claim()
    worker.claimer.give_back_doubtful()
    assert client.get(job.id).state == "available"


def test_each_queue_is_reported_empty_once(client, rig):
    ids = [job.id for job in client.enqueue_many([Request("job", queue=q) for q in "ab"] * 2)]
    worker = rig()
    worker.claim(2)
    worker.claimer.report_empty_queues()
    assert not [event for event in worker.events if isinstance(event, QueueEmpty)]
    client.cancel(ids[2])
    while worker.claim():
        worker.claimer.report_empty_queues()
    worker.claimer.report_empty_queues()
    assert sorted(e.queue for e in worker.events if isinstance(e, QueueEmpty)) == ["a", "b"]


def test_a_claim_that_brings_nothing_is_no_reason_to_report_empty_again(client, rig):
    job, worker = client.enqueue("job"), rig()
    (run,) = worker.claim(2)
    for _ in range(3):
        worker.claimer.report_empty_queues()
        worker.claimer.hear(Notice(LaneKey("default", 0, "", "job"), run.row.run_at, "default"))
        assert not worker.claim()
    assert run.id == job.id
    assert [e.queue for e in worker.events if isinstance(e, QueueEmpty)] == ["default"]


def test_a_busy_worker_finds_a_new_group_among_many_held_ones(
    client, rig, small_pages, rare_surveys
):
    held = [f"g{n:02}" for n in range(40)]
    rules.set_rules(client.store, [("pause", Hold(group=group).encode(), "") for group in held])
    client.enqueue_many([Request("job", group=group) for group in held] + [Request("job")] * 20)
    worker = rig()
    worker.claim()
    client.enqueue("job", group="a")
    worker.claimer.pace_changed()  # which brings on one survey
    assert "a" in [worker.claim()[0].lane.group for _ in range(2)]


def test_more_held_groups_than_fit_in_memory_are_not_read_at_every_survey(
    client, rig, small_pages, rare_surveys, monkeypatch
):
    tune_all(monkeypatch, most_held=10)
    held = [f"g{n:02}" for n in range(60)]
    rules.set_rules(client.store, [("pause", Hold(group=group).encode(), "") for group in held])
    client.enqueue_many([Request("job", group=group) for group in held] + [Request("job")] * 70)
    worker, pages, read = rig(), [], claim.lanes
    worker.claim()
    replace_operation(monkeypatch, read, lambda *args: pages.append(args) or read(*args))
    for _ in range(5):
        worker.claimer.pace_changed()
        assert worker.claim()
    assert len(pages) == 5


@pytest.mark.parametrize("held", [5, 3 * turns.COMPARED_QUEUES])
def test_a_job_is_found_behind_queues_whose_groups_are_all_held(client, rig, held):
    client.pause(group="held")
    client.enqueue_many(
        Request("job", queue=f"{side}{n}", group="held") for side in "az" for n in range(held)
    )
    job = client.enqueue("job", queue="m")
    assert [run.id for run in rig().claimer.claim_thoroughly(Demand(1, 1))] == [job.id]


@pytest.mark.parametrize("seed", range(8))
def test_every_job_that_can_run_is_claimed_amid_holds_and_limits(client, rig, small_pages, seed):
    """The queues share equally, and jobs end in a random order."""
    pick, groups = random.Random(seed), [f"g{n}" for n in range(4)]
    jobs = [
        (pick.choice(["job", "other", "limited"]), f"q{pick.randrange(7)}", pick.choice(groups))
        for _ in range(60)
    ]
    added = client.enqueue_many(Request(kind, queue=q, group=g) for kind, q, g in jobs)
    waiting, running = {job.id: each for job, each in zip(added, jobs, strict=True)}, {}
    for group in (held := groups[: 1 + seed % 3]):
        client.pause(group=group)
    client.set_limit(Limit(concurrency=2), kind="limited")
    client.set_limit(Limit(concurrency=1, per_group=True), kind="other")

    def can_run(kind, _, group):
        alike = [its_group for its_kind, _, its_group in running.values() if its_kind == kind]
        is_full = {"job": False, "limited": len(alike) >= 2, "other": group in alike}[kind]
        return group not in held and not is_full

    worker = rig()
    while (runs := worker.claim(pick.choice([1, 1, 2, 20]))) or running:
        for run in runs:
            job = waiting[run.id]
            assert run.id == min(i for i, j in waiting.items() if j[1:] == job[1:] and can_run(*j))
            running[run] = waiting.pop(run.id)
        if not runs or pick.random() < 0.5:
            assert runs or not any(can_run(*job) for job in waiting.values())
            del running[ended := pick.choice(list(running))]
            worker.complete([ended])
    assert {group for _, _, group in waiting.values()} == set(held)
