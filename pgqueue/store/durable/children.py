"""Enqueuing the children of a ``call`` or ``map``, and gathering their outputs."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from pgqueue.codec.keys import opened_size
from pgqueue.drivers.session import Mode, Session, to_json
from pgqueue.model.durable import MAX_OUTPUT_BYTES, OPEN, Call, Children, Unstorable
from pgqueue.model.options import Spec
from pgqueue.model.states import JobState
from pgqueue.model.work import Caller
from pgqueue.store import Store
from pgqueue.store.durable.calls import as_call, lost, write_calls
from pgqueue.store.encryption.columns import OUTPUT
from pgqueue.store.jobs.enqueue import insert_in


class Ancestor(NamedTuple):
    id: int
    sequence: str | None


def children_of(call: Call) -> Children:
    return Children(*json.loads(call.body))


def with_children(call: Call, children: Children) -> Call:
    return call._replace(body=to_json(children))


def lineage(store: Store, id: int) -> list[Ancestor]:
    """The job itself, its parent, and so on up. Those that are gone are left out."""
    line, parent = [], id
    with store.session(Mode.READ) as session:
        while parent and (rows := session.run("ancestor", id=parent)):
            line.append(Ancestor(parent, rows[0][0]))
            parent = rows[0][1]
    return line


def spawn(
    store: Store,
    caller: Caller,
    call: Call,
    places: Sequence[int],
    specs: Sequence[Spec],
    args: Sequence[str],
) -> Call:
    """Enqueue the children for these places of a call, and save it with their ids: all or none."""
    with store.session(Mode.ATOMIC) as session:
        if not session.run("lock_to_spawn", id=caller.id, **caller.token._asdict()):
            raise lost(caller)
        # If it is there, an earlier try has committed, and only its reply was lost.
        if (saved := _lock(session, caller, call.name)) and saved.state != "reopened":
            return saved
        children = children_of(call)
        jobs = insert_in(session, specs, args) if specs else []
        for place, job in zip(places, jobs, strict=True):
            children.ids[place] = job.id
        call = with_children(call._replace(state="waiting"), children)
        write_calls(session, [(caller, call)])
    return call


def gather(store: Store, caller: Caller, name: str) -> Call:
    """The call, with its outcome saved if all its children have ended.

    The outputs are copied, so a rerun gets the same whatever becomes of the children.
    """
    with store.session(Mode.ATOMIC) as session:
        if (call := _lock(session, caller, name)) is None:
            raise lost(caller)
        if call.state not in OPEN:
            return call
        children = children_of(call)
        places = {children.ids[place]: place for place in children.without_output()}
        most = 2 * MAX_OUTPUT_BYTES if session.keys else MAX_OUTPUT_BYTES  # sealed ones are larger
        rows = session.run("child_outputs", id=caller.id, name=name, ids=[*places], max_bytes=most)
        if (size := rows[0][0]) is None:
            return call
        size = opened_size(size) if session.keys else size
        if size + len(call.body) > MAX_OUTPUT_BYTES:
            problem = (
                f"the outputs of {name!r} have {size:,} bytes: the limit is"
                f" {MAX_OUTPUT_BYTES // 2**20} MiB, so store them elsewhere and return their keys"
            )
            raise Unstorable(problem, caller.id, name)
        for _, id, state, output, has_error in rows:
            if state == JobState.COMPLETED:
                if has_error:
                    problem = f"{name!r} needs the output of job {id}, which could not be stored"
                    raise Unstorable(problem, caller.id, name)
                children.outputs[places[id]] = OUTPUT.open(session.keys, output, id=id) or "null"
        call = call._replace(state="failed" if None in children.outputs else "done")
        call = with_children(call, children)
        write_calls(session, [(caller, call)])
    return call


def _lock(session: Session, caller: Caller, name: str) -> Call | None:
    """A retry of one of its children locks the call too, so it comes wholly before or after."""
    rows = session.run("lock_call", id=caller.id, name=name, **caller.token._asdict())
    return as_call(session, caller.id, rows[0]) if rows else None
