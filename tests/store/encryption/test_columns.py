"""The list of sealed columns is complete, and a value that is replaced or moved is an error."""

import base64
import re

import pytest

import pgqueue
from pgqueue import Complete, DecryptError, Encrypted, MoveToDlq, Request, Worker
from pgqueue.codec.keys import HEADER, Keyring
from pgqueue.drivers import Mode
from pgqueue.drivers.statements import named_statements
from pgqueue.store.encryption.columns import COLUMNS
from tests.store.encryption.tools import NEW, OLD, sql

JOB = "state queue grp kind tags meta unique_key sequence name awaits"
#: The columns of text that hold only names, states, options, digests and counts.
PLAIN = {
    "job": f"{JOB} missing_key wait",
    "history": f"{JOB} unwinding",
    "note": "topic name sort state detail signal",
    "action_log": "actor action key",
    "activity": "queue state",
    "addition": "digest run",
    "edge": "state",
    "encryption": "name",
    "ended_worker": "name info ending exit",
    "gate": "scope name",
    "hooked_kind": "kind",
    "kind_mark": "kind counts",
    "kind_total": "kind counts slowdown",
    "migration": "oldest_release",
    "notice": "queue payload",
    "rate_start": "scope name grp",
    "rescue": "state",
    "rule": "topic name value",
    "rule_change": "topic name queue grp",
    "limit_waiter": "scope jobs",
    "turn": "queue grp",
    "schedule": "name timing",
    "highest_id": "name",
    "settler_inbox": "sequence signal",
    "message": "key id tags",
    "signal": "key tags",
    "signal_wait": "key",
    "tally": "state queue kind",
    "timing": "body",
    "total": "state queue kind",
    "unique_key": "key until basis",
    "worker": "name state stuck info release",
    "worker_order": "wanted",
    "workflow": "name",
}
SEALED = {(table, column.name) for column in COLUMNS for table in column.tables}


def test_every_column_of_text_is_listed_as_sealed_or_as_plain(postgres):
    client = postgres.client()
    client.migrate()
    texts = sql(
        client,
        "SELECT CAST(table_name AS text), CAST(column_name AS text) FROM information_schema.columns"
        " JOIN information_schema.tables USING (table_schema, table_name)"
        " WHERE table_schema = :schema AND table_type = 'BASE TABLE'"
        " AND data_type NOT IN ('bigint', 'integer', 'smallint', 'boolean', 'double precision')",
        schema=postgres.schema,
    )
    plain = {(table, name) for table, names in PLAIN.items() for name in names.split()}
    assert set(texts) - plain == SEALED


@pytest.mark.parametrize("folder", ["shared", "postgres", "sqlite"])
def test_data_is_given_to_statements_under_the_names_that_are_sealed(folder):
    """Any other name would pass the sealing session by."""
    # They copy stored values, or are reached only through the sealing session's own methods.
    exempt = {
        "deliver_signals",
        "put_back_messages",
        "mark_messages_taken",
        "complete",
        "insert_jobs",
        "copy_jobs",
        "insert_hooks",
    }
    unsealed = set()
    for name, text in named_statements(folder).items():
        for table, column in SEALED:
            into = rf"INSERT INTO pgqueue\.{table}\b[^()]*\([^()]*\b{column}\b"
            update = rf"(?s)UPDATE pgqueue\.{table}\b.*\b{column} = "
            given = rf":(new_)?{column}\b|\b(new_)?{column} text\b"
            copied = re.search(r"FROM pgqueue\.(job|history)\b", text) and "@rows" not in text
            written = re.search(update, text) or (re.search(into, text) and not copied)
            if written and not re.search(given, text):
                unsealed.add(name)
    assert unsealed <= exempt


def test_a_topic_of_notes_that_is_not_listed_is_not_stored(keyed):
    note = {"job_id": 1, "topic": "other", "name": "", "body": '"secret"'}
    with pytest.raises(ValueError, match="not enough"), keyed.store.session(Mode.WRITE) as session:
        session.run_rows("save_notes", [note])


@pytest.fixture
def two_jobs(keyed, mux):
    """Jobs of two kinds that have ended, each with a value in every column."""

    def handle(job):
        job.step("first", lambda: job.id)
        job.step("second", lambda: -job.id)
        job.progress(1, note=f"at {job.id}")
        return Complete(job.id) if job.attempt > 1 else pgqueue.Retry(0, f"not yet {job.id}")

    for kind in ("pay", "refund"):
        mux.handler(kind)(handle)
    jobs = keyed.enqueue_many([Request("pay", [1]), Request("refund", [2])])
    Worker(keyed, mux).work_inline()
    return [job.id for job in jobs]


@pytest.mark.parametrize(
    "move",
    [
        "history SET args = (SELECT args FROM pgqueue.history WHERE id = :other) WHERE id = :id",
        "history SET kind = 'refund' WHERE id = :id",
        "history SET output = args WHERE id = :id",
        "history SET output = (SELECT output FROM pgqueue.history WHERE id = :other)",
        "history SET errors = (SELECT errors FROM pgqueue.history WHERE id = :other)",
        "note SET name = 'third' WHERE job_id = :id AND name = 'second'",
        "note SET job_id = :id, name = 'moved' WHERE job_id = :other AND topic = 'progress'",
    ],
    ids=["args", "kind", "column", "output", "errors", "step", "progress"],
)
def test_a_value_that_was_moved_is_an_error(keyed, two_jobs, move):
    id, other = two_jobs
    assert keyed.get(id).output == id
    sql(keyed, f"UPDATE pgqueue.{move}", id=id, other=other)
    with pytest.raises(DecryptError):
        keyed.get(id)


def test_args_and_payloads_that_were_moved_reach_no_handler(keyed, mux):
    seen = []
    mux.handler("refund")(lambda job: seen.append(job.args))
    mux.handler("ship")(lambda job: seen.append(job.wait_for("paid:2")))
    keyed.enqueue_many([Request("pay", [100]), Request("ship")])
    keyed.signal("paid:1", True)
    sql(keyed, "UPDATE pgqueue.job SET kind = 'refund' WHERE kind = 'pay'")
    sql(keyed, "UPDATE pgqueue.signal SET key = 'paid:2'")
    Worker(keyed, mux).work_inline()
    assert seen == []
    assert ["altered" in job.errors[-1].message for job in keyed.jobs()] == [True, True]


def test_once_required_plain_json_replaces_nothing(keyed, two_jobs):
    keyed.signal("paid", 1)
    keyed.require_encryption()
    [(args,), _] = sql(keyed, "SELECT args FROM pgqueue.history")
    columns = "id, created_at, run_at, priority, attempt, max_attempts, crashes, watched, state"
    row = "99, 0, 0, 0, 0, 1, 0, false, 'completed', 'default', '', 'pay', 0"
    insert = f"INSERT INTO pgqueue.{{}} ({columns}, queue, grp, kind, first_due_at, {{}})"
    for statement in [
        "UPDATE pgqueue.history SET output = '1'",
        "UPDATE pgqueue.history SET args = '1'",
        "UPDATE pgqueue.note SET body = '1', signal = 'paid' WHERE topic = 'step'",
        "UPDATE pgqueue.signal SET payload = '1'",
        "UPDATE pgqueue.encryption SET value = '\"00\"' WHERE name = 'secret'",
        "INSERT INTO pgqueue.note (job_id, topic, name, body) VALUES (1, 'step', 'third', '1')",
        insert.format("job", "args") + f" VALUES ({row}, '1')",
        insert.format("history", "finished_at, args") + f" VALUES ({row}, 0, '1')",
        insert.format("history", "finished_at, args, output") + f" VALUES ({row}, 0, :args, '1')",
    ]:
        with pytest.raises(pgqueue.Error, match="requires encryption"):
            sql(keyed, statement, args=args)
    keyed.migrate(target=2)
    triggers = "SELECT name FROM sqlite_master"
    if keyed.store.dialect.name == "postgres":
        triggers = "SELECT CAST(tgname AS text) FROM pg_trigger WHERE tgrelid @in_query(SELECT oid"
        triggers += " FROM pg_class WHERE relnamespace = to_regnamespace(:schema))"
    names = sql(keyed, triggers, schema=keyed.driver.statements.schema)
    assert sum("encrypted_" in name for (name,) in names) == 5  # those that 0.2.0 can drop


def test_what_was_plain_before_it_was_required_still_runs(client, keyed, mux):
    mux.handler("ship")(lambda job: MoveToDlq(job.wait_for("paid")))
    job = client.enqueue("ship", [1])
    Worker(client, mux).work_inline()
    client.signal("paid", "in full")
    keyed.require_encryption()
    for _ in range(2):
        Worker(keyed, mux).work_inline()
        assert keyed.retry(job.id).errors[-1].message == "in full"


def test_release_0_2_can_read_what_is_sealed_now_and_the_reverse(database, keyed):
    """That release encrypts the JSON alone, and decodes all that it decrypts."""
    cipher = Keyring([OLD])._first.cipher
    job = keyed.enqueue("pay", {"to": "ada"})
    [(stored,)] = sql(keyed, "SELECT args FROM pgqueue.job")
    sealed = base64.b64decode(stored[HEADER:] + "==")
    assert cipher.decrypt(sealed[:12], sealed[12:], None).strip() == b'{"to":"ada"}'

    unbound = base64.b64encode(bytes(12) + cipher.encrypt(bytes(12), b'{"to":"bob"}', None))
    sql(keyed, "UPDATE pgqueue.job SET args = :a", a=stored[:HEADER] + unbound.decode().rstrip("="))
    assert keyed.get(job.id).args == {"to": "bob"}
    rotated = database.client(keys=[NEW, OLD])
    rotated.reencrypt()
    sql(keyed, "UPDATE pgqueue.job SET kind = 'refund'")
    assert rotated.jobs()[0].args == Encrypted(None)
