import asyncio
import contextlib
import decimal

from api import task
from django.db import connection, transaction

from pgqueue import Limit, Retry, Snooze
from pgqueue.django import task_options, task_request

calls = []


def not_a_task():
    calls.append("not_a_task")


@task
def echo(*args, **kwargs):
    calls.append(args)
    return {"args": args, "kwargs": kwargs}


@task
async def double(number):
    return number * 2


@task
async def hang():
    await asyncio.Event().wait()


@task
def fail(how):
    raise {
        "builtin": ValueError("It failed\nKeyError: on two lines"),
        "module": decimal.InvalidOperation(),
        "exit": SystemExit(3),
        "group": ExceptionGroup("several", [KeyError("one")]),
    }[how]


@task
@task_options(max_attempts=3)
def unstorable():
    return {1, 2}


@task(takes_context=True)
@task_options(max_attempts=3, backoff=0, limit=Limit(concurrency=2))
def flaky(context):
    if context.attempt < 3:
        raise KeyError(context.attempt)
    result = context.task_result
    return [result.id, result.status, len(result.errors), context.job.id]


@task
@task_options(unique=True)
def once(number):
    return number


@task(takes_context=True)
@task_options(timeout=0.01, max_attempts=2, backoff=0)
def slow(context):
    context.job.sleep(600)


@task(takes_context=True)
@task_options(max_attempts=3)
def cancelled(context, then_fail):
    context.job.client.cancel(context.job.id)
    try:
        context.job.sleep(600)
    finally:
        if then_fail:
            raise ValueError


@task(takes_context=True)
def interrupted(context):
    calls.append("interrupted")
    context.job.sleep(600)


@task
def snoozing():
    raise Snooze(600)


@task
def totals_by_year():
    return {2024: 3, None: {1.5: True}}


@task
def asks_for_retry():
    raise Retry(error="the bank is closed")


@task
def leaves_atomic_open():
    transaction.atomic().__enter__()


@task(takes_context=True)
def completes_itself(context):
    with transaction.atomic():
        context.job.complete_in(connection)


@task(takes_context=True)
def waits(context, atomic):
    with transaction.atomic() if atomic else contextlib.nullcontext():
        paid = context.job.wait_for("paid")
    return context.job.call("echo", task_request(echo, [paid]))


def report(job):
    calls.append((job.state, job.attempt, job.args["args"], connection.in_atomic_block))


@task
@task_options(max_attempts=3, at_most_once=True, on_failure=report)
def fragile(number):
    raise ValueError(number)
