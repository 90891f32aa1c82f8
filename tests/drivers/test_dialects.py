"""The markers in shared SQL."""

import pytest

from pgqueue.drivers import POSTGRES, SQLITE, Statements
from pgqueue.drivers.statements import named_statements


@pytest.mark.parametrize("dialect", [POSTGRES, SQLITE], ids=lambda dialect: dialect.name)
def test_every_statement_loads(dialect):
    statements = Statements(dialect, "jobs")
    for folder in "shared", dialect.name:
        for name in named_statements(folder):
            assert "pgqueue." not in statements[name]


def test_markers_nest():
    sql = "@row_id @in_query(SELECT max(@row_id) FROM t WHERE id @in(:ids) @for(UPDATE))"
    assert POSTGRES.expand(sql) == (
        "ctid = ANY(ARRAY(SELECT max(ctid) FROM t WHERE id = ANY(:ids) FOR UPDATE))"
    )


@pytest.mark.parametrize(
    ("sql", "told"),
    [
        ("id = ANY(:ids)", "write @in"),
        ("SELECT 1 FOR UPDATE", "write @for"),
        ("id @among(:ids)", "not a marker"),
        ("id @in(:ids", "not closed"),
    ],
)
def test_a_mistake_is_named(sql, told):
    with pytest.raises(ValueError, match=told):
        Statements(POSTGRES, "jobs").compile(sql)
