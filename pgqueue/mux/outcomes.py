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
from pgqueue.mux.redaction import describe
from pgqueue.mux.run import Run, StopReason

logger = logging.getLogger("pgqueue")

ASKED_FOR_RETRY = "The handler asked for a retry"


def from_result(run: Run, result: object) -> Outcome:
    try:
        return _from_result(run, result)
    except Exception as error:  # a retry would repeat the handler's side effects
        problem = error if isinstance(error, Error) else type(error).__name__
        return _end(run, JobState.DEAD, f"The handler's result cannot be stored: {problem}")


def from_exception(run: Run, error: BaseException) -> Outcome:
    try:
        return _from_exception(run, error)
    except Exception as problem:  # from the error's own methods, or from a log filter
        message = f"{type(error).__name__} (reporting it raised {type(problem).__name__})"
        return _fail(run, None, message)
    except BaseException:  # from the application's backoff, __str__ or log handler
        message = f"{type(error).__name__}, and another error while handling it"
        return Outcome(run.id, run.claim.token, JobState.DEAD, message=message)


def _from_exception(run: Run, error: BaseException) -> Outcome:
    if isinstance(error, Verdict):
        return from_result(run, error)
    stop = run.stop and run.stop.reason
    if isinstance(error, BaseExceptionGroup) and error.split(Interrupted)[1] is None:
        error = Interrupted()
    if isinstance(error, Interrupted) and stop == StopReason.TIMEOUT:
        message = f"Timeout: it ran for longer than {run.binding.route.timeout:g} s"
        return _fail(run, None, message, describe(error)[1])
    if isinstance(error, Interrupted) and stop == StopReason.CANCEL:
        return Outcome(run.id, run.claim.token, JobState.CANCELLED)
    if isinstance(error, Interrupted) and stop:
        return given_back(run, started=True)
    if not isinstance(error, JobLost):
        logger.warning(
            "Job %d (%s) failed attempt %d", run.id, run.binding.kind, run.attempt, exc_info=error
        )
    return _fail(run, None, *describe(error))


def as_result(run: Run, returned: Any) -> Result:
    """What a handler returned, or the ``MoveToDlq`` that a worker would make of it."""
    if not isinstance(returned, Retry | MoveToDlq):
        outcome = from_result(run, returned)
        if outcome.state == JobState.DEAD:
            return MoveToDlq(outcome.message)
    result: Result = returned
    return result


def given_back(run: Run, *, started: bool) -> Outcome:
    token = run.claim.token
    return Outcome(run.id, token, JobState.AVAILABLE, refund=True, started=started, crashes=None)


def _from_result(run: Run, result: object) -> Outcome:
    token = run.claim.token
    match result:
        case None | Complete() if run.notes and run.notes.completed_in:
            # If that transaction did commit, the job is no longer ours and this changes nothing.
            return _fail(run, None, "complete_in was called, but its transaction did not commit")
        case None | Complete(output=None):
            return Outcome(run.id, token, JobState.COMPLETED)
        case Complete(output=output):
            return Outcome(run.id, token, JobState.COMPLETED, output=encode_json(output, "output"))
        case Retry(after=after, error=error):
            reason = result.__cause__ if error is None else error
            return _fail(run, after, *describe(ASKED_FOR_RETRY if reason is None else reason))
        case Snooze(after=after, args=args):
            delay = checks.micros(checks.seconds(after, "Snooze(after)"))
            state = JobState.SCHEDULED if delay else JobState.AVAILABLE
            encoded = None if args is None else _encode_args(run, args)
            return Outcome(run.id, token, state, delay, refund=True, args=encoded)
        case MoveToDlq(reason=reason):
            return _end(run, JobState.DEAD, reason)
        case Cancel(reason=reason):
            return _end(run, JobState.CANCELLED, reason)
    if inspect.iscoroutine(result):
        result.close()
    return _end(
        run,
        JobState.DEAD,
        f"The handler returned a {type(result).__qualname__}: return None, Complete(output),"
        " Retry(), Snooze(after), MoveToDlq(reason) or Cancel(reason)",
    )


def _encode_args(run: Run, args: object) -> str:
    route = run.binding.route
    if route.args_class and type(args) is route.args_class:
        return encoder_for(route.args_class)(args)
    encoded = encode_json(args, "Snooze(args)")
    if route.decode is not decode_json:
        route.decode(encoded)
    return encoded


def _end(run: Run, state: JobState, reason: object) -> Outcome:
    message, traceback = describe(reason)
    return Outcome(run.id, run.claim.token, state, message=message, traceback=traceback)


def _fail(
    run: Run, after: checks.Duration | None, message: str, traceback: str | None = None
) -> Outcome:
    failed = Outcome(run.id, run.claim.token, JobState.DEAD, message=message, traceback=traceback)
    if run.attempt >= run.max_attempts:
        return failed
    try:
        wait = checks.seconds(
            run.binding.route.backoff(run.attempt) if after is None else after, "backoff"
        )
    except Exception:
        logger.exception("The backoff of %s failed, so the default applies", run.binding.kind)
        wait = default_backoff(run.attempt)
    delay = checks.micros(wait)
    return failed._replace(state=JobState.RETRYABLE if delay else JobState.AVAILABLE, delay=delay)
