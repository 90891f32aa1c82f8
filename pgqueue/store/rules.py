"""Pauses, limits and retention, and the log through which workers follow their changes."""

from collections.abc import Collection, Iterable, Sequence
from itertools import product
from typing import TypeAlias

from pgqueue.drivers.session import Mode, Row, Session
from pgqueue.model.rules import Rules
from pgqueue.model.states import FINAL
from pgqueue.store import Store

#: A topic, a name and a value, as ``Rules.apply`` reads them. With no value, the rule is dropped.
Change: TypeAlias = tuple[str, str, str | None]

#: Changes that stay in the log. A worker that has missed more reads all the rules again.
LOGGED_CHANGES = 10_000


def read_rules(store: Store) -> Rules:
    update_rules(store, found := Rules())
    return found


def retentions(store: Store, queues: Collection[str] | None = None) -> Rules:
    """Only the retentions: the general ones, and those of these queues or of all."""
    with store.session(Mode.READ) as session:
        return read_retentions(session, queues)


def read_retentions(session: Session, queues: Collection[str] | None = None) -> Rules:
    if queues is None:
        return Rules.of(session.run("retentions"))
    topics = [f"keep {what}" for what in (*FINAL, "signals")]
    return Rules.of(rules_among(session, product(topics, {"", *queues})))


def rules_among(session: Session, keys: Iterable[tuple[str, str]]) -> list[Row]:
    """The topic, name and value of those that exist, with one index probe for each."""
    rows = session.run_rows("rules_among", [{"topic": topic, "name": name} for topic, name in keys])
    return [row for row in rows if row[2] is not None]


def update_rules(store: Store, known: Rules) -> set[str] | None:
    """Bring these rules up to date. Returns the groups, if only some groups' rules have changed."""
    with store.session(Mode.READ) as session:
        if known.version >= 0:
            rows = session.run("rule_changes", version=known.version)
            changes = sorted(row for row in rows if row[1])
            [version] = [row[0] for row in rows if not row[1]]
            if len(changes) == version - known.version:
                groups = {known.apply(*change[1:]) for change in changes}
                known.version = version
                return None if None in groups else {group or "" for group in groups}
        rows = session.run("rules")
    known.clear()
    for topic, name, value in rows:
        if topic:
            known.apply(topic, name, value)
        else:
            known.version = int(value)
    return None


def set_rules(store: Store, changes: Sequence[Change]) -> None:
    with store.session(Mode.ATOMIC) as session:
        change_rules(session, changes)


def change_rules(session: Session, changes: Sequence[Change]) -> None:
    """The version's row makes writers take turns, so changes commit in the order of the log."""
    [last] = session.column("raise_rules_version", by=len(changes))
    for version, (topic, name, value) in enumerate(changes, last - len(changes) + 1):
        if value is None:
            session.run("drop_rule", topic=topic, name=name)
        else:
            session.run("set_rule", topic=topic, name=name, value=value)
        session.run("log_rule_change", version=version, topic=topic, name=name)
    session.run("expire_rule_changes", version=last - LOGGED_CHANGES)
    session.announce()


def shift_holds(session: Session, by: int) -> None:
    """Move the ends of pauses back. A version with no logged change makes workers start afresh."""
    session.run("shift_holds", by=by)
    session.run("raise_rules_version", by=1)
    session.announce()
