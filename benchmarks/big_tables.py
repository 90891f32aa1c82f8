"""Fills the tables by SQL with the mix of jobs that a busy application has.

Finished jobs are older than waiting ones. Each filter has a common value, and a rare one whose
jobs are the oldest of all, so that walking down the ids is no way to find them.
"""

from functools import partial

from benchmarks.bench import Database

WAITING = 1_000_000
FINISHED = 5_000_000
RARE_JOBS = 120

#: Filters for ``Client.jobs``.
FILTERS: dict[str, dict[str, object]] = {
    "no filter": {},
    "available": {"state": "available"},
    "scheduled": {"state": "scheduled"},
    "running (none)": {"state": "running"},
    "completed": {"state": "completed"},
    "dead": {"state": "dead"},
    "common queue": {"queue": "queue-1"},
    "rare queue": {"queue": "rare"},
    "common kind": {"kind": "kind-1"},
    "rare kind": {"kind": "rare"},
    "absent kind": {"kind": "absent"},
    "common tag": {"tags": "tag-1"},
    "rare tag": {"tags": "rare"},
    "common group": {"group": "group-1"},
    "rare group": {"group": "rare"},
    "dead, queue and kind": {"state": "dead", "queue": "queue-1", "kind": "kind-1"},
    "dead and tag": {"state": "dead", "tags": "tag-1"},
    "error": {"state": "dead", "error": "OSError: 1"},
    "absent error": {"state": "dead", "error": "absent"},
}

_COLUMNS = """
    id, created_at, run_at, priority, attempt, max_attempts, crashes, watched, args, queue, kind,
    grp, tags
"""
_VALUES = """
    n, {at}, {at} + {delay}, 0, {attempt}, 25, 0, false, '{{"number":' || n || '}}',
    CASE WHEN n < {rare} THEN 'rare' ELSE 'queue-' || (n % 3) END,
    CASE WHEN n < {rare} THEN 'rare' ELSE 'kind-' || (n % {kinds}) END,
    CASE WHEN n < {rare} THEN 'rare'
        WHEN n % 13 = 0 THEN 'group-' || (n / 13 % {groups}) ELSE '' END,
    CASE WHEN n < {rare} THEN '["rare"]' WHEN n % 11 = 0 THEN '["tag-' || (n % 19) || '"]' END
"""
_DEAD = "n % 101 = 0"
_SCHEDULED = "n % 10 = 0"


def fill(
    database: Database, *, waiting: int, finished: int, kinds: int = 7, groups: int = 17
) -> None:
    """Fill migrated, empty tables. Ids run from 1, the finished jobs first."""
    on_sqlite = database.url.startswith("sqlite")
    prefix = "pgqueue_" if on_sqlite else "pgqueue."
    now = database.value("SELECT strftime('%s') * 1000000" if on_sqlite else "SELECT pgqueue.now()")
    last = finished + waiting
    values = partial(_VALUES.format, kinds=kinds, groups=groups)
    at = f"({now - last * 1000} + CAST(n AS bigint) * 1000)"

    def numbers(first: int, last: int) -> str:
        if not on_sqlite:
            return f"generate_series({first}, {last}) AS n"
        series = f"s (n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM s WHERE n < {last})"
        return f"(WITH RECURSIVE {series} SELECT n FROM s WHERE n <= {last})"

    if on_sqlite:
        database.execute("PRAGMA cache_size = -500000")
    else:  # reads cost the same, and filling writes no log
        database.execute("ALTER TABLE pgqueue.job SET UNLOGGED")
        database.execute("ALTER TABLE pgqueue.history SET UNLOGGED")
    error = "'OSError: ' || (n % 5)"
    database.execute(f"""
        INSERT INTO {prefix}history ({_COLUMNS}, state, started_at, finished_at, error, errors)
        SELECT
            {values(at=at, delay=0, attempt=1, rare=1 + RARE_JOBS)},
            CASE WHEN {_DEAD} THEN 'dead' ELSE 'completed' END, {at}, {at},
            CASE WHEN {_DEAD} THEN {error} END,
            CASE WHEN {_DEAD} THEN '[[1,' || {at} || ',"' || {error} || '",null]]' END
        FROM {numbers(1, finished)}
    """)
    delay = f"CASE WHEN {_SCHEDULED} THEN 86400000000 ELSE 0 END"
    database.execute(f"""
        INSERT INTO {prefix}job ({_COLUMNS}, state)
        SELECT
            {values(at=at, delay=delay, attempt=0, rare=finished + 1 + RARE_JOBS // 2)},
            CASE WHEN {_SCHEDULED} THEN 'scheduled' ELSE 'available' END
        FROM {numbers(finished + 1, last)}
    """)
    database.execute(f"""
        INSERT INTO {prefix}total (state, queue, kind, kept)
        SELECT state, queue, kind, count(*) FROM {prefix}history GROUP BY state, queue, kind
    """)
    database.execute(
        f"UPDATE sqlite_sequence SET seq = {last} WHERE name = 'pgqueue_job'"
        if on_sqlite
        else f"SELECT setval('pgqueue.job_id', {last})"
    )
    database.analyze()
