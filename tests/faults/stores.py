"""The database under test, as the harness sees it: directly, and never through pgqueue."""

import contextlib
import itertools
import secrets

from tests.faults.shop import TABLES, connect
from tests.support.postgres import Postgres, cheap_secret
from tests.support.proxy import Proxy
from tests.support.servers import with_port


class Store:
    """`url` is the application's and `admin_url` the harness's. `{name}` in a query is a table."""

    def __enter__(self):
        with contextlib.ExitStack() as self._opened:
            self._create()
            with contextlib.closing(connect(self.url)) as conn:
                for statement in TABLES:
                    conn.execute(statement)
            self._opened = self._opened.pop_all()
        return self

    def __exit__(self, *exc_info):
        self._opened.close()

    def connect(self):
        return contextlib.closing(connect(self.admin_url))

    def spell(self, query):
        names = ("job", "history", "worker", "ended_worker", "rescue", "leader", "note")
        tables = {name: self.prefix + name for name in names}
        return query.format(**tables, row_is_free=self.row_is_free)

    def query(self, query):
        with self.connect() as conn:
            cursor = conn.execute(self.spell(query))
            return cursor.fetchall() if cursor.description else []


class SqliteStore(Store):
    prefix = "pgqueue_"
    row_is_free = "true"

    def __init__(self, folder):
        self.url = self.admin_url = f"sqlite:///{folder}/shop.db"

    def route(self, name):
        return {"url": self.url}

    def _create(self):
        with self.connect() as conn:
            conn.execute("PRAGMA journal_mode = WAL")


class PostgresStore(Store):
    prefix = "pgqueue."
    # Locking rows to find out would get in the way of the rescue that is being timed.
    row_is_free = """xmax::text NOT IN (
        SELECT transactionid::text FROM pg_locks WHERE locktype = 'transactionid')"""

    def __init__(self, folder):
        self.proxies, self.roles = {}, {}
        self._folder, self._role_numbers = folder, itertools.count(10_000)
        self._password = secrets.token_hex(12)

    @property
    def url(self):
        return with_port(f"postgresql://shop:{self._password}@host/postgres", self.server.port)

    @property
    def admin_url(self):
        return self.server.url

    def route(self, name):
        """The settings for a proxy and a login that only the process of this name uses."""
        if name not in self.proxies:
            self.proxies[name] = self._opened.enter_context(Proxy(self.url))
            self.issue_login(name)
        return {"url": self.proxies[name].url, "login": str(self._folder / f"{name}.login")}

    def issue_login(self, name):
        role, password = f"shop_{next(self._role_numbers)}", secrets.token_hex(12)
        self.query(f"CREATE ROLE {role} LOGIN PASSWORD '{cheap_secret(password)}' IN ROLE shop")
        url = with_port(f"postgresql://{role}:{password}@host/postgres", self.proxies[name].port)
        draft = self._folder / "draft.login"
        draft.write_text(url)
        draft.replace(self._folder / f"{name}.login")
        self.roles[name] = role

    def fail_over(self, standby):
        old = self.server
        old.crash()
        standby.promote()
        self.server = standby
        for proxy in self.proxies.values():
            proxy.retarget(standby.port)
        old._standbys.remove(standby)
        old.close()

    def _create(self):
        # Frequent checkpoints keep the recovery after each crash short.
        self.server = Postgres(settings={"max_wal_size": "128MB"})
        self._opened.callback(lambda: self.server.close())
        self.server.start()
        self.server.execute(
            f"CREATE ROLE shop LOGIN PASSWORD '{cheap_secret(self._password)}';"
            "GRANT CREATE ON DATABASE postgres TO shop; GRANT CREATE ON SCHEMA public TO shop"
        )


STORES = {"postgres": PostgresStore, "sqlite": SqliteStore}
