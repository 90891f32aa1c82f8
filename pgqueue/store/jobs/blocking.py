"""Notes of the handlers that block their threads until other jobs have ended."""

import json
from typing import NamedTuple

from pgqueue.drivers.session import Mode
from pgqueue.model.work import Caller
from pgqueue.store import Store
from pgqueue.store.durable.calls import owners


class BlockedRun(NamedTuple):
    id: int
    worker: int
    queue: str
    kind: str
    group: str
    awaited: int
    queue_threads: int | None


def is_running(store: Store, caller: Caller) -> bool:
    with store.session(Mode.READ) as session:
        return caller in owners(session, [caller.id])


def record_wait(store: Store, caller: Caller, awaited: int, queue_threads: int | None) -> str:
    """Returns the note's name. It holds the token, so a note that a crash leaves is ignored."""
    name = json.dumps([*caller.token, awaited, queue_threads])
    store.once(Mode.WRITE, "record_blocking_wait", id=caller.id, name=name)
    return name


def end_wait(store: Store, id: int, name: str) -> None:
    store.once(Mode.WRITE, "end_blocking_wait", id=id, name=name)


def blocked_runs(store: Store) -> list[BlockedRun]:
    with store.session(Mode.READ) as session:
        running = {row[0]: row for row in session.run("running_lanes")}
        notes = session.run("blocking_waits", ids=list(running))
    runs = []
    for id, name in notes:
        (_, worker, claim, queue, kind, group), note = running[id], json.loads(name)
        if note[:2] == [worker, claim]:
            runs.append(BlockedRun(id, worker, queue, kind, group, *note[2:]))
    return runs
