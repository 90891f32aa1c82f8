"""A worker follows its Mux, and tells of queues that it was probably meant to work."""

import os
import subprocess
import sys

import pytest

from pgqueue import Complete, Limit, Mux, Worker
from tests.support.waiting import eventually


@pytest.fixture
def client(sqlite):
    client = sqlite.client()
    client.migrate()
    return client


def output_of(client, kind):
    """Of a second job, since the first may go to a claim that began before a change."""
    client.wait(client.enqueue(kind).id, timeout=30)
    return client.wait(client.enqueue(kind).id, timeout=30).output


def test_a_running_worker_takes_up_new_handlers_and_middleware(client):
    mux, inner = Mux(), Mux()
    mux.include(inner)
    waiting = client.enqueue("late").id
    with Worker(client, mux, poll=600):
        inner.handler("late")(lambda job: Complete("handled"))
        assert client.wait(waiting, timeout=30).output == "handled"
        eventually(lambda: client.workers()[0].kinds == ["late"])
        mux.use(lambda job, call_next: Complete("wrapped"))
        assert output_of(client, "late") == "wrapped"


def test_a_running_worker_uses_a_cell_that_was_run_again(client, caplog):
    cell = "@mux.task(name='version')\ndef version(): return {}"
    names = {"__name__": "__main__", "mux": Mux()}
    exec(cell.format(1), names)
    with Worker(client, names["mux"]):
        assert output_of(client, "version") == 1
        exec(cell.format(2), names)
        assert output_of(client, "version") == 2
        names["mux"].on_startup(print)
        eventually(lambda: "new hook waits for its next start" in caplog.text)


def test_a_running_worker_outlives_a_clash_of_included_handlers(client, caplog):
    mux, inner = Mux(), Mux()
    mux.include(inner)
    mux.handler("job")(lambda job: Complete("first"))
    with Worker(client, mux):
        inner.handler("job")(lambda job: Complete("second"))
        assert output_of(client, "job") == "first"
    assert caplog.text.count("keeps its former handlers") == 1


def test_why_waiting_follows_an_alias(client):
    mux = Mux()
    mux.handler("charge", aliases=["bill"])(lambda job: None)
    client.pause(kind="charge")
    client.set_limit(Limit(rate=1, per=3600), kind="charge")
    with Worker(client, mux):
        first, second = (client.enqueue("bill").id for _ in range(2))
        assert client.why_waiting(first) == "Kind charge is paused."
        assert "hold" in [finding.check for finding in client.doctor(listen=False)]
        client.resume(kind="charge")
        client.wait(first, timeout=30)
        assert "limit on kind charge" in client.why_waiting(second)


def test_a_drain_waits_out_a_hold_on_the_kind_behind_an_alias(client):
    mux = Mux()
    mux.handler("charge", aliases=["bill"])(lambda job: None)
    client.enqueue("bill")
    client.pause(kind="charge", until=0.5)
    assert Worker(client, mux).drain(wait=60).completed == 1


def test_a_drain_leaves_a_job_that_it_cannot_read_to_one_that_can(database):
    client, old, new = database.client(), Mux(), Mux()
    client.migrate()
    old.task(name="pay")(lambda: None)
    new.task(name="pay")(lambda currency: None)
    client.enqueue("pay", {"currency": "EUR"})
    assert Worker(client, old).drain(wait=3600).remaining == 1
    assert Worker(client, new).drain(wait=3600).completed == 1


def test_a_tuple_in_a_task_s_dict_comes_back_as_a_list(client):
    mux = Mux(client=client)

    @mux.task
    def measure() -> dict:
        return {"size": (640, 480), "frames": [(1, 2)]}

    job = measure.enqueue()
    Worker(client, mux).drain()
    assert measure.result(job.id) == {"size": [640, 480], "frames": [[1, 2]]}


def test_a_mistyped_queue_is_reported_once(database, caplog):
    client, mux = database.client(), Mux()
    client.migrate()
    mux.handler("job")(lambda job: None)
    client.cancel(client.enqueue("job", queue="mails").id)
    for queue in "mail", "shard1", "tenant.acme":
        client.enqueue("job", queue=queue)
    mistyped = {"mial": "mail", "MAIL": "mail", "shard?": "shard1", "shard[12]": "shard1"}
    mistyped["Tenant.*"] = "tenant.acme"
    innocent = ["mails", "shard2", "video", "region.*"]
    assert Worker(client, mux, queues=[*mistyped, *innocent]).drain().completed == 0
    assert [record.args[:2] for record in caplog.records] == list(mistyped.items())
    assert "only * is special" in caplog.records[2].message


def test_the_command_line_takes_patterns(client, sqlite, tmp_path):
    source = "import pgqueue\nmux = pgqueue.Mux()\nmux.handler('job')(lambda job: None)"
    (tmp_path / "shop.py").write_text(source)
    client.enqueue("job", queue="mail")

    def drain(queues):
        command = [sys.executable, "-m", "pgqueue", "work", "shop:mux", "--drain", "-q", queues]
        env = {**os.environ, "PGQUEUE_DATABASE_URL": sqlite.url}
        run = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        return run.stdout + run.stderr

    assert drain("mai?").count("Is that the one?") == 1
    assert "1 completed" in drain("*")
