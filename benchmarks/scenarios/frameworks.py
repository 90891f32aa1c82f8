"""What Django and Flask cost a worker, and ``django.tasks`` against django-ox."""

import time
from collections.abc import Iterator
from functools import partial

import attrs

from benchmarks.bench import Bench
from benchmarks.measure import check_ran_once, check_stored, time_drain
from benchmarks.process import Process
from benchmarks.report import Table, versus_peers
from benchmarks.roster import DJANGO_OX, PGQUEUE, Contender
from benchmarks.solo import migrated, noops, versus_plain_drain

ENQUEUES = 1500
WARM_UP = 100
TASKS = 20_000

BACKENDS = {
    attrs.evolve(PGQUEUE, program="django_backends.py"): "pgqueue.django.Backend",
    DJANGO_OX: "django_ox.backend.OxBackend",
}
WRAPPED = attrs.evolve(PGQUEUE, program="wrapped.py")


def task_enqueue_rate(bench: Bench, contender: Contender) -> float:
    jobs = bench.scaled(ENQUEUES)
    with bench.database() as database, Process(contender, database.url, BACKENDS[contender]) as app:
        app.ask("migrate")
        app.ask("enqueue_each", 0, WARM_UP)
        began = app.ask("enqueue_each", WARM_UP, WARM_UP + jobs)
        rate = jobs / (time.monotonic() - began)
        check_stored(database, contender, WARM_UP + jobs)
    return rate


def task_drain_rate(bench: Bench, contender: Contender) -> float:
    jobs = bench.scaled(TASKS * contender.share)
    with bench.database() as database, Process(contender, database.url, BACKENDS[contender]) as app:
        app.ask("migrate")
        app.load(jobs)
        database.analyze()
        seconds = time_drain(database, [app], jobs)
        check_ran_once([app], jobs)
    return jobs / seconds


def wrapped_drain(way: str, bench: Bench) -> float:
    with migrated(bench) as (database, client):
        client.enqueue_many(noops(bench.jobs))
        database.analyze()
        with Process(WRAPPED, database.url, way) as worker:
            seconds = time_drain(database, [worker], bench.jobs)
            check_ran_once([worker], bench.jobs)
    return bench.jobs / seconds


def run(bench: Bench) -> Iterator[Table]:
    rates = bench.race(BACKENDS, task_drain_rate)
    yield Table("Drain through django.tasks", "jobs/s", rates, versus_peers(rates, 20))
    rates = bench.race(BACKENDS, task_enqueue_rate)
    yield Table("Enqueue through django.tasks", "jobs/s", rates, versus_peers(rates, 2))

    cases = {way: partial(wrapped_drain, way) for way in ("django", "flask")}
    yield versus_plain_drain(bench, "No-op jobs under a framework's wrapper", cases, target=0.5)
