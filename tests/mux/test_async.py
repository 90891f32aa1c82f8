"""Tasks and handlers that are ``async def``."""

import asyncio
import functools
import os
import signal
import threading

import pytest

import pgqueue
from pgqueue import Complete, Mux, Retry, Worker
from tests.support.waiting import eventually


@pytest.fixture
def mux(client):
    return Mux(client=client)


def test_a_task_keeps_its_types_and_its_job(client, mux):
    @mux.task
    async def pair(n: int) -> tuple[int, int]:
        await asyncio.sleep(0)
        return n, pgqueue.current_job().step("id", lambda: pgqueue.current_job().id)

    job = pair.enqueue(7)
    Worker(client, mux).drain()
    assert pair.result(job.id) == (7, job.id)


def test_each_thread_keeps_one_loop_until_it_ends(client, mux):
    loops = {}

    @mux.handler("job")
    async def note(job):
        loops.setdefault(threading.get_ident(), set()).add(asyncio.get_running_loop())

    client.enqueue_many([pgqueue.Request("job")] * 20)
    assert Worker(client, mux, threads=2).drain().completed == 20
    assert {len(own) for own in loops.values()} == {1}
    eventually(lambda: all(loop.is_closed() for [loop] in loops.values()))


def test_results_errors_wrappers_and_chunks_work_as_for_a_def():
    mux = Mux()

    async def decide(job):
        if job.args:
            raise KeyError("bug")
        raise Retry(5)

    mux.handler("wrapped")(functools.wraps(decide)(lambda job: decide(job)))

    @mux.chunk_handler("chunk", size=2)
    async def many(jobs):
        return [Complete(len(jobs))]

    assert mux.dispatch("wrapped") == Retry(5)
    with pytest.raises(KeyError):
        mux.dispatch("wrapped", {"fail": True})
    assert mux.dispatch("chunk") == Complete(1)


def test_a_timeout_cancels_it_and_lets_it_clean_up(client, mux):
    cleaned = []

    @mux.task(timeout=0.02)
    async def hang():
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.001)
            cleaned.append(True)

    hang.enqueue()
    job = Worker(client, mux).work_one()
    assert (job.state, cleaned) == ("retryable", [True])
    assert "timeout" in job.errors[0].message.lower()


def test_a_cancel_cancels_it(client, mux):
    @mux.handler("job")
    async def hang(job):
        client.cancel(job.id)
        await asyncio.Event().wait()

    client.enqueue("job")
    assert Worker(client, mux).drain().cancelled == 1


def test_what_a_failed_gather_leaves_does_not_go_on_in_the_next_job():
    mux, kept, log = Mux(), [], []

    async def fail():
        raise KeyError("bug")

    async def send():
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            log.append("cancelled")

    @mux.handler("job")
    async def handle(job):
        kept.append(asyncio.create_task(asyncio.sleep(0.01, "a pool's own task")))
        await asyncio.gather(send(), fail())

    @mux.handler("next")
    async def use_pool(job):
        log.append(await kept[0])

    with pytest.raises(KeyError):
        mux.dispatch("job")
    mux.dispatch("next")
    assert log == ["cancelled", "a pool's own task"]


def test_an_async_step_is_refused_and_not_taken_for_done(client, mux):
    @mux.handler("job")
    async def handle(job):
        await job.step("charge", lambda: asyncio.sleep(0))

    client.enqueue("job")
    job = Worker(client, mux).work_one()
    assert (job.state, job.steps) == ("dead", {})
    assert "'charge' returned a coroutine" in job.errors[0].message
    assert isinstance(mux.dispatch("job"), pgqueue.MoveToDlq)


def test_its_own_cancelled_error_is_a_failure(client, mux):
    @mux.handler("job")
    async def give_up(job):
        raise asyncio.CancelledError

    client.enqueue("job")
    assert Worker(client, mux).work_one().state == "retryable"


def test_an_exception_from_a_signal_lets_it_clean_up():
    cleaned = []

    @(mux := Mux()).task
    async def hang():
        try:
            asyncio.get_running_loop().call_soon(os.kill, os.getpid(), signal.SIGUSR1)
            await asyncio.Event().wait()
        finally:
            cleaned.append(True)

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            mux.dispatch(hang)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert cleaned


def test_it_runs_for_a_caller_that_is_in_a_loop_itself():
    @(mux := Mux()).task
    async def depth(n: int) -> int:
        return n and 1 + mux.dispatch(depth.request(n - 1)).output

    async def notebook():
        return mux.dispatch(depth.request(2))

    assert asyncio.run(notebook()) == Complete(2)


def test_a_fork_has_a_loop_of_its_own(client, mux):
    @mux.task
    async def loop_id() -> int:
        return await asyncio.to_thread(id, asyncio.get_running_loop())

    @mux.task
    async def mine() -> int:
        return id(asyncio.get_running_loop())

    parents = mux.dispatch(mine).output
    job = loop_id.enqueue()
    Worker(client, mux, threads=1).drain(processes=2)
    assert loop_id.result(job.id) != parents == mux.dispatch(mine).output
