"""Jobs that run in child processes. Handlers tell the test what they did through files."""

import asyncio
import ctypes
import faulthandler
import logging
import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress

import pytest

from pgqueue import (
    Complete,
    Interrupted,
    InvalidInput,
    Isolate,
    Limit,
    Snooze,
    Worker,
    current_job,
    events,
    testing,
)
from tests.support.waiting import eventually
from tests.worker.helpers import enqueue, is_gone, seen, until_count, until_started, until_state

MB = 2**20

# The test's own process has threads, which the template's fork is warned of.
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
#: For what no driver takes part in.
on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


class Marks:
    def __init__(self, folder):
        self._folder = folder

    def leave(self, name, value=None):
        """By default, the id of this process."""
        with (self._folder / f"{name}.mark").open("a") as file:
            print(os.getpid() if value is None else value, file=file)

    def __getitem__(self, name):
        file = self._folder / f"{name}.mark"
        return file.read_text().split() if file.exists() else []

    def first(self, name):
        return eventually(lambda: self[name])[0]


@pytest.fixture
def marks(tmp_path):
    return Marks(tmp_path)


def report_process(job):
    return Complete([os.getpid(), threading.current_thread() is threading.main_thread()])


def outputs(client, ids):
    return [client.get(id).output for id in ids]


def last_error(job):
    return job.errors[-1].message


def test_jobs_run_on_the_main_thread_of_a_child_that_is_used_again(client, mux):
    mux.handler("isolated", isolate=True)(report_process)
    mux.handler("plain")(report_process)
    isolated, plain = enqueue(client, "isolated", 3), enqueue(client, "plain", 1)
    assert Worker(client, mux, threads=1).drain().completed == 4
    [(pid, on_main)] = set(map(tuple, outputs(client, isolated)))
    assert on_main and pid != os.getpid()
    assert outputs(client, plain) == [[os.getpid(), False]]
    assert is_gone(pid)


@on_sqlite
def test_a_child_is_replaced_after_max_jobs_and_each_runs_the_hooks(client, mux, marks):
    mux.handler("job", isolate=Isolate(max_jobs=2))(report_process)
    mux.on_startup(lambda: marks.leave("up"))
    mux.on_shutdown(lambda: marks.leave("down"))
    ids = enqueue(client, "job", 5)
    Worker(client, mux, threads=1).drain()
    pids = [str(pid) for pid, _ in outputs(client, ids)]
    assert sorted(map(pids.count, set(pids))) == [1, 2, 2]
    assert sorted(marks["up"]) == sorted(marks["down"]) == sorted({*pids, str(os.getpid())})


def backtrack():
    re.match(r"(a+)+$", "a" * 60 + "b")  # in C, and with the GIL


def spin():
    while True:
        pass


@on_sqlite
@pytest.mark.parametrize("block", [lambda: time.sleep(60), spin, backtrack])
def test_a_timeout_interrupts_any_code_once(client, mux, marks, block):
    @mux.handler("job", isolate=True, timeout=0.1)
    def handle(job):
        try:
            block()
        except Interrupted as error:
            time.sleep(0.3)  # longer than it takes to repeat the signal
            marks.leave("reason", error.reason)
            raise

    [id] = enqueue(client, "job", 1, max_attempts=1)
    assert Worker(client, mux, stuck_after=60).drain().dead == 1
    assert last_error(client.get(id)) == "Timeout: it ran for longer than 0.1 s"
    assert marks["reason"] == ["timeout"]


def test_a_cancel_interrupts_it_and_ends_its_subprocesses(client, mux, start, marks):
    @mux.handler("job", isolate=True)
    def handle(job):
        try:
            marks.leave("helper", subprocess.Popen(["sleep", "120"]).pid)
            time.sleep(120)
        finally:
            marks.leave("finally")

    [id] = enqueue(client, "job", 1)
    start()
    helper = marks.first("helper")
    client.cancel(id)
    until_state(client, id, "cancelled")
    assert marks["finally"]
    eventually(lambda: is_gone(helper))


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_an_interrupted_query_ends_in_the_server_too(database, client, mux, start, marks):
    @mux.handler("job", isolate=True)
    def handle(job):
        conn = database.connect(autocommit=True)
        marks.leave("backend", conn.info.backend_pid)
        try:
            conn.execute("SELECT pg_sleep(20)")
        finally:
            marks.leave("finally", conn.execute("SELECT 1").fetchone()[0])

    [id] = enqueue(client, "job", 1)
    start()
    conn, backend = database.connect(autocommit=True), marks.first("backend")
    sleeping = "SELECT 1 FROM pg_stat_activity WHERE pid = %s AND wait_event = 'PgSleep'"
    eventually(lambda: conn.execute(sleeping, [backend]).fetchall())
    client.cancel(id)
    until_state(client, id, "cancelled")
    assert marks["finally"] == ["1"]
    assert not conn.execute(sleeping, [backend]).fetchall()


def swallow():
    while True:
        with suppress(BaseException):
            time.sleep(60)


def spin_in_c():
    sum(range(10**15))  # it looks for no signal


@on_sqlite
@pytest.mark.parametrize("ignore", [swallow, spin_in_c])
def test_a_child_that_ignores_it_is_killed_and_no_other(client, mux, start, marks, gate, ignore):
    @mux.handler("deaf", isolate=True, timeout=0.2)
    def deaf(job):
        marks.leave("pids")
        marks.leave("pids", subprocess.Popen(["sleep", "120"]).pid)
        ignore()

    mux.handler("beside", isolate=True)(lambda job: eventually(lambda: marks["go"]) and None)
    [beside], [id] = enqueue(client, "beside", 1), enqueue(client, "deaf", 1, max_attempts=1)
    worker = start(stuck_after=0.1)
    assert last_error(until_state(client, id, "dead")).startswith("Timeout")
    eventually(lambda: all(map(is_gone, marks["pids"])))
    marks.leave("go")
    assert until_state(client, beside, "completed").attempt == 1
    assert not seen(worker, events.JobStuck)


def segfault():
    faulthandler.disable()
    ctypes.string_at(0)


@pytest.mark.parametrize(
    ("crash", "how"),
    [(segfault, "was killed by signal 11"), (lambda: os._exit(3), "exited with status 3")],
)
def test_a_crash_uses_an_attempt_of_that_job_alone(client, mux, crash, how):
    mux.handler("crash", isolate=True, backoff=0, retry_on=KeyError)(lambda job: crash())
    mux.handler("fine", isolate=True)(lambda job: None)
    [id], _ = enqueue(client, "crash", 1, max_attempts=2), enqueue(client, "fine", 5)
    summary = Worker(client, mux, threads=2).drain()
    assert (summary.completed, summary.retried, summary.dead) == (5, 1, 1)
    job = client.get(id)
    assert (job.attempt, job.crashes, last_error(job)) == (2, 0, f"Crashed: its process {how}")


def test_a_crash_ends_a_job_that_runs_at_most_once_and_calls_its_hook(client, mux):
    failed = []
    options = {"isolate": True, "at_most_once": True, "on_failure": failed.append}
    mux.handler("job", **options)(lambda job: os._exit(1))
    [id] = enqueue(client, "job", 1)
    Worker(client, mux).drain()
    assert [(job.id, job.state, job.attempt) for job in failed] == [(id, "dead", 1)]


@on_sqlite
def test_the_parent_of_a_drain_reports_a_job_that_dies_with_its_process(client, mux):
    mux.handler("job", at_most_once=True)(lambda job: os._exit(1))
    [id], dead = enqueue(client, "job", 1), []
    worker = Worker(client, mux)
    worker.subscribe(dead.append, events.JobDead)
    worker.drain(processes=2)
    assert [event.id for event in dead] == [id]


def resident():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@on_sqlite
@pytest.mark.parametrize("then_wait", [0, 120])
def test_passing_max_memory_fails_the_attempt(client, mux, then_wait):
    @mux.handler("grow", isolate=Isolate(max_memory=resident() + 20 * MB))
    def grow(job):
        block = b"x" * (150 * MB)
        time.sleep(then_wait)
        del block

    [id] = enqueue(client, "grow", 1, max_attempts=1)
    Worker(client, mux).drain()
    assert last_error(client.get(id)).startswith("Out of memory: its process used")


@on_sqlite
def test_a_leak_replaces_the_child_before_it_fails_a_later_job(client, mux):
    leaked = []

    @mux.handler("leak", isolate=Isolate(max_memory=resident() + 40 * MB))
    def leak(job):
        leaked.append(b"x" * (10 * MB))

    enqueue(client, "leak", 16, max_attempts=1)
    assert Worker(client, mux, threads=1).drain().completed == 16


@on_sqlite
def test_a_fork_of_the_handler_neither_answers_for_it_nor_hides_its_crash(client, mux, marks):
    @mux.handler("fork", isolate=True)
    def fork(job):
        if pid := os.fork():
            os.waitpid(pid, 0)
        return Complete("parent" if pid else "fork")

    @mux.handler("fork and crash", isolate=True)
    def fork_and_crash(job):
        if not (pid := ctypes.PyDLL(None).fork()):  # in C, so it keeps the link open
            time.sleep(120)
        marks.leave("fork", pid)
        os._exit(1)

    [forks], [crashes] = (enqueue(client, k, 1, max_attempts=1) for k in ("fork", "fork and crash"))
    Worker(client, mux).drain()
    assert client.get(forks).output == "parent"
    assert last_error(client.get(crashes)) == "Crashed: its process exited with status 1"
    eventually(lambda: is_gone(marks.first("fork")))


def test_huge_args_and_outputs_pass_whole(client, mux, capfd):
    @mux.handler("echo", isolate=True)
    def echo(job):
        sys.stdout.write("." * MB)
        return Complete(job.args["text"] * job.args["times"])

    text = "x" * (3 * MB)
    fits, too_big = (client.enqueue("echo", {"text": text, "times": n}).id for n in (2, 6))
    assert Worker(client, mux).drain().completed == 2
    assert client.get(fits).output == 2 * text
    assert "cannot be stored" in client.get(too_big).output_error
    assert len(capfd.readouterr().out) == 2 * MB


def test_the_job_works_in_a_child(client, mux, start, marks):
    @mux.use
    def around(job, call_next):
        marks.leave("middleware")
        return call_next(job)

    @mux.task(isolate=True)
    def double(n: int) -> int:
        return 2 * n

    @mux.handler("order", isolate=True, capture_logs=True, limit=Limit(rate=100, per=1))
    def order(job):
        assert current_job() is job
        job.step("charge", lambda: marks.leave("charged"))
        job.progress(1, 2)
        job.publish("status", "charged")
        logging.getLogger("shop").warning("Charged")
        eventually(lambda: marks["go"])
        doubled = job.call("double", double.request(21))
        return Complete([doubled, job.wait_for("paid"), job.queue, job.group, job.tags])

    id = client.enqueue("order", {}, queue="shop", group="ada", tags=["a"]).id
    worker = start()
    eventually(lambda: client.published(id) == {"status": "charged"} and client.get(id).logs)
    assert (client.get(id).progress.done, client.get(id).logs[0].message) == (1, "Charged")
    marks.leave("go")
    client.signal("paid", 5)
    assert until_state(client, id, "completed").output == [42, 5, "shop", "ada", ["a"]]
    assert len(marks["charged"]) == 1
    assert str(os.getpid()) not in marks["middleware"]
    assert seen(worker, events.JobStarted) and seen(worker, events.JobWaiting)


@on_sqlite
def test_an_error_and_a_hold_reach_the_worker(client, mux):
    @mux.handler("fail", isolate=True)
    def fail(job):
        raise ValueError("out of paper")

    mux.handler("hold", isolate=True)(lambda job: Snooze(60, hold=True))
    [id], _ = enqueue(client, "fail", 1, max_attempts=1), enqueue(client, "hold", 3)
    assert Worker(client, mux, threads=1).drain().snoozed == 1
    [error] = client.get(id).errors
    assert error.message == "ValueError: out of paper"
    assert re.findall(r", in (\w+)", error.traceback) == ["fail"]


class Slow(dict):
    """A job's timeout passes while pgqueue encodes it."""

    def items(self):
        time.sleep(0.5)
        return super().items()


def test_an_interruption_waits_until_a_step_is_saved(client, mux, marks):
    @mux.handler("job", isolate=True, timeout=0.3, backoff=0)
    def handle(job):
        job.step("charge", lambda: marks.leave("charged") or Slow(a=1))
        marks.leave("went on", job.attempt)

    enqueue(client, "job", 1)
    summary = Worker(client, mux).drain()
    assert (summary.retried, summary.completed) == (1, 1)
    assert (len(marks["charged"]), marks["went on"]) == (1, ["2"])


def test_complete_in_is_not_cut_short_and_outlasts_a_crash(database, client, mux, marks):
    @mux.handler("job", isolate=True, timeout=0.3)
    def handle(job):
        conn = database.connect()
        try:
            job.complete_in(conn, Slow(a=1))
        finally:
            conn.commit()
            os._exit(1)

    [id] = enqueue(client, "job", 1)
    assert Worker(client, mux).drain().completed == 1
    assert (client.get(id).output, client.get(id).errors) == ({"a": 1}, [])


@on_sqlite
def test_a_coroutine_is_cancelled(client, mux, marks):
    @mux.handler("job", isolate=True, timeout=0.1)
    async def handle(job):
        try:
            await asyncio.sleep(120)
        finally:
            await asyncio.sleep(0.3)
            marks.leave("cleaned up")

    [id] = enqueue(client, "job", 1, max_attempts=1)
    Worker(client, mux, stuck_after=60).drain()
    assert last_error(client.get(id)).startswith("Timeout")
    assert marks["cleaned up"]


@on_sqlite
def test_a_task_that_returns_when_it_is_cancelled_completes(client, mux):
    @mux.task(isolate=True, timeout=0.1)
    async def search() -> str:
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(120)
        return "the best so far"

    id = client.enqueue(search.request()).id
    Worker(client, mux).drain()
    assert client.get(id).output == "the best so far"


@on_sqlite
def test_a_chunk_runs_in_one_child_and_a_cancel_spares_its_other_jobs(client, mux, start, marks):
    @mux.chunk_handler("job", size=3, wait=0.2, isolate=True)
    def handle(jobs):
        if len(jobs) == 3:
            marks.leave("started")
            swallow()
        return [Complete(job.id) for job in jobs]

    cancelled, *others = enqueue(client, "job", 3)
    start(stuck_after=0)
    marks.first("started")
    client.cancel(cancelled)
    until_count(client, 2, state="completed")
    assert [(client.get(id).output, client.get(id).attempt) for id in others] == [
        (id, 1) for id in others
    ]
    assert client.get(cancelled).state == "cancelled"


def test_a_stop_interrupts_it_and_gives_the_job_back(client, mux, start, marks):
    @mux.handler("job", isolate=True)
    def handle(job):
        try:
            marks.leave("started")
            time.sleep(120)
        except Interrupted as error:
            marks.leave("reason", error.reason)
            raise

    [id] = enqueue(client, "job", 1)
    worker = start()
    child = marks.first("started")
    worker.stop(0)
    assert until_state(client, id, "available").attempt == 0
    assert marks["reason"] == ["shutdown"]
    assert is_gone(child)


def test_a_lost_lease_interrupts_it_and_its_result_changes_nothing(
    database, client, mux, start, marks
):
    @mux.handler("job", isolate=True)
    def handle(job):
        if marks["started"]:
            return Complete("second")
        try:
            marks.leave("started")
            time.sleep(120)
        except Interrupted as error:
            eventually(lambda: job.client.get(job.id).state == "completed")
            marks.leave("reason", error.reason)
            return Complete("first")

    [id] = enqueue(client, "job", 1)
    worker = start(name="lost", stuck_after=60, tunings={"beat_every": 0.05})
    marks.first("started")
    assert client.release_worker("lost") == 1
    assert marks.first("reason") == "lost"
    assert worker.stop()
    assert client.get(id).output == "second"


@on_sqlite
def test_a_child_never_runs_replaced_code(client, mux, start, monkeypatch):
    monkeypatch.setattr("pgqueue.mux.mux.called_from_a_cell", lambda: True)
    mux.handler("job")(lambda job: Complete("on a thread"))
    start()
    pids = []
    for version in (1, 2):
        mux.handler("job", isolate=True)(lambda job, v=version: Complete([v, os.getppid()]))
        [id] = enqueue(client, "job", 1)
        ran, template = until_state(client, id, "completed").output
        assert ran == version
        pids.append(template)
    assert [is_gone(pid) for pid in pids] == [True, False]


@on_sqlite
def test_a_child_or_template_that_dies_while_idle_costs_no_attempt(client, mux, start):
    mux.handler("job", isolate=True)(lambda job: Complete([os.getpid(), os.getppid()]))
    start(threads=1)
    for victim in (0, 1, 0):
        [id] = enqueue(client, "job", 1, max_attempts=1)
        pids = until_state(client, id, "completed").output
        os.kill(pids[victim], signal.SIGKILL)
        eventually(lambda pids=pids: is_gone(pids[0]))


@on_sqlite
def test_a_child_that_dies_before_it_has_read_its_job_costs_no_attempt(client, mux, start):
    mux.handler("job", isolate=True)(report_process)
    worker = start(threads=1)
    [first] = enqueue(client, "job", 1)
    child, _ = until_state(client, first, "completed").output
    os.kill(child, signal.SIGSTOP)
    [second] = enqueue(client, "job", 1, max_attempts=1)
    until_started(worker, 2)
    os.kill(child, signal.SIGKILL)
    until_state(client, second, "completed")


@on_sqlite
def test_a_start_up_hook_that_fails_in_a_child_uses_no_attempt(client, mux):
    worker = os.getpid()

    @mux.on_startup
    def load():
        if os.getpid() != worker:
            raise OSError("no licence left")

    mux.handler("job", isolate=True)(lambda job: None)
    [id] = enqueue(client, "job", 1, max_attempts=1)
    Worker(client, mux).drain()
    job = client.get(id)
    assert (job.state, job.attempt) == ("scheduled", 0)
    assert last_error(job).endswith("could not start: OSError: no licence left")


@on_sqlite
def test_start_up_hooks_do_not_count_against_the_timeout(client, mux):
    worker = os.getpid()
    mux.on_startup(lambda: time.sleep(0 if os.getpid() == worker else 0.7))
    mux.handler("job", isolate=True, timeout=0.5)(lambda job: job.check())
    enqueue(client, "job", 1, max_attempts=1)
    assert Worker(client, mux).drain().completed == 1


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_child_shares_no_connection_with_its_worker(database, client, mux):
    conn = database.connect(autocommit=True)

    @mux.handler("job", isolate=True)
    def handle(job):
        job.client.enqueue("other", {})
        conn.execute("SELECT 1")

    [id] = enqueue(client, "job", 1, max_attempts=1)
    Worker(client, mux).drain()
    assert last_error(client.get(id)).startswith("OperationalError")
    assert client.count(kind="other") == 1
    assert conn.execute("SELECT 2").fetchall() == [(2,)]


@on_sqlite
def test_it_is_refused_while_the_process_has_a_sqlite_connection(database, client, mux):
    mux.handler("job", isolate=True)(lambda job: None)
    enqueue(client, "job", 1)
    with closing(database.connect()) as conn:
        conn.execute("SELECT count(*) FROM sqlite_master").fetchall()
        with pytest.raises(InvalidInput, match=f"has a connection to .*{database.path.name}"):
            Worker(client, mux).drain()
    assert Worker(client, mux).drain().completed == 1


@on_sqlite
def test_it_is_refused_without_fork(client, mux, monkeypatch):
    mux.handler("job", isolate=True)(lambda job: None)
    monkeypatch.delattr(os, "fork")
    with pytest.raises(InvalidInput, match="needs fork"):
        Worker(client, mux).start()


@on_sqlite
def test_the_helpers_run_it_on_the_calling_thread(client, mux):
    mux.handler("job", isolate=True)(report_process)
    ids = enqueue(client, "job", 2)
    testing.run_one(client, mux)
    Worker(client, mux).work_inline()
    assert [pid for pid, _ in outputs(client, ids)] == [os.getpid()] * 2


@on_sqlite
def test_the_processes_of_a_drain_have_children_of_their_own(client, mux):
    mux.handler("job", isolate=True)(lambda job: os._exit(1) if job.id % 2 else None)
    enqueue(client, "job", 6, max_attempts=1)
    summary = Worker(client, mux, threads=2).drain(processes=2)
    assert (summary.completed, summary.dead) == (3, 3)


@pytest.mark.parametrize(
    "declare",
    [
        lambda mux: mux.handler("job", isolate="yes")(print),
        lambda mux: Isolate(max_jobs=0),
        lambda mux: Isolate(max_memory=500),
    ],
)
def test_bad_settings_are_refused(mux, declare):
    with pytest.raises(InvalidInput, match="must be"):
        declare(mux)


READS_STDIN = """
import os, sys, threading, pgqueue
threading.Thread(target=sys.stdin.readline, daemon=True).start()
client, mux = pgqueue.Client("sqlite:///:memory:"), pgqueue.Mux()
client.migrate()
mux.handler("job", isolate=True)(lambda job: None)
client.enqueue("job", {})
os._exit(pgqueue.Worker(client, mux).drain().completed != 1)
"""


def test_it_starts_while_a_thread_reads_standard_input():
    with subprocess.Popen([sys.executable, "-c", READS_STDIN], stdin=subprocess.PIPE) as script:
        assert script.wait(30) == 0
