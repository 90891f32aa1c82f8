"""Decides what becomes of a job, from what its handler returned or raised."""

import inspect
import logging
from typing import Any

from pgqueue.codec import decode_json, encode_json, encoder_for
from pgqueue.model import checks
from pgqueue.model.backoff import default_backoff
from pgqueue.model.errors import Error, Interrupted, JobLost
from pgqueue.model.results import Cancel, Complete, MoveToDlq, Result, Retry, Snooze, Verdict
from pgqueue.model.states import JobState
from pgqueue.model.work import Outcome
from pgqueue.mux.context import Stop
from pgqueue.mux.job import Job
from pgqueue.mux.redaction import describe

logger = logging.getLogger("pgqueue")

ASKED_FOR_RETRY = "The handler asked for a retry"


def from_result(job: Job[Any], result: object) -> Outcome:
    try:
        return _from_result(job, result)
    except Exception as error:  # a retry would repeat the handler's side effects
        problem = error if isinstance(error, Error) else type(error).__name__
        return _end(job, JobState.DEAD, f"The handler's result cannot be stored: {problem}")


def from_exception(job: Job[Any], error: BaseException) -> Outcome:
    try:
        return _from_exception(job, error)
    except Exception as problem:  # from the error's own methods, or from a log filter
        message = f"{type(error).__name__} (reporting it raised {type(problem).__name__})"
        return _fail(job, None, message)


def _from_exception(job: Job[Any], error: BaseException) -> Outcome:
    if isinstance(error, Verdict):
        return from_result(job, error)
    stop = job._stop and job._stop[0]
    if isinstance(error, BaseExceptionGroup) and error.split(Interrupted)[1] is None:
        error = Interrupted()
    if isinstance(error, Interrupted) and stop == Stop.TIMEOUT:
        message = f"Timeout: it ran for longer than {job._handling.route.timeout:g} s"
        return _fail(job, None, message, describe(error)[1])
    if isinstance(error, Interrupted) and stop == Stop.CANCEL:
        return Outcome(job.id, job._claim.token, JobState.CANCELLED)
    if isinstance(error, Interrupted) and stop:
        return given_back(job, started=True)
    if not isinstance(error, JobLost):
        logger.warning(
            "Job %d (%s) failed attempt %d", job.id, job.kind, job.attempt, exc_info=error
        )
    return _fail(job, None, *describe(error))


def as_result(job: Job[Any], returned: Any) -> Result:
    """What a handler returned, or the ``MoveToDlq`` that a worker would make of it."""
    if not isinstance(returned, Retry | MoveToDlq):
        outcome = from_result(job, returned)
        if outcome.state == JobState.DEAD:
            return MoveToDlq(outcome.message)
    result: Result = returned
    return result


def given_back(job: Job[Any], *, started: bool) -> Outcome:
    token = job._claim.token
    return Outcome(job.id, token, JobState.AVAILABLE, refund=True, started=started, crashes=None)


def run_chunk(jobs: list[Job[Any]]) -> list[Any]:
    """Call a chunk handler inside its middleware, and return a result for each job."""
    route = jobs[0]._handling.route
    result = route.wrap(lambda _: route.handler(list(jobs)))(jobs[0])
    if not isinstance(result, list | tuple):
        return [result] * len(jobs)
    if len(result) == len(jobs):
        return list(result)
    problem = f"The handler returned {len(result)} results for {len(jobs)} jobs"
    return [MoveToDlq(f"{problem}: return one for all, or one for each")] * len(jobs)


def _from_result(job: Job[Any], result: object) -> Outcome:
    token = job._claim.token
    match result:
        case None | Complete() if job._notes and job._notes.completed_in:
            # If that transaction did commit, the job is no longer ours and this changes nothing.
            return _fail(job, None, "complete_in was called, but its transaction did not commit")
        case None | Complete(output=None):
            return Outcome(job.id, token, JobState.COMPLETED)
        case Complete(output=output):
            return Outcome(job.id, token, JobState.COMPLETED, output=encode_json(output, "output"))
        case Retry(after=after, error=error):
            reason = result.__cause__ if error is None else error
            return _fail(job, after, *describe(ASKED_FOR_RETRY if reason is None else reason))
        case Snooze(after=after, args=args):
            delay = checks.micros(checks.seconds(after, "Snooze(after)"))
            state = JobState.SCHEDULED if delay else JobState.AVAILABLE
            encoded = None if args is None else _encode_args(job, args)
            return Outcome(job.id, token, state, delay, refund=True, args=encoded)
        case MoveToDlq(reason=reason):
            return _end(job, JobState.DEAD, reason)
        case Cancel(reason=reason):
            return _end(job, JobState.CANCELLED, reason)
    if inspect.iscoroutine(result):
        result.close()
    return _end(
        job,
        JobState.DEAD,
        f"The handler returned a {type(result).__qualname__}: return None, Complete(output),"
        " Retry(), Snooze(after), MoveToDlq(reason) or Cancel(reason)",
    )


def _encode_args(job: Job[Any], args: object) -> str:
    route = job._handling.route
    if route.args_class and type(args) is route.args_class:
        return encoder_for(route.args_class)(args)
    encoded = encode_json(args, "Snooze(args)")
    if route.decode is not decode_json:
        route.decode(encoded)
    return encoded


def _end(job: Job[Any], state: JobState, reason: object) -> Outcome:
    message, traceback = describe(reason)
    return Outcome(job.id, job._claim.token, state, message=message, traceback=traceback)


def _fail(
    job: Job[Any], after: checks.Duration | None, message: str, traceback: str | None = None
) -> Outcome:
    failed = Outcome(job.id, job._claim.token, JobState.DEAD, message=message, traceback=traceback)
    if job.attempt >= job.max_attempts:
        return failed
    try:
        wait = checks.seconds(
            job._handling.route.backoff(job.attempt) if after is None else after, "backoff"
        )
    except Exception:
        logger.exception("The backoff of %s failed, so the default applies", job.kind)
        wait = default_backoff(job.attempt)
    delay = checks.micros(wait)
    return failed._replace(state=JobState.RETRYABLE if delay else JobState.AVAILABLE, delay=delay)
