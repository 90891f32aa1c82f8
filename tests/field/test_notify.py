"""A notifying commit takes a cluster-wide lock, so producers send few notices, or none."""

import pytest
from psycopg import IsolationLevel, sql

from pgqueue import Request, Worker
from pgqueue.drivers import Notice
from pgqueue.drivers.postgres import decode
from tests.field.tools import notes
from tests.support.waiting import eventually


@pytest.fixture
def heard(site):
    """Returns the payloads that were sent since it was last called."""
    channel = sql.Identifier(f'"{site.schema}".jobs')
    conn, payloads = site.connect(autocommit=True), []
    conn.add_notify_handler(lambda notice: payloads.append(notice.payload))
    conn.execute(sql.SQL("LISTEN {}").format(channel))

    def since():
        # Notices arrive in commit order, so this one comes last.
        eventually(lambda: conn.execute(sql.SQL("NOTIFY {}, 'end'").format(channel)) and payloads)
        eventually(lambda: conn.execute("SELECT") and "end" in payloads)
        sent = [payload for payload in payloads if payload != "end"]
        payloads.clear()
        return sent

    return since


def defer_notices(site):
    """As when another open transaction has enqueued, but with no lock on a table."""
    name = f'"{site.schema}".undeferred'
    site.connect(autocommit=True).execute(
        "SELECT pg_advisory_lock(hashtextextended(%s, 0))", [name]
    )


@pytest.fixture(params=["alone", "beside another"])
def either_way(request, site):
    if request.param != "alone":
        defer_notices(site)


def test_a_bulk_enqueue_sends_one_notice(site, heard):
    client = site.client()
    client.enqueue_many(notes(10_000))
    assert len(heard()) == 1
    client.enqueue_many(Request("note", {}, group=str(n)) for n in range(1_000))
    assert len(heard()) == 1


def test_a_future_job_or_a_rollback_sends_none(site, heard, either_way):
    client, conn = site.client(), site.connect()
    client.enqueue("note", {}, delay=3600)
    client.enqueue_many(notes(10), delay=3600)
    client.enqueue("note", {}, conn=conn)
    conn.rollback()
    assert heard() == []


def test_a_trigger_on_many_rows_sends_one(site, heard, either_way):
    site.sql("SELECT pgqueue.enqueue('note') FROM generate_series(1, 1000)")
    assert len(heard()) == 1


def test_the_longest_names_fit_in_a_notice(site, heard):
    site.client().enqueue("😀" * 255, {}, queue="😀" * 255, group='"' * 255)
    assert len(heard()) == 1


def test_with_notify_off_none_is_sent_and_jobs_still_run(site, heard, mux, runs):
    client = site.client(notify=False)
    with Worker(client, mux, poll=0.1):
        client.enqueue("note", {})
        client.enqueue("note", {}, delay=0.1)
        client.enqueue_many(notes(10), sequence="one by one")
        eventually(lambda: len(runs) == 12)
    assert heard() == []


def notices(payloads):
    return [decode(payload.encode()) for payload in payloads]


def test_each_lone_enqueue_is_announced_with_its_lane(site, heard, either_way):
    client, conn = site.client(), site.connect()
    client.enqueue("a", {}, queue="q")
    client.enqueue("b", {}, queue="q", conn=conn)
    conn.commit()
    site.sql("""SELECT pgqueue.enqueue('c', queue => 'q', "group" => 'g"')""")
    lanes = [notice.lane for notice in notices(heard())]
    assert lanes == [("q", 0, "", "a"), ("q", 0, "", "b"), ("q", 0, 'g"', "c")]


def test_many_lanes_are_announced_by_their_queues(site, heard, either_way):
    requests = [Request("note", {}, queue=f"q{n % 2}", group=str(n)) for n in range(100)]
    site.client().enqueue_many(requests)
    assert set(notices(heard())) == {Notice(queue="q0"), Notice(queue="q1")}
    site.sql("""SELECT pgqueue.enqueue('a', "group" => n::text) FROM generate_series(1, 99) n""")
    sent = notices(heard())
    assert len(sent) < 10 and sent[-1] == Notice(queue="default")


def test_an_open_transaction_silences_nobody(site, heard, either_way):
    client, conn = site.client(), site.connect()
    for _ in range(50):
        client.enqueue("slow", {}, conn=conn)
        client.enqueue("quick", {})
        site.sql("SELECT pgqueue.enqueue('by sql')")
    assert [notice.lane.kind for notice in notices(heard())] == ["quick", "by sql"] * 50
    held = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
    assert len(conn.execute(held).fetchall()) <= 1
    conn.commit()
    assert {notice.queue for notice in notices(heard())} == {"default"}


def committing(site, heard, queues):
    """The notices of transactions that are all between their triggers and their commits at once."""
    conns = [site.connect() for _ in queues]
    for conn, queue in zip(conns, queues, strict=True):
        conn.execute(f"SELECT {site.schema}.enqueue('note', queue => %s)", [queue])
    for conn in conns:
        conn.execute("SET CONSTRAINTS ALL IMMEDIATE")
    for conn in conns:
        conn.commit()
        conn.close()
    return [(notice.queue or "") + "+" * notice.incomplete for notice in notices(heard())]


def test_commits_at_the_same_moment_share_their_notices(site, heard):
    # The first always sends its own. Each try may straddle a change of the locks.
    eventually(lambda: committing(site, heard, "xaaba") == ["x", "a", "a+", "b"])
    eventually(lambda: committing(site, heard, "xabcdef") == ["x", "a", "b", "c", "+"])


def test_serializable_producers_do_not_conflict(site):
    client, conns = site.client(), [site.connect(), site.connect()]
    defer_notices(site)
    site.sql("VACUUM ANALYZE pgqueue.notice")
    for conn in conns:
        conn.isolation_level = IsolationLevel.SERIALIZABLE
    for conn in conns * 2:
        client.enqueue("note", {}, conn=conn)
    for conn in conns:
        conn.commit()
    assert client.count() == 4


@pytest.mark.parametrize(
    "statement", ["TRUNCATE orders", "ALTER TABLE orders ADD note text", "RESET ALL"]
)
def test_a_notice_that_waits_for_the_commit_hinders_no_statement(site, heard, statement):
    defer_notices(site)
    conn = site.connect()
    conn.execute("CREATE TEMPORARY TABLE orders AS SELECT 1 AS id")
    site.client().enqueue("note", {}, conn=conn)
    conn.execute(statement)
    conn.commit()
    assert len(heard()) == 1


def test_the_tables_can_be_made_anew_after_an_enqueue(site, either_way):
    """As Django's flush does."""
    conn = site.connect()
    client = site.client().joining(lambda: conn)
    client.enqueue("note", {})
    client.migrate(target=0)
    client.migrate()
    conn.commit()
    assert client.count() == 0


def test_a_role_with_no_rights_enqueues_through_a_function_that_has_them(own_site):
    defer_notices(own_site)
    own_site.sql("CREATE ROLE visitor")
    own_site.sql(
        "CREATE FUNCTION public.sign_up() RETURNS bigint LANGUAGE sql SECURITY DEFINER"
        " AS $$ SELECT pgqueue.enqueue('note') $$"
    )
    conn = own_site.connect()
    conn.execute("SET ROLE visitor")
    conn.execute("SELECT public.sign_up()")
    conn.commit()
    assert own_site.client().count() == 1
