"""Isolated jobs under `pgqueue work`, whose processes are killed, frozen and signalled."""

import os
import signal
import urllib.request

import pytest

from tests.support.servers import free_port
from tests.worker.helpers import is_gone

APP = """
import os, subprocess, time
from pathlib import Path
import prometheus_client
from pgqueue import Complete, Isolate, Mux

mux = Mux()
pages = prometheus_client.Counter("pages", "Pages that were read.")

def note(job, *pids):
    with open(f"{job.id}.runs", "a") as file:
        print(*pids, file=file)

@mux.handler("spin", isolate=True)
def spin(job):
    note(job, os.getpid(), os.getppid(), subprocess.Popen(["sleep", "120"]).pid)
    sum(range(0 if Path(f"{job.id}.go").exists() else 10**15))

@mux.handler("hold", isolate=True)
def hold(job):
    first = not Path(f"{job.id}.runs").exists()
    note(job, os.getpid())
    while first and not Path(f"{job.id}.go").exists():
        time.sleep(0.01)
    return Complete("first" if first else "second")

@mux.handler("convert", isolate=True)
def convert(job):
    script = f"echo {os.getpid()} {os.getppid()} $$ > {job.id}.runs; exec sleep 120"
    subprocess.run(["sh", "-c", script], check=True)

mux.handler("read", isolate=Isolate(max_jobs=1))(lambda job: pages.inc())
mux.handler("crash", at_most_once=True)(lambda job: os._exit(1))
"""

on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture
def start(work):
    (work.folder / "shop.py").write_text(APP)
    return lambda *options: work("shop:mux", *options)


@pytest.mark.parametrize("with_its_template", [False, True])
def test_nothing_outlives_a_worker_that_is_killed(start, client, with_its_template):
    job = client.enqueue("spin", {})
    supervisor = start("--lease", "10m")
    child_template_and_subprocess = supervisor.until(lambda: supervisor.runs(job))
    supervisor.finish(job)
    [worker] = client.workers()
    template = child_template_and_subprocess[1]
    if with_its_template:
        os.kill(template, signal.SIGSTOP)  # so that it ends no child
    os.kill(worker.pid, signal.SIGKILL)
    if with_its_template:
        os.kill(template, signal.SIGKILL)
    supervisor.until(lambda: all(map(is_gone, child_template_and_subprocess)))
    supervisor.until(lambda: client.get(job.id).state == "completed")
    assert client.get(job.id).attempt == 1


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_the_child_of_a_frozen_worker_cannot_store_its_late_result(start, client):
    job = client.enqueue("hold", {})
    supervisor = start("--lease", "10m", "--processes", 2)
    supervisor.started(job)
    [worker] = [each for each in client.workers() if job.id in each.running]
    os.kill(worker.pid, signal.SIGSTOP)
    try:
        client.release_worker(worker.name)
        supervisor.until(lambda: client.get(job.id).state == "completed")
        supervisor.finish(job)
    finally:
        os.kill(worker.pid, signal.SIGCONT)
    supervisor.until(lambda: "its result is dropped" in supervisor.log)
    assert client.get(job.id).output == "second"


@on_sqlite
def test_a_signal_to_every_process_stops_it_gently(start, client):
    finishes, converts = client.enqueue("hold", {}), client.enqueue("convert", {}, max_attempts=1)
    supervisor = start()
    pids = [supervisor.started(finishes), *supervisor.until(lambda: supervisor.runs(converts))]
    for pid in [*pids, client.workers()[0].pid, supervisor.process.pid]:
        os.kill(pid, signal.SIGTERM)
    supervisor.until(lambda: client.get(converts.id).state == "available")
    supervisor.finish(finishes)
    assert supervisor.wait() == 0
    assert client.get(finishes.id).output == "first"
    assert all(map(is_gone, pids))


def metrics(port):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}/metrics", timeout=30) as response:
        return response.read().decode()


@on_sqlite
def test_the_metrics_of_children_add_up_and_leave_no_files(start, client, environment, tmp_path):
    environment["TMPDIR"], port = str(tmp_path), free_port()
    for _ in range(5):
        client.enqueue("read", {})
    supervisor = start("--metrics-port", port)
    supervisor.until(lambda: client.count(state="completed") == 5)
    supervisor.until(lambda: len(list(tmp_path.glob("pgqueue-metrics-*/counter_*.db"))) == 1)
    assert "pages_total 5.0" in metrics(port)
    supervisor.until(
        lambda: 'kind="read",outcome="completed",queue="default"} 5.0' in metrics(port)
    )

    client.enqueue("crash", {})  # only the supervisor learns how this one ends
    supervisor.until(lambda: 'kind="crash",outcome="dead",queue="default"} 1.0' in metrics(port))
