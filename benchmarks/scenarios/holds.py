"""A drain beside many groups that are on hold, or have limits of their own, and keep changing."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

import psycopg

from benchmarks.bench import Bench
from benchmarks.lanes import DAY, held_mux
from benchmarks.report import Table
from benchmarks.solo import drain, migrated, noops, versus_plain_drain
from pgqueue import Client, Limit, Request, Worker
from tests.support.waiting import eventually

GROUPS = 10_000
CHANGES_A_SECOND = 100

#: Sets a group's rule. The number makes each setting differ from the last.
SetRule = Callable[[Client, str, int], None]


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
    cases = {
        f"{groups} on hold": partial(rate_beside, hold),
        f"{groups} at their own limits": partial(rate_beside, limit),
    }
    title = f"Drain beside groups' rules, {CHANGES_A_SECOND} of which change each second"
    yield versus_plain_drain(bench, title, cases, target=0.9)
