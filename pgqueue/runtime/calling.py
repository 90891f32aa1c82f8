"""Calls a handler inside its middleware, once its limits allow it to start."""

import logging
import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from types import CoroutineType
from typing import Any, NoReturn

from pgqueue.model.errors import DatabaseError, Interrupted
from pgqueue.model.requests import Request
from pgqueue.model.results import MoveToDlq, Result, Verdict
from pgqueue.runtime.interrupts import interrupts
from pgqueue.runtime.job import Job, run_of, running_job
from pgqueue.runtime.middleware import Handler, wrap
from pgqueue.runtime.outcomes import as_result, given_back
from pgqueue.runtime.routes import Route
from pgqueue.runtime.run import Binding, Pace, Run, WorkerContext

logger = logging.getLogger("pgqueue")


def bind(
    kind: str,
    route: Route,
    context: WorkerContext,
    pace: Pace,
    *,
    limited: bool = False,
    keep: bool = True,
) -> Binding:
    """Build the function that runs a kind's jobs. ``keep`` is whether completed ones are kept."""
    handler, pid = route.handler, os.getpid()

    def call_handler(subject: Any) -> Any:
        """``subject`` is a job, or a chunk's list of them."""
        if limited:
            _admit([run_of(job) for job in (subject if route.chunking else [subject])])
        try:
            result = handler(subject)
            if result is not None:
                result = awaited(result)
        except BaseException as error:
            if os.getpid() != pid:
                _exit_child(error)
            raise
        if os.getpid() != pid:
            _exit_child(None)
        return result

    # Middleware takes one job, so call_chunk puts it around each chunk instead.
    call: Handler = call_handler if route.chunking else wrap(route.middleware, call_handler)
    capture_logs = context.capture_logs if route.capture_logs is None else route.capture_logs
    return Binding(kind, route, call, context, pace, limited, keep, capture_logs)


def awaited(value: Any) -> Any:
    """What a handler has returned. If that is a coroutine, run it, and return what it does."""
    if type(value) is not CoroutineType:
        return value
    from pgqueue.runtime.coroutines import run_coroutine  # asyncio is slow to import

    with interrupts(allowed=False):  # it is cancelled instead
        return run_coroutine(value)


def call_chunk(jobs: list[Job[Any]]) -> list[Any]:
    """Call a chunk handler inside its middleware, and return a result for each job."""
    # A change of the rules may have put a limit on only some of them.
    binding = max((run_of(job).binding for job in jobs), key=lambda binding: binding.limited)
    for job in jobs:
        run_of(job).chunk = jobs
    try:
        result = wrap(binding.route.middleware, lambda _: binding.call(list(jobs)))(jobs[0])
    finally:
        for job in jobs:
            run_of(job).chunk = ()  # or the cycle would keep their args in memory
    if not isinstance(result, list | tuple):
        return [result] * len(jobs)
    if len(result) == len(jobs):
        return list(result)
    problem = f"The handler returned {len(result)} results for {len(jobs)} jobs"
    return [MoveToDlq(f"{problem}: return one for all, or one for each")] * len(jobs)


def dispatch(request: Request, route: Route) -> Result:
    """Run a first attempt that exists only in memory."""
    spec = request.spec()
    binding = bind(spec.kind, route, WorkerContext(), Pace())
    run = Run.unstored(spec, request.encoded_args, binding)
    job = Job(run, route.decode(run.encoded_args))
    outside = running_job.set(job)
    try:
        result = call_chunk([job])[0] if route.chunking else binding.call(job)
    except Verdict as verdict:
        result = verdict
    finally:
        running_job.reset(outside)
    return as_result(run, result)


def _admit(runs: Sequence[Run]) -> None:
    """Give the runs back, and unwind their middleware, unless their limits let them start now.

    The outcome is set here, so that middleware which swallows the exception completes nothing.
    """
    if runs[0].outcome or not admits(runs):
        for run in runs:
            run.outcome = given_back(run, started=False)
        raise Interrupted(f"job {runs[0].id} must wait for its limit", reason="limit")


def admits(runs: Sequence[Run]) -> bool:
    """Whether their limits let them start now."""
    claims = dict.fromkeys(run.claim for run in runs if run.binding.limited)
    try:
        return all(claim.permit is None or claim.permit.admit() for claim in claims)
    except DatabaseError as error:
        logger.debug("A limit could not be checked, so its job goes back: %s", error)
        return False


def _exit_child(error: BaseException | None) -> NoReturn:
    """End a process that the handler forked, as Python would at the end of a script.

    It has copies of the worker's claimed jobs and connections, so it must not unwind into them.
    """
    status = 1
    with suppress(BaseException):
        if error is None:
            status = 0
        elif not isinstance(error, SystemExit):
            traceback.print_exception(error)
        elif error.code is None or isinstance(error.code, int):
            status = (error.code or 0) % 256
        else:
            sys.stderr.write(f"{error.code}\n")
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)
