"""Reading a whole column a page at a time, to learn which keys its values need."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from pgqueue.codec.keys import HEADER
from pgqueue.drivers.session import Mode, Row
from pgqueue.model.checks import MAX_ID
from pgqueue.store import Store
from pgqueue.store.encryption.columns import COLUMNS, PRIMARY_KEYS, Column

#: The rows of one read, if it takes only the start of each value.
PAGE = 2_000
#: The same, if it takes whole errors or logs, each of which can be half a megabyte.
PAGE_OF_TEXTS = 200


class Scanned(NamedTuple):
    primary_key: Row
    size: int
    #: A value that is sealed whole is cut off after its header, which names its key.
    value: str


def key_usage(store: Store) -> dict[str | None, Counter[str]]:
    """How many values of each sort are under each key, or under ``None``."""
    usage: dict[str | None, Counter[str]] = defaultdict(Counter)
    for column in COLUMNS:
        for id, values in Counter(key_ids(store, column)).items():
            usage[id][column.what] += values
    for digests in store.column(Mode.REPORT, "count_plain_digests"):
        if digests:
            usage[None]["digests"] = digests
    return usage


def key_ids(store: Store, column: Column) -> Iterator[str | None]:
    """The keys that each value in the column needs, with ``None`` for what is plain."""
    return (id for page in scan(store, column) for row in page for id in column.key_ids(row.value))


def scan(store: Store, column: Column) -> Iterator[list[Scanned]]:
    """Rows without a value count towards a page too, or one read might cross the whole table."""
    types = PRIMARY_KEYS[column.tables[0]]
    key, value = ", ".join(types), column.name
    if column.topic:
        value = f"CASE WHEN topic = '{column.topic}' THEN {value} END"
    text = value if column.map_texts else f"substr({value}, 1, {HEADER})"
    limit = PAGE_OF_TEXTS if column.map_texts else PAGE
    after = f"({key}) > ({', '.join(f':{name}' for name in types)})"
    last = tuple("" if type == "text" else -MAX_ID for type in types.values())
    # One statement, so that a job which is just moving between the tables is seen in one of them.
    parts = " UNION ALL ".join(
        f"SELECT * FROM (SELECT {key}, @bytes({value}), {text} FROM pgqueue.{table}"
        f" WHERE {after} ORDER BY {key} LIMIT {limit}) AS in_{table}"
        for table in column.tables
    )
    sql = store.driver.statements.compile(f"{parts} ORDER BY {key} LIMIT {limit}")
    while True:
        with store.session(Mode.READ) as session:
            rows = session.execute(sql, dict(zip(types, last, strict=True)))
        yield [Scanned(row[:-2], *row[-2:]) for row in rows if row[-1]]
        if len(rows) < limit:
            return
        last = rows[-1][:-2]
