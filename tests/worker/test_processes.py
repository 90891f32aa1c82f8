"""``drain(processes=, progress=)``, in scripts of their own, since it forks."""

import signal
import subprocess
import sys
import textwrap

import pytest

from tests.support.waiting import eventually

PRELUDE = """\
import multiprocessing, os, sys, threading, time
from pgqueue import *
from pgqueue import events
client = Client(sys.argv[1], schema=sys.argv[2])
mux = Mux(client=client)
worker = Worker(client, mux, threads=1)
"""
SLEEPERS = """
    @mux.task
    def nap():
        current_job().sleep(600)

    client.enqueue_many([nap, nap])
"""


@pytest.fixture
def script(database, client, tmp_path):
    def command(*parts):
        path = tmp_path / "script.py"
        path.write_text(PRELUDE + "".join(map(textwrap.dedent, parts)))
        return [sys.executable, "-W", "error", path, database.url, database.schema]

    return command


def run(command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_jobs_that_one_process_adds_are_shared_by_all(script):
    done = run(
        script("""
        both = multiprocessing.Barrier(2)
        mux.on_startup(lambda: os.write(1, b"up "))
        mux.on_shutdown(lambda: os.write(1, b"down "))

        @mux.task
        def meet() -> int:
            both.wait(60)
            return os.getpid()

        @mux.task(max_attempts=1)
        def fan_out():
            current_job().sleep(0.3)
            meet.enqueue()
            while not client.count(kind=meet, state="running"):
                current_job().sleep(0.01)
            meet.enqueue()
            raise ValueError

        fan_out.enqueue()
        assert worker.drain(processes=2, progress=True) == Summary(completed=2, dead=1)
        assert len({os.getpid(), *(job.output for job in client.jobs(kind=meet))}) == 3
        assert client.count(kind="script.meet") == 2 and client.workers() == []
        """)
    )
    assert sorted(done.stdout.split()) == ["down", "down", "up", "up"]
    assert done.stderr.count("Jobs") == 1 and "3/3 1 dead" in done.stderr


def test_a_stuck_jobs_neighbour_finishes_while_other_processes_work(script):
    run(
        script("""
        @mux.task(max_attempts=1)
        def neighbour():
            while not any(each.state == "quiet" for each in client.workers()):
                current_job().sleep(0.01)
            assert client.wait(where.enqueue().id, timeout=60).output != os.getpid()
            assert client.count(kind=hang, state="running") == 1

        @mux.task(timeout=0.05, max_attempts=1)
        def hang():
            threading.Event().wait()

        @mux.on_startup
        def let_one_process_claim_both():
            with first:
                if first.value:
                    while client.count(state="available", kind=[neighbour, hang]):
                        time.sleep(0.01)
                first.value = 1

        first, where = multiprocessing.Value("i"), mux.task(name="where")(lambda: os.getpid())
        client.enqueue_many([neighbour, hang])
        worker = Worker(client, mux, threads=2, stuck_after=0)
        assert worker.drain(processes=2) == Summary(completed=2, dead=1)
        """)
    )


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
class TestOnOneDatabase:
    def test_a_process_that_a_job_kills_is_replaced(self, script):
        run(
            script("""
            @mux.task
            def crash_once():
                if not os.path.exists(mark := __file__ + ".crashed"):
                    open(mark, "w").close()
                    os._exit(3)

            crash_once.enqueue()
            assert worker.drain(processes=2) == Summary(completed=1)
            assert [w.exit for w in client.ended_workers() if w.failed] == ["exited with status 3"]
            """)
        )

    def test_a_job_that_keeps_killing_its_process_is_counted_as_dead(self, script):
        code = """
            mux.task(name="crash")(lambda: os._exit(3)).enqueue()
            assert worker.drain(processes=2) == Summary(dead=1)
        """
        run(script(code))

    @pytest.mark.parametrize("jobs", [1, 5])  # five are more than twice the processes
    def test_a_process_with_a_stuck_job_is_replaced(self, script, jobs):
        run(
            script(f"""
            hang = mux.task(name="hang", timeout=0.05, max_attempts=2, backoff=0)(
                lambda: threading.Event().wait()
            )
            client.enqueue_many([hang] * {jobs})
            worker = Worker(client, mux, threads=1, stuck_after=0)
            assert worker.drain(processes=2, wait=5) == Summary(dead={jobs})
            assert all(job.attempt == 2 and not job.crashes for job in client.jobs())
            assert client.workers() == []
            """)
        )

    def test_processes_that_keep_dying_with_no_job_end_the_drain(self, script):
        code = """
            worker.subscribe(lambda _: os._exit(3), events.WorkerStopping)
            worker.drain(processes=5)
        """
        done = subprocess.run(script(code), capture_output=True, text=True)
        assert done.returncode == 1 and "keep dying with no job" in done.stderr

    @pytest.mark.parametrize(
        ("hook", "message"),
        [("{}['model']", "KeyError: 'model'"), ("os._exit(3)", "status 3 before its worker had")],
    )
    def test_a_failed_start_is_raised_in_the_script(self, client, script, hook, message):
        code = f"mux.on_startup(lambda: {hook})\nworker.drain(processes=2)"
        done = subprocess.run(script(SLEEPERS, code), capture_output=True, text=True)
        assert done.returncode == 1 and message in done.stderr
        assert client.count(state="available") == 2

    @pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
    def test_the_jobs_go_back_when_the_script_ends(self, client, script, how):
        command = script(SLEEPERS, "worker.drain(processes=2)")
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                eventually(lambda: client.count(state="running") == 2, timeout=60)
            finally:
                process.send_signal(how)
            assert process.stderr.read().count("Traceback") == (how == signal.SIGINT)
        assert [(job.state, job.attempt) for job in client.jobs()] == [("available", 0)] * 2
        assert client.workers() == []

    def test_a_signal_handler_that_stops_them_does_not_wait_for_itself(self, script):
        run(
            script("""
            import signal
            stopped = []
            signal.signal(signal.SIGTERM, lambda *_: stopped.append(worker.stop(3600)))
            mux.task(name="term")(lambda: os.kill(os.getppid(), signal.SIGTERM)).enqueue()
            assert worker.drain(processes=2).completed == 1 and stopped == [False]
            """)
        )

    def test_an_order_to_stop_one_leaves_the_others_working(self, script):
        run(
            script("""
            def wait_for_workers(count):
                while len(client.workers()) != count:
                    current_job().sleep(0.01)

            @mux.task
            def dismiss_the_other():
                wait_for_workers(2)
                [other] = [each for each in client.workers() if each.pid != os.getpid()]
                client.stop_worker(other.id)
                wait_for_workers(1)
                afterwards.using(delay=0.5).enqueue()

            afterwards = mux.task(name="afterwards")(lambda: None)
            dismiss_the_other.enqueue()
            assert worker.drain(processes=2, wait=60) == Summary(completed=2)
            """)
        )

    def test_a_handler_can_stop_them_all(self, script):
        code = """
            mux.task(name="stop", priority=1)(lambda: worker.stop(30)).enqueue()
            assert worker.drain(processes=2).remaining == 2
        """
        run(script(SLEEPERS, code))

    @pytest.mark.parametrize("setup", ["", "logging.basicConfig()"])
    def test_a_bar_counts_failed_attempts_and_prints_only_deaths(self, script, setup):
        code = """
            mux.task(name="fail", max_attempts=3, backoff=0)(lambda: 1 / 0).enqueue()
            worker.drain(progress=True)
            print("and without a bar", file=sys.stderr)
            client.enqueue("fail", max_attempts=2)
            worker.drain()
        """
        done = run(script(f"import logging; {setup}", code))
        with_a_bar, without = done.stderr.split("and without a bar")
        assert "2 retried, 1 dead" in with_a_bar and with_a_bar.count("Traceback") == 1
        assert "failed attempt 1" in without

    def test_one_process_has_a_bar_too(self, script):
        code = """
            client.enqueue_many([mux.task(name="print")(lambda: print("out"))] * 3)
            worker.drain(progress=True)
        """
        done = run(script(code))
        assert done.stdout == "out\n" * 3 and "3/3" in done.stderr
