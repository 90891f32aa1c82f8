"""Decides what becomes of a job, from what its handler returned or raised."""

import inspect
import logging
import math
from typing import Any

from pgqueue.codec import decode_json, encode_json
from pgqueue.codec.keys import SEALED
from pgqueue.model import checks
from pgqueue.model.durable import Unstorable
from pgqueue.model.errors import (
    EncodeError,
    Interrupted,
    JobFailed,
    JobLost,
    MissingKey,
    Suspended,
    Unreadable,
    WaitTimeout,
)
from pgqueue.model.requests import Request
from pgqueue.model.results import (
    Cancel,
    Complete,
    MoveToDlq,
    Result,
    Retry,
    Snooze,
    Verdict,
    default_backoff,
)
from pgqueue.model.rules import Hold
from pgqueue.model.states import JobState
from pgqueue.model.work import CUT_SHORT, LOST, Outcome
from pgqueue.runtime.durable.journal import escaping
from pgqueue.runtime.durable.steps import with_failures
from pgqueue.runtime.failure_log import log_failure
from pgqueue.runtime.redaction import describe, encoding_problem
from pgqueue.runtime.run import Run, StopReason
from pgqueue.runtime.stop_signals import ended_by_stop_signal

logger = logging.getLogger("pgqueue")

ASKED_FOR_RETRY = "The handler asked for a retry"
#: For how long a job may be unreadable before it is dead: longer than a rolling deployment takes.
UNREADABLE_FOR = checks.micros(24 * 3600)
#: How long a job that waits for an operator rests between runs, each of which logs an error.
UNSTORABLE_DELAY = checks.micros(3600)

FAILED_ATTEMPT = "Job %d (%s) failed attempt %d"


def from_result(run: Run, result: object) -> Outcome:
    if (caught := escaping(run)) and (result is None or isinstance(result, Complete)):
        return from_exception(run, caught)
    try:
        outcome = _from_result(run, result)
    except Exception as error:  # a retry would repeat the handler's side effects
        problem = encoding_problem(error)
        outcome = _end(run, JobState.DEAD, f"The handler's result cannot be stored: {problem}")
    return with_failures(run, outcome, result)


def completed(run: Run, output: object) -> Outcome:
    """The work is done, so the job completes even if its output cannot be stored."""
    token = run.claim.token
    try:
        return Outcome(
            run.id, token, JobState.COMPLETED, output=run.binding.route.returns.encode(output)
        )
    except Exception as error:
        if _has_not_run(output):
            raise
        problem = f"The output cannot be stored: {encoding_problem(error)}"
    message, _ = describe(problem, run.binding.context.redact)
    log_failure(run, logging.ERROR, "Job %d (%s) has completed without its output: %r", message)
    return Outcome(run.id, token, JobState.COMPLETED, message=message)


def from_exception(run: Run, error: BaseException) -> Outcome:
    try:
        return with_failures(run, _from_exception(run, error), error)
    except Exception as problem:  # from the error's own methods
        return _fail(run, f"{type(error).__name__} (reporting it raised {type(problem).__name__})")
    except BaseException:  # from the application's backoff, __str__ or log handler
        message = f"{type(error).__name__}, and another error while handling it"
        return Outcome(run.id, run.claim.token, JobState.DEAD, message=message)


def crashed(run: Run, message: str) -> Outcome:
    """Its isolated process has died. Like a timeout, that is retried whatever ``retry_on`` says."""
    outcome = _fail(run, message)
    if not run.death_logged:
        log_failure(run, logging.WARNING, "Job %d (%s) failed an attempt: %r", message)
    return outcome


def as_result(run: Run, returned: Any) -> Result:
    """What a handler returned, or the ``MoveToDlq`` that a worker would make of it."""
    if not isinstance(returned, Retry | MoveToDlq):
        outcome = from_result(run, returned)
        if outcome.state == JobState.DEAD:
            return MoveToDlq(outcome.message)
        if outcome.state == JobState.COMPLETED and outcome.message:
            raise EncodeError(outcome.message)
    result: Result = returned
    return result


def log_swallowed(run: Run, error: BaseException | None) -> None:
    """Warn if a handler that has reached a wait went on to return, or to raise something else."""
    if run.outcome and run.outcome.wait and not isinstance(error, Suspended):
        text = "Job %d (%s) did not let Suspended pass at %r. It waits there all the same"
        log_failure(run, logging.WARNING, text, run.outcome.wait.name, error)


def given_back(run: Run, *, started: bool) -> Outcome:
    """The job goes back to its place in the queue, and uses no attempt, if it may run again."""
    if started and run.binding.route.at_most_once:
        return _end(run, JobState.DEAD, LOST if run.claim.term.lost else CUT_SHORT)
    token = run.claim.token
    return Outcome(run.id, token, JobState.AVAILABLE, refund=True, started=started, crashes=None)


def log_death(run: Run, outcome: Outcome, error: BaseException | None = None) -> None:
    """Log it once. The job's own thread does so if it can, while it still has the traceback."""
    if not run.death_logged:
        run.death_logged = True
        log_failure(run, logging.ERROR, "Job %d (%s) is dead: %r", outcome.message, error)


def _from_result(run: Run, result: object) -> Outcome:
    if run.notes and run.notes.unreadable:
        return _unreadable(run, run.notes.unreadable)
    token = run.claim.token
    if result is None or isinstance(result, Complete):
        if run.notes and run.notes.completed_in:
            # If that transaction did commit, the job is no longer ours and this changes nothing.
            return _fail(run, "complete_in was called, but its transaction did not commit")
        if result is None:
            return Outcome(run.id, token, JobState.COMPLETED)
        return completed(run, result.output)
    match result:
        case Retry():
            reason = result.__cause__ if result.error is None else result.error
            return _retry(run, ASKED_FOR_RETRY if reason is None else reason, result.after)
        case Snooze():
            delay = checks.micros(checks.seconds(result.after, "Snooze(after)"))
            encoded = None if result.args is None else _encode_args(run, result.args)
            due = Outcome(
                run.id, token, JobState.AVAILABLE, refund=True, args=encoded, snoozed=True
            )
            if result.hold:  # the job keeps its place, and the hold delays it
                kind = run.binding.route.kind or run.binding.kind  # which covers its aliases
                return due._replace(hold=(Hold(kind=kind, group=run.lane.group), delay))
            return due._replace(state=JobState.SCHEDULED if delay else due.state, delay=delay)
        case MoveToDlq():
            return _end(run, JobState.DEAD, result.reason)
        case Cancel():
            return _end(run, JobState.CANCELLED, result.reason)
    if inspect.iscoroutine(result):
        result.close()
    return _end(
        run,
        JobState.DEAD,
        f"The handler returned a {type(result).__qualname__}: return None, Complete(output),"
        " Retry(), Snooze(after), MoveToDlq(reason) or Cancel(reason)",
    )


def _from_exception(run: Run, error: BaseException) -> Outcome:
    if run.notes and run.notes.unreadable:
        return _unreadable(run, run.notes.unreadable)
    if isinstance(error, Snooze | MoveToDlq | Cancel):  # the handler's decision, whatever led to it
        return from_result(run, error)
    if ended_by_stop_signal(error, lambda: run.binding.context.interrupt_at < math.inf):
        return given_back(run, started=True)
    if isinstance(error, JobLost) and run.claim.term.lost:  # in case this comes before the rescue
        return given_back(run, started=True)
    if isinstance(error, Verdict):
        return from_result(run, error)
    if isinstance(error, Unreadable):
        return _unreadable(run, error)
    if (
        isinstance(error, WaitTimeout | JobFailed)
        and error.saved_as
        and error.saved_as[0] == run.id
    ):
        # It is a saved outcome, which every further attempt would meet again.
        return _end(run, JobState.DEAD, error)._replace(uncaught=error.saved_as[1])
    if isinstance(error, BaseExceptionGroup) and error.split(Interrupted)[1] is None:
        error = Interrupted()
    if isinstance(error, Interrupted) and run.stop:
        return _interrupted(run, error, run.stop.reason)
    retry = _worth_retrying(error, run.binding.route.retry_on)
    outcome = _fail(run, error) if retry else _end(run, JobState.DEAD, error)
    if not run.death_logged and not isinstance(error, JobLost):
        log_failure(run, logging.WARNING, FAILED_ATTEMPT, run.attempt, error)
    return outcome


def _has_not_run(output: object) -> bool:
    """Whether it is the work itself, as a wrapped ``async def`` or generator function returns."""
    is_generator = inspect.isgenerator(output) and output.gi_code.co_name != "<genexpr>"
    return is_generator or inspect.iscoroutine(output) or inspect.isasyncgen(output)


def _worth_retrying(error: BaseException, retry_on: tuple[type[BaseException], ...] | None) -> bool:
    """A group of exceptions is worth retrying only if all of its members are."""
    if retry_on is None or isinstance(error, (*retry_on, JobLost)):
        return True
    return isinstance(error, BaseExceptionGroup) and error.split(retry_on)[1] is None


def _interrupted(run: Run, error: Interrupted, reason: StopReason) -> Outcome:
    if reason == StopReason.TIMEOUT:
        message = f"Timeout: it ran for longer than {run.binding.route.timeout:g} s"
        return _fail(run, error, message=message)
    if reason == StopReason.CANCEL:
        return Outcome(run.id, run.claim.token, JobState.CANCELLED)
    return given_back(run, started=True)


def _unreadable(run: Run, error: Unreadable) -> Outcome:
    """The store sets the delay or ends the job, since it knows how long this has lasted."""
    if run.binding.route.at_most_once and _stopped_midway(run, error):
        return _end(run, JobState.DEAD, error)
    if isinstance(error, Unstorable):
        message, trace = describe(error, run.binding.context.redact)
        log_failure(run, logging.ERROR, "Job %d (%s) waits for an operator: %r", message)
    else:
        message, trace = describe(f"Unreadable: {error}", run.binding.context.redact)
        log_failure(run, logging.WARNING, "Job %d (%s) waits for another worker: %r", message)
    key = error.key if isinstance(error, MissingKey) else None
    return Outcome(
        run.id,
        run.claim.token,
        JobState.SCHEDULED,
        delay=UNSTORABLE_DELAY if isinstance(error, Unstorable) else 0,
        refund=True,
        traceback=trace,
        message=None if key else message,  # it would be sealed under what may be a wrong key
        missing_key=key,
        unreadable=True,
        dead_after=None if error.wait_forever else UNREADABLE_FOR,
    )


def _stopped_midway(run: Run, error: Unreadable) -> bool:
    """Whether the handler had done new work, and has not itself asked for another worker."""
    if run.notes and run.notes.unreadable:  # what comes before a saved outcome is only a replay
        return isinstance(error, Unstorable)
    return type(error) is not Unreadable and not run.encoded_args.startswith(SEALED)


def _encode_args(run: Run, args: object) -> str:
    route = run.binding.route
    if type(args) is route.args_class:
        return route.encode(args)
    encoded = args.encoded_args if isinstance(args, Request) else encode_json(args, "Snooze(args)")
    if route.decode is not decode_json:
        route.decode(encoded)
    return encoded


def _fail(run: Run, reason: object, message: str | None = None) -> Outcome:
    """The attempt has failed, and the handler has not asked for another."""
    if run.binding.route.at_most_once:
        return _end(run, JobState.DEAD, reason, message=message)
    return _retry(run, reason, message=message)


def _retry(
    run: Run, reason: object, after: checks.Duration | None = None, message: str | None = None
) -> Outcome:
    """Use up the attempt."""
    if run.attempt >= run.row.max_attempts:
        return _end(run, JobState.DEAD, reason, message=message)
    failures = run.attempt - (run.row.prior_attempts or 0)
    try:
        wait = checks.seconds(
            run.binding.route.backoff(failures) if after is None else after, "backoff"
        )
    except Exception:
        logger.exception("The backoff of %s failed, so the default applies", run.binding.kind)
        wait = default_backoff(failures)
    delay = checks.micros(wait)
    return _end(run, JobState.RETRYABLE if delay else JobState.AVAILABLE, reason, delay, message)


def _end(
    run: Run, state: JobState, reason: object, delay: int | None = None, message: str | None = None
) -> Outcome:
    """End the run for a reason, which is stored in the job's errors."""
    described, trace = describe(reason, run.binding.context.redact)
    token = run.claim.token
    outcome = Outcome(run.id, token, state, delay, message=message or described, traceback=trace)
    if state == JobState.DEAD and _outcome_will_stand(run, reason):
        log_death(run, outcome, reason if isinstance(reason, BaseException) else None)
    return outcome


def _outcome_will_stand(run: Run, reason: object) -> bool:
    """Whether the store will take this run's outcome as it is, as far as the worker knows."""
    return not (
        run.binding.context.store is None
        or run.claim.term.lost
        or isinstance(reason, JobLost)
        or (run.stop and run.stop.reason == StopReason.CANCEL)
        or (run.notes and run.notes.completed_in)
    )
