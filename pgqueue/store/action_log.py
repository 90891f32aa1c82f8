"""The log of what operators have done."""

import json

from pgqueue.drivers.session import Mode
from pgqueue.model.checks import micros, to_datetime
from pgqueue.model.records import ActionRecord
from pgqueue.store import Store
from pgqueue.store.encryption.columns import ACTION_OUTCOME, ACTION_TARGET, Reader

#: Long enough to look back over a quarter, and few enough that a runaway script fills no disk.
KEEP_FOR, KEEP_AT_MOST = micros(90 * 86400), 100_000


def record_action(
    store: Store, actor: str | None, action: str, target: str, key: str | None
) -> int | None:
    """Add an entry and return its id, unless another entry has this key.

    It also drops the oldest entries, so that the log stays bounded even if no worker runs.
    """
    with store.session(Mode.ATOMIC) as session:
        entry = {"actor": actor, "action": action, "target": json.dumps(target), "key": key}
        for id in session.column("record_action", **entry):
            session.run("expire_actions", age=KEEP_FOR, up_to=id - KEEP_AT_MOST)
            return int(id)
    return None  # another entry has that key


def record_outcome(store: Store, id: int, outcome: str) -> None:
    store.once(Mode.WRITE, "record_outcome", id=id, outcome=json.dumps(outcome))


def actions(
    store: Store, before_id: int, limit: int, key: str | None, actor: str | None, action: str | None
) -> list[ActionRecord]:
    if key is None:
        page = {"before_id": before_id, "limit": limit, "age": KEEP_FOR}
        rows = store.once(Mode.READ, "actions", actor=actor, action=action, **page)
    else:
        rows = store.once(Mode.READ, "action_by_key", key=key)
    return [
        ActionRecord(
            id=id,
            at=to_datetime(at),
            actor=actor,
            action=action,
            target=str(Reader(store.keys).value(ACTION_TARGET, target)),
            outcome=outcome and str(Reader(store.keys).value(ACTION_OUTCOME, outcome)),
        )
        for id, at, actor, action, target, outcome in rows
    ]
