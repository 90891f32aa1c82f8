"""Drains with very many groups, kinds, limits and holds, against a plain drain."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

import attrs
import psycopg

import pgqueue
from benchmarks.bench import Bench
from benchmarks.contenders.pgqueue import Noop
from benchmarks.contenders.protocol import Record
from benchmarks.report import Table
from benchmarks.solo import (
    DAY,
    drain,
    drain_items,
    held_mux,
    in_groups,
    migrated,
    noops,
    versus_plain_drain,
)
from pgqueue import Client, Limit, Mux, Request, Worker
from tests.support.waiting import eventually

GROUPS = 10_000
KINDS = 1_000
CHANGES_A_SECOND = 100

#: Sets a group's rule. The number makes each setting differ from the last.
SetRule = Callable[[Client, str, int], None]


def args_classes() -> list[type]:
    return [
        pgqueue.kind(f"kind-{n}")(attrs.make_class(f"Kind{n}", {"number": attrs.field(type=int)}))
        for n in range(KINDS)
    ]


def many_kinds_mux(record: Record) -> Mux:
    mux = Mux()
    for args_class in args_classes():
        mux.handler(args_class)(lambda job: record(job.args.number))
    return mux


def many_kinds(bench: Bench) -> float:
    classes = args_classes()
    items = (classes[n % KINDS](n) for n in range(bench.jobs))
    return drain_items(bench, items, mux=many_kinds_mux)


def many_groups(bench: Bench, limit: Limit | None = None) -> float:
    with migrated(bench) as (database, client):
        if limit:
            client.set_limit(limit, kind=Noop)
        client.enqueue_many(in_groups(bench.jobs, bench.scaled(GROUPS)))
        database.analyze()
        return drain(database, bench.jobs)


def hold(client: Client, group: str, number: int) -> None:
    client.pause(kind="held", group=group, until=DAY + number)


def limit(client: Client, group: str, number: int) -> None:
    client.set_limit(Limit(rate=1, per=DAY + number), kind="held", group=group)


def keep_changing(client: Client, set_rule: SetRule, groups: int, done: threading.Event) -> None:
    began = time.monotonic()
    for number in itertools.count(1):
        if done.wait(began + number / CHANGES_A_SECOND - time.monotonic()):
            return
        set_rule(client, f"g{number % groups}", number)


def rate_beside(set_rule: SetRule, bench: Bench) -> float:
    groups, done = bench.scaled(GROUPS), threading.Event()
    with migrated(bench) as (database, client):
        with psycopg.connect(database.url) as conn:
            for number in range(groups):
                set_rule(client.joining(lambda: conn), f"g{number}", 0)
        client.enqueue_many([Request("held", group=f"g{n}") for n in range(groups)] * 2)
        # Each limit lets one job through, which is no part of what is measured.
        if set_rule is limit:
            with Worker(client, held_mux(lambda number: None)):
                eventually(lambda: client.count(state="completed") == groups, timeout=120)
            client.delete_many(state="completed")
        client.enqueue_many(noops(bench.jobs))
        database.analyze()
        changer = threading.Thread(target=keep_changing, args=(client, set_rule, groups, done))
        changer.start()
        try:
            return drain(database, bench.jobs, mux=held_mux, more_waiting=True)
        finally:
            done.set()
            changer.join()


def run(bench: Bench) -> Iterator[Table]:
    groups = f"{bench.scaled(GROUPS):,} groups"
    changing = f"{CHANGES_A_SECOND} changes a second"
    cases = {
        f"{KINDS:,} kinds": many_kinds,
        groups: many_groups,
        f"{groups}, one job at a time in each": partial(
            many_groups, limit=Limit(concurrency=1, per_group=True)
        ),
        f"beside {groups} on hold, {changing}": partial(rate_beside, hold),
        f"beside {groups} at their own limits, {changing}": partial(rate_beside, limit),
    }
    yield versus_plain_drain(bench, f"Drain {bench.jobs:,} jobs", cases, target=None)
