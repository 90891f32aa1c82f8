"""Respells shared statements for SQLite. ``sql/README.rst`` lists the forms."""

import re
from collections.abc import Callable

from pgqueue.drivers.statements import Statements

_NOW = "(CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000)"


def _rows(match: re.Match[str]) -> str:
    names = [column.split()[0] for column in match[2].split(",")]
    columns = ", ".join(f"json_extract(value, '$.{name}') AS {name}" for name in names)
    # The limit keeps SQLite from merging the subquery, which could leave it the inner loop.
    return f"(SELECT {columns} FROM json_each(:rows) LIMIT -1 OFFSET 0) AS {match[1]}"


_SPELLINGS: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"= ANY\((:\w+)\)": r"IN (SELECT value FROM json_each(\1))",
    r"= ANY\(ARRAY\(": "IN (SELECT * FROM (",
    r"json_to_recordset\(:rows\) AS (\w+) \(([^)]*)\)": _rows,
    r"FOR (UPDATE|SHARE|KEY SHARE)( SKIP LOCKED)?": "",
    r"BETWEEN (\S+) AND \1\b": r"= \1",
    r"kind [<>]= :kind AND \(kind, id\) ([<>]) \(:kind, (:\w+)\)": r"kind = :kind AND id \1 \2",
    r"/\* (INDEXED BY \S+) \*/": r"\1",
    r"\bctid\b": "rowid",
    r"\boctet_length\((\w+)\)": r"length(CAST(\1 AS BLOB))",
}


def _respell(sql: str) -> str:
    for pattern, replacement in _SPELLINGS.items():
        sql = re.sub(pattern, replacement, sql)
    return sql


def statements_for(prefix: str) -> Statements:
    return Statements(
        "sqlite",
        place=lambda sql: sql.replace("pgqueue.now()", _NOW).replace("pgqueue.", f"{prefix}_"),
        respell=_respell,
    )
