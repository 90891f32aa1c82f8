"""Handlers, middleware, include, fallback and dispatch."""

import functools
from dataclasses import dataclass
from decimal import Decimal

import pytest

import pgqueue
from pgqueue import Complete, InvalidInput, MoveToDlq, Mux, Request, Retry, Snooze, Worker


@pgqueue.kind("charge", queue="money", max_attempts=3)
@dataclass
class Charge:
    amount: Decimal


def nothing(job):
    pass


def tracing(name, trace):
    def middleware(job, call_next):
        trace.append(name)
        try:
            return call_next(job)
        finally:
            trace.append(f"/{name}")

    return middleware


def test_a_job_has_what_it_was_enqueued_with(client, mux):
    jobs = []
    mux.handler(Charge)(jobs.append)
    id = client.enqueue(Charge(Decimal("1.50")), tags=["a"], meta={"b": 1}, priority=2).id
    record = Worker(client, mux).work_one()
    [job] = jobs
    assert (job.id, job.kind, job.queue, job.priority) == (id, "charge", "money", 2)
    assert (job.args, job.attempt, job.max_attempts) == (Charge(Decimal("1.50")), 1, 3)
    assert (job.tags, job.meta, job.scheduled_at) == (["a"], {"b": 1}, record.scheduled_at)


def test_a_jobs_client_joins_no_transaction(client, database, mux):
    conn = database.connect()
    mux.handler("job")(lambda job: Complete(job.client.enqueue("child", {}).id))
    client.enqueue("job", {})
    child = Worker(client.joining(lambda: conn), mux).work_one().output
    conn.rollback()
    assert client.get(child).kind == "child"


def test_aliases_and_the_fallback(client, mux):
    mux.handler(Charge, aliases=["bill"])(lambda job: Complete([job.kind, repr(job.args)]))
    mux.fallback(lambda job: Complete(["fallback", job.kind, job.args]))
    old, unknown = client.enqueue("bill", {"amount": "2"}).id, client.enqueue("x", {"a": 1}).id
    Worker(client, mux).drain()
    assert client.get(old).output == ["bill", "Charge(amount=Decimal('2'))"]
    assert client.get(unknown).output == ["fallback", "x", {"a": 1}]


def test_middleware_nests_from_the_outer_mux_in_to_the_handler(client, mux):
    trace, billing = [], Mux()
    mux.use(tracing("first", trace))
    mux.include(billing)
    billing.use(tracing("billing", trace))
    billing.handler("inner", middleware=[tracing("own", trace)])(lambda job: trace.append("run"))
    mux.handler("outer")(lambda job: trace.append("run"))
    mux.use(tracing("second", trace))
    client.enqueue_many([Request("inner", {}), Request("outer", {})])
    Worker(client, mux).work_inline()
    assert " ".join(trace) == (
        "first second billing own run /own /billing /second /first first second run /second /first"
    )


def test_middleware_sees_the_handlers_exception_and_decides_the_result(mux, run):
    @mux.use
    def give_up_on_lookups(job, call_next):
        try:
            return call_next()
        except LookupError as error:
            return MoveToDlq(error)

    job = run(lambda job: job.args["missing"])
    assert (job.state, job.errors[0].message) == ("dead", "KeyError: 'missing'")


def test_middleware_that_returns_nothing_leaves_the_handlers_result(mux, run):
    @mux.use
    def forgetful(job, call_next):
        call_next(job)

    assert run(lambda job: Retry(60)).state == "retryable"


def test_middleware_may_skip_the_handler_or_fail(mux, run, run_again):
    ran, answers = [], iter([Snooze(60)])
    mux.use(lambda job, call_next: next(answers))
    assert (job := run(ran.append)).state == "scheduled"
    assert (run_again(job).state, ran) == ("retryable", [])


def test_a_second_handler_for_a_kind_is_refused(mux):
    mux.handler(Charge, aliases=["bill"])(nothing)
    mux.fallback(nothing)
    other = Mux()
    other.handler("charge")(nothing)
    for again in (
        lambda: mux.handler("charge")(nothing),
        lambda: mux.handler("bill")(nothing),
        lambda: mux.handler("new", aliases=["charge"])(nothing),
        lambda: mux.fallback(nothing),
        lambda: mux.include(other),
    ):
        with pytest.raises(InvalidInput, match="there is already"):
            again()
    assert set(mux.routes()) == {"charge", "bill", None}


def test_a_second_schedule_of_one_name_is_refused(mux):
    mux.every(60, Request("report", {}))
    with pytest.raises(InvalidInput, match="already a schedule named 'report'"):
        mux.cron("@daily", Request("report", {}))


def test_muxes_cannot_include_each_other(mux):
    mux.include(other := Mux())
    for outer, inner in ((other, mux), (mux, mux)):
        with pytest.raises(InvalidInput, match="include"):
            outer.include(inner)


async def coroutine(job):
    pass


def generator(job):
    yield


def test_a_function_that_would_not_run_when_called_is_refused(mux):
    for register in (mux.handler("job"), mux.fallback, mux.task, mux.use):
        with pytest.raises(InvalidInput, match="cannot be a generator"):
            register(generator)
    for register in (mux.use, mux.on_startup):
        with pytest.raises(InvalidInput, match="not an async def"):
            register(functools.partial(coroutine))


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (nothing, {}, "say what it handles"),
        (dict, {}, "kind"),
        ("", {}, "kind"),
        ("job", {"timeout": 0}, "timeout"),
        ("job", {"timout": 1}, "timout"),
        ("job", {"backoff": "1s"}, "backoff"),
        ("job", {"middleware": nothing}, "a list of functions"),
        ("job", {"limit": 3}, "Limit"),
    ],
)
def test_a_bad_registration_is_refused(mux, kind, options, message):
    with pytest.raises(InvalidInput, match=message):
        mux.handler(kind, **options)(nothing)


def test_dispatch_goes_through_json_and_middleware(mux):
    trace, sent = [], Charge(Decimal(1))
    mux.use(tracing("middleware", trace))
    mux.handler(Charge)(lambda job: Complete([job.args == sent, job.args is sent, job.queue]))
    mux.handler("echo")(lambda job: Complete(job.args))
    assert mux.dispatch(sent) == Complete([True, False, "money"])
    assert trace == ["middleware", "/middleware"]
    assert mux.dispatch("echo", {"pair": (1, 2)}) == Complete({"pair": [1, 2]})
    with pytest.raises(pgqueue.EncodeError, match="amount"):
        mux.dispatch(Charge("one"))
    with pytest.raises(InvalidInput, match="ecko"):
        mux.dispatch("ecko", {})


def test_dispatch_returns_a_raised_result_and_lets_errors_out(mux):
    @mux.handler("retry")
    def retry(job):
        raise Retry(5)

    mux.handler("fail")(lambda job: 1 / 0)
    assert mux.dispatch(Request("retry", {}, max_attempts=1)) == Retry(5)
    with pytest.raises(ZeroDivisionError):
        mux.dispatch("fail", {})


def test_dispatch_refuses_the_results_that_a_worker_would(mux):
    mux.handler("job")(lambda job: "done")
    assert isinstance(mux.dispatch("job", {}), MoveToDlq)


def test_under_dispatch_a_step_just_calls_its_function(mux):
    @mux.handler("job")
    def job(job):
        job.progress(1, 2)
        job.check()
        return Complete([job.step("same", lambda n=n: n) for n in range(2)])

    assert mux.dispatch("job", {}) == Complete([0, 1])


@pytest.mark.parametrize("use", [lambda job: job.client, lambda job: job.complete_in(object())])
def test_under_dispatch_what_needs_a_database_points_to_work_inline(mux, use):
    mux.handler("job")(use)
    with pytest.raises(pgqueue.Error, match="work_inline"):
        mux.dispatch("job", {})
