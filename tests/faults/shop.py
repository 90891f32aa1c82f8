"""The application's own side of the database: its tables and its connections."""

import contextlib
import sqlite3
import threading
from pathlib import Path

import psycopg

import pgqueue

# A row in `orders` tells whether a batch committed. The others have no key, so a repeat would show.
TABLES = (
    "CREATE TABLE orders (batch bigint)",
    "CREATE TABLE payments (job_id bigint, run text)",
    "CREATE TABLE effects (job_id bigint, step text, run text)",
    "CREATE TABLE signals (key text, batch bigint, about bigint)",
)
DATABASE_ERRORS = (psycopg.Error, sqlite3.Error, pgqueue.DatabaseError)


class Shop:
    """One connection for each thread, replaced after any error."""

    def __init__(self, url):
        self._url = url
        self._local = threading.local()
        self._is_sqlite = url.startswith("sqlite")

    @contextlib.contextmanager
    def transaction(self):
        conn = self._local.conn = getattr(self._local, "conn", None) or connect(self._url)
        try:
            conn.execute("BEGIN IMMEDIATE" if self._is_sqlite else "BEGIN")
            yield conn
            conn.commit()
        except BaseException:
            self.close()
            raise

    def insert(self, conn, table, *values):
        marks = ", ".join(["?" if self._is_sqlite else "%s"] * len(values))
        conn.execute(f"INSERT INTO {table} VALUES ({marks})", values)

    def close(self):
        if conn := vars(self._local).pop("conn", None):
            conn.close()


def open_client(settings):
    url = Path(settings.login).read_text if settings.login else settings.url
    return pgqueue.Client(url, timeout=settings.timeout, keys=list(settings.keys))


def connect(url):
    if url.startswith("sqlite"):
        return sqlite3.connect(url.removeprefix("sqlite:///"), timeout=5, isolation_level=None)
    return psycopg.connect(url, autocommit=True, connect_timeout=5)
