"""Finding the lanes that have jobs, and claiming from them.

``mixed`` holds the kinds that share their queue's lanes. A page or a take that names no kind is for
all of those.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from pgqueue.drivers.session import Mode, Row, Session, to_json
from pgqueue.model.rules import Scope
from pgqueue.model.work import (
    FEW_IN_A_LANE,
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
) -> list[ClaimedRow]:
    """Mark jobs running, and count an attempt. Stops once their args reach ``max_bytes``.

    Claims nothing under stale rules or for a lost worker.
    """
    if not takes:
        return []
    with store.session(Mode.WRITE) as session:
        return session.claim(token, rules_version, takes, mixed, max_bytes)


@contextmanager
def limited_claim(store: Store) -> Iterator["LimitedClaim"]:
    with store.session(Mode.ATOMIC) as session:
        yield LimitedClaim(session)


class LimitedClaim:
    """One transaction that locks limits, reads what counts against them, and claims."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def lock(self, scopes: Collection[Scope]) -> set[Scope]:
        """Lock and return those of the limits that no other worker has locked."""
        by_name = {str(scope): scope for scope in scopes}
        return {by_name[name] for name in self._session.column("lock_limits", scopes=[*by_name])}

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
    ) -> list[ClaimedRow]:
        return self._session.claim(token, rules_version, takes, mixed, max_bytes) if takes else []

    def record_starts(self, starts: Mapping[Start, int], lag: int) -> None:
        """Count these starts against their rates, until a window after ``lag`` from now."""
        self._session.run_rows("record_starts", _start_rows(starts), lag=lag)


def extend_starts(store: Store, starts: Collection[Start], lag: int) -> None:
    with limited_claim(store) as transaction:
        transaction.record_starts(dict.fromkeys(starts, 0), lag)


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
