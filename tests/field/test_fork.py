"""A client made before a fork works on both sides, and neither side disturbs the other."""

import json
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pgqueue import new_key
from pgqueue.codec.keys import HEADER
from tests.field.tools import run_script, table
from tests.support.servers import free_port, is_listening
from tests.support.waiting import eventually

FORK = """
        import ctypes, gc, os, threading, time, warnings
        warnings.simplefilter("ignore")

        # As uWSGI forks: in C, with none of Python's hooks.
        fork_in_c = ctypes.PyDLL(None).fork

        def in_child(work, fork=os.fork):
            if not (pid := fork()):
                work()
                gc.collect()
                sys.exit()  # with finalizers and exit hooks
            assert os.waitpid(pid, 0)[1] == 0

        def enqueue():
            client.enqueue("note", {})

        def count_open_files():
            paths = (os.path.realpath(f"/dev/fd/{fd}") for fd in os.listdir("/dev/fd"))
            print(sum(path.startswith(os.path.realpath(client.driver.path)) for path in paths))
"""


def assert_intact(database):
    if database.kind == "sqlite":
        assert database.connect().execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_making_a_client_and_a_worker_opens_nothing(database):
    code = """
        import os, threading
        before = os.listdir("/dev/fd")
        worker = pgqueue.Worker(client, pgqueue.Mux())
        print(threading.active_count(), os.listdir("/dev/fd") == before)
    """
    assert run_script(database, code) == "1 True\n"


@pytest.mark.parametrize("fork", ["os.fork", "fork_in_c"])
def test_both_sides_enqueue_and_close(database, client, fork):
    code = f"""
        for work in [enqueue, client.close, lambda: None] * 3:
            enqueue()
            in_child(work, {fork})
    """
    run_script(database, FORK + code)
    assert client.count() == 12
    assert_intact(database)


def test_a_child_of_a_fork_in_c_keeps_its_jobs_when_the_parent_closes_sqlite(sqlite):
    sqlite.create_tables()
    code = """
        enqueue()
        (parent_hears, child_says), (child_hears, parent_says) = os.pipe(), os.pipe()
        if not fork_in_c():
            enqueue()
            os.write(child_says, b".")
            os.read(child_hears, 1)
            enqueue()
            os._exit(0)  # so that the job is only in the log
        os.read(parent_hears, 1)
        client.close()
        os.write(parent_says, b".")
        os.wait()
    """
    run_script(sqlite, FORK + code)
    assert sqlite.client().count() == 3


def test_a_child_of_a_fork_in_c_spares_the_log_that_a_killed_process_left(sqlite):
    sqlite.create_tables()
    code = """
        enqueue()
        child_hears, parent_says = os.pipe()
        if not fork_in_c():
            os.read(child_hears, 1)
            enqueue()
            os._exit(0)
        client.close()
        in_child(lambda: (enqueue(), os._exit(0)))
        os.write(parent_says, b".")
        os.wait()
    """
    run_script(sqlite, FORK + code)
    assert sqlite.client().count() == 3


def test_sqlite_is_refused_after_a_fork_in_c_amid_a_write(sqlite):
    sqlite.create_tables()
    code = """
        def report():
            try:
                enqueue()
            except pgqueue.DatabaseError as error:
                print(error, flush=True)
            os._exit(0)

        with client.driver.session(pgqueue.drivers.Mode.ATOMIC):
            in_child(report, fork_in_c)
        enqueue()
    """
    assert "--lazy-apps" in run_script(sqlite, FORK + code)
    assert sqlite.client().count() == 1


def test_a_fork_amid_a_running_worker_and_busy_producers(database, client):
    code = """
        mux, runs = pgqueue.Mux(), []
        mux.handler("note")(lambda job: runs.append(job.id))
        worker, errors = pgqueue.Worker(client, mux, poll=0.1), []
        worker.subscribe(errors.append, pgqueue.events.InternalError)
        worker.start()
        producers = [
            threading.Thread(target=lambda: [enqueue() for _ in range(100)]) for _ in range(3)
        ]
        for producer in producers:
            producer.start()
        for _ in range(8):
            in_child(enqueue)
        while len(runs) < 308:
            time.sleep(0.01)
        assert len(client.workers()) == 1 and worker.stop()
        assert len(set(runs)) == 308 and errors == [], errors
    """
    run_script(database, FORK + code)
    assert client.count(state="completed") == client.count() == 308
    assert_intact(database)


@pytest.mark.parametrize(
    "last",
    [
        "complete(0, {}, {}, True)",  # Python 3.11 keeps the statement of an executemany
        "_cursor.execute('VALUES (1), (2), (3)').fetchone()",  # and any keeps one that is half read
    ],
)
def test_a_child_inherits_no_connection_through_a_session_that_has_ended(sqlite, last):
    """It would write with no lock. Another thread may still refer to its session at the fork."""
    sqlite.client().migrate()
    code = f"""
        from pgqueue.drivers.session import Mode

        with client.store.session(Mode.WRITE) as session:
            session.{last}
        in_child(count_open_files)
    """
    assert run_script(sqlite, FORK + code) == "0\n"


def test_a_client_that_is_made_during_a_fork_leaves_the_child_no_connection(sqlite):
    sqlite.create_tables()
    code = """
        from pgqueue.drivers.session import Mode

        reading, forking, opened, forked = (threading.Event() for _ in range(4))

        def delay_the_fork():
            with client.store.session(Mode.READ):
                reading.set()
                forking.wait()
                threading.Timer(0.1, use_a_new_client).start()
                opened.wait(1)  # in vain, if the new client waits for the fork

        def use_a_new_client():
            new = pgqueue.Client(f"sqlite:///{client.driver.path}")
            with new.store.session(Mode.READ):
                opened.set()
                forked.wait()

        os.register_at_fork(before=forking.set, after_in_parent=forked.set)
        threading.Thread(target=delay_the_fork).start()
        reading.wait()
        in_child(count_open_files)
    """
    assert run_script(sqlite, FORK + code) == "0\n"


@pytest.mark.parametrize("ending", ["others[0].close()", "others.clear(), gc.collect()"])
def test_a_fork_waits_for_a_connection_that_is_being_closed(sqlite, ending):
    sqlite.create_tables()
    code = f"""
        from pgqueue.drivers.sqlite.pool import FileConnection

        closing, close = threading.Event(), FileConnection.close

        def close_slowly(conn):  # as when it has a large log to move into the file
            closing.set()
            time.sleep(0.3)
            close(conn)

        others = [pgqueue.Client(f"sqlite:///{{client.driver.path}}")]
        others[0].count()
        FileConnection.close = close_slowly
        threading.Thread(target=lambda: ({ending})).start()
        closing.wait()
        in_child(count_open_files)
    """
    assert run_script(sqlite, FORK + code) == "0\n"


def test_a_handler_may_fork(database, client):
    code = """
        import multiprocessing
        mux = pgqueue.Mux()

        @mux.handler("fork")
        def fork(job):
            child = multiprocessing.get_context("fork").Process(target=enqueue)
            child.start()
            child.join()

        client.enqueue_many([pgqueue.Request("fork", {})] * 8)
        assert pgqueue.Worker(client, mux, threads=4).drain().completed == 8
    """
    run_script(database, FORK + code)
    assert client.count(kind="note") == 8
    assert_intact(database)


def test_uwsgi_with_a_client_that_was_used_at_import(database, tmp_path):
    key = new_key()
    client = database.migrated_client(keys=key)
    (tmp_path / "shop.py").write_text(f"""
import json, os, pgqueue
client = pgqueue.Client({database.url!r}, schema={database.schema!r}, keys={key!r})
client.enqueue("master", {{}})

def application(environ, start_response):
    job = client.enqueue("request", {{"order": environ["PATH_INFO"]}})
    start_response("200 OK", [])
    return [json.dumps([job.id, os.getpid()]).encode()]
""")
    port = free_port()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def order(number):
        with direct.open(f"http://127.0.0.1:{port}/{number}", timeout=60) as response:
            return json.load(response)

    command = [
        Path(sys.executable).with_name("uwsgi"),
        *("--master", "--processes=4", "--max-requests=15", "--min-worker-lifetime=0"),
        *("--die-on-term", "--need-app", "--disable-logging", "--module=shop"),
        *(f"--http-socket=127.0.0.1:{port}", f"--virtualenv={sys.prefix}"),
    ]
    with subprocess.Popen(command, cwd=tmp_path) as server, ThreadPoolExecutor(8) as pool:
        try:
            eventually(lambda: is_listening(port))
            ids, pids = zip(*pool.map(order, range(60)), strict=True)
        finally:
            server.terminate()
    assert len(set(pids)) > 1
    assert [client.get(id).args["order"] for id in ids] == [f"/{n}" for n in range(60)]
    assert client.count() == 61
    stored = database.connect().execute(f"SELECT args FROM {table(database, 'job')}").fetchall()
    nonces = {args[HEADER : HEADER + 16] for (args,) in stored}
    assert len(nonces) == 61
    assert_intact(database)


def test_gunicorn_with_preload_and_recycled_workers(database, client, tmp_path):
    (tmp_path / "shop.py").write_text(f"""
import pgqueue
client = pgqueue.Client({database.url!r}, schema={database.schema!r})
client.enqueue("master", {{}})

def app(environ, start_response):
    client.enqueue("request", {{}})
    start_response("200 OK", [])
    return []
""")
    (tmp_path / "gunicorn.conf.py").write_text("""
control_socket_disable = True

def on_exit(server):
    import shop
    shop.client.enqueue("master", {})
""")
    address = f"127.0.0.1:{free_port()}"
    options = ["--preload", "--workers=4", "--max-requests=5", f"--bind={address}"]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    command = [sys.executable, "-m", "gunicorn", *options, "shop:app"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any("Booting worker" in line for line in server.stderr)
            for _ in range(40):
                direct.open(f"http://{address}", timeout=60).close()
        finally:
            server.terminate()
            server.communicate()
    assert client.count(kind="request") == 40
    eventually(lambda: client.count(kind="master") == 2)
    assert_intact(database)
