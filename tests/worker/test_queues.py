"""Which job comes next, and how many a worker takes."""

import threading
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

import pgqueue
from pgqueue import Request, Worker
from pgqueue.store.jobs.claim import claim_jobs
from tests.support.operations import replace_operation
from tests.support.waiting import eventually
from tests.worker.helpers import (
    PATIENCE,
    Overlap,
    deafen,
    enqueue,
    until_count,
    until_started,
    until_state,
)


def running_order(client, mux, **options):
    jobs = []
    mux.fallback(jobs.append)
    Worker(client, mux, threads=1, **options).drain()
    return jobs


def fill(client, count, *queues):
    for queue in queues:
        enqueue(client, "job", count, queue=queue)


@pytest.mark.usefixtures("kept_claims")
def test_by_default_every_queue_gets_its_turn(client, mux):
    fill(client, 400, "a", "b", "c")
    order = [job.queue for job in running_order(client, mux)]
    assert len(order) == 1200
    for length in (30, 300, 900):
        shares = Counter(order[:length])
        assert [shares[q] for q in "abc"] == pytest.approx([length / 3] * 3, rel=0.15, abs=3)


@pytest.mark.usefixtures("kept_claims")
def test_a_list_is_strict_order(client, mux):
    fill(client, 100, "low", "ignored", "high", "middle")
    order = [job.queue for job in running_order(client, mux, queues=["high", "middle", "low"])]
    assert order == ["high"] * 100 + ["middle"] * 100 + ["low"] * 100


@pytest.mark.usefixtures("kept_claims")
def test_a_dict_gives_weights(client, mux):
    fill(client, 1000, "light", "heavy")
    order = [job.queue for job in running_order(client, mux, queues={"light": 1, "heavy": 3})]
    for length in (40, 400):
        assert order[:length].count("heavy") == pytest.approx(0.75 * length, rel=0.1)


@pytest.mark.usefixtures("kept_claims")
def test_higher_priority_goes_first_and_then_the_earliest_due_of_any_kind(client, mux):
    start = datetime.now(UTC) - timedelta(hours=1)
    requests = [
        Request(f"kind {n % 7}", {}, priority=n % 3 - 1, run_at=start + timedelta(0, n * 37 % 300))
        for n in range(300)
    ]
    client.enqueue_many(requests)
    order = [(-job.priority, job.scheduled_at) for job in running_order(client, mux)]
    assert (len(order), order) == (300, sorted(order))


@pytest.mark.usefixtures("brisk_surveys")
def test_an_urgent_job_overtakes_a_backlog(client, mux):
    order = []

    @mux.handler("job")
    def job(job):
        order.append(job.priority)
        if len(order) == 1:
            client.enqueue("job", {}, priority=1)
        time.sleep(0.02)

    enqueue(client, "job", 12)
    Worker(client, mux, threads=1).drain()
    assert order.index(1) < 10


def test_a_capped_queue_leaves_threads_for_the_others(client, mux, start, gate):
    videos = Overlap()

    @mux.handler("video")
    def video(job):
        with videos:
            gate.wait()
            time.sleep(0.001)

    mux.handler("mail")(lambda job: None)
    enqueue(client, "video", 60, queue="video")
    start(threads=5, queues=["video", "mail"], max_threads={"video": 2})
    eventually(lambda: videos.now == 2)
    enqueue(client, "mail", 20, queue="mail")
    until_count(client, 20, state="completed")
    gate.set()
    until_count(client, 80, state="completed")
    assert videos.most == 2


def test_slow_jobs_are_claimed_only_for_free_threads(client, mux, start, gate):
    mux.handler("slow")(lambda job: gate.wait() and None)
    enqueue(client, "slow", 40)
    workers = []
    for count in (10, 20, 30, 40):
        workers.append(worker := start(threads=10))
        eventually(lambda worker=worker: worker.health().running == 10)
        assert client.count(state="running") == count


def test_jobs_claimed_behind_a_slow_one_are_given_back(client, mux, start, gate):
    held = []

    @mux.handler("job")
    def hold_once_others_wait(job):
        if not held and job.id % 50 == 0 and client.get(job.id + 1).state == "running":
            held.append(job.id)
            gate.wait()

    enqueue(client, "job", 2001)
    start(threads=1)
    eventually(lambda: held, PATIENCE)
    behind = until_state(client, held[0] + 1, "available")
    assert (behind.attempt, behind.started_at) == (0, None)
    until_count(client, 1, state="running")


@pytest.fixture
def claims(client, monkeypatch):
    """The size of the args of each job, for each claim that the database answered."""
    claims = []

    def watched(*args):
        rows = claim_jobs(*args)
        claims.append([len(row.args) for row in rows])
        return rows

    replace_operation(monkeypatch, claim_jobs, watched)
    return claims


def test_quick_jobs_are_claimed_in_batches(client, mux, claims):
    enqueue(client, "job", 3000)
    assert len(running_order(client, mux)) == 3000
    assert max(map(len, claims)) > 50


def test_a_claim_is_capped_in_bytes(client, mux, claims):
    mux.handler("big")(lambda job: None)
    enqueue(client, "big", 16, {"text": "x" * 2**20})
    assert Worker(client, mux, threads=16).drain().completed == 16
    assert max(map(sum, claims)) < 10 * 2**20


def test_a_notice_wakes_an_idle_worker(client, mux, start):
    mux.handler("job")(lambda job: None)
    start(poll=3600, tunings={"longest_wait": 3600, "first_pause": 3600})
    for _ in range(3):
        until_state(client, client.enqueue("job", {}).id, "completed")


def test_polling_finds_jobs_without_any_notice(client, mux, start, monkeypatch):
    deafen(client, monkeypatch)
    mux.handler("job")(lambda job: None)
    start(poll=0.05)
    for delay in (0, 0, 0.05):
        until_state(client, client.enqueue("job", {}, delay=delay).id, "completed")


def test_a_delayed_job_starts_when_due_without_waiting_for_the_poll(client, mux, start):
    mux.handler("job")(lambda job: None)
    start(poll=3600)
    job = until_state(client, client.enqueue("job", {}, delay=0.2).id, "completed")
    assert job.started_at >= job.scheduled_at


def test_a_job_that_commits_late_is_not_passed_over(postgres, mux):
    client, conn = postgres.client(), postgres.connect()
    client.migrate()
    mux.handler("job")(lambda job: None)
    late = client.enqueue("job", {}, conn=conn).id
    with Worker(client, mux):
        enqueue(client, "job", 100)
        until_count(client, 100, state="completed")
        conn.commit()
        until_state(client, late, "completed")


@pytest.mark.parametrize("queues", [None, ["a"], {"a": 1}], ids=["all", "strict", "weighted"])
def test_a_running_worker_drops_and_gains_queues(client, mux, start, gate, queues):
    def work_in_b():
        until_state(client, client.enqueue("job", {}, queue="b").id, "completed")

    mux.handler("job")(lambda job: None)
    mux.handler("gated")(lambda job: gate.wait() and None)
    running = client.enqueue("gated", {}, queue="a").id
    worker = start(queues=queues)
    until_started(worker)

    worker.remove_queue("a")
    worker.add_queue("b")
    work_in_b()  # so any claim that began before the change has ended
    waiting = client.enqueue("job", {}, queue="a").id
    gate.set()
    until_state(client, running, "completed")
    work_in_b()
    assert client.get(waiting).state == "available"
    eventually(lambda: client.workers()[0].queues == (queues and ["b"]))
    worker.add_queue("a", max_threads=1)
    until_state(client, waiting, "completed")


def test_connections_do_not_grow_with_threads(postgres, mux):
    name = postgres.schema
    separator = "&" if "?" in postgres.url else "?"
    url, together = f"{postgres.url}{separator}application_name={name}", threading.Barrier(61)
    mux.handler("job")(lambda job: together.wait(PATIENCE) is None or None)
    with pgqueue.Client(url, schema=name) as client:
        client.migrate()
        enqueue(client, "job", 60)
        with Worker(client, mux, threads=60):
            eventually(lambda: together.n_waiting == 60)
            query = "SELECT count(*) FROM pg_stat_activity WHERE application_name = %s"
            [(connections,)] = postgres.connect(autocommit=True).execute(query, [name])
            together.wait(PATIENCE)
    assert 0 < connections <= 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threads": 0}, "threads"),
        ({"threads": "4"}, "threads"),
        ({"lease": 0}, "lease"),
        ({"poll": 0}, "poll"),
        ({"queues": []}, "queues is empty"),
        ({"queues": {"a": 0}}, "weight"),
        ({"max_threads": 2}, "max_threads"),
        ({"queues": ["video"], "max_threads": {"vidoe": 2}}, "vidoe"),
    ],
)
def test_bad_options_are_refused(mux, options, message):
    with pytest.raises(pgqueue.InvalidInput, match=message):
        Worker(pgqueue.Client("sqlite:///:memory:"), mux, **options)


def test_bad_changes_of_queues_are_refused(mux):
    worker = Worker(pgqueue.Client("sqlite:///:memory:"), mux, queues=["a"])
    with pytest.raises(pgqueue.InvalidInput, match="does not work queue 'b'"):
        worker.remove_queue("b")
    with pytest.raises(pgqueue.InvalidInput, match="dict of weights"):
        worker.add_queue("b", weight=2)


@pytest.mark.parametrize("method", ["start", "run", "drain", "work_inline", "work_one"])
def test_a_worker_on_a_missing_schema_says_what_to_run(database, mux, method):
    with pytest.raises(pgqueue.SchemaError, match="migrate"):
        getattr(Worker(database.client(), mux), method)()


@pytest.mark.usefixtures("brisk_surveys")
def test_a_queue_of_quick_jobs_is_not_left_in_debt_to_a_slow_one(client, mux):
    order = []

    @mux.handler("quick")
    def quick(job):
        order.append("quick")
        if job.args == 2000:
            client.enqueue_many([Request("slow")] * 12, queue="slow")

    @mux.handler("slow")
    def slow(job):
        order.append("slow")
        job.sleep(0.11)

    client.enqueue_many([Request("quick", n) for n in range(20_000)], queue="quick")
    Worker(client, mux, threads=2).drain()
    first, last = order.index("slow"), len(order) - order[::-1].index("slow")
    assert order[first:last].count("quick") >= 4
