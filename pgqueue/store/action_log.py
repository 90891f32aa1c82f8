"""Who did what."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pgqueue.drivers.session import Mode
from pgqueue.model.checks import micros, to_datetime
from pgqueue.model.operations import ActionRecord

if TYPE_CHECKING:
    from pgqueue.store import Store

#: Long enough to look back over a quarter, and few enough that a runaway script fills no disk.
KEEP_FOR, KEEP_AT_MOST = micros(90 * 86400), 100_000


def record_action(store: Store, actor: str | None, action: str, target: str) -> int:
    """Each new entry drops the oldest, so the log stays bounded even with no worker."""
    with store.session(Mode.ATOMIC) as session:
        [id] = session.column("record_action", actor=actor, action=action, target=target)
        session.run("expire_actions", age=KEEP_FOR, up_to=id - KEEP_AT_MOST)
    return int(id)


def record_outcome(store: Store, id: int, outcome: str) -> None:
    store.once(Mode.WRITE, "record_outcome", id=id, outcome=outcome)


def actions(store: Store, before_id: int, limit: int) -> list[ActionRecord]:
    rows = store.once(Mode.READ, "actions", before_id=before_id, limit=limit, age=KEEP_FOR)
    return [
        ActionRecord(
            id=id, at=to_datetime(at), actor=actor, action=action, target=target, outcome=outcome
        )
        for id, at, actor, action, target, outcome in rows
    ]
