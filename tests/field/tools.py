"""What the scenarios share."""

import contextlib
import subprocess
import sys
import textwrap
from collections import Counter

import psycopg
from psycopg.conninfo import make_conninfo

from pgqueue import Client, Request, events
from tests.support.waiting import eventually

#: A poll so slow that only a notice can start a job within a test's patience.
NEVER = 3600
#: Picks out a listener from ``pg_stat_activity``, before and after its first ping.
LISTENING = "query LIKE 'LISTEN%' OR query = 'SELECT 1'"


def notes(count, kind="note", **options):
    return [Request(kind, {"n": n}, **options) for n in range(count)]


def errors_of(worker):
    """A list that grows with the errors of the worker's own threads."""
    errors = []
    worker.subscribe(errors.append, events.InternalError)
    return errors


def table(database, name):
    return f"{database.schema}{'.' if database.kind == 'postgres' else '_'}{name}"


def commit(database, statement):
    with contextlib.closing(database.connect()) as conn:
        conn.execute(statement)
        conn.commit()


def script(database, code):
    """The command for a program that begins with a ``client`` on this database."""
    start = "import sys, pgqueue; client = pgqueue.Client(sys.argv[1], schema=sys.argv[2])"
    program = f"{start}\n{textwrap.dedent(code)}"
    return [sys.executable, "-c", program, database.url, database.schema]


def run_script(database, code):
    done = subprocess.run(script(database, code), capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Site(contextlib.ExitStack):
    """A migrated schema on PostgreSQL, where pgqueue's sessions can be told from all others."""

    def __init__(self, url, schema):
        super().__init__()
        self.url, self.schema = url, schema
        self._admin = self.connect(autocommit=True)
        with self.client() as client:
            client.migrate()

    def client(self, url=None, **options):
        named = make_conninfo(url or self.url, application_name=self.schema)
        return self.enter_context(Client(named, schema=self.schema, **options))

    def connect(self, **options):
        return self.enter_context(contextlib.closing(psycopg.connect(self.url, **options)))

    def sql(self, statement):
        cursor = self._admin.execute(statement.replace("pgqueue.", f"{self.schema}."))
        return cursor.fetchall() if cursor.description else []

    def sessions(self, condition="true", select="pid"):
        return self.sql(
            f"SELECT {select} FROM pg_stat_activity"
            f" WHERE application_name = '{self.schema}' AND ({condition})"
        )

    def end_sessions(self):
        ended = self.sessions(select="pid, pg_terminate_backend(pid)")
        eventually(lambda: not {pid for pid, _ in ended} & {pid for (pid,) in self.sessions()})

    def buffers(self, name, work):
        """How many pages of a table and its indexes ``work(client)`` reads."""
        return self.buffers_by_table(work)[name]

    def buffers_by_table(self, work):
        def so_far():
            self._await_statistics()
            pages = self.sql(
                "SELECT relname, heap_blks_read + heap_blks_hit"
                " + coalesce(idx_blks_read + idx_blks_hit, 0)"
                f" FROM pg_statio_all_tables WHERE schemaname = '{self.schema}'"
            )
            return Counter(dict(pages))

        before = so_far()
        with self.client() as client:
            work(client)
        return so_far() - before

    def _await_statistics(self):
        """A session reports its reads as it ends.

        Before PostgreSQL 15 a collector publishes the reports late, but in order. So once a last
        session's scan of a marker shows, all that came before it does too.
        """
        eventually(lambda: not self.sessions())
        self.fill("CREATE TABLE pgqueue.marker (); SELECT FROM pgqueue.marker")
        scans = "SELECT pg_stat_get_numscans('pgqueue.marker'::regclass)"
        eventually(lambda: self.sql(scans) == [(1,)])
        self.sql("DROP TABLE pgqueue.marker")

    def fill(self, statement):
        """Run set-up SQL in a session whose reads ``buffers`` will not count."""
        with psycopg.connect(self.url, autocommit=True, application_name=self.schema) as conn:
            conn.execute(statement.replace("pgqueue.", f"{self.schema}."))
