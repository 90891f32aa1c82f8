"""Planted violations, which show that each of the checker's checks can fail."""

import math
import pickle

from tests.faults import terms
from tests.faults.checks import CHECKS
from tests.faults.checks.facts import Facts
from tests.faults.evidence import EVERYONE, Look
from tests.faults.observer import Sighting


class Forger:
    """Each method plants one violation in the evidence of a clean run."""

    def __init__(self, evidence):
        self.evidence = evidence

    def rows(self, kind):
        return sorted(row for row in self.evidence.rows.values() if row.kind == kind)

    def last_run(self, row):
        return next(run for run in self.evidence.runs[row.id] if run.name == row.run)

    def change(self, row, **changes):
        self.evidence.rows[row.id] = row._replace(**changes)

    def look(self, at, *workers, holding=()):
        self.evidence.looks.append(Look(at, at, workers, holding))

    def overlap(self, runs):
        """Make them run at one time, in workers that then held their lease."""
        at = self.evidence.looks[-1].ended
        for run in runs:
            run.began, run.ended = at, at + 1
        self.look(at + 2, *(Sighting(r.worker, at + 2, "running", 1, "a", False) for r in runs))

    def idle_beside_a_live_worker(self, seconds, holding=()):
        began = self.evidence.looks[-1].ended + 5
        for at in (began + tenth / 10 for tenth in range(seconds * 10)):
            self.look(at, Sighting(10**6, at, "running", 1, "a", False), holding=holding)

    def lost_job(self):
        del self.evidence.rows[self.rows("failing")[0].id]

    def lost_run(self):
        del self.evidence.runs[self.rows("plain")[0].id]

    def phantom_batch(self):
        number = self.rows("failing")[0].batch
        self.evidence.committed.remove(number)
        self.evidence.orders[number].acknowledged = float("inf")

    def stuck_job(self):
        self.change(self.rows("plain")[0], state="running")

    def ending_with_an_attempt_too_many(self):
        self.change(self.rows("plain")[0], attempt=2)

    def ending_with_an_attempt_that_did_not_fail(self):
        self.change(self.rows("paying")[0], attempt=terms.MANY_ATTEMPTS)

    def ending_of_a_coroutine_whose_failure_was_ignored(self):
        self.change(self.rows("awaiting")[0], attempt=1)

    def fencing_of_an_output(self):
        self.change(self.rows("failing")[0], output="0.0")

    def payment_missing(self):
        self.evidence.payments.pop()

    def repeat_beside_a_live_run(self):
        self.overlap(self.evidence.runs[self.rows("failing")[0].id])

    def poison_convicted_at_once(self):
        self.change(self.rows("poison")[0], crashes=1)

    def poison_blamed_on_a_neighbour(self):
        worker = self.last_run(self.rows("poison")[0]).worker
        self.evidence.notes["convicted"].append((0, 0, self.rows("plain")[0].id, worker, 3))

    def unique_key_held_twice(self):
        first, second = self.rows("unique")[:2]
        self.change(second, key=first.key)
        self.overlap([self.last_run(first), self.last_run(second)])

    def concurrency_over_a_limit(self):
        rows = self.rows("limited")[: terms.LIMITS["limited"].concurrency + 1]
        self.overlap([self.last_run(row) for row in rows])

    def concurrency_within_a_group(self):
        rows = self.rows("exclusive")[:2]
        for row in rows:
            self.change(row, group="tenant-1")
        self.overlap([self.last_run(row) for row in rows])

    def rate_over_a_limit(self):
        for row in self.rows("rated")[: terms.LIMITS["rated"].rate + 1]:
            self.last_run(row).began = self.last_run(row).entered = 1

    def rate_within_a_group(self):
        for row in self.rows("metered")[: terms.LIMITS["metered"].rate + 1]:
            self.change(row, group="tenant-1")
            self.last_run(row).began = self.last_run(row).entered = 1

    def sealed_job_in_the_clear(self):
        row = self.rows("plain")[0]
        self.evidence.orders[row.batch].keyed = True
        self.change(row, sealed=False)

    def release_too_early_for_the_args(self):
        self.evidence.notes["read"].append((0, 0, self.rows("invoice")[0].id, -1))

    def twice_begun(self):
        runs = self.evidence.runs[self.rows("fragile")[0].id]
        runs += self.evidence.runs[self.rows("failing")[0].id]

    def hook_missing(self):
        del self.evidence.rows[self.rows("hooked (on_failure)")[0].id]

    def hook_doubled(self):
        *report, hook, state, key = self.evidence.notes["reported"][0]
        self.evidence.notes["reported"].append((*report, -hook, state, key))

    def sequence_out_of_order(self):
        rows = self.rows("sequenced")
        first = next(row for row in rows if row.key == rows[-1].key)
        self.last_run(first).ended = self.last_run(rows[-1]).ended

    def workflow_out_of_order(self):
        self.last_run(self.rows("step")[0]).ended += 3600

    def early_start(self):
        row = self.rows("delayed")[0]
        self.last_run(row).began = self.evidence.orders[row.batch].began = 1

    def start_too_late(self):
        row = self.rows("durable")[0]
        self.evidence.notes["stepped"].clear()
        self.idle_beside_a_live_worker(int(8 * self.evidence.lease))
        for run in self.evidence.runs[row.id]:
            run.began = self.evidence.looks[-1].ended

    def start_too_late_after_a_rescue(self):
        self.evidence.rescues[self.rows("durable")[0].id] = [self.evidence.looks[-1].ended]
        self.start_too_late()

    def hold_ignored(self):
        self.evidence.notes["held"].append((0, 0, 0, self.evidence.looks[-1].ended, terms.HELD))

    def cron_tick_twice(self):
        first, second = self.rows("tick")[:2]
        self.change(second, due=first.due, key=first.key)

    def cron_tick_missed_by_stored_schedules_alone(self):
        self.idle_beside_a_live_worker(3 * terms.TICK)
        declared = self.rows("tick")[0]._replace(key=None)
        for id, tick in enumerate(Facts(self.evidence).timeline.ticks_with_a_live_worker(), 10**9):
            if not any(row.key is None and row.due == tick for row in self.rows("tick")):
                self.evidence.rows[id] = declared._replace(id=id, due=tick, created=tick)

    def cron_tick_missed(self):
        self.idle_beside_a_live_worker(3 * terms.TICK)

    def tell(self, row, name, value):
        self.evidence.notes["got"].append((math.inf, 0, row.id, name, value))

    def twin(self, row, **changes):
        self.evidence.rows[10**9] = row._replace(id=10**9, **changes)

    def step_twice(self):
        self.evidence.effects.append(self.evidence.effects[0])

    def step_never(self):
        self.evidence.effects.pop()

    def step_with_the_value_of_a_run_that_was_rolled_back(self):
        self.tell(self.rows("durable")[0], terms.STEPS[0], "0.0")

    def child_twice(self):
        self.twin(self.rows("child")[0])

    def child_with_another_output(self):
        self.change(self.rows("child")[0], output="0.0")

    def undo_twice(self):
        self.twin(self.rows("undo")[0])

    def undo_never(self):
        del self.evidence.rows[self.rows("undo")[0].id]

    def undo_of_a_job_that_completed(self):
        self.twin(self.rows("undo")[0], key=f"{self.rows('durable')[0].id} {terms.STEPS[0]}")

    def undo_out_of_order(self):
        newest = next(row for row in self.rows("undo") if row.key.endswith(terms.STEPS[-1]))
        self.last_run(newest).began += 3600

    def payment_by_an_undo_twice(self):
        self.evidence.payments.append((self.rows("undo")[0].id, "0.0"))

    def wait_with_two_outcomes(self):
        row = self.rows("durable")[0]
        self.tell(row, "paid", "timeout")
        self.tell(row, "paid", dict(self.evidence.signals)[row.key])

    def wait_with_a_payload_that_did_not_stand(self):
        self.evidence.signals = [(key, 1) for key, _ in self.evidence.signals]

    def wait_cut_short(self):
        self.last_run(self.rows("durable")[0]).ended = 1

    def signal_twice(self):
        self.evidence.signals.append(self.evidence.signals[0])

    def signal_slept_through(self):
        row = self.rows("durable")[0]
        self.change(row, state="pending")
        self.evidence.notes["got"] = [got for got in self.evidence.notes["got"] if got[2] != row.id]

    def signal_lost_to_a_timeout(self):
        row = self.rows("durable")[0]
        self.evidence.orders[dict(self.evidence.signals)[row.key]].acknowledged = 1
        self.tell(row, "paid", "timeout")

    def renumber_messages(self, change):
        self.evidence.notes["got"] = [
            (*got[:4], change(got[4])) if got[3].startswith("message") else got
            for got in self.evidence.notes["got"]
        ]

    def message_twice(self):
        self.renumber_messages(lambda number: number % 2)

    def message_skipped(self):
        self.renumber_messages(lambda number: number + 1)

    def message_out_of_order(self):
        self.renumber_messages(lambda number: 2 * terms.MESSAGES - 1 - number)

    def message_changed_by_a_replay(self):
        self.tell(self.rows("durable")[0], "message 0", -1)

    def failure_changed_by_a_replay(self):
        self.tell(self.rows("durable")[0], "declined", "0.0")

    def published_value_lost(self):
        self.evidence.published[self.rows("durable")[0].id] = terms.STAGES[-2]

    def published_value_turned_back_by_a_replay(self):
        shown = math.inf, 0, self.rows("durable")[0].id, math.inf, terms.STAGES[0]
        self.evidence.notes["shown"].append(shown)

    def lose_a_healthy_worker(self, leases):
        at = self.evidence.looks[-1].ended + 60
        self.look(at, Sighting(10**6, at, "running", 1, "a", False))
        self.evidence.lost.append((10**6, 1, at + leases * self.evidence.lease))
        return at

    def lease_cut_short(self):
        self.lose_a_healthy_worker(leases=0.5)

    def lease_lost_under_a_strain(self):
        at = self.lose_a_healthy_worker(leases=2)
        self.evidence.notes["strain"].append((at + 1, 0, at, EVERYONE))
        return at

    def lease_lost_under_a_strain_while_others_starved(self):
        at = self.lease_lost_under_a_strain()
        self.evidence.notes["starved"] += [(at + 60, 2, at), (at, 1, at - 60)]

    def recovery_too_slow(self):
        self.idle_beside_a_live_worker(int(3 * self.evidence.lease), holding=[1])

    def survival_of_a_worker(self):
        self.evidence.notes["exited"].append((0, 0, "a", self.evidence.notes["started"][0][1], 1))


# Each forgery's name starts with that of the check which should catch it.
FORGERIES = {name: check for name in vars(Forger) if (check := name.split("_")[0]) in CHECKS}


def is_caught(forgery, evidence):
    forged = pickle.loads(pickle.dumps(evidence))  # a deep copy, and far quicker
    getattr(Forger(forged), forgery)()
    return any(CHECKS[FORGERIES[forgery]](Facts(forged)))
