"""Waits for time and for signals."""

import json
from datetime import datetime
from typing import Any

from pgqueue.codec import decode_json
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.durable import MAX_KEYS, Wait
from pgqueue.model.errors import InvalidInput, WaitTimeout
from pgqueue.runtime.durable.journal import NamedCall
from pgqueue.runtime.run import Run
from pgqueue.store.durable import signals


def wait(run: Run, name: str, until: Duration | datetime) -> None:
    if isinstance(until, datetime):
        due_at, delay = checks.moment(until, "until"), None
    else:
        due_at, delay = None, checks.micros(checks.seconds(until, "until"))
    named = NamedCall(run, name, "wait")
    call = named.saved or named.new("waiting")._replace(due_at=due_at)
    if call.state == "waiting":
        # This run was due at run_at, so that time has come by the database's clock.
        if not (delay == 0 if call.due_at is None else call.due_at <= run.row.run_at):
            named.suspend(Wait(name, call, delay))
        named.save(call._replace(state="done"))
    named.mark_used()


def wait_for_any(
    run: Run, name: str, keys: tuple[str, ...], timeout: Duration | None
) -> tuple[str, Any]:
    if not 0 < len(keys) <= MAX_KEYS:
        raise InvalidInput(f"a wait needs from 1 to {MAX_KEYS:,} keys, not {len(keys):,}")
    delay = None if timeout is None else checks.micros(checks.seconds(timeout, "timeout"))
    named = NamedCall(run, name, "signal")
    call = named.saved or named.new("waiting")
    if call.state == "waiting":
        call = call._replace(detail=json.dumps(keys))
        if sent := named.read(signals.first_signal, named.store, keys):
            call = named.save(call._replace(state="done", signal=sent[0], body=sent[1]))
        elif delay == 0 and call.due_at is None:
            call = named.save(call._replace(state="failed"))
        else:
            named.suspend(Wait(name, call, delay, keys))
    named.mark_used()
    if call.signal is None:
        error = WaitTimeout(f"no signal came for {name!r} in time")
        error.saved_as = run.id, name
        raise error
    return call.signal, named.read(decode_json, call.body)
