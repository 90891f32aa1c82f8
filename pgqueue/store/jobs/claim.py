"""Finding the lanes that have jobs, and claiming from them.

``mixed`` holds the kinds that share their queue's lanes. A page or a take that names no kind is for
all of those.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from pgqueue.drivers.session import Mode, Row, Session, to_json
from pgqueue.model.rules import Scope
from pgqueue.model.work import (
    FEW_IN_A_LANE,
    Attempts,
    ClaimedRow,
    LaneHead,
    Page,
    RunningJob,
    Start,
    SurveyedKind,
    Take,
    Token,
)
from pgqueue.store import Store


class Waiter(NamedTuple):
    """Jobs that a live worker could run but for a limit. Durations are microseconds from now."""

    scope: Scope
    jobs: str
    #: With a priority, they ask for the limit's next free slot. Without, their worker only watches.
    priority: int | None
    worker: int
    waited: int
    lasts: int


def survey(
    store: Store, spans: Mapping[str, str], mixed: Collection[str], queues: int, few: int
) -> list[SurveyedKind]:
    """The kinds that have available jobs, in at most ``queues`` queues.

    ``spans`` maps the first name of each range to its end. A range is read from its end downwards.
    """
    rows = [{"first": first, "below": below} for first, below in spans.items()]
    with store.session(Mode.READ) as session:
        sizes = {"spans": len(rows), "limit": queues, "few": few}
        found = session.run_rows("survey", rows, kinds=_set(mixed), **sizes)
    return [SurveyedKind(*row) for row in found]


def lanes(
    store: Store, pages: Sequence[Page], mixed: Collection[str], size: int, few: int = FEW_IN_A_LANE
) -> list[list[LaneHead]]:
    """Up to ``size`` lanes of each page, each with its jobs counted up to ``few``.

    A lane that has only jobs of other kinds has a size of 0.
    """
    heads: list[list[LaneHead]] = [[] for _ in pages]
    rows = [
        {"track": n, "queue": queue, "kind": kind, "priority": priority, "grp": group}
        for n, (queue, kind, priority, group) in enumerate(pages)
    ]
    if rows:
        params = {"rows": to_json(rows), "kinds": _set(mixed), "pages": len(rows)}
        params |= {"limit": size, "few": few}
        for n, priority, group, run_at, id, jobs in store.once(Mode.READ, "lanes", **params):
            heads[n].append(LaneHead((priority, group), (run_at, id), jobs))
    return heads


def newest_lanes(store: Store, jobs: int) -> list[Row]:
    """The queue, priority, group, kind and due time of the available jobs among the latest."""
    return store.once(Mode.READ, "newest_lanes", limit=jobs)


def peek(store: Store, takes: Sequence[Take], mixed: Collection[str]) -> list[Row]:
    """The run time, id and take index of each job that ``claim`` would consider."""
    deepest = max(take[-1] for take in takes)
    return store.once(Mode.READ, "peek", takes=to_json(takes), kinds=_set(mixed), deepest=deepest)


def claim_jobs(
    store: Store,
    token: Token,
    rules_version: int,
    takes: Sequence[Take],
    mixed: Collection[str],
    max_bytes: int,
    attempts: Mapping[str, Attempts] = {},
) -> list[ClaimedRow]:
    """Mark jobs running, and count an attempt. Stops once their args reach ``max_bytes``.

    Claims nothing for a lost worker, or from a lane whose rules may have changed.
    """
    if not takes:
        return []
    with store.session(Mode.WRITE) as session:
        return session.claim(token, rules_version, takes, mixed, max_bytes, attempts)


def read_turns(store: Store, limit: int) -> dict[tuple[str, int], str]:
    """Where the round of each queue and priority stands. The one that was served last is last."""
    rows = store.once(Mode.READ, "turns", limit=limit)
    return {(queue, priority): group for queue, priority, group in reversed(rows)}


def save_turns(store: Store, places: Mapping[tuple[str, int], str]) -> None:
    """The rows are sorted by key, so that two writers cannot deadlock."""
    rows = sorted((*key, group, n) for n, (key, group) in enumerate(places.items()))
    columns = ("queue", "priority", "grp", "n")
    with store.session(Mode.WRITE) as session:
        session.run_rows("save_turns", [dict(zip(columns, row, strict=True)) for row in rows])


@contextmanager
def limited_claim(store: Store, worker: int) -> Iterator["LimitedClaim"]:
    with store.session(Mode.ATOMIC) as session:
        yield LimitedClaim(session, worker)


class LimitedClaim:
    """One transaction that locks limits, reads what counts against them, and claims."""

    def __init__(self, session: Session, worker: int) -> None:
        self._session, self.worker = session, worker

    def lock(self, scopes: Collection[Scope]) -> set[Scope]:
        """Lock and return those of the limits that no other worker has locked."""
        by_name = {str(scope): scope for scope in scopes}
        return {by_name[name] for name in self._session.column("lock_limits", scopes=[*by_name])}

    def waiters(self, scopes: Collection[Scope]) -> list[Waiter]:
        by_name = {str(scope): scope for scope in scopes}
        rows = self._session.run("limit_waiters", scopes=[*by_name]) if scopes else []
        return [Waiter(by_name[name], *rest) for name, *rest in rows]

    def save_waiters(self, waiters: Sequence[Waiter]) -> None:
        rows = [waiter._asdict() | {"scope": str(waiter.scope)} for waiter in waiters]
        self._session.run_rows("save_limit_waiters", rows)

    def running(self, queues: Sequence[str], kinds: Sequence[str]) -> list[Row]:
        """The running jobs of these queues or kinds, counted by queue, kind and group."""
        return self._session.run("running_counts", queues=queues, kinds=kinds)

    def recent_starts(self, buckets: Sequence[Scope]) -> dict[Scope, tuple[int, int]]:
        """For each bucket with recent starts: their number, and how long the first counts."""
        rows = [
            {"n": n, "scope": on, "name": name, "grp": group or ""}
            for n, (on, name, group) in enumerate(buckets)
        ]
        found = (
            (n, both.split()) for n, both in self._session.run_rows("recent_starts", rows) if both
        )
        return {buckets[n]: (int(starts), int(left)) for n, (starts, left) in found}

    def claim(
        self,
        token: Token,
        rules_version: int,
        takes: Sequence[Take],
        mixed: Collection[str],
        max_bytes: int,
        attempts: Mapping[str, Attempts] = {},
    ) -> list[ClaimedRow]:
        if not takes:
            return []
        return self._session.claim(token, rules_version, takes, mixed, max_bytes, attempts)

    def record_starts(self, starts: Mapping[Start, int], lag: int) -> None:
        """Count these starts against their rates, until a window after ``lag`` from now."""
        self._session.run_rows("record_starts", _start_rows(starts), lag=lag)


def extend_starts(store: Store, starts: Collection[Start], lag: int) -> None:
    rows = to_json(_start_rows(dict.fromkeys(starts, 0)))
    store.once(Mode.WRITE, "record_starts", rows=rows, lag=lag)


def take_back_starts(store: Store, starts: Mapping[Start, int]) -> None:
    if starts:
        store.once(Mode.WRITE, "take_back_starts", rows=to_json(_start_rows(starts)))


def running(store: Store) -> list[RunningJob]:
    return [
        RunningJob(id, Token(worker, claim), *rest)
        for id, worker, claim, *rest in store.once(Mode.READ, "running")
    ]


def _start_rows(starts: Mapping[Start, int]) -> list[dict[str, object]]:
    """The rows are sorted by key, so that two writers cannot deadlock."""
    rows = sorted(
        (on, name, group or "", slot, jobs, window)
        for ((on, name, group), slot, window), jobs in starts.items()
    )
    return [
        dict(zip(("scope", "name", "grp", "slot", "jobs", "per"), row, strict=True)) for row in rows
    ]


def _set(kinds: Collection[str]) -> str:
    """The kinds as the keys of a JSON object, which the database searches faster than an array."""
    return to_json(dict.fromkeys(kinds, 0))
