"""Holds, limits and retention, and the log through which workers follow their changes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product
from typing import TypeAlias

from pgqueue.drivers.session import Mode, Row, Session
from pgqueue.model.rules import Hold, Rules, Scope, covering
from pgqueue.model.states import FINAL
from pgqueue.model.work import Notice
from pgqueue.store import Store

#: A topic, a name and a value, as ``Rules.apply`` reads them. With no value, the rule is dropped.
Change: TypeAlias = tuple[str, str, str | None]

#: Changes that stay in the log. A worker that has missed more reads all the rules again.
LOGGED_CHANGES = 10_000
#: Holds that one transaction drops, while other writers of rules wait.
DROP_BATCH = 200
#: How many of a group's oldest jobs are looked at for one that waits.
OLDEST_OF_GROUP = 1_000

# Patterns for the rules that name a group. A rule's name has a line for each of its parts, and the
# group is the last.
_OF_A_GROUP = {"hold_of_a_group": "%\n%\n%", "limit_of_a_group": "%\n%"}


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
    """The topic, name and value of those of these rules that exist. Each takes one index probe."""
    rows = session.run_rows("rules_among", [{"topic": topic, "name": name} for topic, name in keys])
    return [row for row in rows if row[2] is not None]


def update_rules(store: Store, known: Rules) -> set[Hold]:
    """Bring these rules up to date.

    Returns the queue and the group that each change concerns, where it concerns only one.
    """
    with store.session(Mode.READ) as session:
        if known.version >= 0:
            rows = session.run("rule_changes", version=known.version)
            changes = sorted(row for row in rows if row[1])
            [version] = [row[0] for row in rows if not row[1]]
            if len(changes) == version - known.version:
                known.version = version
                return {_apply(known, *change[1:]) for change in changes}
        rows = session.run("rules")
    known.clear()
    for topic, name, value in rows:
        if topic:
            known.apply(topic, name, value)
        else:
            known.version = int(value)
    return {Hold()}


def _apply(known: Rules, topic: str, name: str, value: str | None) -> Hold:
    jobs, group = _concerned(topic, name), known.apply(topic, name, value)
    # The first hold that names a kind changes how that kind is claimed in every queue.
    return Hold() if jobs.kind and group is None else Hold(jobs.queue, group=group)


def set_rules(store: Store, changes: Sequence[Change]) -> None:
    with store.session(Mode.ATOMIC) as session:
        change_rules(session, changes)


def change_rules(session: Session, changes: Sequence[Change]) -> None:
    """Apply and log the changes.

    Raising the version locks its row. Writers therefore take turns, and commit in the log's order.
    """
    [last] = session.column("raise_rules_version", by=len(changes))
    if not changes:
        return  # The caller wants only the lock.
    latest = {(topic, name): value for topic, name, value in changes}
    rows = [{"topic": key[0], "name": key[1], "value": value} for key, value in latest.items()]
    session.run_rows("drop_rules", [row for row in rows if row["value"] is None])
    session.run_rows("set_rules", [row for row in rows if row["value"] is not None])
    log = [
        {"version": version, "topic": topic, "name": name, "queue": jobs.queue, "grp": jobs.group}
        for version, (topic, name, _) in enumerate(changes, last - len(changes) + 1)
        for jobs in [_concerned(topic, name)]
    ]
    session.run_rows("log_rule_changes", log)
    session.run("expire_rule_changes", version=last - LOGGED_CHANGES)
    queue, *others = {_concerned(topic, name).queue for topic, name in latest}
    if queue is None or others:
        session.announce()
    else:
        session.send(Notice(queue=queue, rules=True))


def _concerned(topic: str, name: str) -> Hold:
    """The jobs that a rule can concern."""
    if topic == "pause":
        return Hold.decode(name)
    if topic in ("queue", "kind"):
        scope = Scope.decode(topic, name)
        return Hold(queue=scope.name if topic == "queue" else None, group=scope.group)
    return Hold(queue=name or None)


def shift_holds(session: Session, by: int) -> None:
    """Make holds end earlier. It logs no change, so workers read all the rules again."""
    session.run("shift_holds", by=by)
    session.run("raise_rules_version", by=1)
    session.announce()


def lock_rules(session: Session) -> bool:
    """Try to lock the rules. It does not wait, as a caller's long transaction may have them."""
    return bool(session.run("lock_rules"))


def extend_holds(session: Session, ends: Mapping[Hold, int]) -> None:
    """Make each hold last at least until its time. The rules must be locked."""
    wanted = {hold.encode(): until for hold, until in ends.items()}
    stored = {name: end for _, name, end in rules_among(session, product(["pause"], wanted))}
    changes: list[Change] = [
        ("pause", name, str(until))
        for name, until in wanted.items()
        if name not in stored or (stored[name] and int(stored[name]) < until)
    ]
    if changes:
        change_rules(session, changes)


def drop_ended_holds(store: Store) -> bool:
    """Delete a batch of the holds that have ended, and return whether there may be more."""
    if not store.once(Mode.READ, "ended_holds", limit=1):
        return False  # without taking SQLite's write lock
    with store.session(Mode.ATOMIC) as session:
        # Read again under the lock, since one may have been renewed.
        names = session.column("ended_holds", limit=DROP_BATCH) if lock_rules(session) else []
        if names:
            change_rules(session, [("pause", name, None) for name in names])
    return len(names) == DROP_BATCH


def wide_rules(store: Store) -> Rules:
    """The holds and limits that name no group."""
    return Rules.of(store.once(Mode.REPORT, "wide_rules", **_OF_A_GROUP))


def rules_for(store: Store, queue: str, kinds: Collection[str], group: str) -> Rules:
    """The holds and limits that cover a job, given the kinds that it counts as."""
    holds = {Hold(*parts) for parts in covering(queue, kinds, group, None)}
    wholes = [Scope("queue", queue), *(Scope("kind", kind) for kind in kinds)]
    scopes = [*wholes, *(whole._replace(group=group) for whole in wholes)]
    keys = [("pause", hold.encode()) for hold in holds - {Hold()}]
    keys += [(scope.on, scope.encode()) for scope in scopes]
    with store.session(Mode.READ) as session:
        return Rules.of(rules_among(session, keys))


def holds(store: Store, group: str | None, limit: int, offset: int) -> list[Row]:
    """The name and the end of each hold in force: first those that name no group."""
    page = {"ending": _ending(group), "limit": limit, "offset": offset}
    return store.once(Mode.REPORT, "holds", **_OF_A_GROUP, **page)


def group_limits(store: Store, group: str | None, limit: int, offset: int) -> list[Row]:
    """The topic, name and value of each group's own limit."""
    page = {"ending": _ending(group), "limit": limit, "offset": offset}
    return store.once(Mode.REPORT, "group_limits", **_OF_A_GROUP, **page)


def oldest_in_group(store: Store, jobs: Hold) -> int | None:
    """When the oldest available one of these jobs fell due, among the group's first jobs."""
    [due] = store.column(Mode.READ, "oldest_in_group", **jobs._asdict(), limit=OLDEST_OF_GROUP)
    return None if due is None else int(due)


def _ending(group: str | None) -> str:
    """The suffix of the names of a group's rules, which is empty if no group is given."""
    return "" if group is None else f"\n{group}"
