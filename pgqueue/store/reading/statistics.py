"""The statistics of each kind, kept as a running total and marks of its value at earlier times.

A period's counts are the total less the mark at its start, so a week costs no more to read than an
hour. The differences between the marks are the kind's history. That is too much to read for
every kind on a page, so the leader looks through it for a slowdown, and stores what it finds.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from pgqueue.drivers.session import Mode, Row, Session, to_json
from pgqueue.model.checks import to_datetime
from pgqueue.model.states import JobState
from pgqueue.model.statistics import (
    WINDOWS,
    Histogram,
    KindStats,
    Slowdown,
    Window,
    find_slowdown,
    minus,
    percentiles,
    plus,
)
from pgqueue.store import Store

#: By kind, how long runs took and how long they had waited.
Timed: TypeAlias = Mapping[str, tuple[Histogram, Histogram]]

STEP, WEEK = WINDOWS["hour"].step, WINDOWS["week"]
ENDS = (JobState.COMPLETED, JobState.RETRYABLE, JobState.DEAD)
#: The most of workers' saves that one fold takes, and that a reader adds in if they are not folded
#: yet: about a tenth of a second's work.
MAX_SAVES, MAX_BYTES = 5_000, 2**20
#: The most kinds that one fold looks at for a slowdown, which takes about as long.
MAX_CHECKS = 20


class Counts(NamedTuple):
    #: In the order of ``ENDS``.
    ends: list[int]
    run: Histogram
    wait: Histogram

    @classmethod
    def decode(cls, text: str | None) -> "Counts":
        return cls(*json.loads(text)) if text else NOTHING

    def plus(self, other: "Counts") -> "Counts":
        return Counts(*map(plus, self, other))

    def minus(self, other: "Counts") -> "Counts":
        return Counts(*map(minus, self, other))


NOTHING = Counts([0] * len(ENDS), [], [])


def save_timings(store: Store, timed: Timed) -> None:
    with store.session(Mode.WRITE) as session:
        write_timings(session, timed)


def write_timings(session: Session, timed: Timed) -> None:
    session.run("save_timings", body=to_json(timed))


def fold(session: Session, tally: Iterable[Row]) -> bool:
    """Add tally rows and saved timings to the totals, and return whether more remains to be done.

    Each row of ``tally`` is a time, a state, a kind and a number of runs.
    """
    saves = session.run("take_timings", limit=MAX_SAVES, bytes=MAX_BYTES)
    if news := _by_kind(tally, saves):
        _add(session, news)
        session.run("expire_kind_marks")
        session.run("expire_kind_totals", age=WEEK.span + WEEK.step)
    more = _check_for_slowdowns(session) == MAX_CHECKS or len(saves) == MAX_SAVES
    return more or sum(len(body.encode()) for _, body in saves) >= MAX_BYTES


def kinds(store: Store, window: Window, only: str | None) -> dict[str, KindStats]:
    with store.session(Mode.READ) as session:
        [now] = session.column("now")
        since = window.start(now)
        rows = session.run("kind_periods", since=since, kind=only)
        news = _unfolded(session, since, only)
    counts: dict[str, Counts] = defaultdict(lambda: NOTHING)
    slowdowns = {}
    for kind, total, at_start, slowdown in rows:
        if at_start:
            counts[kind] = Counts.decode(total).minus(Counts.decode(at_start))
        if slowdown:
            slowdowns[kind] = Slowdown(*json.loads(slowdown))
    for kind, steps in news.items():
        for step in steps.values():
            counts[kind] = counts[kind].plus(step)
    return {
        kind: _stats(kind, counts[kind], since, now, slowdowns.get(kind)) for kind in sorted(counts)
    }


def kind_history(store: Store, kind: str, window: Window) -> list[KindStats]:
    with store.session(Mode.READ) as session:
        [now] = session.column("now")
        since = window.start(now)
        growth = _growth(session, kind, since)
        news = _unfolded(session, since, kind).get(kind, {})
    steps = dict.fromkeys(range(since, now + 1, window.step), NOTHING)
    for at, counts in [*growth, *news.items()]:
        if (start := at // window.step * window.step) in steps:
            steps[start] = steps[start].plus(counts)
    return [_stats(kind, steps[at], at, min(at + window.step, now), None) for at in steps]


def _growth(session: Session, kind: str, since: int) -> list[tuple[int, Counts]]:
    """What a kind did from each of its marks to the next."""
    rows = session.run("kind_marks", kind=kind, since=since)
    marks = [(at, Counts.decode(counts)) for at, counts in rows]
    return [(at, later.minus(mark)) for (at, mark), (_, later) in pairwise(marks)]


def _check_for_slowdowns(session: Session) -> int:
    """Look at some of the kinds that have run since they were last checked. Returns how many."""
    rows = session.run("lock_unchecked_kinds", step=STEP, limit=MAX_CHECKS)
    checked = []
    for kind, stored, now in rows:
        steps = _growth(session, kind, WEEK.start(now))
        found = find_slowdown([(at, counts.run) for at, counts in steps])
        earlier = stored and Slowdown(*json.loads(stored))
        # Steps widen as they age, so an earlier check knew better when it began.
        if found and earlier and abs(found.since - earlier.since) < WEEK.step:
            found = found._replace(since=earlier.since)
        checked.append({"name": kind, "found": found and to_json(found)})
    session.run_rows("save_slowdowns", checked)
    return len(rows)


def _stats(kind: str, counts: Counts, since: int, until: int, slow: Slowdown | None) -> KindStats:
    completed, retried, dead = counts.ends
    ended = completed + retried + dead
    return KindStats(
        kind=kind,
        since=to_datetime(since),
        completed=completed,
        retried=retried,
        dead=dead,
        throughput=completed / max(1, (until - since) / 1e6),
        failure_rate=(retried + dead) / ended if ended else None,
        run=percentiles(counts.run),
        wait=percentiles(counts.wait),
        slow_since=to_datetime(slow.since) if slow else None,
        slowdown=slow.factor if slow else None,
        run_before=percentiles(slow.before) if slow else None,
    )


def _unfolded(session: Session, since: int, kind: str | None) -> dict[str, dict[int, Counts]]:
    """The counts that are not in the totals yet.

    Call it after reading the totals, so that a fold between the two counts nothing twice.
    """
    news = _by_kind(
        session.run("unfolded_ends", since=since, step=STEP, kind=kind),
        session.run("unfolded_timings", since=since, limit=MAX_SAVES, bytes=MAX_BYTES),
    )
    return {name: steps for name, steps in news.items() if kind in (None, name)}


def _by_kind(tally: Iterable[Row], saves: Iterable[Row]) -> dict[str, dict[int, Counts]]:
    """What each kind has done in each step."""
    ends: dict[tuple[str, int], list[int]] = defaultdict(lambda: [0] * len(ENDS))
    for at, state, kind, runs in tally:
        if runs and state in ENDS:
            ends[kind, at // STEP * STEP][ENDS.index(state)] += runs
    news: dict[str, dict[int, Counts]] = defaultdict(dict)
    for (kind, step), counts in ends.items():
        news[kind][step] = Counts(counts, [], [])
    for at, body in saves:
        step = at // STEP * STEP
        for kind, (run, wait) in json.loads(body).items():
            news[kind][step] = news[kind].get(step, NOTHING).plus(Counts([], run, wait))
    return news


def _add(session: Session, news: Mapping[str, Mapping[int, Counts]]) -> None:
    [now] = session.column("now")
    totals, marks, ahead = [], [], []
    # In key order, so that two leaders cannot deadlock.
    rows = [{"kind": kind} for kind in sorted(news)]
    for kind, latest, stored in session.run_rows("lock_kind_totals", rows):
        total = Counts.decode(stored)
        if latest > now + STEP:  # the clock has come back from a leap
            ahead.append(kind)
            latest = 0
        # What comes late counts in the latest step, since the marks before it are written.
        for step, counts in sorted(news[kind].items()):
            if step > latest:
                expires_at = step + max(_spans_begun(latest, step))
                marks.append(
                    {"kind": kind, "at": step, "expires_at": expires_at, "counts": to_json(total)}
                )
                latest = step
            total = total.plus(counts)
        totals.append({"name": kind, "new_latest": latest, "new_counts": to_json(total)})
    if ahead:
        session.run("drop_future_kind_marks", kinds=ahead)
    session.run_rows("add_kind_marks", marks)
    session.run_rows("save_kind_totals", totals)


def _spans_begun(previous: int, step: int) -> Iterator[int]:
    """The spans of the windows for which this mark is the first in a step, and so is needed."""
    return (span for span, width in WINDOWS.values() if previous // width != step // width)
