"""Steps: functions whose value, or whose exception, is saved for every later run."""

import inspect
import json
import threading
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn

from pgqueue.codec import codec_for, decode_json, encode_json
from pgqueue.model.durable import SEPARATOR, Call, Unstorable, step_name
from pgqueue.model.errors import Interrupted, JobLost, Unreadable
from pgqueue.model.results import MoveToDlq, Retry, Verdict
from pgqueue.model.states import JobState
from pgqueue.model.work import Outcome
from pgqueue.runtime.durable import exceptions
from pgqueue.runtime.durable.journal import (
    NamedCall,
    decoded,
    replayed,
    stop_as_unreadable,
    with_attempts,
)
from pgqueue.runtime.interrupts import interrupts
from pgqueue.runtime.notes import Journal, OpenStep
from pgqueue.runtime.redaction import encoding_problem, without_secrets
from pgqueue.runtime.run import Run
from pgqueue.store.durable.calls import lost

#: These steer the run, and say nothing about the step.
NEVER_SAVED = (Interrupted, KeyboardInterrupt, JobLost, Unreadable, Verdict)


def step(run: Run, name: str, fn: Callable[[], Any], conn: object, returns: Any) -> Any:
    codec = None if returns is None else codec_for(returns, "a step's value")
    if run.binding.context.store is None:
        return _value_of(name, fn)
    decode = codec.decode if codec else decode_json
    if not _has_failed(run, name) and (done := replayed(run, name, "step")):
        return decoded(run, done, decode)
    named = NamedCall(run, name, "step", conn)
    failure = _next_failure_name(named)
    if (saved := named.journal.saved.get(failure)) and saved.state == "failed":
        error = named.read(_load_failure, run, saved)
        _note_failure(named, saved, error)
        raise error
    if (call := named.saved) is None:
        with interrupts(allowed=False):  # a step that is done must be saved
            value = _call(named, fn, failure)
            try:
                body = codec.encode(value) if codec else encode_json(value, "its value")
            except Exception as error:
                call = _save_without_value(named, error)
            else:
                try:
                    call = named.save(named.new("done", body))
                except Exception as error:
                    if conn is not None:  # the handler rolls the step back, and may fall back
                        _fail(named, failure, error)
                    raise
    named.mark_used()
    if call.state == "unstorable":
        cause = decoded(run, call)
        problem = f"step {name!r} is done, but its value cannot be stored: {cause}"
        stop_as_unreadable(run, Unstorable(problem, run.id, name))
    return decoded(run, call, decode)


def with_failures(run: Run, outcome: Outcome, result: object) -> Outcome:
    """The outcome, with all that its named calls change. ``result`` was returned or raised."""
    if not (run.notes and (journal := run.notes.journal)):
        return outcome
    outcome = with_attempts(run, outcome)
    calls, journal.uncommitted = {call.name: call for call in journal.uncommitted}, []
    attempt_failed = not outcome.refund and outcome.state not in (
        JobState.COMPLETED,
        JobState.CANCELLED,
    )
    forgotten = _failures_behind(journal, result) if attempt_failed and journal.raised else []
    journal.raised.clear()  # their tracebacks refer to the run, and would keep it in memory
    journal.escaping = None
    if outcome.state == JobState.COMPLETED or not (calls or forgotten):
        return outcome
    if outcome.state == JobState.DEAD:  # the timeline shows them until the job is retried
        calls |= {call.name: call._replace(state="uncaught") for call in forgotten}
        forgotten = []
    # A new failure that ends its attempt, as most do, has no row to delete.
    forgotten = [call for call in forgotten if call not in journal.unsaved]
    return outcome._replace(
        calls=tuple(calls.values()), forgotten=tuple(call.name for call in forgotten)
    )


def _has_failed(run: Run, name: str) -> bool:
    """Whether a failure is saved of this step, outside any other."""
    journal = run.notes.journal if run.notes else None
    return journal is not None and f"{name}{SEPARATOR}0.1" in journal.saved


def _next_failure_name(named: NamedCall) -> str:
    """The name under which a failure of this call of the step is saved.

    A step inside another is counted anew for each call of the outer one, since a replay skips the
    outer calls that have failed.
    """
    outer = named.enclosing_step()
    scope = zlib.crc32(outer.failure_name.encode()) if outer else 0
    series = f"{named.name}{SEPARATOR}{scope}"
    return f"{series}.{named.journal.failure_counts.get(series, 0) + 1}"


def _note_failure(named: NamedCall, call: Call, error: BaseException) -> None:
    series, _, count = call.name.rpartition(".")
    named.journal.failure_counts[series] = int(count)
    named.journal.raised.append((call, error))
    named.journal.reached = max(named.journal.reached, call.place)


def _call(named: NamedCall, fn: Callable[[], Any], failure: str) -> Any:
    run, journal = named.run, named.journal
    if run.claim.term.lost:  # another worker may be doing this very step, or undoing it
        raise lost(named.caller)
    earlier = len(journal.raised)
    journal.open_steps.append(open_step := OpenStep(threading.get_ident(), named.name, failure))
    try:
        with interrupts(allowed=True):
            return _value_of(named.name, fn)
    except BaseException as error:
        # A library may raise one object again and again. It now stands for this failure, and no
        # longer for an earlier one that the handler has dealt with.
        for index, (call, raised) in enumerate(journal.raised[:earlier]):
            if raised is error:
                journal.raised[index] = call, Exception()
        _fail(named, failure, error)
        raise
    finally:
        journal.open_steps.remove(open_step)


def _value_of(name: str, fn: Callable[[], Any]) -> Any:
    if inspect.iscoroutine(value := fn()):  # it has not run, so the step must not count as done
        value.close()
        raise MoveToDlq(
            f"the step {name!r} returned a coroutine, which a step cannot await: give it a plain"
            " function, or run the async def as a task of its own with job.call()"
        )
    return value


def _fail(named: NamedCall, failure: str, error: BaseException) -> None:
    """Note a new failure, which the run's next named call saves."""
    if not any(isinstance(each, NEVER_SAVED) for each in _members(error)):
        redact = partial(without_secrets, redact=named.run.binding.context.redact)
        body = json.dumps(exceptions.dump(error, redact))
        call = named.new("failed", body)._replace(name=failure)
        _note_failure(named, call, error)
        named.journal.unsaved.append(call)
    elif isinstance(error, Exception):  # after an interruption, steps may still clean up
        named.journal.escaping = error


def _load_failure(run: Run, call: Call) -> BaseException:
    def on_missing(reason: str) -> NoReturn:
        stop_as_unreadable(run, Unreadable(f"step {step_name(call.name)!r} failed, and {reason}"))

    return exceptions.load(json.loads(call.body), on_missing)


def _save_without_value(named: NamedCall, error: Exception) -> Call:
    """Record that the step is done, so that its side effects are not repeated."""
    cause = without_secrets(encoding_problem(error), named.run.binding.context.redact)
    call = named.new("unstorable", json.dumps(cause))
    named.journal.uncommitted.append(call)  # stopping the run rolls back a transaction around it
    return named.save(call)


def _failures_behind(journal: Journal, result: object) -> list[Call]:
    """The failures to forget, so that the next attempt runs their steps again.

    They are those of the steps whose exceptions ended the attempt. A failure stays if anything
    but steps was saved after it, since the function has then acted on it.
    """
    causes = _causes(result)
    recent = [(call, error) for call, error in journal.raised if call.place > journal.last_non_step]
    steps = {
        step_name(call.name)
        for call, error in recent
        if not causes.isdisjoint(map(id, _members(error)))
    }
    known = journal.saved | {call.name: call for call, _ in recent}
    return [
        call
        for call in known.values()
        if call.state == "failed"
        and call.place > journal.last_non_step
        and step_name(call.name) in steps
    ]


def _members(error: BaseException) -> Iterator[BaseException]:
    """The exception and, if it is a group, all that it holds. ``except*`` keeps only the latter."""
    yield error
    for member in error.exceptions if isinstance(error, BaseExceptionGroup) else ():
        yield from _members(member)


def _causes(result: object) -> set[int]:
    """The identities of an exception, and of all that it holds or was raised ``from``."""
    seen: set[int] = set()
    unseen = [result]
    while unseen:
        if isinstance(error := unseen.pop(), BaseException) and id(error) not in seen:
            seen.add(id(error))
            unseen.append(error.__cause__)
            if isinstance(error, BaseExceptionGroup):
                unseen += error.exceptions
            elif isinstance(error, Retry | MoveToDlq):
                unseen.append(error.error if isinstance(error, Retry) else error.reason)
    return seen
