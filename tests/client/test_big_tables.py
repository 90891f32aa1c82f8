"""Reads that must stay cheap, or stay right, as the tables grow."""

import pytest

from pgqueue import Limit, Mux, Request, Worker
from pgqueue.store.reading import counts, indexed, read
from pgqueue.store.reading import counts as counting
from pgqueue.store.upkeep import prune, tidy
from tests.field.tools import commit, table
from tests.support.waiting import eventually

on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def tidy_all(client):
    while tidy.tidy(client.store):
        pass


def test_tags_are_found_before_while_and_after_they_are_indexed(client, work, monkeypatch):
    monkeypatch.setattr(indexed, "MAX_WINDOW", 1)
    monkeypatch.setattr(indexed, "FEW_JOBS", 0)
    monkeypatch.setattr(tidy, "TAGS_BATCH", 7)

    def spread():
        client.enqueue_many(
            Request("job", {"do": None if n % 15 else "die"}, tags=["a", "b", "c"][: n % 4])
            for n in range(40)
        )

    def check():
        everything = client.jobs(limit=1000)
        for wanted in ["a"], ["c", "a"], ["absent"]:
            for state in None, "dead", "available":
                expected = [
                    job.id
                    for job in everything
                    if set(wanted) <= set(job.tags) and state in (None, job.state)
                ]
                first = client.jobs(tags=wanted, state=state, limit=3)
                rest = first and client.jobs(tags=wanted, state=state, before_id=first[-1].id)
                assert [job.id for job in first + rest] == expected, (wanted, state)

    spread(), work(), spread()
    assert client.jobs(tags="c", state="dead")
    check()
    tidy.tidy(client.store), check()
    tidy_all(client), spread(), check()
    (
        client.retry_many(state="dead"),
        client.delete_many(state="completed"),
        tidy_all(client),
        check(),
    )


@on_sqlite
def test_a_rare_tag_is_found_without_reading_the_others(client, database):
    rare, conn, steps = client.enqueue("job", tags=["common", "rare"]).id, database.connect(), []
    conn.set_progress_handler(lambda: steps.append(1), 10)
    costs = []
    for count in 2_500, 10_000:
        client.enqueue_many([Request("job", tags="common")] * count)
        tidy_all(client), steps.clear()
        assert [job.id for job in client.jobs(tags=["common", "rare"], conn=conn)] == [rare]
        costs.append(len(steps))
    assert costs[1] < 1.2 * costs[0]

    client.delete_many(state="available")
    tidy.tidy(client.store), tidy_all(client)
    assert conn.execute("SELECT count(*) FROM pgqueue_tag").fetchall() == [(0,)]


def test_an_old_job_does_not_spoil_the_estimate_of_a_backlog(client, database, monkeypatch):
    monkeypatch.setattr(counting, "EXACT_BACKLOG", 100)
    client.enqueue("job", delay=3600)
    commit(
        database,
        "UPDATE sqlite_sequence SET seq = 1000000000"
        if database.kind == "sqlite"
        else f"SELECT setval('{table(database, 'job_id')}', 1000000000)",
    )
    client.enqueue_many([Request("job")] * 9_000)
    assert client.stats().counts["available"] == pytest.approx(9_000, rel=0.1)


def test_only_the_largest_backlogs_are_charted_apart(client, monkeypatch):
    monkeypatch.setattr(counting, "CHARTED_QUEUES", 1)
    counts.record_backlog(client.store, {"large": 7, "small": 2, "tiny": 1})

    def charted(queue):
        return [step.backlog for step in client.activity(queue=queue) if step.backlog is not None]

    assert [charted(queue) for queue in (None, "large", "small")] == [[10], [7], []]


def test_pruning_looks_only_into_the_cells_that_have_an_old_job(client, work):
    client.enqueue_many(Request("job", queue=queue) for queue in ("old", "older"))
    work()
    cutoff = read.now(client.store) + 1
    eventually(lambda: read.now(client.store) > cutoff)
    client.enqueue_many([Request("other", queue="old"), Request("job", queue="new")])
    work()
    cells = prune.prunable(client.store, dict.fromkeys(counts.totals(client.store), cutoff), {})
    assert sorted((cell.queue, cell.kind) for cell in cells) == [("old", "job"), ("older", "job")]


@on_sqlite
def test_a_limit_counts_the_running_jobs_of_its_kinds_aliases(client):
    mux, running = Mux(), []

    @mux.handler("mail", aliases=["email"], limit=Limit(concurrency=2))
    def mail(job):
        running.extend(limit.running for limit in client.stats().limits if limit.name == "mail")

    client.enqueue("email")
    Worker(client, mux).drain()
    assert running == [1]


def test_many_ids_take_no_statement_for_each_queue_and_kind(client, work, monkeypatch):
    jobs = client.enqueue_many(Request("job", {"do": "die"}, queue=f"q{n}") for n in range(120))
    client.enqueue("job", {})
    work()
    monkeypatch.setattr(indexed, "MAX_WINDOW", 1)
    monkeypatch.setattr(indexed, "_merge_cells", None)  # which reads them one by one
    newest_first = [job.id for job in reversed(jobs)]
    assert client.ids(state="dead", limit=1_000) == newest_first
    assert client.ids(state="dead", limit=110) == newest_first[:110]


def test_small_queues_are_counted_exactly_wherever_a_page_ends(client, monkeypatch):
    monkeypatch.setattr(counting, "EXACT_BACKLOG", 5)
    monkeypatch.setattr(counting, "EXACT_QUEUE", 3)
    sizes = {f"q{n:02}": size for n, size in enumerate([3, 3, 3, 1, 20, 2, 3, 3, 9, 1, 3, 3, 2])}
    client.enqueue_many(
        Request(f"kind-{n % 2}", queue=queue) for queue, size in sizes.items() for n in range(size)
    )
    queues = client.stats().queues.values()
    assert [queue.name for queue in queues if queue.estimated] == ["q04", "q08"]
    exact = {queue.name: queue.counts["available"] for queue in queues if not queue.estimated}
    assert exact == {queue: size for queue, size in sizes.items() if size <= 3}
