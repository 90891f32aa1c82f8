"""Migrated tables for a test, at a fraction of the cost of migrating.

Each template runs the real migrations once and learns the result, so it needs no change when a
migration is added.
"""

import secrets
import shutil

from psycopg import sql

from pgqueue import Client

# A change to a catalog row gives it a new xmin, so this differs after any DDL, GRANT or ANALYZE.
FINGERPRINT = """
WITH space AS (SELECT oid, xmin FROM pg_namespace WHERE nspname = %s),
relation AS (SELECT oid, xmin FROM pg_class WHERE relnamespace = (SELECT oid FROM space)),
ids AS (SELECT ARRAY(SELECT oid FROM relation) AS ids)
SELECT count(*), sum(xmin::text::bigint) FROM (
    SELECT xmin FROM space
    UNION ALL SELECT xmin FROM relation
    UNION ALL SELECT xmin FROM pg_proc WHERE pronamespace = (SELECT oid FROM space)
    UNION ALL SELECT xmin FROM pg_constraint WHERE connamespace = (SELECT oid FROM space)
    UNION ALL SELECT xmin FROM pg_default_acl WHERE defaclnamespace = (SELECT oid FROM space)
    UNION ALL SELECT xmin FROM pg_attribute, ids WHERE attrelid = ANY(ids)
    UNION ALL SELECT xmin FROM pg_index, ids WHERE indexrelid = ANY(ids)
    UNION ALL SELECT xmin FROM pg_trigger, ids WHERE tgrelid = ANY(ids)
    UNION ALL SELECT xmin FROM pg_policy, ids WHERE polrelid = ANY(ids)
    UNION ALL SELECT xmin FROM pg_rewrite, ids WHERE ev_class = ANY(ids)
    UNION ALL SELECT xmin FROM pg_sequence, ids WHERE seqrelid = ANY(ids)
    UNION ALL SELECT xmin FROM pg_statistic, ids WHERE starelid = ANY(ids)
    UNION ALL SELECT xmin FROM pg_publication_rel, ids WHERE prrelid = ANY(ids)
) AS catalog
"""
RELATIONS = """
SELECT oid::regclass::text FROM pg_class WHERE relnamespace = %s::regnamespace AND relkind = %s
"""
USED_TABLES = """
SELECT oid::regclass::text, pg_stat_reset_single_table_counters(oid) FROM pg_class
WHERE relnamespace = %s::regnamespace
AND CASE WHEN relkind = 'r' THEN reltuples >= 0 OR pg_relation_size(oid) > 0 END
"""


class SqliteTemplate:
    """A migrated file, of which each test gets a copy."""

    def __init__(self, path):
        self._path = path
        with Client(f"sqlite:///{path}") as client:
            client.migrate()

    def copy_to(self, path):
        shutil.copy(self._path, path)


class PostgresTemplate:
    """One migrated schema that is lent to test after test, and emptied in between.

    Its functions spell out its name, so every test uses the name in `schema`. While no test has
    it, it is kept under another name, and a test that does not ask for it finds no tables.
    """

    def __init__(self, url, admin):
        self.url, self._admin = url, admin
        self.schema = _new_name()
        self._is_kept = False
        self._fingerprint = None  # as it was lent

    def lend(self):
        if self._is_kept:
            self._admin.execute(f"ALTER SCHEMA kept_{self.schema} RENAME TO {self.schema}")
            self._is_kept = False
        else:
            with Client(self.url, schema=self.schema) as client:
                client.migrate()
            self._learn_contents()
        self._fingerprint = self._read_fingerprint()

    def take_back(self):
        """Empty and keep the schema. If the test made its own, or altered this one, drop it."""
        lent, self._fingerprint = self._fingerprint, None
        schema = self.schema
        try:
            if lent and lent == self._read_fingerprint():
                self._empty_and_keep()
        finally:
            if not self._is_kept:
                self.schema = _new_name()
            self._admin.execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE")

    def close(self):
        self._admin.execute(f"DROP SCHEMA IF EXISTS kept_{self.schema} CASCADE")

    def _read_fingerprint(self):
        return self._admin.execute(FINGERPRINT, [self.schema]).fetchone()

    def _learn_contents(self):
        """Note the statements that put back the rows and sequences that the migrations left."""
        self._refill = []
        for (table,) in self._admin.execute(RELATIONS, [self.schema, "r"]).fetchall():
            [rows] = self._admin.execute(f"SELECT json_agg(t.*)::text FROM {table} t").fetchone()
            if rows:
                self._refill.append(
                    f"INSERT INTO {table} OVERRIDING SYSTEM VALUE"
                    f" SELECT * FROM json_populate_recordset(NULL::{table}, {sql.quote(rows)})"
                )
        for (name,) in self._admin.execute(RELATIONS, [self.schema, "S"]).fetchall():
            last, called = self._admin.execute(
                f"SELECT last_value, is_called FROM {name}"
            ).fetchone()
            self._refill.append(f"SELECT setval('{name}', {last}, {called})")

    def _empty_and_keep(self):
        used = [table for table, _ in self._admin.execute(USED_TABLES, [self.schema])]
        script = [
            "SET LOCAL session_replication_role = replica",  # so that no trigger fires
            f"TRUNCATE {', '.join(used)}",
            *self._refill,
            f"ALTER SCHEMA {self.schema} RENAME TO kept_{self.schema}",
        ]
        self._admin.execute(";".join(script))
        self._is_kept = True


def _new_name():
    return f"test_{secrets.token_hex(6)}"
