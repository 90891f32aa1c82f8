"""Every column that can hold a job's data, and a walk over each that holds little in memory."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from pgqueue.codec.keys import HEADER
from pgqueue.drivers.session import Mode, Row
from pgqueue.store import Store
from pgqueue.store.encryption.sealed import ERRORS, HEADLINE, NOTES, SCHEDULE_SPEC, WHOLE, Layout

#: The rows of one read, if it takes only the start of each value.
PAGE = 2_000
#: The same, if it takes whole errors or logs, each of which can be half a megabyte.
PAGE_OF_TEXTS = 200


class Place(NamedTuple):
    #: What it holds, for people to read.
    what: str
    #: Rows may move between these.
    tables: tuple[str, ...]
    #: The columns of the primary key, and their types.
    key: dict[str, str]
    column: str
    layout: Layout = WHOLE
    #: Which rows are meant.
    condition: str = "true"


class Found(NamedTuple):
    key: Row
    size: int
    #: The keys that it needs, with ``None`` if anything in it is plain.
    key_ids: set[str | None]


_JOBS, _ID = ("job", "history"), {"id": "bigint"}
_NOTE = {"job_id": "bigint", "topic": "text", "name": "text"}

#: What is copied into jobs comes before them, so that one walk in this order is usually enough.
PLACES = [
    Place("unique secret", ("encryption",), {"name": "text"}, "value"),
    Place("schedules", ("schedule",), {"name": "text"}, "args"),
    Place("schedules", ("schedule",), {"name": "text"}, "spec", SCHEDULE_SPEC),
    Place("signals", ("signal",), {"key": "text"}, "payload"),
    Place("steps", ("note",), _NOTE, "body", WHOLE, "topic = 'step'"),
    Place("args", _JOBS, _ID, "args"),
    Place("errors", _JOBS, _ID, "errors", ERRORS),
    Place("errors", ("history",), _ID, "error", HEADLINE),
    Place("outputs", ("history",), _ID, "output"),
    Place("progress", ("note",), _NOTE, "body", NOTES["progress"], "topic = 'progress'"),
    Place("logs", ("note",), _NOTE, "body", NOTES["log"], "topic = 'log'"),
    Place("actions", ("action_log",), _ID, "target"),
    Place("actions", ("action_log",), _ID, "outcome"),
]


def key_usage(store: Store) -> dict[str | None, Counter[str]]:
    """How many values of each sort are under each key, or under ``None``."""
    usage: dict[str | None, Counter[str]] = defaultdict(Counter)
    for place in PLACES:
        for page in walk(store, place):
            for id, values in Counter(id for found in page for id in found.key_ids).items():
                usage[id][place.what] += values
    for (digests,) in store.once(Mode.REPORT, "count_plain_digests"):
        if digests:
            usage[None]["digests"] = digests
    return usage


def walk(store: Store, place: Place) -> Iterator[list[Found]]:
    """A page at a time. Rows with no value count too, or one read might cross the whole table."""
    key, value = ", ".join(place.key), f"CASE WHEN {place.condition} THEN {place.column} END"
    text, limit = (
        (f"substr({value}, 1, {HEADER})", PAGE) if place.layout is WHOLE else (value, PAGE_OF_TEXTS)
    )
    after = f"({key}) > ({', '.join(f':{name}' for name in place.key)})"
    last = tuple("" if type == "text" else -1 for type in place.key.values())
    # One statement, so that a job which is just moving between the tables is seen in one of them.
    parts = " UNION ALL ".join(
        f"SELECT * FROM (SELECT {key}, @bytes({value}), {text} FROM pgqueue.{table}"
        f" WHERE {after} ORDER BY {key} LIMIT {limit}) AS in_{table}"
        for table in place.tables
    )
    sql = store.driver.statements.compile(f"{parts} ORDER BY {key} LIMIT {limit}")
    while True:
        with store.session(Mode.READ) as session:
            rows = session.execute(sql, dict(zip(place.key, last, strict=True)))
        yield [Found(row[:-2], row[-2], place.layout.key_ids(row[-1])) for row in rows if row[-1]]
        if len(rows) < limit:
            return
        last = rows[-1][:-2]
