"""One test's private place on PostgreSQL or SQLite."""

import contextlib
import secrets
import sqlite3

import psycopg


class Database:
    """Closes every connection and client that it handed out when the test ends."""

    def __init__(self, url, schema):
        self.url = url
        self.schema = schema
        self._opened = contextlib.ExitStack()

    def connect(self, **options):
        """A raw connection in its library's default mode."""
        return self._close_later(self._connect(**options))

    def client(self, **options):
        """A client on this database, which is not migrated until the test does so."""
        import pgqueue

        return self._close_later(pgqueue.Client(self.url, **{"schema": self.schema, **options}))

    def close(self):
        self._opened.close()

    def _close_later(self, resource):
        self._opened.callback(resource.close)
        return resource


class PostgresDatabase(Database):
    kind = "postgres"

    def __init__(self, url, cleaner):
        super().__init__(url, schema=f"test_{secrets.token_hex(6)}")
        self._opened.callback(cleaner.execute, f"DROP SCHEMA IF EXISTS {self.schema} CASCADE")

    def _connect(self, **options):
        return psycopg.connect(self.url, **options)


class SqliteDatabase(Database):
    kind = "sqlite"

    def __init__(self, path):
        super().__init__(f"sqlite:///{path}", schema="pgqueue")
        self.path = path

    def _connect(self, **options):
        if not self.path.exists():  # as pgqueue would have made it
            with contextlib.closing(sqlite3.connect(self.path)) as conn:
                conn.execute("PRAGMA journal_mode = WAL")
        # A test may open it in a thread of its own, and teardown still has to close it.
        return sqlite3.connect(self.path, **{"check_same_thread": False, "timeout": 30, **options})
