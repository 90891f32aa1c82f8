"""Who competes, and how each is installed and started."""

import enum
import fcntl
import os
import subprocess
import sys
from pathlib import Path

import attrs

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("PGQUEUE_BENCHMARK_CACHE") or ROOT / ".cache" / "benchmarks")


class Store(enum.Enum):
    POSTGRES = enum.auto()
    SQLITE = enum.auto()
    REDIS = enum.auto()
    DURABLE_REDIS = enum.auto()


@attrs.frozen
class Contender:
    name: str
    program: str
    """A file in ``contenders/``."""
    unfinished: str
    """The table, with any condition, that holds the jobs not yet finished.

    On Redis, a Lua expression that counts them.
    """
    packages: tuple[str, ...] = ()
    """What its own environment holds. Without any, it runs in ours."""
    bulk_size: int = 5000
    """Jobs per bulk call. Between 1,000 and 100,000, both fast peers did best at 5,000."""
    share: float = 1
    """The part of a drain's jobs that it is given, where the whole would take minutes."""
    store: Store = Store.POSTGRES
    arguments: tuple[str, ...] = ()
    """What its program is given after the URL."""

    @property
    def count_unfinished(self) -> str:
        if self.is_on_redis:
            return f"return {self.unfinished}"
        return f"SELECT count(*) FROM {self.unfinished}"

    @property
    def none_unfinished(self) -> str:
        if self.is_on_redis:
            return f"return {self.unfinished} == 0 and 1 or 0"
        return f"SELECT NOT EXISTS (SELECT 1 FROM {self.unfinished})"

    @property
    def is_on_redis(self) -> bool:
        return self.store in (Store.REDIS, Store.DURABLE_REDIS)

    @property
    def home(self) -> Path:
        return CACHE / self.name

    @property
    def is_node(self) -> bool:
        return self.program.endswith(".cjs")

    def command(self) -> list[str]:
        """Return the command that starts it from `ROOT`, installing it first if need be."""
        if self.packages:
            CACHE.mkdir(parents=True, exist_ok=True)
            with (CACHE / "install.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)  # Several checkouts may share the cache.
                self._install()
        if self.is_node:
            script = ROOT / "benchmarks" / "contenders" / self.program
            return ["env", f"NODE_PATH={self.home / 'node_modules'}", "node", str(script)]
        python = str(self.home / "bin" / "python") if self.packages else sys.executable
        return [python, "-m", f"benchmarks.contenders.{Path(self.program).stem}"]

    def _install(self) -> None:
        receipt = self.home / "installed.txt"
        wanted = " ".join(self.packages)
        if receipt.exists() and receipt.read_text() == wanted:
            return
        print(f"Installing {wanted}", file=sys.stderr)
        if self.is_node:
            installer = ["npm", "install", "--loglevel=error", "--prefix", str(self.home)]
        else:
            subprocess.run([sys.executable, "-m", "venv", "--clear", self.home], check=True)
            installer = [str(self.home / "bin" / "pip"), "install", "--quiet"]
        subprocess.run([*installer, *self.packages], check=True, stdout=sys.stderr)
        receipt.write_text(wanted)


PGQUEUE = Contender("pgqueue", "pgqueue.py", "pgqueue.job")
PGQUEUE_ON_SQLITE = attrs.evolve(PGQUEUE, unfinished="pgqueue_job", store=Store.SQLITE)
GRAPHILE_WORKER = Contender(
    "graphile-worker",
    "graphile_worker.cjs",
    "graphile_worker._private_jobs WHERE last_error IS NULL",
    ("graphile-worker@0.17.3",),
)
PGQUEUER = Contender(
    "pgqueuer",
    "pgqueuer.py",
    "pgqueuer",
    ("pgqueuer==1.6.0", "asyncpg==0.32.0", "uvloop==0.24.0"),
)
HUEY = Contender("huey", "huey.py", "task", ("huey==3.6.1",), share=0.05, store=Store.SQLITE)

CELERY = Contender(
    "celery",
    "celery.py",
    "redis.call('LLEN', 'celery') + redis.call('HLEN', 'unacked')",
    ("celery[redis]==5.7.0", "redis==8.2.1", "hiredis==3.5.0"),
    share=0.04,
    store=Store.REDIS,
)
DURABLE_CELERY = attrs.evolve(
    CELERY, name="celery-durable", share=0.01, store=Store.DURABLE_REDIS, arguments=("durable",)
)
PREFORK_CELERY = attrs.evolve(CELERY, share=0.25, arguments=("prefork",))
CELERY_UNDER_DJANGO = attrs.evolve(
    CELERY,
    name="celery-django",
    packages=(*CELERY.packages, "django==6.1.4", "psycopg[binary]==3.3.11"),
    share=0.25,
    arguments=("fresh",),
)

PGQUEUE_DURABLE = attrs.evolve(PGQUEUE, program="pgqueue_durable.py")
DBOS = Contender(
    "dbos",
    "dbos.py",
    "dbos.workflow_status WHERE status <> 'SUCCESS'",
    ("dbos==3.9.0",),
    share=0.06,
)
ABSURD = Contender(
    "absurd",
    "absurd.py",
    "(SELECT state FROM absurd.t_jobs UNION ALL SELECT state FROM absurd.t_parents) AS task"
    " WHERE state <> 'completed'",
    ("absurd-sdk==0.5.1", "absurdctl==0.5.1", "psycopg[binary]==3.3.11"),
    share=0.06,
)

DJANGO_OX = Contender(
    "django-ox",
    "django_backends.py",
    "django_ox_oxtask WHERE status <> 'SUCCESSFUL'",
    ("django-ox==1.9.1", "django==6.1.4", "psycopg[binary,pool]==3.3.11"),
    share=0.05,
)

ON_POSTGRES = (PGQUEUE, GRAPHILE_WORKER, PGQUEUER)
ON_SQLITE = (PGQUEUE_ON_SQLITE, HUEY)
ON_REDIS = (CELERY, DURABLE_CELERY)
NAMES = sorted(
    {
        each.name
        for each in (
            *ON_POSTGRES,
            *ON_SQLITE,
            *ON_REDIS,
            CELERY_UNDER_DJANGO,
            DBOS,
            ABSURD,
            DJANGO_OX,
        )
    }
)
