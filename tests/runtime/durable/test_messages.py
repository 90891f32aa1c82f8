"""Mailboxes: each message goes to exactly one call, in order, through every race."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from pgqueue import (
    DatabaseUnavailable,
    EncodeError,
    InvalidInput,
    JobLost,
    MoveToDlq,
    WaitTimeout,
    Worker,
)
from pgqueue.store.durable import messages
from pgqueue.store.flow import settle
from pgqueue.store.jobs.purge import tagged_calls
from pgqueue.store.upkeep.tidy import tidy
from pgqueue.testing import advance_time, assert_waiting, clear_jobs
from tests.runtime.durable.conftest import DAY, take_away, transaction
from tests.support.operations import replace_operation


def taking(count, **options):
    return lambda job: [job.receive(f"item-{n}", "cart", **options) for n in range(count)]


def until_none(job):
    taken = []
    while (item := job.receive(f"item-{len(taken)}", "cart")) is not None:
        taken.append(item)
    return taken


def left(client):
    return [message.payload for message in client.messages("cart")]


def test_messages_arrive_in_order_whether_sent_before_or_during_the_wait(shop):
    client = shop.client
    assert client.send("cart", 1)
    id = shop.start(taking(4))
    assert assert_waiting(client, id, "item-1").keys == ["cart"]
    assert client.why_waiting(id) == "It waits for a message to 'cart'."
    for item in 2, None, {"a": 4}, 5:
        client.send("cart", item)
    shop.work()
    assert (shop.output(id), left(client)) == ([1, 2, None, {"a": 4}], [5])
    calls = [(call.sort, call.key, call.value) for call in client.timeline(id)]
    assert calls[:2] == [("message", "cart", 1), ("message", "cart", 2)]
    clear_jobs(client)
    assert left(client) == []


def test_a_mailbox_and_a_signal_with_one_key_are_apart(shop):
    receiver, waiter = shop.start(taking(1)), shop.start(lambda job: job.wait_for("cart"))
    shop.client.signal("cart", "signal")
    shop.work()
    assert (shop.state(receiver), shop.output(waiter)) == ("pending", "signal")
    shop.client.send("cart", "message")
    shop.work()
    assert shop.output(receiver) == ["message"]


def test_an_id_is_remembered_for_the_retention_and_a_message_until_it_is_taken(shop):
    client = shop.client
    assert [client.send(key, 1, id="a") for key in ("cart", "cart", "other")] == [True, False, True]
    advance_time(client, 40 * DAY)
    tidy(client.store)
    [finding] = [each for each in client.doctor(listen=False) if each.check == "message"]
    assert "has 1 message that" in finding.problem
    assert "`pgqueue messages cart --purge`" in finding.advice
    assert client.purge_messages("other") == 1

    assert shop.output(shop.start(taking(1))) == [1]
    assert "message" not in [each.check for each in client.doctor(listen=False)]
    for days, is_new in (29, False), (2, True):
        advance_time(client, days * DAY)
        tidy(client.store)
        assert client.send("cart", 2, id="a") == is_new


def test_bad_input_is_refused(lite):
    with pytest.raises(InvalidInput, match="a mailbox's key"):
        lite.client.send("")
    with pytest.raises(InvalidInput, match="a message's id"):
        lite.client.send("cart", id=7)
    with pytest.raises(EncodeError, match="16 MiB"):
        lite.client.send("cart", "x" * 2**24)
    assert "aware datetime" in lite.error(
        lite.start(taking(1, timeout=datetime.min), max_attempts=1)  # noqa: DTZ901
    )


def test_a_sender_that_rolls_back_has_sent_nothing(shop, database):
    id, conn = shop.start(taking(1)), database.connect()
    shop.client.send("cart", "never", id="a", conn=conn)
    conn.rollback()
    shop.work()
    assert shop.state(id) == "pending"
    with transaction(conn):
        assert shop.client.send("cart", "sent", id="a", conn=conn)
    shop.work()
    assert shop.output(id) == ["sent"]


def test_a_sender_that_commits_late_holds_up_no_other_and_is_not_passed_over(pg, postgres):
    id = pg.start(taking(2))
    with transaction(postgres.connect()) as conn:
        pg.client.send("cart", "late", conn=conn)
        pg.client.send("cart", "prompt")
        pg.work()
    pg.work()
    assert pg.output(id) == ["prompt", "late"]


def test_many_senders_and_several_jobs_on_one_key(shop, database):
    client, senders, each = shop.client, 4, 25
    request = shop.define(until_none)
    jobs = client.enqueue_many([request] * 3)

    def send(sender):
        for n in range(each):
            client.send("cart", [sender, n], id=f"{sender}-{n}" if n % 2 else None)

    with Worker(client, shop.mux, threads=2), Worker(database.client(), shop.mux, threads=2):
        with ThreadPoolExecutor(senders) as pool:
            list(pool.map(send, range(senders)))
        for _ in jobs:
            client.send("cart")
        outputs = [client.wait(job.id, timeout=30).output for job in jobs]
    everything = [[sender, n] for sender in range(senders) for n in range(each)]
    assert sorted(item for output in outputs for item in output) == everything
    for output in outputs:
        assert sorted(output, key=lambda item: item[0]) == sorted(output)


def test_as_many_waiting_jobs_wake_as_there_are_messages(shop):
    ids = [shop.start(taking(1)) for _ in range(4)]
    shop.client.cancel(ids.pop(0))
    for item in "ab":
        shop.client.send("cart", item)
    shop.work()
    jobs = [shop.client.get(id) for id in ids]
    assert sorted(job.output for job in jobs if job.output) == [["a"], ["b"]]
    assert sorted(job.state for job in jobs) == ["completed", "completed", "pending"]


def test_the_settler_passes_no_message_that_another_call_may_give_back(pg, postgres):
    id = pg.start(taking(2))
    for item in 1, 2:
        pg.client.send("cart", item)
    conn = postgres.connect()
    conn.execute(f"DELETE FROM {postgres.schema}.message WHERE payload = '1'")
    assert settle.settle(pg.client.store, 100).more
    assert pg.state(id) == "pending"
    conn.rollback()
    pg.work()
    assert pg.output(id) == [1, 2]


@pytest.mark.parametrize("breaks", [messages.take, messages.write_calls])
def test_a_broken_connection_neither_loses_a_message_nor_takes_two(shop, monkeypatch, breaks):
    """It breaks after the commit, or between taking the message and committing its call."""
    failures = [DatabaseUnavailable("the connection broke")]

    def breaking(*args, **options):
        result = breaks(*args, **options)
        if failures:
            raise failures.pop()
        return result

    replace_operation(monkeypatch, breaks, breaking)
    for item in 1, 2, 3:
        shop.client.send("cart", item)
    id = shop.start(taking(2), max_attempts=1)
    assert (shop.output(id), left(shop.client), failures) == ([1, 2], [3], [])


def test_a_run_that_has_lost_its_job_takes_nothing(shop):
    def order(job):
        if not shop.ran:
            take_away(job.client)
            with pytest.raises(JobLost):
                job.receive("item-0", "cart")
            shop.ran += left(job.client)
        return taking(1)(job)

    shop.client.send("cart", 1)
    id = shop.start(order)
    shop.work(after=60)
    assert (shop.ran, shop.output(id)) == ([1], [1])


def test_a_take_waits_for_whoever_holds_its_job(pg, postgres):
    def order(job):
        conn = postgres.connect()
        conn.execute(f"SELECT FROM {postgres.schema}.job FOR UPDATE")
        (timer := threading.Timer(0.05, conn.rollback)).start()
        taken = taking(1)(job)
        timer.join()
        return taken

    pg.client.send("cart", 1)
    assert pg.output(pg.start(order)) == [1]


def test_a_message_that_can_be_seen_wins_over_the_timeout_and_a_later_one_is_kept(shop):
    def patient(job):
        try:
            return job.receive("item", "cart", timeout=60)
        except WaitTimeout:
            job.wait_for("done")
            return "timed out"

    ids = [shop.start(patient) for _ in range(2)]
    advance_time(shop.client, 61)
    shop.client.send("cart", "just in time")
    shop.work()
    shop.client.send("cart", "too late")
    shop.client.signal("done")
    shop.work()
    assert sorted(map(shop.output, ids)) == ["just in time", "timed out"]
    assert left(shop.client) == ["too late"]


def test_a_timeout_that_kills_the_job_is_forgotten_by_a_retry(shop):
    id = shop.start(taking(1, timeout=0))
    assert "no message came for 'item-0'" in shop.error(id)
    shop.client.send("cart", 1)
    shop.client.retry(id)
    shop.work()
    assert shop.output(id) == [1]


@pytest.mark.parametrize(
    "wait",
    [
        lambda job, at: job.receive("it", "cart", timeout=at),
        lambda job, at: job.wait_for("it", timeout=at),
        lambda job, at: job.wait_for_any("it", ["a", "b"], timeout=at),
    ],
)
def test_a_timeout_may_be_a_datetime(lite, wait):
    now = datetime.now(UTC)
    assert "in time" in lite.error(lite.start(lambda job: wait(job, now - timedelta(hours=1))))
    id = lite.start(lambda job: wait(job, now + timedelta(hours=1)))
    assert lite.client.waiting_for(id).due_at == now + timedelta(hours=1)
    with pytest.raises(WaitTimeout):
        lite.client.wait(id, timeout=now)
    lite.work(after=3601)
    assert "in time" in lite.error(id)


def test_a_retry_from_a_step_puts_messages_back_at_the_front(shop):
    client, verdicts = shop.client, [MoveToDlq("no"), MoveToDlq("no")]

    def order(job):
        items = taking(3)(job)
        if verdicts:
            raise verdicts.pop()
        return items

    client.send("cart", 1)
    id = shop.start(order)
    for item in 2, 3, 4:
        client.send("cart", item, id=str(item), tags=["ada"])
    for _ in verdicts[:]:
        shop.work()
        client.retry(id, from_step="item-1")
        assert [(m.payload, m.tags) for m in client.messages("cart")] == [
            (item, ["ada"]) for item in (2, 3, 4)
        ]
    assert not client.send("cart", 2, id="2")
    client.send("cart", 5)
    shop.work()
    assert (shop.output(id), left(client)) == ([1, 2, 3], [4, 5])


def test_a_message_that_is_put_back_wakes_another_job(shop):
    shop.client.send("cart", 1)
    first = shop.start(lambda job: [job.receive("item", "cart"), job.wait_for("x", timeout=0)])
    second = shop.start(taking(1))
    shop.client.retry(first, from_step="item")
    shop.client.cancel(first)  # or either job might take it
    shop.work()
    assert shop.output(second) == [1]


def test_a_purge_erases_tagged_messages_whether_taken_or_not(shop):
    client = shop.client
    for item, tag in ("ada's first", "ada"), ("bob's", "bob"), ("ada's last", "ada"):
        client.send("cart", item, id=item, tags=[tag])
    id = shop.start(taking(2))
    client.purge(tags="ada")
    assert (shop.output(id), left(client)) == (["(erased)", "bob's"], [])
    assert [call.value for call in client.timeline(id)] == ["(erased)", "bob's"]
    assert client.send("cart", id="ada's first")


def test_a_message_that_is_taken_during_a_purge_does_not_escape_it(lite, monkeypatch):
    def then_take(*args):
        calls = tagged_calls(*args)
        lite.work()
        return calls

    id = lite.start(taking(1))
    lite.client.send("cart", "secret", tags=["ada"])
    replace_operation(monkeypatch, tagged_calls, then_take)
    lite.client.purge(tags="ada")
    assert lite.output(id) == ["(erased)"]


def test_another_program_sends_in_sql(shop, database):
    id, conn = shop.start(taking(1)), database.connect()
    statement = f"SELECT {database.schema}.send('cart', '[1]', id => 'a', tags => '{{ada}}')"
    if database.kind == "sqlite":
        statement = "INSERT INTO pgqueue_message (key, payload, id) VALUES ('cart', '[1]', 'a')"
        statement += " ON CONFLICT DO NOTHING RETURNING 1"
    with transaction(conn):
        sent = [any(row[0] for row in conn.execute(statement).fetchall()) for _ in range(2)]
    shop.work()
    assert (sent, shop.output(id), left(shop.client)) == ([True, False], [[1]], [])
