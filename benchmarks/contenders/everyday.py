"""The everyday load: its jobs, and their handlers.

The plain load is what every peer can do. The rich one adds queues, groups, a tag, an output and
Python's ``logging``.

Peers import this module in their own environments, so it uses only the standard library.
"""

import logging
import os
import random
import time
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import TypedDict

from benchmarks.contenders.protocol import Record

KINDS = [f"kind-{n}" for n in range(30)]
GROUPS = [f"customer-{n}" for n in range(2000)]
QUEUES = ["default", "mail", "reports"]
TAG = "shop"
FAILING = 0.02
NOTE = "Please leave the parcel with a neighbour. " * 5
"""Brings the args to about 300 bytes of JSON."""

logger = logging.getLogger("shop")


class Args(TypedDict):
    number: int
    customer: str
    cents: int
    note: str
    declined: bool


class Spec(TypedDict):
    """One job. It has one attempt, so that every contender runs the same number of handlers."""

    kind: str
    queue: str
    group: str
    args: Args


def skewed(names: Sequence[str], count: int, chance: random.Random) -> list[str]:
    """Zipf's law: the nth name comes up 1/n as often as the first."""
    weights = accumulate(1 / rank for rank in range(1, len(names) + 1))
    return chance.choices(names, cum_weights=list(weights), k=count)


def specs(count: int) -> Iterator[Spec]:
    """The jobs numbered from 0, the same each time. Each kind keeps to one queue."""
    chance = random.Random(0)
    queues = {kind: QUEUES[n % len(QUEUES)] for n, kind in enumerate(KINDS)}
    pairs = zip(skewed(KINDS, count, chance), skewed(GROUPS, count, chance), strict=True)
    for number, (kind, group) in enumerate(pairs):
        args = Args(
            number=number,
            customer=group,
            cents=chance.randrange(100_000),
            note=NOTE,
            declined=chance.random() < FAILING,
        )
        yield Spec(kind=kind, queue=queues[kind], group=group, args=args)


def start_logging() -> None:
    """Format and write the handlers' lines and the queue's errors, as production would."""
    form = "%(asctime)s %(levelname)s %(name)s %(message)s"
    logging.basicConfig(filename=os.devnull, format=form, level=logging.WARNING)
    logger.setLevel(logging.INFO)


def charge(record: Record, number: int, customer: str, declined: bool) -> dict[str, object]:
    logger.info("Charging %s for order %d", customer, number)
    record(number)
    if declined:
        raise ConnectionError(f"the bank declined order {number}")
    return {"receipt": number, "status": "paid"}


def charge_plainly(record: Record, number: int, customer: str, declined: bool) -> None:
    """What graphile-worker's handler does: it writes its line at once, and returns nothing."""
    os.write(
        _log_file(), f"{time.time()} info job Charging {customer} for order {number}\n".encode()
    )
    record(number)
    if declined:
        raise ConnectionError(f"the bank declined order {number}")


@cache
def _log_file() -> int:
    return os.open(os.devnull, os.O_WRONLY)
