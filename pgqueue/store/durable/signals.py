"""Signals, and ending the waits for them and for messages.

A signal and a parking each post to the inbox in their own transaction. Whichever commits later,
the settler reads its post after both commits, so neither needs to lock the other out.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from pgqueue.drivers.session import Mode, Session
from pgqueue.model.checks import micros
from pgqueue.model.durable import MAILBOX
from pgqueue.model.rules import FOREVER
from pgqueue.store import Store
from pgqueue.store.durable import messages
from pgqueue.store.encryption.columns import PAYLOAD
from pgqueue.store.rules import read_retentions

#: About the most bytes of payloads that one round copies to the jobs that it wakes.
PAYLOAD_BYTES = 32 * 2**20


def send_signal(store: Store, key: str, payload: str, tags: str | None) -> bool:
    """Returns whether it is the first with this key."""
    signal = {"key": key, "payload": payload, "tags": tags}
    with store.session(Mode.WRITE) as session:
        return bool(session.run("send_signal", **signal, notify=session.notify))


def first_signal(store: Store, keys: Sequence[str]) -> tuple[str, str] | None:
    """The key and payload of the earliest of these that has been sent."""
    for key, payload in store.once(Mode.READ, "first_signal", keys=keys):
        return key, PAYLOAD.open(store.keys, payload, key=key)
    return None


def expire_signals(session: Session, limit: int) -> int:
    """Drop old signals, and the ids of old messages. Returns the larger of the two counts."""
    if (keep := read_retentions(session, []).signal_retention) == FOREVER:
        return 0
    statements = "expire_signals", "expire_message_ids"
    return max(len(session.run(each, keep=micros(keep), limit=limit)) for each in statements)


def overdue_keeper(store: Store) -> int | None:
    """The oldest live job, if it has kept a signal for twice the retention."""
    with store.session(Mode.READ) as session:
        if (keep := read_retentions(session, []).signal_retention) == FOREVER:
            return None
        return next(iter(session.column("overdue_keeper", age=2 * micros(keep))), None)


def end_waits(session: Session, names: Mapping[int, str]) -> tuple[list[int], set[int]]:
    """End those of these locked jobs' waits that have their signal, a message or their timeout.

    Returns the jobs to wake, and those that need another look.
    """
    again: set[int] = set()
    sent: dict[int, list[tuple[int, str, int]]] = defaultdict(list)
    mailboxes: dict[str, list[int]] = defaultdict(list)
    overdue = set()
    rows = session.run("signal_waits", ids=list(names), mailbox=MAILBOX)
    for id, key, is_overdue, order, size, has_message in rows:
        if order is not None:
            sent[id].append((order, key, size))
        elif has_message:
            mailboxes[key.removeprefix(MAILBOX)].append(id)
        elif is_overdue:
            overdue.add(id)

    signalled, room = [], PAYLOAD_BYTES
    for id, signals in sent.items():
        if room > 0:
            _, key, size = min(signals)
            signalled.append({"job": id, "call": names[id], "sent": key})
            room -= size
        else:
            again.add(id)
    timed_out = [{"job": id, "call": names[id]} for id in overdue.difference(sent)]
    ended = session.run_rows("deliver_signals", signalled)
    ended += session.run_rows("time_out_waits", timed_out)
    woken = [id for (id,) in ended] + messages.deliver(session, mailboxes, names, room)
    again |= {id for ids in mailboxes.values() for id in ids}.difference(woken)
    if woken:
        session.run("drop_signal_waits", ids=woken)
    return woken, again
