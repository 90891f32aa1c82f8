"""Where the databases' SQL differs, a statement has a marker. ``sql/README.rst`` lists them."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from pgqueue.model.options import OPTION_COLUMNS
from pgqueue.model.work import ClaimedRow

# What follows a marker's name, up to the matching parenthesis, is its argument.
_MARKER = re.compile(r"(?<![\w'])@([a-z_]+)(\()?")

# The forms that would work, or be fast, on PostgreSQL alone.
_UNMARKED = {
    r"= ANY ?\(": "@in or @in_query",
    r"\bjson_to_recordset\b": "@rows",
    r"\bFOR (UPDATE|SHARE|KEY SHARE)\b": "@for",
    r"\bBETWEEN (\S+) AND \1(?![\w.])": "@probe",
    r"/\* INDEXED BY": "@index",
    r"\bctid\b": "@row_id",
    r"\boctet_length\b": "@bytes",
}

#: The columns that are copied unchanged whenever a job moves between ``job`` and ``history``.
JOB_COLUMNS = (
    *("id", "created_at", "started_at", "grp", "args", "unique_key", "workflow_id"),
    "max_attempts_unset",
    *OPTION_COLUMNS,
)

#: What an edge says of the parent that its child waits for.
EDGE_STATES = (
    "new",  # the settler has not looked at it yet
    "pending",  # it has not ended, or is dead and may be retried
    "ordered",  # the child is an undo that waits for its turn
    "satisfied",  # it has completed
    "broken",  # it was cancelled or deleted
    "missing",  # it never existed
    "vanished",  # it was deleted from the workflow whose failure the child waits for
)


def _options(template: str) -> str:
    spell = (template or "{name}").format
    return ", ".join(spell(name=name, type=type) for name, type in OPTION_COLUMNS.items())


def _edge_states(argument: str) -> str:
    """A range, since an index gives the rows of a range in order, but not those of a list."""
    states = sorted(map(str.strip, argument.split(",")))
    if states != sorted(state for state in EDGE_STATES if states[0] <= state <= states[-1]):
        raise ValueError(f"the states {argument} of an edge are not neighbours in the alphabet")
    return f"BETWEEN '{states[0]}' AND '{states[-1]}'"


# Every database spells these alike.
_COMMON_MARKERS: dict[str, Callable[[str], str]] = {
    "options": _options,
    "edge_states": _edge_states,
    "job_columns": ", ".join(JOB_COLUMNS).format,
    "claimed_columns": ", ".join(ClaimedRow._fields[4:]).format,
    "oldest_release": (
        "coalesce((SELECT oldest_release FROM pgqueue.migration ORDER BY version DESC LIMIT 1), 0)"
    ).format,
}


class Dialect(NamedTuple):
    #: Its folder under ``sql/``.
    name: str
    #: What comes before the name of a table, given the schema.
    prefix: str
    #: The present time, in microseconds.
    now: str
    #: Spells each marker, given its argument.
    markers: Mapping[str, Callable[[str], str]]
    #: Whether it can index the items of a JSON array, and intersect indexes.
    indexes_json: bool

    def expand(self, sql: str) -> str:
        markers = {**_COMMON_MARKERS, **self.markers}
        while marker := _MARKER.search(sql):
            if marker[1] not in markers:
                raise ValueError(f"@{marker[1]} is not a marker: see sql/README.rst")
            end, argument = marker.end(), ""
            if marker[2]:
                end = _past_parenthesis(sql, end)
                argument = sql[marker.end() : end - 1]
            sql = sql[: marker.start()] + markers[marker[1]](argument) + sql[end:]
        return sql


def check_portable(sql: str) -> None:
    """Refuse a shared statement that spells out what a marker stands for."""
    for pattern, marker in _UNMARKED.items():
        if found := re.search(pattern, sql):
            raise ValueError(f"write {marker} (see sql/README.rst) for {found[0]!r} in: {sql}")


def _past_parenthesis(sql: str, start: int) -> int:
    depth = 1
    for at in range(start, len(sql)):
        depth += {"(": 1, ")": -1}.get(sql[at], 0)
        if depth == 0:
            return at + 1
    raise ValueError(f"a marker's parenthesis is not closed in: {sql}")


def _postgres_rows(argument: str) -> str:
    alias, _, columns = argument.partition(",")
    return f"json_to_recordset(:rows) AS {alias} ({columns})"


def _postgres_join(argument: str) -> str:
    key, value = map(str.strip, argument.split(",", 1))
    return f"{key} BETWEEN {value} AND {value} AND {key} = ANY(ARRAY[{value}])"


def _sqlite_rows(argument: str) -> str:
    alias, *columns = (part.split()[0] for part in argument.split(","))
    values = ", ".join(f"json_extract(value, '$.{name}') AS {name}" for name in columns)
    # The limit keeps SQLite from merging the subquery, which could leave it the inner loop.
    return f"(SELECT {values} FROM json_each(:rows) LIMIT -1 OFFSET 0) AS {alias}"


POSTGRES = Dialect(
    name="postgres",
    prefix='"{}".',
    now="pgqueue.now()",
    markers={
        "in": "= ANY({})".format,
        "in_query": "= ANY(ARRAY({}))".format,
        "rows": _postgres_rows,
        "for": "FOR {}".format,
        "probe": "BETWEEN {0} AND {0}".format,
        "join": _postgres_join,
        "kind_before": "kind >= :kind AND (kind, id) < (:kind, {})".format,
        "kind_after": "kind <= :kind AND (kind, id) > (:kind, {})".format,
        "index": "".format,
        "row_id": "ctid".format,
        "next_id": "nextval('pgqueue.{}_id')".format,
        "bytes": "octet_length({})".format,
        "lower": 'lower({} COLLATE "C")'.format,
        "not_ascii": "{} COLLATE \"C\" ~ '[^ -~]'".format,
        "has_tags": "tags IS NOT NULL AND tags::jsonb @> CAST({} AS jsonb)".format,
    },
    indexes_json=True,
)

SQLITE = Dialect(
    name="sqlite",
    prefix="{}_",
    now="(CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000)",
    markers={
        "in": "IN (SELECT value FROM json_each({}))".format,
        "in_query": "IN (SELECT * FROM ({}))".format,
        "rows": _sqlite_rows,
        "for": "".format,
        "probe": "= {}".format,
        "join": lambda argument: argument.replace(",", " =", 1),
        "kind_before": "kind = :kind AND id < {}".format,
        "kind_after": "kind = :kind AND id > {}".format,
        "index": "INDEXED BY {}".format,
        "row_id": "rowid".format,
        "next_id": "(SELECT id FROM pgqueue.next_id WHERE name = '{}')".format,
        "bytes": "length(CAST({} AS BLOB))".format,
        "lower": "lower({})".format,
        "not_ascii": "length({0}) <> length(CAST({0} AS BLOB))".format,
        "has_tags": (
            "tags IS NOT NULL AND NOT EXISTS"
            " (SELECT value FROM json_each({}) EXCEPT SELECT value FROM json_each(tags))"
        ).format,
    },
    indexes_json=False,
)
