"""A store that an earlier release wrote, and the statements that 0.2.0 sends."""

import json

from tests.upgrade.make_stores import KEY, STORES


class Earlier:
    """Loads the store into an empty database. `client` is of this release, and has not migrated."""

    def __init__(self, database, release="0.2.0"):
        self._schema, self._dump = database.schema, STORES / release / f"{database.kind}.sql"
        dump = self._placed(self._dump.read_text("utf-8"))
        if database.kind == "postgres":
            self.conn = database.connect(autocommit=True)
            self.conn.execute(dump)
        else:
            self.conn = database.connect(isolation_level=None)
            self.conn.executescript(f"PRAGMA synchronous = OFF; {dump}")
        self.client = database.client(keys=[KEY])

    def call(self, name, only=None, **changed):
        """Repeat a recorded call, or one statement of it, and return the last rows."""
        recorded = json.loads(self._dump.with_suffix(".json").read_text())
        steps = [step for step in recorded["calls"][name] if only in (None, step[0])]
        self.conn.execute("BEGIN")
        try:
            for statement, params in steps:
                sql = self._placed(recorded["statements"][statement])
                cursor = self.conn.execute(sql, (params or {}) | changed)
                rows = cursor.fetchall() if cursor.description else []
        except BaseException:
            self.conn.execute("ROLLBACK")
            raise
        self.conn.execute("COMMIT")
        return rows

    def _placed(self, sql):
        return sql.replace("pgqueue", self._schema)
