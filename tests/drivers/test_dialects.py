"""The markers in shared SQL."""

from itertools import chain

import pytest

from pgqueue.drivers import POSTGRES, SQLITE, Mode, Statements
from pgqueue.drivers.statements import named_statements
from pgqueue.store.durable.calls import EARLY_CALLS


@pytest.mark.parametrize("dialect", [POSTGRES, SQLITE], ids=lambda dialect: dialect.name)
def test_every_statement_loads(dialect):
    statements = Statements(dialect, "jobs")
    for folder in "shared", dialect.name:
        for name in named_statements(folder):
            assert "pgqueue." not in statements[name]


@pytest.mark.parametrize("dialect", [POSTGRES, SQLITE], ids=lambda dialect: dialect.name)
def test_late_calls_are_those_that_their_index_holds(dialect):
    statements = Statements(dialect, "jobs")
    migrations = chain.from_iterable(statements.migrations("up").values())
    *_, index = (sql for sql in migrations if "CREATE INDEX" in sql and "note_late" in sql)
    assert index.endswith(f"WHERE place > {EARLY_CALLS}")
    assert f" place > {EARLY_CALLS} " in statements["late_calls"]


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
        ("state @edge_states(new, pending)", "not neighbours"),
    ],
)
def test_a_mistake_is_named(sql, told):
    with pytest.raises(ValueError, match=told):
        Statements(POSTGRES, "jobs").compile(sql)


def test_any_text_in_a_list_stays_as_it_is(client):
    with client.store.session(Mode.READ) as session:
        sql = session.statements.compile("SELECT 1 WHERE CAST(:text AS text) @in(:texts)")
        for text in "a\nb", "\t\r\x1f", "\\n", '"\\', "\\u0041", "NULL", "{é, }":
            assert session.execute(sql, {"text": text, "texts": ["", text]}), text
