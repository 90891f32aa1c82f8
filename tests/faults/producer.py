"""A producer process: enqueues each batch named on its input, and answers how many jobs it made."""

import json
import random
import sys
from typing import NamedTuple

import pgqueue
from pgqueue import Request, Unique
from tests.faults import terms
from tests.faults.ledger import Ledger
from tests.faults.sabotage import SABOTAGES
from tests.faults.shop import DATABASE_ERRORS, Shop, open_client

ATTEMPTS = {"doomed": 2, "hanging": 1, "spawning": 1, "invoice": 1}
#: The kinds that faults add, which should not wait behind the backlog.
URGENT = ("stalling", "spawning", "forking", "poison", "hanging", "held", "invoice")


class Batch(NamedTuple):
    number: int
    kind: str
    size: int
    #: "commit" or "rollback" in the application's transaction, or "direct" for the client's own.
    manner: str = "commit"
    #: For a batch of signals: the batch of jobs that wait for them.
    about: int | None = None


class Rollback(Exception):
    pass


def signal_key(batch, index):
    """Two jobs wait for each."""
    return f"paid:{batch}:{index // 2}"


def skewed(count, chance):
    """A number below `count`. The low ones are by far the likeliest."""
    return int(count * chance.random() ** 3)


def request(batch, index, chance, release):
    kind, args = batch.kind, {"batch": batch.number}
    options = {"max_attempts": ATTEMPTS.get(batch.kind, terms.MANY_ATTEMPTS)}
    if kind in URGENT:
        options |= {"priority": 10, "tags": [f"batch {batch.number}"]}
    match kind:
        case "plain":
            options["queue"] = "default" if index % 3 else "bulk"
        case "failing":
            options |= {"group": f"tenant-{index % 3}", "priority": index % 2}
        case "mixed":
            kind = f"mixed-{skewed(terms.KINDS, chance)}"
            options["queue"] = chance.choice(terms.QUEUES)
            options["group"] = f"tenant-{skewed(terms.GROUPS, chance)}"
        case "exclusive" | "metered":
            options["group"] = f"tenant-{skewed(40, chance)}"
        case "throttled":
            options["group"] = f"tenant-{chance.randrange(20)}"
        case "capped":
            options |= {"queue": "capped", "group": f"tenant-{index % 3}"}
        case "durable" | "undone":  # in a queue with no backlog, so that waits race with signals
            args |= {
                "key": signal_key(batch.number, index),
                "timeout": None if index % 3 else terms.DELAY,
            }
            options["queue"] = "orders"
        case "held":
            options |= {"queue": terms.HELD["queue"], "group": terms.HELD["group"]}
        case "invoice":
            args |= {"key": str(release), **{f"since_{n}": n for n in range(1, release + 1)}}
        case "hooked" | "fragile":
            args["key"] = str(index)
            if kind == "hooked":  # so that its handler's own number applies
                del options["max_attempts"]
        case "delayed":
            options["delay"] = terms.DELAY
        case "sequenced":
            args["key"] = options["sequence"] = f"order-{chance.randrange(batch.size // 3)}"
        case "unique":
            args["key"] = f"key-{index}"
            options["unique"] = Unique(key=args["key"])
        case "once":  # each batch shares some keys with those near it
            args["key"] = f"key-{batch.number // 100}-{chance.randrange(batch.size * 2)}"
            options["unique"] = Unique(key=args["key"], until="deleted")
    return Request(kind, args, **options), args.get("key")


class Producer:
    def __init__(self, settings, ledger):
        self._client, self._settings = open_client(settings), settings
        self._shop, self._ledger = Shop(settings.url), ledger

    def close(self):
        self._client.close()
        self._shop.close()

    def produce(self, batch):
        """Return how many new jobs are known to have committed."""
        self._ledger.write("planned", *batch, bool(self._settings.keys))
        try:
            if batch.manner == "direct":
                made = self._enqueue(batch, None)
            else:
                with self._shop.transaction() as conn:
                    self._shop.insert(conn, "orders", batch.number)
                    made = self._enqueue(batch, conn)
                    if batch.manner == "rollback":
                        conn.rollback()
                        raise Rollback
        except (Rollback, pgqueue.MissingKey, *DATABASE_ERRORS):
            return 0
        self._ledger.write("committed", batch.number)
        return made

    def _enqueue(self, batch, conn):
        if batch.kind == "signal":
            return self._send_signals(batch, conn)
        if batch.kind == "step":
            return self._start_workflows(batch, conn)
        chance = random.Random(batch.number)
        made = (
            request(batch, index, chance, self._settings.release) for index in range(batch.size)
        )
        requests, keys = zip(*made, strict=True)
        jobs = self._client.enqueue_many(requests, conn=conn)
        self._ledger.write("offered", batch.number, [j.id for j in jobs], any(keys) and keys)
        return sum(not job.duplicate for job in jobs)

    def _send_signals(self, batch, conn):
        for key in dict.fromkeys(signal_key(batch.about, index) for index in range(batch.size)):
            if self._client.signal(key, batch.number, conn=conn):
                self._shop.insert(conn, "signals", key, batch.number, batch.about)
            for number in range(2 * terms.MESSAGES if self._settings.newer_calls else 0):
                self._client.send(key, number, id=str(number), conn=conn)
        return 0

    def _start_workflows(self, batch, conn):
        step, ids = Request("step", {"batch": batch.number}), []
        for _ in range(batch.size // len(terms.WORKFLOW)):
            workflow = pgqueue.Workflow("diamond")
            for name, parents in list(terms.WORKFLOW.items())[:-1]:
                workflow.add(step, name=name, after=parents)
            workflow.on_success(step)
            jobs = self._client.start(workflow, conn=conn).jobs
            ids += [jobs[name] for name in terms.WORKFLOW]
        self._ledger.write("offered", batch.number, ids, False)
        return len(ids)


def main():
    settings = terms.Settings.inherited()
    if settings.sabotage:
        SABOTAGES[settings.sabotage]()
    producer = Producer(settings, Ledger(settings.path).join())
    for line in sys.stdin:
        print(producer.produce(Batch(*json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
