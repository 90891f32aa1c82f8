"""The leader's periodic work: folding counters, dropping expired rows, and indexing tags.

SQLite cannot index the items of an array, so there tags have a table of their own. A trigger would
slow every job, tagged or not, so the leader fills the table afterwards, in id order. With one
writer, that is the order of the commits. A search reads the jobs above its last id one by one.
"""

from collections import Counter
from collections.abc import Sequence

from pgqueue.drivers.session import Mode, Row, Session
from pgqueue.store import Store
from pgqueue.store.durable.signals import expire_signals
from pgqueue.store.reading import statistics
from pgqueue.store.rules import drop_ended_holds

#: Rows of each table that one transaction of ``tidy`` handles, to keep it short.
TIDY_BATCH = 10_000
#: Jobs whose tags are indexed in one write, for which SQLite's other writers wait.
TAGS_BATCH = 2_000


def fold(store: Store) -> bool | None:
    """Fold the counters of ended jobs. Returns whether there are more, or ``None`` for none.

    Finding none takes one statement, so an idle leader can afford to look often.
    """
    with store.session(Mode.ATOMIC) as session:
        if not (tally := session.run("take_tally", limit=TIDY_BATCH)):
            return None
        more = _fold(session, tally)
    return more | _update_tags(store)


def tidy(store: Store) -> bool:
    """Fold counters and drop what has expired. Returns whether there is more to do."""
    with store.session(Mode.ATOMIC) as session:
        more = _fold(session, session.run("take_tally", limit=TIDY_BATCH))
        session.run("expire_totals")
        session.run("expire_activity")
        session.run("expire_rescues")
        session.run("expire_endings")
        session.run("expire_orders")
        session.run("expire_turns")
        session.run("expire_limit_waiters")
        more |= expire_signals(session, TIDY_BATCH) == TIDY_BATCH
        starts = session.run("expire_starts", limit=TIDY_BATCH)
        if keys := session.column("lock_expired_keys", limit=TIDY_BATCH):
            session.run("expire_keys", keys=keys)
    more |= drop_ended_holds(store) | _update_tags(store)
    return more or TIDY_BATCH in (len(starts), len(keys))


def _fold(session: Session, tally: Sequence[Row]) -> bool:
    _fold_tally(session, tally)
    session.run("record_highest_ids")
    ends = [(at, state, kind, runs) for at, state, _, kind, _, runs, _ in tally]
    return statistics.fold(session, ends) or len(tally) == TIDY_BATCH


def _fold_tally(session: Session, rows: Sequence[Row]) -> None:
    kept: Counter[tuple[str, str, str]] = Counter()
    ended: Counter[tuple[int, str, str]] = Counter()
    waited: Counter[tuple[int, str, str]] = Counter()
    for minute, state, queue, kind, *counts in rows:
        kept[state, queue, kind] += counts[0]
        ended[minute, queue, state] += counts[1]
        waited[minute, queue, state] += counts[2]
    # In key order, so that two leaders cannot deadlock.
    totals = [
        {"state": state, "queue": queue, "kind": kind, "kept": jobs}
        for (state, queue, kind), jobs in sorted(kept.items())
        if jobs
    ]
    activity = [
        {"minute": key[0], "queue": key[1], "state": key[2], "jobs": jobs, "waited": waited[key]}
        for key, jobs in sorted(ended.items())
        if jobs
    ]
    session.run_rows("add_totals", totals)
    session.run_rows("add_activity", activity)


def _update_tags(store: Store) -> bool:
    return not store.dialect.indexes_json and _index_new_tags(store) | _unindex_removed_jobs(store)


def _index_new_tags(store: Store) -> bool:
    ids = store.column(Mode.READ, "tags_to_index", limit=TAGS_BATCH)
    if ids:
        store.once(Mode.WRITE, "index_tags", ids=ids)
    return len(ids) == TAGS_BATCH


def _unindex_removed_jobs(store: Store) -> bool:
    rows = store.once(Mode.READ, "indexed_jobs", after_id=store.tags_swept_to, limit=TAGS_BATCH)
    store.tags_swept_to = rows[-1][0] if len(rows) == TAGS_BATCH else 0
    if gone := [id for id, has_gone in rows if has_gone]:
        store.once(Mode.WRITE, "unindex_tags", ids=gone)
    return len(gone) > TAGS_BATCH // 2
