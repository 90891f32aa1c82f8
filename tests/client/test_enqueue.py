"""Enqueueing: options, bad input, limits and middleware."""

import dataclasses
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from functools import partial
from itertools import repeat

import pytest

import pgqueue
from pgqueue import Client, InvalidInput, Request, Unique
from pgqueue.model import workflows
from pgqueue.testing import run_all

ODD = "é 💥 '\"\\ {,} %s %(x)s :id pgqueue.job; --"


@pgqueue.kind("invoice", queue="billing", max_attempts=3, delay=600)
@dataclasses.dataclass
class Invoice:
    amount: Decimal
    due: date = date(2030, 1, 2)


class Undeclared(Invoice):
    pass


def test_defaults(client):
    enqueued = client.enqueue("job")
    job = client.get(enqueued.id)
    assert not enqueued.duplicate
    assert (job.args, job.queue, job.state, job.priority) == ({}, "default", "available", 0)
    assert (job.attempt, job.max_attempts, job.tags, job.meta, job.errors) == (0, 25, [], {}, [])
    assert (job.group, job.sequence, job.started_at, job.finished_at) == (None,) * 4


def test_every_option_by_every_way_in(client):
    at = datetime(2100, 1, 2, 3, 4, 5, 6, timezone(timedelta(hours=5)))
    args = {"z": ODD, "a": ["\0\r\n", 2**80, 0.1, None, "NULL", ""]}
    plain = {"queue": ODD, "priority": -7, "max_attempts": 2, "group": ODD}
    plain |= {"tags": [ODD, "NULL"], "meta": {ODD: [1]}}
    parent = client.enqueue("job").id
    for options in (plain, plain | {"run_at": at, "sequence": ODD, "after": [parent]}):
        jobs = [
            client.enqueue(ODD, args, **options),
            client.enqueue(Request(ODD, args, **options)),
            *client.enqueue_many([Request(ODD, args)] * 2, **options),
            client.enqueue_many([Request("job"), Request(ODD, args, **options)])[1],
        ]
        for job in (client.get(id) for id, _ in jobs):
            assert {name: getattr(job, name) for name in options} == options
            assert (job.kind, list(job.args.items())) == (ODD, list(args.items()))
    assert client.count(kind=ODD, queue=ODD, group=ODD, tags=[ODD, "NULL"]) == 10


def test_the_nearest_option_wins(client):
    one, past = Invoice(Decimal(1)), datetime(2000, 1, 1, tzinfo=UTC)
    items = [one, Request(one, max_attempts=9, run_at=past), Request("invoice", {})]
    shared, own, untyped = (client.get(j.id) for j in client.enqueue_many(items, max_attempts=5))
    assert (shared.queue, shared.max_attempts, shared.state) == ("billing", 5, "scheduled")
    assert (own.queue, own.max_attempts, own.state) == ("billing", 9, "available")
    assert (untyped.queue, untyped.state) == ("default", "available")


def test_typed_args_reach_the_handler_as_given(client, mux):
    seen = []
    mux.handler(Invoice)(lambda job: seen.append(job.args))
    client.enqueue(Invoice(Decimal("1.10")), delay=0)
    run_all(client, mux)
    assert repr(seen) == repr([Invoice(Decimal("1.10"))])


def test_a_delay_counts_from_the_call_even_in_an_old_transaction(client, database):
    conn = database.connect()
    client.enqueue("job", conn=conn)
    before = client.stats().at
    job = client.get(client.enqueue("job", delay=timedelta(hours=1), conn=conn).id, conn=conn)
    assert before <= job.run_at - timedelta(hours=1) <= client.stats().at


def test_many_come_back_in_order(client):
    assert client.enqueue_many([]) == []
    jobs = client.enqueue_many(Request("job", {"n": n}) for n in range(20_005))
    assert [id for id, _ in jobs] == sorted({id for id, _ in jobs})
    for n in (0, 19_999, 20_000, 20_004):
        assert client.get(jobs[n].id).args == {"n": n}


def test_one_bad_item_stores_nothing(client):
    def interrupted():
        yield Request("job")
        raise KeyError

    with pytest.raises(KeyError):
        client.enqueue_many(interrupted())
    with pytest.raises(InvalidInput, match="amount"):
        client.enqueue_many([Invoice(Decimal(1)), Invoice("1")])
    assert client.count() == 0


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


def test_values_at_the_limits_are_stored(client):
    name = "💥" * 255
    id = client.enqueue(name, nested(200), queue=name, sequence=name, tags=[name]).id
    assert client.get(id).args == nested(200)
    id = client.enqueue("job", "x" * (2**24 - 2), priority=2**31 - 1).id
    assert client.get(id, max_bytes=100).args == pgqueue.Omitted(2**24)


@pytest.fixture
def offline(tmp_path):
    """Bad input must be refused before any SQL is sent."""
    with Client(f"sqlite:///{tmp_path}/unused.db") as client:
        yield client
    assert not (tmp_path / "unused.db").exists()


BAD_OPTIONS = [
    ({"queue": ""}, "queue must be a non-empty"),
    ({"queue": " mail"}, "leading and trailing"),
    ({"queue": "a\nb"}, "control characters"),
    ({"group": "\ud800"}, "surrogates"),
    ({"sequence": "x" * 256}, "limit is 255"),
    ({"priority": True}, "priority must be a whole number"),
    ({"priority": 2**31}, "2147483647"),
    ({"max_attempts": 0}, "max_attempts"),
    ({"delay": -1}, "at least 0"),
    ({"delay": float("nan")}, "delay"),
    ({"delay": "5"}, "seconds or a timedelta"),
    ({"run_at": datetime.fromisoformat("2030-01-01")}, "aware datetime"),
    ({"run_at": date(2030, 1, 1)}, "aware datetime"),
    ({"delay": 1, "run_at": datetime(2030, 1, 1, tzinfo=UTC)}, "not both"),
    ({"tags": [1]}, "tags"),
    ({"tags": map(str, range(101))}, "limit is 100"),
    ({"meta": [1]}, "meta must be a dict"),
    ({"meta": {"a": "x" * 2**16}}, "64 KiB"),
    ({"unique": "key"}, "pgqueue.Unique"),
    ({"after": 5}, "list of job ids"),
    ({"after": [0]}, "after"),
    ({"prority": 1}, "did you mean 'priority'"),
]


@pytest.mark.parametrize(("options", "message"), BAD_OPTIONS)
def test_bad_options(offline, options, message):
    with pytest.raises(InvalidInput, match=message):
        offline.enqueue("job", **options)


BAD_CALLS = [
    (lambda c: c.enqueue(""), "kind"),
    (lambda c: c.enqueue(Invoice), "an instance"),
    (lambda c: c.enqueue(Undeclared(Decimal(1))), "not a kind of job"),
    (lambda c: c.enqueue(Invoice(Decimal(1)), {"queue": "q"}), "by keyword"),
    (lambda c: c.enqueue("job", {"when": date(2030, 1, 1)}), "when"),
    (lambda c: c.enqueue("job", {"n": float("inf")}), r"\bn\b"),
    (lambda c: c.enqueue("job", {1: 2}), "key"),
    (lambda c: c.enqueue("job", "x" * 2**24), "16 MiB"),
    (lambda c: c.enqueue("job", nested(201)), "200"),
    (lambda c: c.enqueue("job", conn="sqlite:///x"), "conn="),
    (lambda c: c.enqueue_many("job"), "a list"),
    (lambda c: c.enqueue_many([{"a": 1}]), "Request"),
    (lambda c: Unique(key="k", fields=["a"]), "not both"),
    (lambda c: Unique(fields=[]), "is empty"),
    (lambda c: Unique(until="finish"), "did you mean 'finished'"),
    (lambda c: Unique(until="deleted", period=1), "for good"),
    (lambda c: Unique(replace="no"), "True or False"),
    (lambda c: Unique(period=0), "above 0"),
]


@pytest.mark.parametrize(("call", "message"), BAD_CALLS)
def test_bad_calls(offline, call, message):
    with pytest.raises(InvalidInput, match=message):
        call(offline)


def test_middleware_wraps_every_enqueue_outermost_first(client, database):
    def stamp(name):
        return lambda requests, call_next: call_next(
            [r.with_meta(path=[*r.meta.get("path", []), name]) for r in requests]
        )

    stamping = database.client(middleware=[stamp("outer")])
    stamping.use(stamp("inner"))
    stamping.enqueue("job", meta={"own": 1})
    stamping.enqueue_many([Invoice(Decimal(1))], meta={"own": 1})
    stamping.start(pgqueue.Batch("b", [Request("job")], meta={"own": 1}))
    assert [job.meta for job in client.jobs()] == [{"own": 1, "path": ["outer", "inner"]}] * 3
    assert client.count(queue="billing", state="scheduled") == 1


def test_middleware_can_refuse_but_cannot_drop_a_job(client):
    client.use(lambda requests, call_next: call_next([r for r in requests if 1 / r.args["n"] > 0]))
    with pytest.raises(ZeroDivisionError):
        client.enqueue("job", {"n": 0})
    with pytest.raises(InvalidInput, match="one request for each"):
        client.enqueue_many([Request("job", {"n": 1}), Request("job", {"n": -1})])
    assert client.count() == 0


def test_an_endless_iterator_is_refused_but_a_long_list_is_not(client, monkeypatch):
    monkeypatch.setattr(workflows, "MAX_GENERATED", 10)
    for takes_items in client.enqueue_many, partial(pgqueue.Batch, "batch"):
        with pytest.raises(InvalidInput, match="limit of 10 jobs"):
            takes_items(repeat(Request("job")))
    assert client.count() == 0
    assert len(client.enqueue_many(repeat(Request("job"), 10))) == 10
    assert len(client.enqueue_many([Request("job")] * 11)) == 11


@pytest.mark.parametrize(
    "timing",
    [
        {"delay": 60, "expires": 30},
        {"expires": 30},
        {"run_at": datetime(2001, 1, 1, tzinfo=UTC), "expires": datetime(2100, 1, 1, tzinfo=UTC)},
        {"run_at": datetime(2100, 1, 1, tzinfo=UTC), "expires": 30},
    ],
)
def test_a_job_is_timed_alike_alone_and_among_others(client, timing):
    def times(enqueued):
        job = client.get(enqueued.id)
        due = job.run_at if "run_at" in timing else job.run_at - job.created_at
        return job.state, due, job.expires_at - job.run_at

    request = Request("job", **timing)
    assert times(client.enqueue(request)) == times(client.enqueue_many([request] * 2)[0])
