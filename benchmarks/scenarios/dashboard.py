"""Dashboard pages and scrapes on big tables, and what watching costs a drain."""

import json
import random
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

import attrs
import werkzeug.test
from prometheus_client import CollectorRegistry, generate_latest

from benchmarks import big_tables
from benchmarks.bench import Bench, Database
from benchmarks.measure import check_ran_once, time_drain
from benchmarks.process import Process, RunFailed
from benchmarks.report import Check, Table
from benchmarks.roster import PGQUEUE
from benchmarks.scenarios.big_reads import milliseconds
from benchmarks.solo import migrated, noops, versus_plain_drain
from pgqueue import Batch, Client, Request
from pgqueue.metrics import DatabaseCollector
from pgqueue.model.statistics import WINDOWS, histogram_of
from pgqueue.store import fleet
from pgqueue.store.upkeep import tidy
from pgqueue.web import create_app

WITH_METRICS = attrs.evolve(PGQUEUE, program="pgqueue_with_metrics.py")
REFRESH_SECONDS = 5
KINDS, GROUPS = 1_000, 100_000
PAGES = [
    "/",
    "/?period=day",
    "/jobs",
    "/jobs?state=available",
    "/jobs?state=completed&queue=queue-1",
    "/jobs?kind=rare",
    "/jobs?tag=rare",
    "/jobs?before=1000",
    "/jobs/1",
    "/find?q=number",
    "/find?q=number&kind=kind-1",
    "/kinds",
    "/kinds?period=week",
    "/kind?name=kind-1&period=week",
    "/groups",
    "/log",
    "/schedules/edit?editing=nightly",
    "/jobs?state=dead",
    "/dead",
    "/confirm?action=retry&state=dead",
    "/confirm?action=retry&state=dead&kind=kind-1",
    "/workers",
    "/schedules",
    "/limits",
    "/workflows",
    "/workflows?state=dead",
    "/workflows/1",
]


def requests(client: Client) -> dict[str, Callable[[], object]]:
    browser = werkzeug.test.Client(create_app(client, authorize=lambda request: True))
    registry = CollectorRegistry()
    registry.register(DatabaseCollector(client))

    def load(path: str) -> None:
        if (status := browser.get(path).status_code) != 200:
            raise RunFailed(f"{path} answered {status}")

    def scrape() -> None:
        if b"pgqueue_database_up 1.0" not in generate_latest(registry):
            raise RunFailed("a scrape could not read the database")

    return {
        **{path: partial(load, path) for path in PAGES},
        "scrape": scrape,
        "stats()": client.stats,
        "demand()": client.demand,
        "demand() of an idle queue": partial(client.demand, "idle"),
    }


def a_week_of_runs(database: Database, client: Client, kinds: int) -> None:
    """Every kind has run in each step that is kept, for times that spread widely."""
    now, dice = fleet.pulse(client.store).now, random.Random(0)
    times = histogram_of([dice.lognormvariate(-2, 1.5) for _ in range(1_000)])
    body = json.dumps({f"kind-{n}": [times, times] for n in range(kinds)})
    for at in sorted({at for w in WINDOWS.values() for at in range(w.start(now), now, w.step)}):
        database.execute(f"""
            INSERT INTO pgqueue.tally (at, state, queue, kind, kept, ended, waited)
            SELECT {at}, 'completed', 'queue-1', 'kind-' || n, 0, 1000, 0
            FROM generate_series(0, {kinds - 1}) AS n
        """)
        database.execute(f"INSERT INTO pgqueue.timing (at, body) VALUES ({at}, '{body}')")
        tidy.tidy(client.store)
    database.analyze()


def costs(bench: Bench, share: float) -> dict[str, list[float]]:
    """A share of the jobs and the groups. The kinds are the application's, and stay."""
    kinds = bench.scaled(KINDS)
    with migrated(bench) as (database, client):
        big_tables.fill(
            database,
            waiting=bench.scaled(big_tables.WAITING * share),
            finished=bench.scaled(big_tables.FINISHED * share),
            kinds=kinds,
            groups=bench.scaled(GROUPS * share),
        )
        a_week_of_runs(database, client, kinds)
        client.set_schedule("nightly", Request("kind-1"), cron="0 3 * * *")
        client.start(Batch("batch", noops(100)))
        runs = {name: partial(milliseconds, call) for name, call in requests(client).items()}
        for warm_up in runs.values():
            warm_up()
        return bench.rounds(runs, usual=5)


def watched_drain(bench: Bench) -> float:
    done = threading.Event()

    def watch(calls: dict[str, Callable[[], object]]) -> None:
        """As the drain begins and at each refresh, so a short drain bears more than its share."""
        while not done.is_set():
            calls["/"]()
            calls["scrape"]()
            done.wait(REFRESH_SECONDS)

    with migrated(bench) as (database, client):
        client.enqueue_many(noops(bench.jobs))
        database.analyze()
        calls = requests(client)
        calls["/"]()  # the dashboard is already open
        with Process(WITH_METRICS, database.url) as worker, ThreadPoolExecutor(1) as pool:
            watching = pool.submit(watch, calls)
            try:
                seconds = time_drain(database, [worker], bench.jobs)
            finally:
                done.set()
            watching.result()
            check_ran_once([worker], bench.jobs)
    return bench.jobs / seconds


def run(bench: Bench) -> Iterator[Table]:
    tenth, full = costs(bench, 0.1), costs(bench, 1)
    waiting, finished = bench.scaled(big_tables.WAITING), bench.scaled(big_tables.FINISHED)
    yield Table(
        f"Pages and scrapes with {waiting:,} waiting and {finished:,} finished jobs,"
        f" {bench.scaled(KINDS):,} kinds and {bench.scaled(GROUPS):,} groups",
        "ms",
        full,
        [
            Check(
                f"{name} / a tenth of the rows", median(full[name]) / median(tenth[name]), 3, True
            )
            for name in full
        ],
        "The aim is under 200 ms each, and under 20 ms for demand.",
    )
    cases = {"dashboard open, metrics on": watched_drain}
    yield versus_plain_drain(bench, "A watched drain", cases, target=0.9)
