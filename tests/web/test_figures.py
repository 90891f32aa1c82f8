"""The figures on the overview, and on the pages of workflows, workers and schedules."""

import threading

from playwright.sync_api import expect

from pgqueue import Batch, MoveToDlq, Mux, Request, Worker, Workflow
from pgqueue.store import fleet
from pgqueue.store.reading import counts
from pgqueue.web import stats, workers
from tests.field.tools import commit, table
from tests.support.waiting import eventually
from tests.web.site import bury


def steps_mux():
    mux = Mux()
    mux.handler("step")(lambda job: MoveToDlq("no") if job.args.get("dies") else None)
    return mux


def chain(length, dead):
    flow = Workflow("chain")
    for n in range(length):
        flow.add(Request("step", {"dies": n == dead}), name=f"s{n}", after=[f"s{n - 1}"] * (n > 0))
    return flow


def test_failing_jobs_are_counted_by_kind_with_recent_deaths_first(
    site, client, database, monkeypatch
):
    monkeypatch.setattr(stats, "MAX_FAILING", 1)
    client.enqueue_many([Request("charge", queue="pay")] * 30)
    bury(client, "long ago", 40, kind="legacy")
    for name in "kind_mark", "kind_total", "timing":
        commit(database, f"DELETE FROM {table(database, name)}")
    bury(client, "card declined", 0)
    text = site.get("/").text
    assert "charge #30 card declined 30 0 30 And those of 1 more kind." in text
    assert "long ago 0 40" in site.get("/", queue="default").text


def test_a_queues_overview_counts_only_its_own_running_jobs(site, client, database):
    client.enqueue_many([Request("a", queue=queue) for queue in "xyy"])
    commit(database, f"UPDATE {table(database, 'job')} SET state = 'running'")
    assert "· 3 running" in site.get("/").text
    assert "· 1 running" in site.get("/", queue="x").text


def test_the_backlogs_peak_is_sampled_at_once_and_outlasts_later_samples(site, client):
    client.enqueue_many([Request("unhandled")] * 150)
    with Worker(client, steps_mux()):
        eventually(lambda: any(step.backlog for step in client.activity()))
    client.delete_many(state="available")
    counts.record_backlog(client.store, {"default": 2})
    assert "peak at least 150" in site.get("/").text


def test_a_stored_schedule_promises_no_run_without_a_worker(site, client):
    client.set_schedule("report", Request("step"), cron="@yearly")
    assert "no worker" in site.get("/schedules").text
    with Worker(client, steps_mux()):
        assert "no worker" not in site.get("/schedules").text


def test_workflows_are_filtered_by_state_and_name(site, client):
    ok, dies, later = Request("step"), Request("step", {"dies": True}), Request("step", delay=3600)
    ids = {
        "completed": client.start(Batch("Import 100%", [ok], on_failure=ok)).id,
        "dead": client.start(Batch("import b", [dies, later])).id,
        "running": client.start(Batch("export", [ok, later])).id,
        "cancelled": client.start(Batch("export", [later])).id,
    }
    client.cancel_workflow(ids["cancelled"])
    Worker(client, steps_mux()).drain()

    def listed(**filters):
        links = site.get("/workflows", **filters).values("href", **{"class": "name"})
        return [int(link.rpartition("/")[2]) for link in links]

    for state, id in ids.items():
        assert (client.workflow(id).state, listed(state=state)) == (state, [id])
    assert listed(name="IMPORT") == [ids["dead"], ids["completed"]]
    assert listed(name="%") == listed(name="imp", state="completed") == [ids["completed"]]
    assert "No workflow or batch matches" in site.get("/workflows", name="x", state="dead").text
    assert site.get("/workflows", state="pending").status == 400


def test_a_large_graph_has_what_waits_on_its_dead_step(site, client):
    flow = chain(4, dead=1)
    for n in range(200):
        flow.add(Request("step", delay=3600), name=f"other{n}")
    id = client.start(flow).id
    Worker(client, steps_mux()).drain()
    text = site.get(f"/workflows/{id}").text
    assert all(f"s{n} step #{n + 1}:" in text for n in range(4))


def test_a_long_chain_opens_at_its_dead_step(page, root, client):
    id = client.start(chain(30, dead=20)).id
    Worker(client, steps_mux()).drain()
    page.goto(f"{root}/workflows/{id}")
    expect(page.locator(".node.dead")).to_be_in_viewport(ratio=1)


def test_a_workers_oldest_jobs_have_their_kind(site, client, monkeypatch):
    monkeypatch.setattr(workers, "MAX_HELD", 2)
    mux, release = Mux(), threading.Event()
    mux.handler("slow")(lambda job: release.wait(60))
    client.enqueue_many([Request("slow")] * 4)
    with Worker(client, mux, threads=4):
        eventually(lambda: client.count(state="running") == 4)
        text = site.get("/workers").text
        release.set()
    assert "slow #1" in text and "slow #2" in text and "And 2 more" in text


def test_a_stuck_job_that_died_does_not_count_as_rescued(site, client, database):
    info = {"host": "h", "pid": 1, "threads": 2, "queues": None, "kinds": [], "schedules": []}
    worker = fleet.register(client.store, "w", info | {"limits": {}}, 60_000_000)
    stuck, other = client.enqueue_many([Request("a", max_attempts=1)] * 2)
    running = f"state = 'running', attempt = 1, worker_id = {worker}, claim = 1"
    commit(database, f"UPDATE {table(database, 'job')} SET {running}")
    fleet.heartbeat(client.store, worker, 60_000_000, "running", [stuck.id], None)
    client.release_worker("w")
    assert f"Rescued #{other.id} Died: #{stuck.id}" in site.get("/workers").text
    assert "Jobs rescued: 1. Jobs that died: 1." in site.get("/").text


def test_a_job_that_has_run_without_logs_says_how_to_get_them(site, client):
    [id] = bury(client, "no")
    assert "--capture-logs" in site.get(f"/jobs/{id}").text
    assert "--capture-logs" not in site.get(f"/jobs/{client.enqueue('a').id}").text
