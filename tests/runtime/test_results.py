"""What becomes of a job, for each thing that its handler can do."""

import contextlib
import sys
import time
from dataclasses import dataclass
from datetime import timedelta

import pytest

import pgqueue
from pgqueue import Cancel, Complete, Interrupted, MoveToDlq, Retry, Snooze, Worker


@pgqueue.kind("page")
@dataclass
class Page:
    number: int


def returning(result):
    return lambda job: result


def raising(error):
    def handler(job):
        with contextlib.ExitStack():  # which assigns to the exception
            raise error

    return handler


either_way = pytest.mark.parametrize("ending", [returning, raising])


def delay(job):
    """Seconds from its last failure until its next run."""
    return pytest.approx((job.run_at - job.errors[-1].at).total_seconds(), abs=5)


@pytest.mark.parametrize(
    ("result", "output"),
    [(None, None), (Complete(), None), (Complete(0), 0), (Complete({"a": (1,)}), {"a": [1]})],
)
def test_complete(run, result, output):
    job = run(returning(result))
    assert (job.state, job.output, job.attempt, job.errors) == ("completed", output, 1, [])
    assert job.created_at <= job.started_at <= job.finished_at


@either_way
def test_retry_uses_an_attempt(run, ending):
    job = run(ending(Retry(timedelta(hours=1), error="busy")))
    assert (job.state, job.attempt, delay(job)) == ("retryable", 1, 3600)
    assert [(error.attempt, error.message) for error in job.errors] == [(1, "busy")]


@either_way
def test_snooze_uses_no_attempt(run, ending):
    job = run(ending(Snooze(3600)), max_attempts=1)
    assert (job.state, job.attempt, job.errors, job.args) == ("scheduled", 0, [], {"n": 1})
    assert (job.run_at - job.started_at).total_seconds() == pytest.approx(3600, abs=30)


@either_way
@pytest.mark.parametrize(("result", "state"), [(MoveToDlq, "dead"), (Cancel, "cancelled")])
def test_giving_up_keeps_the_reason(run, ending, result, state):
    job = run(ending(result("no such user")))
    assert (job.state, [error.message for error in job.errors]) == (state, ["no such user"])


@pytest.mark.parametrize("error", [ValueError("boom"), SystemExit("boom"), Interrupted("boom")])
def test_an_error_is_retried_and_kept_with_its_traceback(run, caplog, error):
    job = run(raising(error))
    assert (job.state, job.errors[0].message) == ("retryable", f"{type(error).__name__}: boom")
    assert "in handler" in job.errors[0].traceback
    assert "failed attempt 1" in caplog.text


def test_a_retry_raised_from_an_error_keeps_that_error(run):
    def handler(job):
        raise Retry(60) from ConnectionError("refused")

    assert run(handler).errors[0].message == "ConnectionError: refused"


@pytest.mark.parametrize("handler", [returning(Retry()), raising(ValueError())])
def test_a_job_is_dead_when_its_attempts_run_out(client, mux, handler):
    mux.handler("job", backoff=0)(handler)
    id = client.enqueue("job", {}, max_attempts=3).id
    assert Worker(client, mux).drain() == pgqueue.Summary(retried=2, dead=1)
    assert [error.attempt for error in client.get(id).errors] == [1, 2, 3]


@pytest.mark.parametrize(
    ("result", "advice"),
    [
        (True, "returned a bool: return None, Complete(output)"),
        (Complete, "returned a type"),
        (Snooze(1, args={"when": object()}), "when"),
    ],
)
def test_a_result_that_cannot_be_stored_is_dead_now(run, result, advice):
    job = run(returning(result))
    assert (job.state, job.attempt) == ("dead", 1)
    assert advice in job.errors[0].message


class Hostile(Exception):
    def __str__(self):
        raise RuntimeError

    def __bool__(self):
        raise RuntimeError


def test_no_handler_can_end_a_thread_of_the_pool(client, mux):
    handlers = [
        raising(Hostile()),
        returning(Retry(error=Hostile())),
        returning(MoveToDlq(Hostile())),
        raising(ValueError("\0\ud800" + "x" * 10**6)),
        raising(KeyboardInterrupt()),
        raising(ExceptionGroup("several", [ValueError()])),
        lambda job: sys.exit(1),
    ]
    mux.handler("job")(lambda job: handlers[job.args["n"]](job))
    for n in range(len(handlers)):
        client.enqueue("job", {"n": n}, max_attempts=1)
    assert Worker(client, mux, threads=1).drain().dead == len(handlers)
    assert all(len(job.errors[0].message) < 3000 for job in client.jobs())


def test_snooze_passes_on_new_args(client, mux):
    seen = []

    @mux.handler(Page)
    def crawl(job):
        seen.append((job.args, job.attempt, job.scheduled_at))
        return Snooze(0, args=Page(job.args.number + 1)) if job.args.number < 3 else None

    id = client.enqueue(Page(1), max_attempts=1).id
    Worker(client, mux).drain()
    assert seen == [(Page(n), 1, client.get(id).scheduled_at) for n in (1, 2, 3)]


@pytest.mark.parametrize("args", [Page("two"), {"number": "two"}])
def test_snoozed_args_are_checked_as_at_enqueue(client, mux, args):
    mux.handler(Page)(returning(Snooze(0, args=args)))
    client.enqueue(Page(1))
    job = Worker(client, mux).work_one()
    assert (job.state, job.args) == ("dead", {"number": 1})
    assert "number" in job.errors[0].message


def test_stored_args_that_do_not_fit_use_no_attempt(client, mux):
    mux.handler(Page)(returning(None))
    client.enqueue("page", {"number": "one"})
    job = Worker(client, mux).work_one()
    assert (job.state, job.attempt) == ("scheduled", 0)
    assert "number" in job.errors[0].message


def test_the_default_backoff_is_the_fourth_power_with_jitter():
    for attempt in (1, 3, 24):
        ratios = [pgqueue.default_backoff(attempt) / attempt**4 for _ in range(500)]
        assert 0.9 <= min(ratios) < 0.95 < 1.05 < max(ratios) <= 1.1


def test_by_default_a_job_has_25_attempts_and_backs_off(client, mux, run_again):
    mux.handler("job")(raising(ValueError()))
    client.enqueue("job", {})
    job = Worker(client, mux).work_one()
    for _ in range(3):
        job = run_again(job)
    assert (job.attempt, job.max_attempts) == (4, 25)
    assert (job.run_at - job.errors[-1].at).total_seconds() == pytest.approx(256, rel=0.12)


@pytest.mark.parametrize(
    ("backoff", "delays"),
    [
        (100, [100, 100]),
        (lambda attempt: timedelta(minutes=attempt), [60, 120]),
        (lambda attempt: "soon", [1, 16]),  # a broken one gives way to the default
    ],
)
def test_a_handlers_own_backoff(run, run_again, backoff, delays):
    first = run(returning(Retry()), backoff=backoff)
    assert [delay(first), delay(run_again(first))] == delays


def keep_checking(job):
    while True:
        with contextlib.suppress(Exception):  # which must not swallow the timeout
            job.check()


@pytest.mark.parametrize("handler", [keep_checking, lambda job: job.sleep(3600)])
def test_a_timeout_uses_an_attempt(run, handler):
    job = run(handler, timeout=0.02)
    assert (job.state, job.attempt) == ("retryable", 1)
    assert job.errors[0].message == "Timeout: it ran for longer than 0.02 s"


def test_a_handler_that_returns_after_its_timeout_has_completed(run):
    assert run(lambda job: time.sleep(0.03), timeout=0.001).state == "completed"


def test_within_the_timeout_sleep_sleeps_and_check_passes(run):
    def handler(job):
        began = time.monotonic()
        job.sleep(timedelta(milliseconds=30))
        job.check()
        return Complete(time.monotonic() - began)

    assert run(handler, timeout=3600).output >= 0.03


@pytest.mark.parametrize("result", [Retry, Snooze])
@pytest.mark.parametrize("after", [-1, "5", float("nan")])
def test_a_bad_delay_is_refused(result, after):
    with pytest.raises(pgqueue.InvalidInput, match="after"):
        result(after)
