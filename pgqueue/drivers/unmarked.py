"""Puts markers into a statement that is written in PostgreSQL's own forms."""

import re

from pgqueue.drivers.dialects import _past_parenthesis

_FORMS = {
    r"= ANY\((:[\w{}]+)\)": r"@in(\1)",
    r"json_to_recordset\(:rows\) AS (\w+) \((\s*)([^)]*)\)": r"@rows(\1, \2\3)",
    r", \n": ",\n",
    r"FOR ((UPDATE|SHARE|KEY SHARE)( SKIP LOCKED)?)": r"@for(\1)",
    r"BETWEEN (\S+) AND \1(?![\w.])": r"@probe(\1)",
    r"kind >= :kind AND \(kind, id\) < \(:kind, (:\w+)\)": r"@kind_before(\1)",
    r"kind <= :kind AND \(kind, id\) > \(:kind, (:\w+)\)": r"@kind_after(\1)",
    r"/\* INDEXED BY (\S+) \*/": r"@index(\1)",
    r"\bctid\b": "@row_id",
    r"\boctet_length\(": "@bytes(",
}


def mark(sql: str) -> str:
    while found := re.search(r"= ANY\(ARRAY\(", sql):
        end = _past_parenthesis(sql, found.end())
        sql = f"{sql[: found.start()]}@in_query({sql[found.end() : end]}{sql[end + 1 :]}"
    for pattern, replacement in _FORMS.items():
        sql = re.sub(pattern, replacement, sql)
    return sql
