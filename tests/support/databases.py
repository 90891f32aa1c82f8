"""One test's private place on PostgreSQL or SQLite."""

import contextlib
import sqlite3

import psycopg

import pgqueue


class Database:
    """Closes every connection and client that it handed out when the test ends."""

    def __init__(self, url, schema):
        self.url = url
        self.schema = schema
        self._opened = contextlib.ExitStack()
        self._has_tables = False

    def connect(self, **options):
        """A raw connection in its library's default mode."""
        return self._close_later(self._connect(**options))

    def client(self, **options):
        """A client on this database, which is not migrated until the test does so."""
        return self._close_later(pgqueue.Client(self.url, **{"schema": self.schema, **options}))

    def migrated_client(self, **options):
        """A client on migrated tables. This costs far less than `client().migrate()`."""
        self.create_tables()
        return self.client(**options)

    def create_tables(self):
        if not self._has_tables:
            self._create_tables()
            self._has_tables = True

    def close(self):
        self._opened.close()

    def _close_later(self, resource):
        self._opened.callback(resource.close)
        return resource


class PostgresDatabase(Database):
    kind = "postgres"

    def __init__(self, template):
        super().__init__(template.url, template.schema)
        self._create_tables = template.lend
        self._opened.callback(template.take_back)

    def _connect(self, **options):
        return psycopg.connect(self.url, **options)


class SqliteDatabase(Database):
    kind = "sqlite"

    def __init__(self, path, template):
        super().__init__(f"sqlite:///{path}", schema="pgqueue")
        self.path, self._template = path, template

    def _create_tables(self):
        if self.path.exists():  # the test has opened it, or put tables of its own there
            self.client().migrate()
        else:
            self._template.copy_to(self.path)

    def _connect(self, **options):
        if not self.path.exists():  # as pgqueue would have made it
            with contextlib.closing(sqlite3.connect(self.path)) as conn:
                conn.execute("PRAGMA journal_mode = WAL")
        # A test may open it in a thread of its own, and teardown still has to close it.
        return sqlite3.connect(self.path, **{"check_same_thread": False, "timeout": 30, **options})
