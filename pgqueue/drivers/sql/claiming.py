"""Finding lanes and claiming from them, under limits."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter

from pgqueue.drivers.sql.session import Database, Mode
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


class Claiming(Database):
    def lanes(
        self, queues: Collection[str] | None, resume: Mapping[str, LaneKey], limit: int
    ) -> list[LaneHead]:
        with self.session(Mode.READ) as session:
            return session.lanes(queues, resume, limit)

    def peek(self, takes: Sequence[Take]) -> list[tuple[int, int, int]]:
        with self.session(Mode.READ) as session:
            return session.peek(takes)

    def usage(self, scopes: Collection[Scope]) -> Usage:
        admitted = dict.fromkeys(scopes, 0)
        running: Counter[tuple[Scope, str]] = Counter()
        started: Counter[tuple[Scope, str]] = Counter()
        expiries = []
        for what, first, second, group, number, expiry in self._once(Mode.READ, "usage"):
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
        self,
        token: Token,
        rules_version: int,
        takes: Sequence[Take],
        gates: Sequence[Gate],
        max_bytes: int,
    ) -> list[ClaimedRow] | None:
        with self.session(Mode.ATOMIC if gates else Mode.WRITE) as session:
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

    def running(self) -> list[RunningJob]:
        return [
            RunningJob(id, Token(worker, claim), *rest)
            for id, worker, claim, *rest in self._once(Mode.READ, "running")
        ]
