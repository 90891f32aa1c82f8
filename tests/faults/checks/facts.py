"""The evidence, indexed for the checks."""

import collections
import itertools
import math

from tests.faults.clock import true_time
from tests.faults.terms import DURABLE, family_of
from tests.faults.timeline import Timeline

FINAL = ("completed", "dead", "cancelled")
CLOCK_GRAIN = 0.002  # SQLite's clock counts milliseconds


class Facts:
    def __init__(self, evidence):
        self.evidence, self.rows, self.orders = evidence, evidence.rows, evidence.orders
        self.notes, self.timeline = evidence.notes, Timeline(evidence)
        #: The rows of each family of kinds, by id.
        self.kinds = collections.defaultdict(list)
        for id in sorted(self.rows):
            self.kinds[family_of(self.rows[id].kind)].append(self.rows[id])
        self.stored = collections.Counter(row.batch for row in self.rows.values())
        self.committed = {
            number
            for number, order in self.orders.items()
            if order.acknowledged < math.inf
            or (self.stored[number] if order.manner == "direct" else number in evidence.committed)
        }
        self.convicted = {id for _, _, id, *_ in self.notes["convicted"]}
        self.spoiled = self._find_spoiled()
        #: By key: the batches that were told that they had signalled it first.
        self.signals = collections.defaultdict(list)
        for key, batch in evidence.signals:
            self.signals[key].append(batch)

    def _find_spoiled(self):
        """The functions and children of which one passed for poison. They are undone for good."""
        function_of = {row.id: row.id for kind in DURABLE for row in self.kinds[kind]}
        function_of |= {row.id: int(row.key.split()[0]) for row in self.kinds["child"]}
        functions = set(map(function_of.get, self.convicted))
        return {id for id, function in function_of.items() if function in functions}

    def runs(self, row):
        return self.evidence.runs.get(row.id, ())

    def runs_of(self, rows):
        return [run for row in rows for run in self.runs(row)]

    def began(self, row):
        return min((run.began for run in self.runs(row)), default=math.inf)

    def done(self, row):
        """When the run whose result was stored left its handler."""
        return next((run.ended for run in self.runs(row) if run.name == row.run), math.inf)

    def overtook(self, row, earlier):
        return self.began(row) < self.done(earlier)

    def by(self, field, kind):
        rows = collections.defaultdict(list)
        for row in self.kinds[kind]:
            rows[getattr(row, field)].append(row)
        return rows

    def true_time(self, stored):
        return true_time(stored, self.evidence.looks[0].began)

    def most_at_once(self, rows):
        """The most runs that overlapped, among workers that are known to have held their lease."""
        edges = []
        for run in self.runs_of(rows):
            until = min(run.ended, self.timeline.leased_until(run.worker))
            if until > run.began:
                edges += [(run.began, 1), (until, -1)]
        return max(itertools.accumulate(step for _, step in sorted(edges)), default=0)
