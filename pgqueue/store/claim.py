"""Finding lanes and claiming from them, under limits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

from pgqueue.drivers.session import Mode
from pgqueue.model.rules import Scope
from pgqueue.model.work import (
    ClaimedRow,
    Gate,
    LaneHead,
    LaneKey,
    RunningJob,
    Take,
    Token,
    Usage,
)

if TYPE_CHECKING:
    from pgqueue.store import Store


def lanes(
    store: Store, queues: Collection[str] | None, resume: Mapping[str, LaneKey], limit: int
) -> list[LaneHead]:
    """Up to ``limit`` lanes with available jobs per queue, descending, after ``resume``."""
    with store.session(Mode.READ) as session:
        return session.lanes(queues, resume, limit)


def peek(store: Store, takes: Sequence[Take]) -> list[tuple[int, int, int]]:
    """The run time, id and take index of each job that ``claim`` would consider."""
    with store.session(Mode.READ) as session:
        return session.peek(takes)


def usage(store: Store, scopes: Collection[Scope]) -> Usage:
    admitted = dict.fromkeys(scopes, 0)
    running: Counter[tuple[Scope, str]] = Counter()
    started: Counter[tuple[Scope, str]] = Counter()
    expiries = []
    for what, first, second, group, number, expiry in store.once(Mode.READ, "usage"):
        if what == "running":
            running[Scope("queue", first), group] += number
            running[Scope("kind", second), group] += number
        elif (scope := Scope(first, second)) not in admitted:
            continue
        elif what == "admitted":
            admitted[scope] = number
        else:
            started[scope, group] = number
            expiries.append(expiry / 1e6)
    return Usage(admitted, running, started, min(expiries, default=None))


def claim(
    store: Store,
    token: Token,
    rules_version: int,
    takes: Sequence[Take],
    gates: Sequence[Gate],
    max_bytes: int,
) -> list[ClaimedRow] | None:
    """Mark jobs running, and count an attempt. Stops once their args reach ``max_bytes``.

    Claims nothing under stale rules or for a lost worker. Returns ``None`` at a closed gate.
    """
    with store.session(Mode.ATOMIC if gates else Mode.WRITE) as session:
        for (on, name), at_most, lanes, _ in sorted(gates, key=attrgetter("scope")):
            jobs = sum(lanes.values())
            if not session.run("pass_gate", scope=on, name=name, at_most=at_most, jobs=jobs):
                return None
        rows = session.claim(token, rules_version, takes, max_bytes)
        if rated := [gate for gate in gates if gate.remember]:
            starts = [
                {"scope": on, "name": name, "grp": key.group, "jobs": n, "remember": remember}
                for key, n in Counter(takes[row[2]].key for row in rows).items()
                for (on, name), _, lanes, remember in rated
                if key in lanes
            ]
            session.run_rows("record_starts", starts)
        return rows


def running(store: Store) -> list[RunningJob]:
    return [
        RunningJob(id, Token(worker, claim), *rest)
        for id, worker, claim, *rest in store.once(Mode.READ, "running")
    ]
