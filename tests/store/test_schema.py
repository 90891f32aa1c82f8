"""The migrations add up to ``schema.sql``, and each can be taken back."""

import re
from pathlib import Path

import pytest

SQL = Path(__file__).parents[2] / "sql"

POSTGRES_OBJECTS = """
WITH relation AS (SELECT * FROM pg_class WHERE relnamespace = %(schema)s::regnamespace)
SELECT concat_ws(' ', relname, relkind, relpersistence, relreplident,
    ARRAY(SELECT unnest(reloptions) ORDER BY 1), pg_get_viewdef(oid))
FROM relation WHERE relkind IN ('r', 'v')
UNION ALL
SELECT concat_ws(' ', relname || ':', attname, format_type(atttypid, atttypmod),
    nullif(attcollation, 0)::regcollation, CASE WHEN attnotnull THEN 'NOT NULL' END,
    CASE WHEN attidentity <> '' THEN 'IDENTITY' END, 'DEFAULT ' || pg_get_expr(adbin, adrelid))
FROM relation JOIN pg_attribute ON attrelid = relation.oid
LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
WHERE relkind = 'r' AND attnum > 0 AND NOT attisdropped
UNION ALL
SELECT relname || ': ' || pg_get_constraintdef(pg_constraint.oid)
FROM relation JOIN pg_constraint ON conrelid = relation.oid WHERE contype IN ('p', 'u', 'c', 'f')
UNION ALL
SELECT pg_get_indexdef(indexrelid) FROM relation JOIN pg_index ON indrelid = relation.oid
WHERE NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid)
"""
POSTGRES_CODE = """
SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = %(schema)s::regnamespace
UNION ALL
SELECT pg_get_triggerdef(pg_trigger.oid) FROM pg_trigger JOIN pg_class ON pg_class.oid = tgrelid
WHERE relnamespace = %(schema)s::regnamespace AND NOT tgisinternal
"""


def describe(database, conn, *, with_code=False):
    """One line for each table, column, constraint, index and view, in no order."""
    if database.kind == "postgres":
        query = POSTGRES_OBJECTS + f"UNION ALL {POSTGRES_CODE}" * with_code
        lines = [line for (line,) in conn.execute(query, {"schema": database.schema})]
    else:
        query = "SELECT sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%'"
        lines = [line for (sql,) in conn.execute(query) for line in sqlite_parts(sql)]
    conn.commit()
    return {re.sub(r"(?<=\() | (?=\))", "", " ".join(line.split())) for line in lines}


def sqlite_parts(sql):
    table = re.fullmatch(r'CREATE TABLE "?(\w+)"? \((.*)\)(.*)', sql, re.DOTALL)
    if not table:
        return [sql]
    name, body, options = table.groups()
    parts, depth = [""], 0
    for token in re.findall(r'"[^"]*"|.', body, re.DOTALL):
        depth += (token == "(") - (token == ")")
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return [f"{name} {options}", *(f"{name}: {part}" for part in parts)]


def assert_same(**described):
    everywhere = set.intersection(*described.values())
    if differences := [
        f"only in {name}: {line}"
        for name, lines in described.items()
        for line in sorted(lines - everywhere)
    ]:
        pytest.fail("\n".join(differences), pytrace=False)


def test_the_migrations_add_up_to_the_schema_file(database):
    client, conn = database.client(), database.connect()
    client.migrate()
    migrated = describe(database, conn)
    client.migrate(target=0)

    conn = database.connect()  # under SQLite 3.35, the first would still know the dropped tables
    script = re.sub("--.*", "", (SQL / database.kind / "schema.sql").read_text("utf-8"))
    script = client.driver.statements.place(script)
    if database.kind == "postgres":
        conn.execute(f"CREATE SCHEMA IF NOT EXISTS {database.schema}; {script}")
    else:
        conn.executescript(script)
    assert_same(migrations=migrated, schema_file=describe(database, conn))


def restored_parts(database, conn):
    """Going down does not make SQLite's job table anew, so two checks and a default differ."""
    stays = re.compile(
        r"TRIGGER pgqueue_(check_json|encrypted_jobs|encrypted_args|default_attempts) "
        r'|is a JSON \w+" |pgqueue_job: max_attempts INTEGER'
    )
    return {line for line in describe(database, conn, with_code=True) if not stays.search(line)}


def test_going_down_restores_each_earlier_version(database):
    client, conn = database.client(), database.connect()
    earlier = {}
    for version in range(1, client.schema_status().latest):
        client.migrate(target=version)
        earlier[version] = restored_parts(database, conn)
    client.migrate()
    for version in reversed(earlier):
        client.migrate(target=version)
        assert_same(going_up=earlier[version], going_down=restored_parts(database, conn))
