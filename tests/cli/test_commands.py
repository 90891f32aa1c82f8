"""Every command but `work`, on both databases."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import urllib.request
from datetime import UTC, datetime

import click
import pytest

from pgqueue import FOREVER, Batch, Complete, Limit, Mux, Request, Worker, Workflow
from pgqueue.cli import App
from tests.support.servers import free_port

NASTY = "[bold]\x1b[2J\x9b\x07\r\u202e:smile:"


@pytest.fixture
def mux():
    mux = Mux()

    @mux.handler("fail")
    def fail(job):
        job.progress(1, 4, NASTY)
        job.step("charge", lambda: NASTY)
        raise ValueError(f"no card {NASTY}")

    mux.handler("echo")(lambda job: Complete(job.args))
    return mux


@pytest.fixture
def dead_ids(client, mux):
    jobs = [client.enqueue("fail", {"text": NASTY}, max_attempts=1, queue=q) for q in "aab"]
    Worker(client, mux).work_inline()
    return [job.id for job in jobs]


@contextlib.contextmanager
def running(environment, *args):
    command = [sys.executable, "-m", "pgqueue", *args]
    options = {"env": {**os.environ, **environment}, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()


def test_migrate(cli, database):
    assert cli.run("migrate", "status").exit_code == 1
    assert "Migrated to version" in cli("migrate")
    assert "up to date" in cli("migrate", "up")
    status = cli.json("migrate", "status")
    assert status["current"] == status["latest"] > 0
    cli("enqueue", "a")
    refused = cli.run("migrate", "down", "--to", 0, input="n\n")
    assert "drop every job (1 now)?" in refused.stderr
    assert database.client().count() == 1
    cli("migrate", "down", "--to", 0, "--yes")
    assert database.client().schema_status().current == 0


def test_printed_sql_installs_the_tables(cli, database):
    conn = database.connect()
    (conn.executescript if database.kind == "sqlite" else conn.execute)(cli("migrate", "sql"))
    conn.commit()
    assert "up to date" in cli("migrate", "status")


def test_database_options_stand_anywhere_and_beat_the_environment(cli, client, database):
    wrong = {"PGQUEUE_DATABASE_URL": "nonsense", "PGQUEUE_SCHEMA": "wrong"}
    cli("--database-url", database.url, "enqueue", "a", "--schema", database.schema, env=wrong)
    cli("limits", "--database-url", database.url, "--schema", database.schema, env=wrong)
    assert client.count() == 1


def test_an_embedding_application_gives_the_client(cli, client):
    options = {"obj": App(lambda: client), "env": {"PGQUEUE_DATABASE_URL": "nonsense"}}
    cli("enqueue", "a", **options)
    assert client.count() == 1
    assert "--database-url" not in cli("jobs", "--help", **options)
    assert "has its own database" in cli.error("jobs", "--schema", "other", **options)


def test_an_unsupervised_application_works_in_this_process(cli, client, mux):
    app = App(lambda: client, lambda: mux, supervised=False)
    client.enqueue("echo", {})
    assert "need a supervisor" in cli.error("work", "--drain", "-p", 2, obj=app)
    assert cli("work", "--drain", obj=app) == "Drained: 1 completed; 0 remaining.\n"


def test_enqueue_with_every_option(cli, client):
    parent = client.enqueue("a", {}).id
    line = [
        *("enqueue", "mail", '{"to": "ada"}', "-q", "out", "--priority", -3, "--max-attempts", 2),
        *("--run-at", "2099-01-31 09:00+01:00", "-t", "x", "-t", "y", "--meta", '{"m": 1}'),
        *("--group", "g", "--sequence", "s", "--after", f"#{parent}", "--unique"),
    ]
    id = cli.json(*line)["id"]
    job = client.get(id)
    assert (job.kind, job.args, job.queue, job.priority) == ("mail", {"to": "ada"}, "out", -3)
    assert (job.max_attempts, job.tags, job.meta) == (2, ["x", "y"], {"m": 1})
    assert (job.group, job.sequence, job.after) == ("g", "s", [parent])
    assert job.run_at == datetime(2099, 1, 31, 8, tzinfo=UTC)
    assert cli.json(*line) == {"id": id, "duplicate": True}
    assert f"It waits for job {parent}" in cli("show", id)
    assert f"It waits for job {parent}" in cli("jobs", "--why", "--group", "g")
    assert f"job {parent}" in cli.json("show", id)["why_waiting"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_args_from_a_file_or_standard_input(cli, client, tmp_path, encoding):
    data = '{\r\n  "name": "Zoë"\r\n}\r\n'.encode(encoding)
    (tmp_path / "args.json").write_bytes(data)
    cli("enqueue", "a", "--file", tmp_path / "args.json")
    cli("enqueue", "a", "-", input=data)
    assert [job.args for job in client.jobs()] == [{"name": "Zoë"}] * 2


def test_enqueue_waits_for_the_result(cli, client, mux):
    with Worker(client, mux):
        assert cli.json("enqueue", "echo", "[1]", "--wait", "1m")["output"] == [1]
        assert "no card" in cli.error("enqueue", "fail", "--max-attempts", 1, "--wait", "1m")
    assert "still available" in cli.error("enqueue", "echo", "--wait", "10ms")


def test_jobs_pages_and_counts(cli, dead_ids):
    first = cli.run("jobs", "-n", 2)
    assert [line.split()[0] for line in first.stdout.splitlines()] == ["ID", "3", "2"]
    assert "--before 2" in first.stderr
    assert [job["id"] for job in cli.json("jobs", "--before", 2)] == [1]
    assert cli("jobs", "--count", "-s", "Dead, CANCELLED", "-q", "a") == "2\n"
    assert cli("jobs", "-k", "other") == "No jobs match.\n"


def test_job_text_stays_text(cli, dead_ids):
    for line in (["jobs"], ["show", 1], ["dead"], ["jobs", "--json"], ["show", 1, "--json"]):
        output = cli(*line)
        assert "no card [bold]" in output
        assert output.replace("\n", "").isprintable()
    shown = cli("show", 1)
    assert all(part in shown for part in ("Traceback", "1 of 4", "charge", ":smile:"))
    assert cli.json("show", 1)["args"] == {"text": NASTY}


def test_a_terminal_that_lacks_a_letter_gets_an_escape(client, environment):
    client.enqueue("a", ["Zoë"])
    env = {**os.environ, **environment, "PYTHONIOENCODING": "ascii"}
    assert b"Zo\\xeb" in subprocess.check_output([sys.executable, "-m", "pgqueue", "jobs"], env=env)


def test_large_args_do_not_flood_the_terminal(cli, client):
    id = client.enqueue("a", ["x" * 1_000_000]).id
    assert len(cli("show", id) + cli("jobs")) < 2_000
    assert cli.json("show", id)["args"] == ["x" * 1_000_000]


def test_acting_on_ids_goes_on_past_a_refusal(cli, client, dead_ids):
    result = cli.run("retry", "1,99", 2)
    assert (result.exit_code, result.stdout) == (1, "Retried job 1.\nRetried job 2.\n")
    assert "no job 99" in result.stderr
    cli("cancel", 1)
    assert "already ended" in cli.error("cancel", 1)
    assert "already ended" in cli.error("cancel", 3)
    cli("delete", 3)
    assert [job.state for job in client.jobs()] == ["available", "cancelled"]


def test_bulk_commands_count_and_ask(cli, client, dead_ids):
    for answer in ("n\n", "\n", ""):
        result = cli.run("delete", "--state", "dead", "-q", "a", input=answer)
        assert "Delete 2 jobs?" in result.stderr
        assert (result.exit_code, client.count()) == (1, 3)
    assert "Deleted 1 job." in cli("delete", "--state", "DEAD", "-q", "b", input="y\n")
    [group] = cli.json("dead")
    assert cli("retry", "-s", "dead", "--error", group["error"], "--yes") == "Retried 2 jobs.\n"
    assert cli("cancel", "-s", "available", "-y") == "Cancelled 2 jobs.\n"
    assert cli("delete", "-s", "dead") == "No jobs match.\n"


@pytest.mark.parametrize("command", ["retry --state cancelled", "workflows retry {}"])
def test_an_answer_covers_only_the_jobs_that_were_counted(cli, client, monkeypatch, command):
    workflow = client.start(Batch("photos", [Request("resize")] * 3)).id
    newer, counted, older = client.ids()
    client.cancel(counted)

    def think_it_over(question, **options):
        assert question.startswith("Retry 1 job")
        client.cancel_many(state="available")

    monkeypatch.setattr(click, "confirm", think_it_over)
    assert cli(*command.format(workflow).split()) == "Retried 1 job.\n"
    assert client.ids(state="cancelled") == [newer, older]


def test_pause_resume_and_stats(cli, client):
    client.enqueue("a", {}, queue="mail")
    assert cli("pause", "mail", "new").count("no jobs yet") == 1
    assert "was not paused" in cli("resume", "new", "other")
    stats = cli.json("stats")
    assert {name: queue["paused"] for name, queue in stats["queues"].items()} == {"mail": True}
    assert stats["counts"]["available"] == 1
    shown = cli("stats")
    assert "mail (paused)" in shown
    assert "No worker handles a." in shown


def test_watching_stats_follows_changes_until_ctrl_c(client, environment):
    with running(environment, "stats", "--watch", "--interval", "100ms", "--json") as process:
        counts = (json.loads(line)["counts"]["available"] for line in process.stdout)
        assert next(counts) == 0
        client.enqueue("a", {})
        assert 1 in counts


def test_web_serves_the_dashboard(client, environment):
    port = free_port()
    with running(environment, "web", "--port", str(port), "--read-only") as process:
        words = (word for line in process.stdout for word in line.split())
        url = next(word for word in words if word.startswith(f"http://127.0.0.1:{port}/"))
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
        with urllib.request.build_opener(*handlers).open(url, timeout=30) as page:
            assert b"pgqueue" in page.read()


def test_limits(cli, client):
    assert cli.json("limits") == []
    cli("limits", "set", "-k", "mail", "--rate", 5, "--per", "1 min", "--per-group")
    cli("limits", "set", "-q", "video", "--concurrency", 2)
    limits = [record.limit for record in client.stats().limits]
    assert limits == [Limit(rate=5, per=60, per_group=True), Limit(concurrency=2)]
    assert "2 at once" in cli("limits") and "2 at once" in cli("stats")
    assert "Cleared" in cli("limits", "clear", "-k", "mail")
    assert "No limit" in cli("limits", "clear", "-k", "mail")
    assert [record["name"] for record in cli.json("limits", "list")] == ["video"]


def test_retention_asks_before_it_shortens(cli, client, dead_ids):
    refused = cli.run("retention", "set", "-q", "a", "--dead", "1h", input="n\n")
    assert "Up to 2 jobs" in refused.stderr
    assert client.retention("a")["dead"] == FOREVER
    cli("retention", "set", "-q", "a", "--dead", "1h", "--completed", "Forever", "--yes")
    assert cli.json("retention", "-q", "a") == [
        {"queue": "a", "completed": None, "cancelled": 86400, "dead": 3600}
    ]
    assert ["a", "forever", "1d", "1h"] in [line.split() for line in cli("retention").splitlines()]


def test_workers_and_schedules(cli, client, mux):
    mux.cron("0 0 1 1 *", Request("echo", {}), name="yearly")
    with Worker(client, mux, name="ada", queues=["other"]):
        assert [worker["name"] for worker in cli.json("workers")] == ["ada"]
        assert "ada" in cli("workers")
        cli("schedules", "pause", "yearly")
        assert "paused" in cli("schedules")
        cli("schedules", "resume", "yearly")
        assert not cli.json("schedules")[0]["paused"]
    assert "no worker" in cli("schedules")
    assert cli("schedules", "fire", "yearly") == f"Added job {client.jobs()[0].id}.\n"
    cli("schedules", "delete", "yearly")
    assert client.schedules() == []


def test_workflows(cli, client):
    workflow = Workflow("report")
    workflow.add(Request("echo", {}), name="fetch")
    workflow.add(Request("echo", {}), name="merge", after=["fetch"])
    started = client.start(workflow)
    assert "report" in cli("workflows")
    assert f"It waits for job {started.jobs['fetch']}" in cli("workflows", "show", started.id)
    assert "2 jobs left" in cli.run("workflows", "cancel", started.id, input="n\n").stderr
    assert cli.json("workflows")[0]["state"] == "running"
    cli("workflows", "cancel", started.id, "--yes")
    assert cli.json("workflows", "show", started.id)["state"] == "cancelled"
    assert cli("workflows", "retry", started.id, "-y") == "Retried 2 jobs.\n"
    assert client.count(state="cancelled") == 0


def test_a_schedule_is_set_and_listed(cli, client):
    cli(
        "schedules",
        "set",
        "t:1",
        "report",
        '{"n": 1}',
        "--every",
        "1h",
        "--jitter",
        "1m",
        "-q",
        "q",
    )
    cli("schedules", "set", "other", "report", "--cron", "@daily", "--tz", "Asia/Tokyo")
    [listed] = cli.json("schedules", "list", "--prefix", "t:")
    assert (listed["timing"], listed["jitter"], listed["queue"]) == ("every 3600 s", 60, "q")
    assert cli("schedules").count("no worker") == 2
    assert client.get(client.fire_schedule("t:1").id).args == {"n": 1}


def test_a_schedule_takes_bounds_and_shows_a_skipped_run(cli, client):
    bounds = "--start", "2020-01-01 09:00 Europe/Rome", "--end", "2021-01-01 00:00Z"
    cli("schedules", "set", "trial", "remind", "--every", "14d", "--unique", *bounds)
    [listed] = cli.json("schedules", "list")
    assert (listed["start"][:16], listed["next_run_at"]) == ("2020-01-01T08:00", None)
    cli("schedules", "fire", "trial")
    assert "ended" in cli("schedules") and "skipped" not in cli("schedules")
    cli("schedules", "fire", "trial")
    assert "skipped" in cli("schedules")


def test_cancel_can_leave_a_running_job_alone(cli, client):
    mux, said = Mux(), []
    running, waiting = client.enqueue("job").id, client.enqueue("job", delay=3600).id

    @mux.handler("job")
    def cancel_both(job):
        said.append(cli.error("cancel", running, waiting, "--no-running"))
        said.append(client.cancel(running, running=False))

    Worker(client, mux).work_inline()
    assert f"job {running} is running, so it was left alone" in said[0]
    assert (said[1].state, said[1].cancel_requested) == ("running", False)
    assert [client.get(id).state for id in (running, waiting)] == ["completed", "cancelled"]


def test_kinds_are_listed_alone_and_under_stats(cli, client):
    assert cli("kinds", "--period", "Week") == "No job has run in the last week.\n"
    mux = Mux()
    mux.handler("charge")(lambda job: 1 / 0)
    client.enqueue("charge", max_attempts=1)
    Worker(client, mux).drain()
    [kind] = cli.json("kinds", "--period", "day")
    assert (kind["kind"], kind["dead"], list(kind["run"])) == ("charge", 1, ["p50", "p95", "p99"])
    assert cli.json("stats")["kinds"]["charge"]["failure_rate"] == 1
    assert "100.0%" in cli("kinds") and "100.0%" in cli("stats")
