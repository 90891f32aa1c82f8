"""Mailboxes: sending messages, moving each into the call that takes it, and putting them back.

A job waits for a message as it does for a signal, under its mailbox's ``wait_key``. A message is
taken by the handler if it is there already, and otherwise by the settler as it wakes the job.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from pgqueue.drivers.session import Mode, Session, to_json
from pgqueue.model.checks import to_datetime
from pgqueue.model.durable import MAILBOX, Call, MessageRecord
from pgqueue.model.work import Caller
from pgqueue.store import Store
from pgqueue.store.durable.calls import as_call, lost, owns, write_calls
from pgqueue.store.encryption.columns import MESSAGE, Reader

#: The most messages that one round of the settler takes from one mailbox.
TAKEN_AT_ONCE = 100
#: How many messages ``old_mailboxes`` looks at, so that it is quick however many there are.
EXAMINED = 100_000
#: Subtracted from the place of a message that is put back, to set it before all that were sent.
FRONT = 2**62


class Envelope(NamedTuple):
    """A message without its payload. The call that takes it keeps this, to put it back by."""

    key: str
    place: int
    id: str | None
    tags: str | None

    @property
    def detail(self) -> str:
        return to_json(self._asdict())


def send(store: Store, key: str, payload: str, id: str | None, tags: str | None) -> bool:
    """Returns ``False`` if the mailbox has had a message with this id."""
    message = {"key": key, "payload": payload, "id": id, "tags": tags}
    with store.session(Mode.WRITE) as session:
        return bool(session.run("send_message", **message, notify=session.notify))


def peek(store: Store, id: int, call: Call, key: str) -> tuple[Call, Envelope | None]:
    """The call as it would be with the oldest message, and that message if it has yet to be taken.

    An earlier try may have taken one and lost the reply. That outcome is then returned instead.
    """
    with store.session(Mode.READ) as session:
        rows = session.run("next_message", job=id, name=call.name, key=key)
        if not rows:
            return call, None
        is_taken, *fields, payload = max(rows, key=lambda row: row[0])
        if is_taken:
            return as_call(session, id, session.run("call", id=id, name=call.name)[0]), None
    envelope, body = Envelope(key, *fields), MESSAGE.open(store.keys, payload, key=key)
    return call._replace(state="done", body=body, detail=envelope.detail, signal=key), envelope


def take(store: Store, caller: Caller, call: Call, envelope: Envelope) -> bool:
    """Remove the message and save the call in one commit, unless another call has taken it."""
    with store.session(Mode.ATOMIC) as session:
        if not _remove(session, [envelope]):
            return False
        if not write_calls(session, [(caller, call)], fenced=False):  # the job's row is locked
            if not owns(session, caller):
                raise lost(caller)
            write_calls(session, [(caller, call)])
    return True


def receivers(session: Session, keys: Collection[str]) -> tuple[list[int], list[str]]:
    """For these wait keys, as many waiting jobs as there are messages.

    It also returns the keys that other jobs wait for too, which need another look afterwards.
    """
    rows = [{"waited": key, "mailbox": key.removeprefix(MAILBOX)} for key in keys]
    ids, shared = [], []
    for key, first, jobs, messages in session.run_rows("receivers", rows, limit=TAKEN_AT_ONCE):
        if messages and jobs > 1:
            ids += session.column("signalled", keys=[key], limit=messages)
            shared.append(key)
        elif messages and jobs:
            ids.append(first)
    return ids, shared


def deliver(
    session: Session, waiting: Mapping[str, list[int]], names: Mapping[int, str], room: int
) -> list[int]:
    """Give each mailbox's messages to its locked jobs, up to about ``room`` bytes; return the jobs.

    A mailbox whose oldest message is locked is left alone, since that one may yet be given back.
    """
    served: list[int] = []
    keys = list(waiting)
    for turn in range(TAKEN_AT_ONCE):
        mailboxes, taken = [{"mailbox": key} for key in keys if turn < len(waiting[key])], {}
        for *fields, size in session.run_rows("lock_oldest_messages", mailboxes):
            if room > 0:
                envelope, room = Envelope(*fields), room - size
                taken[waiting[envelope.key][turn]] = envelope
        if not taken:
            break
        rows = [
            {"job": id, "call": names[id], "message": each.place, "envelope": each.detail}
            for id, each in taken.items()
        ]
        session.run_rows("deliver_messages", rows)
        _remove(session, list(taken.values()))
        served += taken
        keys = [each.key for each in taken.values()]
    return served


def put_back(session: Session, id: int, names: list[str]) -> None:
    """Return the messages of these calls, which are about to be forgotten, to their mailboxes."""
    rows = []
    for name, detail in session.run("taken_messages", id=id, names=names):
        key, place, _, tags = Envelope(**json.loads(detail))
        front = place - FRONT if place > 0 else place
        rows.append({"call": name, "front": front, "mailbox": key, "own_tags": tags})
    if rows:
        session.run_rows("put_back_messages", rows, id=id)
        keys = {row["mailbox"] for row in rows}
        session.run_rows("post_to_inbox", [{"signal": MAILBOX + key} for key in keys])
        session.announce_inbox()


def untaken(store: Store, key: str, limit: int, max_bytes: int | None) -> list[MessageRecord]:
    reader = Reader(store.keys, max_bytes)
    rows = store.once(Mode.READ, "messages", key=key, limit=limit, **reader.sizes)
    return [
        MessageRecord(
            id=id,
            payload=reader.value(MESSAGE, payload, size, key=key),
            tags=json.loads(tags or "[]"),
            sent_at=to_datetime(at),
        )
        for id, payload, size, tags, at in rows
    ]


def old_mailboxes(store: Store, age: int) -> list[tuple[str, int]]:
    """The key of each mailbox with messages of this age, and how many; the oldest first."""
    return store.once(Mode.REPORT, "old_mailboxes", age=age, limit=EXAMINED)


def erase_untaken(store: Store, key: str) -> int:
    return len(store.once(Mode.WRITE, "erase_mailbox", key=key))


def _remove(session: Session, envelopes: Sequence[Envelope]) -> int:
    """A message with an id leaves its row, without the payload, so that a repeat is dropped."""
    removed = 0
    if places := [each.place for each in envelopes if each.id is None]:
        removed += len(session.run("remove_messages", places=places))
    if places := [each.place for each in envelopes if each.id is not None]:
        removed += len(session.run("mark_messages_taken", places=places))
    return removed
