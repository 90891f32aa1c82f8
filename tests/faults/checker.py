"""Judges the evidence by the promises. It runs none of pgqueue's code.

Each check yields a sentence for every violation that it finds.
"""

import collections
import itertools
import math
import signal

from tests.faults import terms
from tests.faults.timeline import Timeline

FINAL = ("completed", "dead", "cancelled")
# How each kind must end: the state, and the attempts used if no fault may add to them.
ENDINGS = {
    "failing": ("completed", 2),
    "doomed": ("dead", 2),
    "hanging": ("dead", 1),
    "poison": ("dead", None),
    "paying": ("completed", None),
    "stalling": ("completed", None),
}
PAYING = ("paying", "stalling")
CLOCK_GRAIN = 0.002  # SQLite's clock counts milliseconds


class Checker:
    CHECKS = (
        *("lost", "phantom", "stuck", "ending", "fencing", "payment", "repeat", "poison"),
        *("unique", "limit", "sequence", "workflow", "early", "cron", "recovery", "survival"),
    )

    def __init__(self, evidence):
        self.evidence, self.rows, self.orders = evidence, evidence.rows, evidence.orders
        self.timeline = Timeline(evidence)
        self._kinds = collections.defaultdict(list)
        for id in sorted(self.rows):
            self._kinds[self.rows[id].kind].append(self.rows[id])
        self._stored = collections.Counter(row.batch for row in self.rows.values())
        self._committed = {
            number
            for number, order in self.orders.items()
            if order.acknowledged < math.inf
            or (self._stored[number] if order.manner == "direct" else number in evidence.committed)
        }

    def violations(self):
        """The sentences of each check that has any."""
        found = {name: list(getattr(self, f"check_{name}")()) for name in self.CHECKS}
        return {name: sentences for name, sentences in found.items() if sentences}

    def _runs(self, row):
        return self.evidence.runs.get(row.id, ())

    def _began(self, row):
        return min((run.began for run in self._runs(row)), default=math.inf)

    def _done(self, row):
        """When the run whose result was stored left its handler."""
        return next((run.ended for run in self._runs(row) if run.name == row.run), math.inf)

    def _by_key(self, kind):
        keys = collections.defaultdict(list)
        for row in self._kinds[kind]:
            keys[row.key].append(row)
        return keys

    def _most_at_once(self, rows):
        """The most runs that overlapped, among workers that are known to have held their lease."""
        edges = []
        for run in (run for row in rows for run in self._runs(row)):
            until = min(run.ended, self.timeline.leased_until(run.worker))
            if until > run.began:
                edges += [(run.began, 1), (until, -1)]
        return max(itertools.accumulate(step for _, step in sorted(edges)), default=0)

    def check_lost(self):
        for number in self._committed:
            order = self.orders[number]
            if order.manner == "direct" and self._stored[number] != order.size:
                yield f"batch {number} of {order.size} jobs is stored as {self._stored[number]}"
            for id, key in zip(order.ids, order.keys or itertools.repeat(None), strict=False):
                row = self.rows.get(id)
                may_be_twin = order.kind in ("unique", "once")
                if not row or row.key != key or (row.batch != number and not may_be_twin):
                    yield f"job {id} of committed batch {number} is stored as {row}"
        for row in self.rows.values():
            if row.state in FINAL and not self._runs(row):
                yield f"{row} never ran"

    def check_phantom(self):
        real = self._committed | {None}
        for row in self.rows.values():
            if row.batch not in real:
                yield f"{row} is stored, but its batch did not commit"
        for id, runs in self.evidence.runs.items():
            for run in runs:
                if id not in self.rows or run.batch != self.rows[id].batch:
                    yield f"{run} is of no stored job"
        for id in self.evidence.twice_stored:
            yield f"job {id} is in two states"

    def check_stuck(self):
        # The schedule fires until the workers stop, so its last jobs may be waiting.
        last_look = self.evidence.looks[-1].began
        for row in self.rows.values():
            if row.state not in FINAL and (row.kind != "tick" or row.created < last_look - 30):
                yield f"{row} was left unfinished"

    def check_ending(self):
        revived = {id for _, _, id, *_ in self.evidence.notes["convicted"]}
        for row in self.rows.values():
            state, attempts = ENDINGS.get(row.kind, ("completed", 1))
            wrong_count = attempts not in (None, row.attempt) and row.id not in revived
            if row.state in FINAL and (row.state != state or wrong_count):
                yield f"{row} should be {state} at attempt {attempts}"

    def check_fencing(self):
        for row in self.rows.values():
            endings = {run.name: run.ending for run in self._runs(row)}
            if len(endings) < len(self._runs(row)):
                yield f"job {row.id} ran twice under one claim"
            if row.state != "completed":
                continue
            # A payment may commit though its handler never hears of it.
            if row.run not in endings or (
                endings[row.run] != "succeeded" and row.kind not in PAYING
            ):
                yield f"{row} was completed by no run that succeeded: {endings}"
            if row.kind != "plain" and row.output != row.run:
                yield f"{row} has the output of another run"

    def check_payment(self):
        paid = collections.defaultdict(list)
        for id, run in self.evidence.payments:
            paid[id].append(run)
        for row in (row for kind in PAYING for row in self._kinds[kind]):
            runs = paid.pop(row.id, [])
            if runs != ([row.run] if row.state == "completed" else []):
                yield f"{row} was paid by {runs}"
        for id in paid:
            yield f"job {id} was paid, but is not stored"

    def check_repeat(self):
        """A job is taken from no worker that holds its lease, and repeats only with cause."""
        for runs in self.evidence.runs.values():
            for first, second in itertools.combinations(runs, 2):
                leased = min(self.timeline.leased_until(run.worker) for run in (first, second))
                if leased < max(first.began, second.began):
                    continue
                if first.ended > second.began:
                    yield f"{second} began during {first}"
                elif first.number >= second.number and first.ending in ("succeeded", "failed"):
                    yield f"{second} repeats {first}"

    def check_poison(self):
        runs = [run for row in self._kinds["poison"] for run in self._runs(row)]
        for row in self._kinds["poison"]:
            # A crash is not counted during a shutdown, and convicts nobody beside a long job.
            counted = [run for run in self._runs(row) if not self._was_leaving(run)]
            if row.state == "dead" and (row.crashes < 3 or len(counted) > 4):
                yield f"{row} killed {len(counted)} processes"
        poisoned = {run.worker for run in runs}
        for _, _, id, worker, crashes in self.evidence.notes["convicted"]:
            if worker in poisoned or crashes < 3:
                yield f"job {id} was blamed for the end of worker {worker}, at crash {crashes}"

    def _was_leaving(self, run):
        asked = (
            pid == run.pid and number == signal.SIGTERM and at < run.began
            for at, _, pid, number in self.evidence.notes["signalled"]
        )
        hung = (other.pid == run.pid for r in self._kinds["hanging"] for other in self._runs(r))
        return run.worker in self.timeline.stopping or any(asked) or any(hung)

    def check_unique(self):
        for key, rows in self._by_key("once").items():
            if len(rows) > 1:
                yield f"{key} is held for good, but by jobs {[row.id for row in rows]}"
        for key, rows in self._by_key("unique").items():
            # Each held the key at least from its commit until its last run ended.
            spans = sorted(
                (
                    min(self.orders[row.batch].acknowledged, self._began(row)),
                    self._done(row),
                    row.id,
                )
                for row in rows
            )
            for (_, until, first), (since, _, second) in itertools.pairwise(spans):
                if since < until:
                    yield f"jobs {first} and {second} held {key} at once"

    def check_limit(self):
        if (most := self._most_at_once(self._kinds["limited"])) > terms.CONCURRENCY:
            yield f"{most} jobs ran at once under a limit of {terms.CONCURRENCY}"
        # By the stored times, since a process can be stopped between a claim and its handler.
        starts = sorted(row.started for row in self._kinds["rated"] if row.state == "completed")
        for first, last in zip(starts, starts[terms.RATE :], strict=False):
            if last - first < terms.RATE_WINDOW - CLOCK_GRAIN:
                yield f"{terms.RATE + 1} jobs started within {last - first:.3f} s, at {first}"

    def check_sequence(self):
        for key, rows in self._by_key("sequenced").items():
            if self._most_at_once(rows) > 1:
                yield f"two jobs of {key} ran at once"
            for index, row in enumerate(rows):
                for earlier in rows[max(0, index - 20) : index]:
                    # One that committed later may rightly be overtaken.
                    first = self.orders[earlier.batch].acknowledged < self.orders[row.batch].began
                    if (first or earlier.batch == row.batch) and self._overtook(row, earlier):
                        yield f"job {row.id} of {key} began before job {earlier.id} was done"

    def _overtook(self, row, earlier):
        return self._began(row) < self._done(earlier)

    def check_workflow(self):
        size = len(terms.WORKFLOW)
        for number in self._committed:
            ids = self.orders[number].ids if self.orders[number].kind == "step" else []
            for start in range(0, len(ids), size):
                rows = map(self.rows.get, ids[start : start + size])
                steps = dict(zip(terms.WORKFLOW, rows, strict=True))
                for name, parents in terms.WORKFLOW.items():
                    for parent in parents if all(steps.values()) else ():
                        if self._overtook(steps[name], steps[parent]):
                            yield f"{steps[name]} began before {steps[parent]} was done"

    def check_early(self):
        for row in self._kinds["delayed"]:
            if self._began(row) < self.orders[row.batch].began + terms.DELAY - CLOCK_GRAIN:
                yield f"{row} began before its delay was over"
        for row in self._kinds["snoozing"]:
            runs = self._runs(row)
            snoozed = min((run.ended for run in runs if run.ending == "snoozed"), default=math.inf)
            if self._done(row) < snoozed + terms.DELAY - CLOCK_GRAIN:
                yield f"{row} was done before its snooze was over"

    def check_cron(self):
        rows = self._kinds["tick"]
        ticks = collections.Counter(row.due for row in rows)
        for row in rows:
            if ticks[row.due] > 1:
                yield f"{row} shares its tick with another job"
            if row.due % terms.TICK or row.created < row.due - CLOCK_GRAIN:
                yield f"{row} is for no tick that had come"
        # One worker may be held up between reading the clock and firing. A backfill makes several.
        overtaken = [row for row in rows if row.created > row.due + terms.TICK]
        for first, second in itertools.pairwise(overtaken):
            if second.created - first.created < terms.TICK / 2:
                yield f"jobs {first.id} and {second.id} both make up for missed ticks"
        for tick in sorted(self.timeline.ticks_with_a_live_worker() - ticks.keys()):
            yield f"the tick at {tick} has no job, though a worker was live until the next"

    def check_recovery(self):
        for worker, (seconds, at) in self.timeline.waits_for_rescue().items():
            if seconds > 2 * self.evidence.lease:
                yield f"at {at:.2f}, worker {worker}'s jobs had waited {seconds:.2f} s for rescue"

    def check_survival(self):
        notes = self.evidence.notes
        hit = {pid for _, _, pid, number in notes["signalled"] if number != signal.SIGSTOP}
        hit |= {run.pid for row in self._kinds["poison"] for run in self._runs(row)}
        for _, _, name, pid, code in notes["exited"]:
            if code > 0 or pid not in hit:
                yield f"{name} (process {pid}) exited by itself, with status {code}"
        for _, _, complaint in notes["unwell"]:
            yield complaint
