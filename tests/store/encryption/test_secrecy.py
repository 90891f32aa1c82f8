"""A marker is planted wherever a job's data can be, and then sought in the database."""

import html
import logging
import re

import attrs
import pytest
from werkzeug.test import Client as Browser

import pgqueue
from pgqueue import Batch, Complete, Encrypted, MoveToDlq, Omitted, Request, Snooze, Unique, Worker
from pgqueue.testing import advance_time
from pgqueue.web import create_app
from tests.store.encryption.tools import NEW, NEW_ID, OLD, OLD_ID, protected, sql, stolen

PLACES = {
    *("args", "bulk", "output", "step", "progress", "log", "error", "reason", "snoozed", "twin"),
    *("joined", "added", "schedule", "mended", "signal", "early", "child", "label", "undo"),
    *("target", "outcome", "key", "taken", "delivered", "untaken", "status"),
}
SORTS = {
    "args",
    "outputs",
    "errors",
    "steps",
    "progress",
    "logs",
    "schedules",
    "signals",
    "messages",
    "published",
    "actions",
}
logger = logging.getLogger("shop")


def mark(place):
    return f"Marker_{place}_"


def marks_in(text):
    return set(re.findall(r"Marker_([a-z]+)_", text))


def plant(client, conn):
    """Take jobs through retries, steps, signals, schedules and death."""
    mux = pgqueue.Mux()
    mux.handler("echo")(lambda job: Complete(job.args))
    mux.handler("refuse")(lambda job: MoveToDlq(f"{mark('reason')}: no"))
    mux.handler("label")(lambda job: Complete(mark("label")))
    mux.handler("collect")(lambda job: Complete(list(job.parent_outputs().values())))
    mux.handler("snooze")(lambda job: None if job.args else Snooze(0, args=[mark("snoozed")]))

    @mux.handler("fail", backoff=lambda attempt: 0)
    def fail(job):
        assert job.step("charge", lambda: mark("step")) == mark("step")
        job.progress(1, 2, mark("progress"))
        logger.warning(mark("log"))
        raise LookupError(f"{mark('error')} has no order {job.args['order']}")

    @mux.handler("join")
    def join(job):
        job.complete_in(conn, mark("joined"))
        conn.commit()

    @mux.handler("grow", backoff=lambda attempt: 0)
    def grow(job):
        job.extend([Request("echo", [mark("added")])])
        return Complete(mark("output")) if job.attempt > 1 else pgqueue.Retry()

    @mux.handler("order")
    def order(job):
        job.undo("release", Request("echo", [mark("undo")]))
        labels = job.map("labels", [Request("label", [mark("child")])] * 2)
        return MoveToDlq(f"{job.wait_for('early')} {job.wait_for('paid')} {labels}")

    @mux.handler("cart")
    def fill(job):
        job.publish("status", mark("status"))
        return MoveToDlq(str([job.receive(name, "cart") for name in ("a", "b", "c")]))

    for number in (1042, 1043):
        client.enqueue("fail", {"to": mark("args"), "order": number}, max_attempts=2)
    client.enqueue_many([Request("echo", [mark("bulk")]), Request("refuse"), Request("snooze")])
    for args in ([], [mark("twin")]):
        client.enqueue("echo", args, unique=Unique(key="one", replace=True))
    client.update(client.enqueue("echo").id, args=[mark("mended")])
    client.start(Batch("batch", [Request("grow")], on_finish=Request("collect")))
    client.set_schedule("daily", Request("echo", [mark("schedule")], unique=True), cron="@daily")
    client.fire_schedule("daily")
    client.set_schedule("named", Request("echo", unique=Unique(key=mark("key"))), cron="@daily")
    client.fire_schedule("named")
    client.enqueue("order")
    cart = client.enqueue("cart").id
    client.send("cart", mark("taken"), id="first")
    client.signal("early", mark("early"))
    client.record_outcome(client.record_action("delete", mark("target")), mark("outcome"))
    worker = Worker(client, mux, capture_logs=True)
    worker.work_inline()
    client.signal("paid", mark("signal"))
    client.send("cart", mark("delivered"))
    client.send("cart", mark("untaken"))
    client.enqueue("join")
    worker.work_inline()
    client.retry(cart, from_step="c")
    client.cancel(cart)


def answers(client):
    """All that a reader is told, less the times."""
    jobs = [
        (
            *(job.id, job.state, job.args, job.output, job.steps, job.progress, job.published),
            [(error.message, error.traceback) for error in job.errors],
            [line.message for line in job.logs],
        )
        for size in (None, 20)
        for job in client.jobs(max_bytes=size)
    ]
    groups = client.dead_letters()
    filters = [
        *({"error": group.error} for group in groups),
        *({"search": text} for text in (mark("ERROR"), "1043", "enc1", "test_secrecy")),
        {"args": {"order": 1042}},
        {"error": f"LookupError: {mark('error')} has no order 1042"},
    ]
    return (
        jobs,
        [(group.kind, group.error, group.count) for group in groups],
        [([job.id for job in client.jobs(**each)], client.count(**each)) for each in filters],
        [(action.target, action.outcome) for action in client.actions()],
        [message.payload for message in client.messages("cart")],
        [call.value for id in client.ids(kind="cart") for call in client.timeline(id)],
        [schedule.options["unique"] for schedule in client.schedules()],
    )


def test_with_keys_no_marker_is_stored(database, keyed):
    plant(keyed, database.connect())
    assert marks_in(repr(answers(keyed))) == PLACES
    assert protected(keyed) == {OLD_ID: {*SORTS, "unique secret"}}
    assert [job.args for job in keyed.jobs(kind="echo")].count([mark("added")]) == 1
    dump = stolen(database)
    assert marks_in(dump) == set()
    assert "LookupError" in dump
    assert OLD[10:30] not in dump


def test_reencrypt_hides_what_was_plain_and_changes_no_answer(database, client, keyed):
    plant(client, database.connect())
    assert marks_in(stolen(database)) == PLACES
    assert protected(client) == {None: {*SORTS, "digests"}}
    digests = sql(
        client, "SELECT key FROM pgqueue.unique_key UNION SELECT digest FROM pgqueue.addition"
    )
    before = answers(client)
    assert answers(keyed) == before

    assert keyed.reencrypt() > 0
    assert answers(keyed) == before
    if database.kind == "sqlite":  # its free pages and its log still have the old text
        database.connect().executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
    dump = stolen(database)
    assert marks_in(dump) == set()
    assert len(digests) == 4 and not any(digest in dump for (digest,) in digests)

    assert database.client(keys=[NEW, OLD]).reencrypt() > 0
    rotated = database.client(keys=[NEW])
    assert protected(rotated) == {NEW_ID: {*SORTS, "unique secret"}}
    assert OLD_ID not in stolen(database) or database.kind == "sqlite"
    assert answers(rotated) == before
    assert rotated.reencrypt() == 0


def test_a_reader_without_the_key_sees_markers(database, client, keyed):
    plant(keyed, database.connect())
    job, marker = client.jobs(kind="fail")[0], f"<encrypted with key {OLD_ID}>"
    assert job.args == job.steps["charge"] == Encrypted(OLD_ID)
    assert attrs.astuple(job.progress) == (1, 2, marker)
    assert {line.message for line in job.logs} == {marker}
    assert {(e.message, e.traceback) for e in job.errors} == {(f"LookupError: {marker}", marker)}
    assert client.jobs(kind="label")[0].output == Encrypted(OLD_ID)
    assert client.get(job.id, max_bytes=0).args == keyed.get(job.id, max_bytes=0).args
    assert isinstance(client.get(job.id, max_bytes=0).args, Omitted)
    assert {group.error for group in client.dead_letters()} == {marker, f"LookupError: {marker}"}
    assert client.actions()[0].target == marker
    for content in ({"args": {"order": 1}}, {"search": "x"}, {"error": "no"}):
        with pytest.raises(pgqueue.MissingKey, match=OLD_ID):
            client.count(**content)
    assert client.count(meta={"a": 1}) == 0


def test_the_dashboard_shows_values_or_markers(sqlite):
    keyed = sqlite.client(keys=[OLD])
    keyed.migrate()
    plant(keyed, sqlite.connect())
    paths = ["/", "/jobs", "/dead", "/log", "/schedules", *(f"/jobs/{j.id}" for j in keyed.jobs())]

    def pages(client):
        responses = list(map(Browser(create_app(client, authorize=lambda _: True)).get, paths))
        assert [response.status_code for response in responses] == [200] * len(paths)
        return html.unescape("".join(response.text for response in responses))

    with_key, without = pages(keyed), pages(sqlite.client())
    assert marks_in(with_key) == PLACES - {"key"}  # which no page shows
    assert marks_in(without) == set()
    assert f"encrypted with key {OLD_ID}" in without
    assert "enc1:" not in with_key + without


def test_purge_finds_encrypted_args_and_blanks_the_encrypted_log(keyed):
    keyed.enqueue("pay", {"customer": 42}, tags=["customer:42"])
    keyed.enqueue("pay", {"customer": 43})
    keyed.record_action("retry", "jobs: tags customer:42")
    assert keyed.purge(args={"customer": 43}) == keyed.purge(tags=["customer:42"]) == 1
    assert keyed.actions()[0].target == "jobs: tags (erased)"
    assert set(protected(keyed)) == {OLD_ID}


@pytest.mark.parametrize("keys", [[], [OLD]], ids=["plain", "keyed"])
def test_text_that_looks_encrypted_is_only_text(sqlite, mux, keys):
    client = sqlite.client(keys=keys)
    client.migrate()
    lookalike = sqlite.client(keys=[NEW]).store.keys.seal('"other"', "args of echo")

    @mux.handler("echo")
    def echo(job):
        job.progress(1, note=job.step("step", lambda: job.args))
        return MoveToDlq(job.args)

    id = client.enqueue("echo", lookalike).id
    client.record_action("look", lookalike)
    Worker(client, mux).work_inline()
    for reader in (client, sqlite.client(keys=[NEW, OLD])):
        job = reader.get(id)
        texts = {job.args, job.steps["step"], job.progress.note, job.errors[0].message}
        assert texts | {reader.dead_letters()[0].error, reader.actions()[0].target} == {lookalike}
    assert NEW_ID not in protected(client)


def test_altered_args_are_an_error_and_never_reach_a_handler(keyed, mux):
    seen = []
    mux.handler("pay")(lambda job: seen.append(job.args))
    altered, _ = keyed.enqueue_many([Request("pay", [1]), Request("pay", [2])])
    sql(keyed, "UPDATE pgqueue.job SET args = args || 'AAAA' WHERE id = :id", id=altered.id)
    Worker(keyed, mux).work_inline()
    assert seen == [[2]]
    with pytest.raises(pgqueue.DecryptError, match="altered"):
        keyed.get(altered.id)
    assert [job.args for job in keyed.jobs()] == [[2], Encrypted(None)]
    assert "altered" in keyed.doctor(listen=False)[-1].problem
    with pytest.raises(pgqueue.DecryptError, match="1 cannot be read"):
        pgqueue.Client(keyed.driver, keys=[NEW, OLD]).reencrypt()
    advance_time(keyed, 2 * 86400)
    Worker(keyed, mux).work_inline()
    assert keyed.retry(altered.id).errors[-1].message.endswith("altered or damaged")
