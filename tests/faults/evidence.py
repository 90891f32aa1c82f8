"""All that the checker reads: the ledger, and the tables as the run left them."""

import collections
import json
import math
from dataclasses import dataclass, field
from typing import NamedTuple

from pgqueue.codec.keys import Keyring
from pgqueue.store.encryption.columns import ARGS, OUTPUT, PUBLISHED
from tests.faults.observer import Sighting

EVERYONE = "everyone"
COLUMNS = "id, state, kind, grp, args, attempt, crashes, worker_id, claim, created_at"
ROWS = f"""
SELECT {COLUMNS}, coalesce(first_due_at, run_at), output FROM {{history}}
UNION ALL SELECT {COLUMNS}, coalesce(first_due_at, run_at), NULL FROM {{job}}
"""
LOST = "SELECT id, info, ended_at FROM {ended_worker} WHERE ending = 'lost'"
STAGES = "SELECT job_id, name, body FROM {note} WHERE topic = 'published'"


@dataclass(slots=True)
class Order:
    """One batch, as its producer told it."""

    kind: str
    size: int
    manner: str
    began: float
    #: Whether its producer had keys.
    keyed: bool
    acknowledged: float = math.inf
    ids: list = field(default_factory=list)
    keys: list | None = None


@dataclass(slots=True)
class Attempt:
    """One run of a handler. `name` is its claim token, which starts with its worker's id."""

    job: int
    name: str
    kind: str
    batch: int | None
    number: int
    pid: int
    began: float
    ended: float = math.inf
    ending: str | None = None
    #: When it reached the handler's first line. Only the kinds with a rate say.
    entered: float | None = None

    @property
    def worker(self):
        return int(self.name.partition(".")[0])


class Row(NamedTuple):
    """A stored job. Its times are by the database's clock."""

    id: int
    state: str
    kind: str
    group: str
    batch: int | None
    key: str | None
    attempt: int
    crashes: int
    run: str
    created: float
    due: float
    output: str | None
    #: Whether its args are stored encrypted.
    sealed: bool


class Look(NamedTuple):
    began: float
    ended: float
    workers: list
    holding: list


class Evidence:
    def __init__(self, lease):
        self.lease = lease
        self.orders = {}
        self.runs = collections.defaultdict(list)
        self.looks = []
        #: The ledger's other lines, by event: the time, the writer's pid, then the details.
        self.notes = collections.defaultdict(list)
        self.rows, self.twice_stored = {}, []
        self.committed, self.payments, self.effects, self.signals = set(), [], [], []
        #: The id, the process and the stored time of each worker that was declared lost.
        self.lost = []
        #: By job: the stored times at which it was taken from such a worker, or one that had ended.
        self.rescues = {}
        #: By job: the value that it is left showing. None if the run's functions publish nothing.
        self.published = None

    @classmethod
    def gather(cls, ledger, store, settings):
        evidence, keys = cls(settings.lease), Keyring(lambda: settings.keys)
        for line in ledger.read():
            evidence._hear(*line)
        for row in store.query(ROWS):
            evidence._store(keys, *row)
        evidence.committed = {batch for (batch,) in store.query("SELECT batch FROM orders")}
        evidence.payments = store.query("SELECT job_id, run FROM payments")
        evidence.effects = store.query("SELECT job_id, step, run FROM effects")
        evidence.signals = store.query("SELECT key, batch FROM signals")
        for id, at in store.query("SELECT job_id, at FROM {rescue}"):
            evidence.rescues.setdefault(id, []).append(at / 1e6)
        if settings.newer_calls:
            evidence.published = {
                id: json.loads(PUBLISHED.open(keys, body, job_id=id, name=name))
                for id, name, body in store.query(STAGES)
            }
        evidence.lost = [
            (id, json.loads(info)["pid"], at / 1e6) for id, info, at in store.query(LOST)
        ]
        return evidence

    def _hear(self, event, at, pid, *details):
        match event, details:
            case "began", _:
                self.runs[details[0]].append(Attempt(*details, pid, at))
            case "ended", (job, name, ending):
                run = self._run(job, name)
                run.ended, run.ending = at, ending
            case "entered", (job, name):
                self._run(job, name).entered = at
            case "planned", (batch, kind, size, manner, _, keyed):
                self.orders[batch] = Order(kind, size, manner, at, keyed)
            case "offered", (batch, ids, keys):
                self.orders[batch].ids, self.orders[batch].keys = ids, keys or None
            case "committed", (batch,):
                self.orders[batch].acknowledged = at
            case "seen", (began, workers, holding):
                self.looks.append(Look(began, at, [Sighting(*w) for w in workers], holding))
            case _:
                self.notes[event].append((at, pid, *details))

    def _run(self, job, name):
        return next(run for run in reversed(self.runs[job]) if run.name == name)

    def _store(self, keys, id, state, kind, group, args, attempt, crashes, worker, claim, *rest):
        *times, output = rest
        sealed, output = not args.startswith("{"), OUTPUT.open(keys, output, id=id)
        args = json.loads(ARGS.open(keys, args, kind=kind))
        times = [(micros or 0) / 1e6 for micros in times]
        if id in self.rows:
            self.twice_stored.append(id)
        self.rows[id] = Row(
            *(id, state, kind, group, args.get("batch"), args.get("key"), attempt, crashes),
            *(f"{worker}.{claim}", *times, output and json.loads(output), sealed),
        )
