"""Ways to fill the table with lanes that a worker can take nothing from.

A lane is the waiting jobs of one queue, kind, priority and group. Each lane here has one job.
"""

from collections.abc import Callable

from benchmarks.contenders.pgqueue import noop_mux
from benchmarks.contenders.protocol import Record
from pgqueue import Client, Limit, Mux, Request

DAY = 86_400
LANES = 100_000

Fill = Callable[[Client, int], None]


def held_mux(record: Record) -> Mux:
    mux = noop_mux(record)
    mux.handler("held")(lambda job: None)
    return mux


def held(client: Client, lanes: int) -> None:
    client.set_limit(Limit(rate=1, per=DAY), kind="held")
    client.enqueue_many(Request("held", group=f"g{n}") for n in range(lanes))


def unknown(client: Client, lanes: int) -> None:
    client.enqueue_many(Request("unknown", group=f"g{n}") for n in range(lanes))


def foreign(client: Client, lanes: int) -> None:
    client.enqueue_many(Request("held", queue=f"q{n}") for n in range(lanes))


FILLS: dict[str, tuple[Fill, tuple[str, ...]]] = {
    "groups of a kind at its limit": (held, ()),
    "groups of an unknown kind": (unknown, ()),
    "queues that are not served": (foreign, ("default",)),
}
"""Each with the queues that the worker is told to serve, if not all."""
