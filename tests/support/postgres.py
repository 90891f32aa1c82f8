"""A throw-away PostgreSQL server on loopback."""

import contextlib
import functools
import hashlib
import hmac
import secrets
import shutil
import signal
from base64 import b64encode

import psycopg
from psycopg import sql

from tests.support.packages import cached
from tests.support.programs import postgres_bin
from tests.support.servers import Sandbox, free_port
from tests.support.waiting import eventually

QUICK = {"fsync": "off", "full_page_writes": "off", "max_connections": 400}


def end_session(cursor, pid):
    """Terminate a backend, and wait until it has gone."""

    def gone():
        cursor.execute("SELECT pg_terminate_backend(%s)", [pid])
        return not cursor.fetchone()[0]

    eventually(gone)


def cheap_secret(password):
    """A SCRAM secret of one round. The usual 4,096 would be most of the cost of connecting."""
    salt = secrets.token_bytes(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 1)
    client, server = (hmac.digest(salted, key, "sha256") for key in (b"Client Key", b"Server Key"))
    parts = (b64encode(part).decode() for part in (salt, hashlib.sha256(client).digest(), server))
    return "SCRAM-SHA-256$1:{}${}:{}".format(*parts)


@functools.cache
def _template():
    """A new cluster and its password. Servers copy it, which costs far less than initdb."""
    initdb = postgres_bin() / "initdb"
    build = hashlib.sha256(f"{initdb} {initdb.stat().st_mtime}".encode()).hexdigest()[:12]
    folder = cached(f"cluster-{build}", _run_initdb)
    return folder / "data", (folder / "password").read_text()


def _run_initdb(folder):
    with contextlib.closing(Sandbox("template")) as sandbox:
        password = sandbox.write("password", secrets.token_hex(12))
        sandbox.run(
            postgres_bin() / "initdb",
            "--pgdata=data",
            "--username=postgres",
            f"--pwfile={password}",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",
        )
        password.chmod(0o600)
        shutil.move(password, folder)
        shutil.move(sandbox.path / "data", folder)


class Postgres:
    """Runs for the length of a `with` block. Its superuser logs in with the password in `url`.

    `durable=True` keeps PostgreSQL's own defaults. `settings` are read at every `start()`.
    """

    def __init__(self, durable=False, settings=None):
        self.settings = {**({} if durable else QUICK), **(settings or {})}
        self.port = free_port()
        self._template, self.password = _template()
        self.bin = postgres_bin()
        self._sandbox = None
        self._standbys = []

    def __enter__(self):
        try:
            self.start()
            # Not through initdb, which before PostgreSQL 14 cuts a password at 100 characters.
            secret = sql.Literal(cheap_secret(self.password))
            self.execute(sql.SQL("ALTER ROLE postgres PASSWORD {}").format(secret))
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exc_info):
        self.close()

    @property
    def url(self):
        return self._url_of("postgres")

    @property
    def pid(self):
        return self._sandbox.process.pid

    @property
    def log(self):
        return self._sandbox.log.read_text()

    def start(self):
        """Start the server unless it is running. Its data and port survive a stop."""
        if not self._sandbox:
            self._sandbox = Sandbox("postgres")
            self._create_cluster()
        if self._sandbox.process:
            return
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            **self.settings,
        }
        flags = [f"--{name}={value}" for name, value in settings.items()]
        self._sandbox.start(self.bin / "postgres", "-D", "data", *flags, url=self.url)

    def stop(self):
        """A fast shutdown: sessions are told, and a checkpoint is written."""
        self._sandbox.stop(signal.SIGINT)

    def crash(self):
        """An immediate shutdown: the next start has to recover from the write-ahead log."""
        self._sandbox.stop(signal.SIGQUIT)

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        """End the server and its standbys, and delete their data."""
        for standby in self._standbys:
            standby.close()
        if self._sandbox:
            self._sandbox.close()

    def execute(self, query, params=None):
        """Run one statement as the superuser, and return its rows."""
        with psycopg.connect(self.url, autocommit=True) as conn:
            cursor = conn.execute(query, params)
            return cursor.fetchall() if cursor.description else []

    def create_database(self, name):
        self.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        return self._url_of(name)

    def standby(self):
        """Start a synchronous standby: from now on, commits here wait until it has them."""
        standby = Standby(self)
        self._standbys.append(standby)
        standby.start()
        self.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
        self.execute("SELECT pg_reload_conf()")
        eventually(
            lambda: self.execute("SELECT 1 FROM pg_stat_replication WHERE sync_state='sync'")
        )
        return standby

    def _url_of(self, database):
        return f"postgresql://postgres:{self.password}@127.0.0.1:{self.port}/{database}"

    def _create_cluster(self):
        self._sandbox.run("cp", "-pR", self._template, "data")


class Standby(Postgres):
    """A streaming copy of another server, made by `Postgres.standby()`."""

    def __init__(self, primary):
        super().__init__(durable=True, settings=primary.settings)
        self._primary = primary

    def promote(self):
        """Take over as a primary, and return once writes are accepted."""
        if self.execute("SELECT pg_promote()") != [(True,)]:
            raise RuntimeError(f"The standby was not promoted:\n{self.log}")

    def _create_cluster(self):
        self._sandbox.run(
            self.bin / "pg_basebackup",
            "--pgdata=data",
            f"--dbname={self._primary.url}",
            "--write-recovery-conf",
            "--checkpoint=fast",
            "--no-sync",
        )
