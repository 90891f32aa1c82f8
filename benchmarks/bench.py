"""What every scenario is given: the run's settings, fresh databases and interleaved rounds."""

import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, TypeVar

import attrs
import psycopg

from benchmarks.network import far_away
from benchmarks.redis_server import Redis, redis_server
from benchmarks.roster import CACHE, Contender, Store
from tests.support.postgres import Postgres

T = TypeVar("T")
Label = TypeVar("Label")

DRAIN_JOBS = 200_000


@attrs.frozen
class Profile:
    """The seconds that are added to each commit's flush, and to each exchange with the server."""

    commit: float = 0
    round_trip: float = 0


LOCAL = Profile()
CLOUD = Profile(commit=0.002, round_trip=0.001)
PROFILES = {"local": LOCAL, "cloud": CLOUD}


@attrs.frozen
class Database:
    url: str
    """What contenders connect to, through the profile's network."""
    connection: psycopg.Connection[Any] | sqlite3.Connection
    """The harness's own, in autocommit mode."""

    def execute(self, sql: str) -> None:
        self.connection.execute(sql)

    def value(self, sql: str) -> Any:
        return self.connection.execute(sql).fetchall()[0][0]

    def analyze(self) -> None:
        """Do now what autovacuum would soon do, so that no result depends on its timing."""
        if isinstance(self.connection, psycopg.Connection):
            self.execute("VACUUM ANALYZE")


@attrs.frozen
class Bench:
    postgres: Postgres
    scale: float = 1
    round_count: int | None = None
    only: frozenset[str] = frozenset()
    profile: Profile = LOCAL

    def scaled(self, count: float) -> int:
        return max(1, round(count * self.scale))

    @property
    def jobs(self) -> int:
        """The size of a plain drain."""
        return self.scaled(DRAIN_JOBS)

    @contextmanager
    def database(self, *, sqlite: bool = False) -> Iterator[Database]:
        """An empty database, removed afterwards so that its vacuuming disturbs no later run."""
        if sqlite:
            # The system's temporary folder may be in memory, where a commit costs nothing.
            CACHE.mkdir(parents=True, exist_ok=True)
            with (
                tempfile.TemporaryDirectory(dir=CACHE) as folder,
                closing(sqlite3.connect(f"{folder}/jobs.db", isolation_level=None)) as file,
            ):
                yield Database(f"sqlite:///{folder}/jobs.db", file)
            return
        url = self.postgres.create_database("benchmark")
        try:
            # Commits that wait at the same time still share a flush, as they do on a slow disk.
            microseconds = round(self.profile.commit * 1e6)
            self.postgres.execute(f"ALTER DATABASE benchmark SET commit_delay = {microseconds}")
            self.postgres.execute("ALTER DATABASE benchmark SET commit_siblings = 0")
            with (
                psycopg.connect(url, autocommit=True) as connection,
                far_away(url, self.profile.round_trip) as far_url,
            ):
                yield Database(far_url, connection)
        finally:
            self.postgres.execute("DROP DATABASE benchmark WITH (FORCE)")

    @contextmanager
    def store(self, store: Store) -> Iterator[Database | Redis]:
        """An empty place for a contender's jobs."""
        if store in (Store.POSTGRES, Store.SQLITE):
            with self.database(sqlite=store is Store.SQLITE) as database:
                yield database
            return
        with (
            redis_server(durable=store is Store.DURABLE_REDIS) as redis,
            far_away(redis.url, self.profile.round_trip) as far_url,
        ):
            yield attrs.evolve(redis, url=far_url)

    def wants(self, contender: Contender) -> bool:
        return not self.only or contender.name in self.only

    def rounds(
        self, runs: Mapping[Label, Callable[[], T]], *, usual: int = 3
    ) -> dict[Label, list[T]]:
        """Call every run once a round, starting one further on each time, to share out drift."""
        labels = list(runs)
        results: dict[Label, list[T]] = {label: [] for label in labels}
        for first in range(self.round_count or usual):
            for place in range(len(labels)):
                label = labels[(first + place) % len(labels)]
                results[label].append(runs[label]())
        return results

    def race(
        self,
        contenders: Iterable[Contender],
        run: Callable[["Bench", Contender], T],
        *,
        usual: int = 3,
    ) -> dict[str, list[T]]:
        """`rounds` of one measurement, for those of the contenders that were asked for."""
        chosen = filter(self.wants, contenders)
        return self.rounds({each.name: partial(run, self, each) for each in chosen}, usual=usual)
