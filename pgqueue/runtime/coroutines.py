"""Runs the coroutine of an ``async def`` handler, on an event loop that its thread keeps."""

import asyncio
import operator
import os
import threading
import time
import weakref
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any

from pgqueue.model.errors import Interrupted
from pgqueue.runtime.job import run_of, running_job
from pgqueue.runtime.run import Run

#: Seconds between looks at whether a job has been told to stop. Its timeout is kept exactly.
LOOK_EVERY = 0.1


#: Calls the function that drives the loop. A framework's integration may set its own.
loop_caller: ContextVar[Callable[[Callable[[], Any]], Any]] = ContextVar("loop_caller")


def run_coroutine(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Run a job's coroutine. If the job must stop, cancel it and raise ``Interrupted``."""
    kept = getattr(_thread, "kept", None)
    # The loop is running if this job runs inside another, as it may in a test.
    if kept is None or kept.pid != os.getpid() or kept.loop.is_running():
        kept = _thread.kept = _KeptLoop()
    runs = [run_of(job) for job in running_job.get().chunk]
    call, drive = loop_caller.get(operator.call), partial(_drive, kept.loop, coroutine, runs)
    if asyncio._get_running_loop() is None:
        value = call(drive)
    else:  # one loop cannot run inside another, such as a notebook's
        with ThreadPoolExecutor(1, "pgqueue-async") as helper:
            value = helper.submit(copy_context().run, call, drive).result()
    for run in runs:
        # It has returned in spite of any cancel, so an isolated child must not interrupt it now.
        with suppress(Interrupted):
            run.check()
    return value


def _drive(
    loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, Any], runs: Sequence[Run]
) -> Any:
    earlier = asyncio.all_tasks(loop)
    task = loop.create_task(coroutine)
    timer: asyncio.Handle

    def look() -> None:
        nonlocal timer
        now = time.monotonic()
        if any(run.due_to_stop(now) for run in runs):
            task.cancel()
        else:
            timer = loop.call_later(min(LOOK_EVERY, runs[0].deadline - now), look)

    timer = loop.call_soon(look)
    try:
        return loop.run_until_complete(task)
    except asyncio.CancelledError:
        for run in runs:
            run.check()
        raise
    finally:
        timer.cancel()
        # The task itself is unfinished if a signal has stopped the loop.
        left = [t for t in asyncio.all_tasks(loop) - earlier if t is task or _is_gathered(t)]
        for each in left:
            each.cancel()
        if left:
            loop.run_until_complete(asyncio.gather(*left, return_exceptions=True))


def _is_gathered(task: asyncio.Task[Any]) -> bool:
    """When one coroutine of a ``gather`` raises, the others would go on during the next job.

    Only their callbacks tell them from the tasks that a client or a pool keeps between jobs.
    """
    names = (getattr(callback, "__qualname__", "") for callback, _ in task._callbacks or ())
    return any(name.startswith("gather.") for name in names)


class _KeptLoop:
    """An event loop that is closed when its thread ends."""

    def __init__(self) -> None:
        self.loop, self.pid = asyncio.new_event_loop(), os.getpid()
        weakref.finalize(self, _close, self.loop, self.pid)


def _close(loop: asyncio.AbstractEventLoop, pid: int) -> None:
    if pid != os.getpid():
        _inherited.append(loop)
    elif not loop.is_running():  # at exit, a daemon thread may still be in a job
        loop.close()


_thread = threading.local()
# A fork shares its parent's selectors, and would empty them if it closed or freed these loops.
_inherited: list[asyncio.AbstractEventLoop] = []
