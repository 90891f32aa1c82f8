"""Waits for time, for signals and for messages."""

import json
from datetime import datetime
from typing import Any

from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.durable import MAILBOX, MAX_KEYS, Call, Wait
from pgqueue.model.errors import InvalidInput, WaitTimeout
from pgqueue.runtime.durable.journal import NamedCall, decoded, replayed
from pgqueue.runtime.run import Run
from pgqueue.store.durable import messages, signals


def wait(run: Run, name: str, until: Duration | datetime) -> None:
    if replayed(run, name, "wait"):
        return
    due_at, delay = _due(until, "until")
    named = NamedCall(run, name, "wait")
    call = named.saved or named.new("waiting")._replace(due_at=due_at)
    if call.state == "waiting":
        # This run was due at run_at, so that time has come by the database's clock.
        if not (delay == 0 if call.due_at is None else call.due_at <= run.row.run_at):
            named.suspend(Wait(name, call, delay))
        named.save(call._replace(state="done"))
    named.mark_used()


def wait_for_any(
    run: Run, name: str, keys: tuple[str, ...], timeout: Duration | datetime | None
) -> tuple[str, Any]:
    if (done := replayed(run, name, "signal")) and done.signal:
        return done.signal, decoded(run, done)
    if not 0 < len(keys) <= MAX_KEYS:
        raise InvalidInput(f"a wait needs from 1 to {MAX_KEYS:,} keys, not {len(keys):,}")
    due_at, delay = (None, None) if timeout is None else _due(timeout, "timeout")
    named = NamedCall(run, name, "signal")
    call = named.saved or named.new("waiting")._replace(due_at=due_at)
    if call.state == "waiting":
        call = call._replace(detail=json.dumps(keys))
        if sent := named.read(signals.first_signal, named.store, keys):
            call = named.save(call._replace(state="done", signal=sent[0], body=sent[1]))
        else:
            call = _suspend_or_time_out(named, call, delay, keys)
    return _key_and_payload(named, call)


def receive(run: Run, name: str, key: str, timeout: Duration | datetime | None) -> Any:
    if done := replayed(run, name, "message"):
        return decoded(run, done)
    due_at, delay = (None, None) if timeout is None else _due(timeout, "timeout")
    named = NamedCall(run, name, "message")
    call = named.saved or named.new("waiting")._replace(due_at=due_at)
    while call.state == "waiting":
        found, message = named.read(messages.peek, named.store, run.id, call, key)
        if found.state == "waiting":
            call = call._replace(detail=json.dumps({"key": key}))
            call = _suspend_or_time_out(named, call, delay, (MAILBOX + key,))
        elif not message or named.retry_outages(
            messages.take, named.store, named.caller, found, message
        ):
            call = found
    return _key_and_payload(named, call)[1]


def _due(given: Duration | datetime, what: str) -> tuple[int | None, int | None]:
    """Either the time at which a wait ends, or its duration."""
    if isinstance(given, datetime):
        return checks.moment(given, what), None
    return None, checks.micros(checks.seconds(given, what))


def _suspend_or_time_out(
    named: NamedCall, call: Call, delay: int | None, keys: tuple[str, ...]
) -> Call:
    if delay != 0 or call.due_at is not None:
        named.suspend(Wait(named.name, call, delay, keys))
    return named.save(call._replace(state="failed"))


def _key_and_payload(named: NamedCall, call: Call) -> tuple[str, Any]:
    named.mark_used()
    if call.signal is None:
        error = WaitTimeout(f"no {call.sort} came for {named.name!r} in time")
        error.saved_as = named.run.id, named.name
        raise error
    return call.signal, decoded(named.run, call)
