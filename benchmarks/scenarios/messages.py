"""Messages from one process to jobs that wait in another, against DBOS's ``send`` and ``recv``."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from statistics import median

import attrs

from benchmarks.bench import Bench, Database
from benchmarks.measure import check_ran_once, installed, wait_for_finish, wait_until
from benchmarks.process import Process
from benchmarks.report import Check, Table, versus_peers
from benchmarks.roster import DBOS, PGQUEUE, PGQUEUE_DURABLE, Contender
from benchmarks.scenarios.pickup import JOBS, WARM_UP, pickup_times, time_pickups
from benchmarks.scenarios.steps import THREAD_COUNTS, race_at_best
from benchmarks.solo import THREADS

THROUGH_ONE = 2_000
MAILBOXES = 10_000
ALL_WAIT = "SELECT bool_and(state = 'pending') FROM pgqueue.job"


@contextmanager
def receivers(
    bench: Bench, contender: Contender, mailboxes: int, each: int
) -> Iterator[tuple[Database, Process, Process]]:
    """A job for each mailbox, with a sender and a worker that has yet to start."""
    arguments = (*contender.arguments, str(mailboxes), str(each))
    contender = attrs.evolve(contender, arguments=arguments)
    with installed(bench, contender) as (database, sender):
        sender.load(mailboxes)
        with Process(contender, database.url) as worker:
            yield database, sender, worker


def message_rate(bench: Bench, contender: Contender, *, many: bool) -> float:
    """Messages a second, from the first send until every job has finished."""
    # With only a few messages, a peer's time would be mostly that of finishing its one job.
    count = bench.scaled(MAILBOXES * contender.share if many else THROUGH_ONE)
    mailboxes, each = (count, 1) if many else (1, count)
    with receivers(bench, contender, mailboxes, each) as (database, sender, worker):
        worker.start_working()
        if contender.name == PGQUEUE.name:
            wait_until(lambda: database.value(ALL_WAIT), ALL_WAIT)
        else:
            time.sleep(2)  # to start; only as many of its jobs wait as it has threads
        database.analyze()
        began = sender.ask("enqueue_each", 0, count)
        ended = wait_for_finish(database, [worker], count)
        check_ran_once([worker], count)
    return count / (ended - began)


def delivery_times(bench: Bench) -> list[float]:
    contender = attrs.evolve(PGQUEUE_DURABLE, arguments=("receiver", str(THREADS)))
    mailboxes = WARM_UP + max(2, bench.scaled(JOBS))
    with receivers(bench, contender, mailboxes, 1) as (_, sender, worker):
        return time_pickups(bench, sender, worker)


def run(bench: Bench) -> Iterator[Table]:
    counts = {each: THREAD_COUNTS[each] for each in (PGQUEUE_DURABLE, DBOS)}
    titles = {
        False: f"{bench.scaled(THROUGH_ONE):,} messages through one mailbox",
        True: f"A message through each of {bench.scaled(MAILBOXES):,} mailboxes",
    }
    for many, title in titles.items():
        rates, note = race_at_best(bench, "receiver", partial(message_rate, many=many), counts)
        note += " DBOS gets fewer mailboxes." * many
        yield Table(title, "messages/s", rates, versus_peers(rates, 5), note)

    runs = {
        "pick-up": partial(pickup_times, bench, PGQUEUE),
        "message": partial(delivery_times, bench),
    }
    times = {label: list(map(median, each)) for label, each in bench.rounds(runs).items()}
    check = Check.ratio(times, "message", "pick-up", 2, at_most=True)
    yield Table("From a send to the handler going on, median", "ms", times, [check])
