"""`pgqueue work`, in real processes. Leases are long, so no lease can be what frees a job."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from functools import partial

import pytest

from tests.support.later import migrate_further
from tests.support.servers import free_port

LONG = ("--lease", "10m")
# The tests may have been started in the background or under nohup, which ignore these two.
WITH_DEFAULT_SIGNALS = """
import signal, pgqueue.cli
for number in (signal.SIGHUP, signal.SIGQUIT):
    signal.signal(number, signal.SIG_DFL)
pgqueue.cli.main()
"""


@pytest.fixture
def database(sqlite):
    """No driver takes part in supervising, so one database is enough."""
    return sqlite


def gone(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] in ("", "Z")


def is_in(client, job, state):
    return lambda: client.get(job.id).state == state


def states(client):
    return [worker.state for worker in client.workers()]


def health(cli, file, *options):
    return cli.run("health", "--health-file", file, *options).output


def test_processes_drain_together_and_report_the_sum(work, client):
    for _ in range(30):
        client.enqueue("greet", {})
    client.enqueue("greet", {}, delay=3600)
    client.enqueue("greet", {}, queue="other")
    supervisor = work("sample:mux", "--drain", "-p", 2, "--queues", "default=2, mail")
    assert supervisor.wait() == 0
    assert "Drained: 30 completed; 1 remaining." in supervisor.log
    assert client.count(state="completed") == 30
    assert client.workers() == []


@pytest.mark.parametrize(
    ("program", "args", "threads"),
    [
        (("-m", "pgqueue"), ["sample:worker"], 3),
        (("-m", "pgqueue"), ["./sample.py:make_worker"], 3),
        (("sample.py",), ["--threads", 2], 2),
    ],
    ids=["worker", "function", "embedded"],
)
def test_other_targets(work, client, program, args, threads):
    supervisor = work(*args, program=program)
    [worker] = supervisor.until(client.workers)
    assert worker.threads == threads
    assert worker.pid != supervisor.process.pid
    assert f":{supervisor.process.pid}:" in worker.name


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_mux_that_has_a_client_needs_no_url(work, client, database, environment):
    environment["PGQUEUE_DATABASE_URL"] = ""
    (work.folder / "shop.py").write_text(
        "import pgqueue\n"
        f"mux = pgqueue.Mux(client=pgqueue.Client({database.url!r}))\n"
        "mux.handler('greet')(lambda job: None)\n"
    )
    job = client.enqueue("greet", {})
    assert work("shop:mux", "--drain", "--database-url", "sqlite:///unmigrated.db").wait() == 1
    assert work("shop:mux", "--drain").wait() == 0
    assert client.get(job.id).state == "completed"


def test_a_killed_child_is_replaced_and_its_job_freed_at_once(work, client):
    job = client.enqueue("hold", {})
    supervisor = work("sample:mux", *LONG)
    os.kill(supervisor.started(job), signal.SIGKILL)
    supervisor.until(lambda: len(set(supervisor.runs(job))) == 2)
    record = client.get(job.id)
    assert (record.attempt, record.crashes) == (1, 1)


def test_the_supervisor_reports_a_cancel_that_it_stores(work, client):
    job = client.enqueue("hold", {})
    supervisor = work("sample:mux", *LONG)
    pid = supervisor.started(job)
    client.cancel(job.id)
    os.kill(pid, signal.SIGKILL)
    supervisor.until(lambda: f"JobCancelled {job.id} in {supervisor.process.pid}" in supervisor.log)
    assert client.get(job.id).state == "cancelled"


def test_a_timeout_is_hard_and_the_neighbour_loses_nothing(work, client):
    neighbour, job = client.enqueue("hold", {}), client.enqueue("hang", {}, max_attempts=1)
    supervisor = work("sample:mux", *LONG, "--stuck-after", "100ms", "--stop-timeout", 0)
    pid = supervisor.started(job)
    supervisor.until(lambda: "quiet" in states(client))
    # The replacement is at work while the old process still waits for the neighbour.
    supervisor.until(is_in(client, client.enqueue("greet", {}), "completed"))
    assert client.get(job.id).state == "running"
    supervisor.finish(neighbour)
    supervisor.until(is_in(client, job, "dead"))
    record = client.get(job.id)
    assert record.attempt == 1
    assert "Timeout" in record.errors[-1].message
    supervisor.until(lambda: f"JobDead {job.id} in {supervisor.process.pid}: Tim" in supervisor.log)
    assert gone(pid)
    supervisor.until(partial(gone, int((work.folder / "helper.pid").read_text())))
    assert supervisor.runs(neighbour) == [pid]
    assert client.get(neighbour.id).state == "completed"


def test_a_neighbour_that_outlasts_the_grace_uses_no_attempt(work, client):
    neighbour, job = client.enqueue("hold", {}), client.enqueue("hang", {}, max_attempts=1)
    brief = ("--stuck-after", "100ms", "--stuck-grace", "200ms", "--stop-timeout", 1)
    supervisor = work("sample:mux", *LONG, *brief, "--drain")
    supervisor.until(lambda: len(supervisor.runs(neighbour)) == 2)
    supervisor.finish(neighbour)
    assert supervisor.wait() == 0
    record = client.get(neighbour.id)
    assert (record.state, record.attempt, record.crashes) == ("completed", 1, 0)
    assert client.get(job.id).state == "dead"


def test_a_drain_replaces_a_stuck_process_at_once(work, client):
    neighbour, job = client.enqueue("hold", {}), client.enqueue("hang", {}, max_attempts=1)
    waiting = client.enqueue("greet", {})
    supervisor = work("sample:mux", *LONG, "--stuck-after", 0, "--drain", "--max-threads=default=2")
    pid = supervisor.started(job)
    assert supervisor.started(waiting) != pid
    supervisor.finish(neighbour)
    assert supervisor.wait() == 0
    assert supervisor.runs(neighbour) == [pid]
    assert [client.get(each.id).state for each in (job, waiting)] == ["dead", "completed"]


def test_at_the_cap_on_processes_the_oldest_stuck_one_makes_room(work, client):
    def stick():
        return client.enqueue("hold", {}), client.enqueue("hang", {}, max_attempts=1)

    neighbour, job = stick()
    supervisor = work("sample:mux", *LONG, "--stuck-after", 0, "--stop-timeout", "10m")
    supervisor.until(lambda: sorted(states(client)) == ["quiet", "running"])
    second_neighbour, second_job = stick()
    supervisor.until(is_in(client, job, "dead"))
    supervisor.until(lambda: len(supervisor.runs(neighbour)) == 2)
    assert (client.get(neighbour.id).attempt, client.get(neighbour.id).crashes) == (1, 0)
    assert client.get(second_job.id).state == "running"
    assert len(supervisor.runs(second_neighbour)) == 1


def test_a_drain_outlives_a_job_that_kills_it_even_while_being_recycled(work, client):
    poison = client.enqueue("crash", {"after": 0.3})
    supervisor = work("sample:mux", *LONG, "--drain", "--max-jobs", 1)
    assert supervisor.wait() == 0
    assert client.get(poison.id).state == "dead"
    assert "Another starts in 0.5 s" in supervisor.log
    assert "Another starts in 1 s" in supervisor.log


def test_a_crash_in_the_very_first_job_is_no_failure_to_start(work, client):
    poison = client.enqueue("crash", {})
    supervisor = work("sample:mux")
    supervisor.until(lambda: len(supervisor.runs(poison)) > 1)


def test_max_jobs_replaces_a_process_without_cutting_its_job_short(work, client):
    slow = client.enqueue("hold", {})
    supervisor = work("sample:mux", "--max-jobs", 1, "--stop-timeout", 0)
    first = supervisor.started(slow)
    assert supervisor.started(client.enqueue("greet", {})) != first
    assert not gone(first)
    supervisor.finish(slow)
    supervisor.until(partial(gone, first))
    assert supervisor.runs(slow) == [first]
    assert client.get(slow.id).state == "completed"


def test_max_memory_replaces_a_process_once_it_has_grown(work, client):
    supervisor = work("sample:mux", "--max-memory", "250 MB")
    first = supervisor.started(client.enqueue("greet", {}))
    assert supervisor.started(client.enqueue("grow", {"bytes": 260_000_000})) == first
    supervisor.until(partial(gone, first))
    assert supervisor.started(client.enqueue("greet", {})) != first


def test_ctrl_c_counts_once_even_if_the_child_gets_a_signal_too(work, client):
    job = client.enqueue("hold", {})
    supervisor = work("sample:mux", "--stop-timeout", "10m")
    pid = supervisor.started(job)
    supervisor.signal(signal.SIGINT)
    os.kill(pid, signal.SIGINT)
    supervisor.until(lambda: states(client) == ["stopping"])
    with pytest.raises(subprocess.TimeoutExpired):
        supervisor.process.wait(1)
    supervisor.finish(job)
    assert supervisor.wait() == 0
    assert client.get(job.id).state == "completed"


def test_a_second_signal_stops_now_and_gives_the_job_back(work, client):
    job = client.enqueue("hold", {})
    supervisor = work("sample:mux", *LONG, "--stop-timeout", "10m", "--drain")
    pid = supervisor.started(job)
    supervisor.signal(signal.SIGTERM)
    supervisor.until(lambda: states(client) == ["stopping"])
    with pytest.raises(subprocess.TimeoutExpired):
        supervisor.process.wait(0.5)
    supervisor.signal(signal.SIGTERM)
    assert supervisor.wait() == 1
    assert "stopped before the queue was drained" in supervisor.log
    assert gone(pid)
    record = client.get(job.id)
    assert (record.state, record.attempt, record.crashes) == ("available", 0, 0)


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGQUIT], ids=["HUP", "QUIT"])
def test_other_signals_stop_it_gently_or_not_at_all(work, client, number):
    job = client.enqueue("hold", {})
    supervisor = work("sample:mux", "--stop-timeout", "10m", program=("-c", WITH_DEFAULT_SIGNALS))
    everyone = (supervisor.started(job), supervisor.process.pid)
    for pid in everyone:
        os.kill(pid, signal.SIGUSR1)
    supervisor.until(lambda: "Ignoring SIGUSR1" in supervisor.log)
    supervisor.until(is_in(client, client.enqueue("greet", {}), "completed"))
    for pid in everyone:
        os.kill(pid, number)
    supervisor.until(lambda: states(client) == ["stopping"])
    supervisor.finish(job)
    assert supervisor.wait() == 0
    assert (client.get(job.id).state, len(supervisor.runs(job))) == ("completed", 1)


def test_a_job_whose_subprocess_dies_of_the_stop_signal_is_given_back(work, client):
    def terminate_subprocess(job):
        file = work.folder / f"{job.id}.pid"
        supervisor.until(file.exists)
        os.kill(int(file.read_text()), signal.SIGTERM)

    alone, early, late = (
        client.enqueue("convert", args, max_attempts=1) for args in ({}, {"lag": 30}, {"lag": 30})
    )
    supervisor = work("sample:mux")
    terminate_subprocess(alone)
    supervisor.until(is_in(client, alone, "dead"))
    child = supervisor.started(late)
    terminate_subprocess(early)
    supervisor.until((work.folder / f"{early.id}.failed").exists)
    for pid in (child, supervisor.process.pid):
        os.kill(pid, signal.SIGTERM)
    terminate_subprocess(late)
    assert supervisor.wait() == 0
    for job in (early, late):
        record = client.get(job.id)
        assert (record.state, record.attempt, supervisor.runs(job)) == ("available", 0, [child])


def test_orphans_are_reaped_and_the_status_of_a_child_is_kept():
    program = """
import os
from pgqueue.worker.processes.process import reap_orphans

def zombie():
    pid = os.fork() or os._exit(7)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    return pid

orphan, child = zombie(), zombie()
reap_orphans(own={child})
assert os.wait() == (child, 7 << 8)
reap_orphans(own=())
assert not os.path.exists(f"/proc/{orphan}")
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_what_a_job_writes_and_its_death_are_logged_at_once(work, client, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    client.enqueue("talk", {}, max_attempts=1)
    supervisor = work("sample:mux")
    expected = ("printed by the handler", "printed by its subprocess", "is dead", "out of paper")
    supervisor.until(lambda: all(text in supervisor.log for text in expected))


def test_without_unix_modules_it_works_unsupervised(work, client):
    program = """
import sys
sys.modules.update(resource=None, fcntl=None)
import pgqueue.cli.work, pgqueue.metrics, sample
sample.main(obj=sample.App(sample.make_client, worker=sample.make_worker, supervised=False))
"""
    client.enqueue("greet", {})
    unsupervised = work("--drain", program=("-c", program))
    assert unsupervised.wait() == 0
    assert "1 completed" in unsupervised.log


def test_a_flask_mux_runs_in_its_apps_context(work, client):
    (work.folder / "shop.py").write_text("""
import flask, pgqueue, pgqueue.flask
mux, unbound = pgqueue.Mux(), pgqueue.flask.PgQueue().mux
mux.handler("name")(lambda job: pgqueue.Complete(flask.current_app.name))
pgqueue.flask.PgQueue(flask.Flask("bakery"), mux=mux)
""")
    job = client.enqueue("name", {})
    refused = work("shop:unbound")
    assert refused.wait() == 1
    assert "run `flask --app YOUR_APP pgqueue work`" in refused.log
    assert work("shop:mux", "--drain").wait() == 0
    assert client.get(job.id).output == "bakery"


def test_quiet_and_stacks_are_forwarded(work, client):
    job = client.enqueue("hold", {})
    supervisor = work("sample:mux")
    supervisor.started(job)
    supervisor.signal(signal.SIGTSTP)
    supervisor.until(lambda: states(client) == ["quiet"])
    supervisor.signal(signal.SIGTTIN)
    supervisor.until(lambda: "in hold" in supervisor.log)


def test_a_killed_supervisor_leaves_no_orphans(work, client):
    job = client.enqueue("hold", {})
    supervisor = work("sample:mux", "--processes", 2)
    supervisor.started(job)
    supervisor.until(lambda: len(client.workers()) == 2)
    children = [worker.pid for worker in client.workers()]
    supervisor.process.kill()
    supervisor.until(lambda: states(client) == ["stopping"])
    supervisor.finish(job)
    supervisor.until(lambda: all(map(gone, children)))
    assert client.get(job.id).state == "completed"


def test_a_frozen_interpreter_is_unhealthy_and_ends_even_as_an_orphan(work, client, cli, tmp_path):
    file = tmp_path / "health"
    assert "no supervisor" in health(cli, file)
    supervisor = work("sample:mux", "--health-file", file, "--stall-timeout", 7)
    supervisor.until(lambda: health(cli, file, "--ready") == "Ready.\n")
    assert health(cli, file) == "Healthy.\n"
    client.enqueue("freeze", {})
    [worker] = client.workers()
    supervisor.until(lambda: f"process {worker.pid}: it has stalled" in health(cli, file))
    supervisor.process.kill()
    supervisor.until(partial(gone, worker.pid))
    assert "in freeze" in supervisor.log
    os.utime(file, (0, 0))
    assert "has been silent" in cli.error("health", "--health-file", file)


def test_an_outage_fails_readiness_but_not_liveness(work, client, database, cli, tmp_path):
    file = tmp_path / "health"
    supervisor = work("sample:mux", "--health-file", file, "--lease", 1)
    supervisor.until(lambda: health(cli, file, "--ready") == "Ready.\n")
    with contextlib.closing(database.connect()) as conn:
        conn.execute("BEGIN IMMEDIATE")
        supervisor.until(lambda: "the heartbeat is failing" in health(cli, file, "--ready"))
        assert "its lease has run out" in cli.error("health", "--health-file", file, "--ready")
        assert health(cli, file) == "Healthy.\n"
    supervisor.until(lambda: health(cli, file, "--ready") == "Ready.\n")


def test_metrics_health_and_json_logs(work, client):
    def fetch(path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()

    port, job = free_port(), client.enqueue("greet", {})
    options = ("--metrics-port", port, "--log-format", "JSON", "--stall-timeout", 5)
    supervisor = work("sample:mux", *options)
    pid = supervisor.started(job)
    supervisor.until(lambda: fetch("/readyz")[0] == fetch("/healthz")[0] == 200)
    supervisor.until(lambda: 'kind="greet"' in fetch("/metrics")[1])
    supervisor.until(is_in(client, job, "completed"))
    lines = [json.loads(line) for line in supervisor.log.splitlines()]
    [line] = [line for line in lines if line["logger"] == "shop"]
    assert (
        line.items()
        >= {
            "message": "Greeting \x1b[2JAda",
            "pid": pid,
            "order": "7",
            "pgqueue_job_id": job.id,
            "pgqueue_kind": "greet",
            "pgqueue_queue": "default",
            "pgqueue_attempt": 1,
        }.items()
    )
    os.kill(pid, signal.SIGSTOP)
    supervisor.until(lambda: fetch("/healthz")[0] == 503)
    supervisor.until(partial(gone, pid))


def test_reload_runs_new_code_and_outlives_a_broken_edit(work, client):
    source = work.folder / "sample.py"
    code = source.read_text()
    supervisor = work("sample:mux", "--reload")
    supervisor.until(is_in(client, job := client.enqueue("greet", {}), "completed"))
    assert f"[job {job.id} greet] Greeting \\x1b[2JAda" in supervisor.log
    source.write_text("def (")
    supervisor.until(lambda: "SyntaxError" in supervisor.log and not client.workers())
    source.write_text(code.replace('"hello"', '"good morning"'))
    assert client.wait(client.enqueue("greet", {}).id, timeout=60).output == "good morning"


def test_a_first_child_that_cannot_start_ends_the_supervisor(work):
    supervisor = work("sample:only_in_the_supervisor")
    assert supervisor.wait() == 1
    assert "no licence left" in supervisor.log
    assert "Traceback" not in supervisor.log


def test_it_finishes_its_jobs_and_exits_when_a_migration_needs_a_later_release(client, work):
    job = client.enqueue("hold")
    supervised = work("sample:mux", "--lease", "2", "--stop-timeout", "0")
    supervised.started(job)
    migrate_further(client, "9.1.0")
    supervised.until(lambda: "will stop once its jobs have ended" in supervised.log)
    supervised.finish(job)
    assert supervised.wait() == 1
    assert client.get(job.id).state == "completed"
    assert "need workers of pgqueue 9.1.0" in supervised.log.splitlines()[-1]
    assert "Traceback" not in supervised.log
