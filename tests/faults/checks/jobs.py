"""Each job by itself: it is stored, it runs, and it ends as it should."""

import collections
import itertools

from tests.faults.checks.facts import FINAL
from tests.faults.terms import HOOKED, family_of

# How each kind must end: the state, and the attempts used if no fault may add to them.
ENDINGS = {
    "failing": ("completed", 2),
    "awaiting": ("completed", 2),
    "doomed": ("dead", 2),
    "hanging": ("dead", 1),
    "poison": ("dead", None),
    "paying": ("completed", None),
    "stalling": ("completed", None),
    "durable": ("completed", None),
    "undone": ("dead", None),
    "undo": ("completed", None),
    "hook": ("completed", None),
}
PAYING = ("paying", "stalling", "undo")
WITHOUT_OUTPUT = ("plain", "mixed", "hook")


def check_lost(facts):
    for number in facts.committed:
        order = facts.orders[number]
        if order.manner == "direct" and facts.stored[number] != order.size:
            yield f"batch {number} of {order.size} jobs is stored as {facts.stored[number]}"
        for id, key in zip(order.ids, order.keys or itertools.repeat(None), strict=False):
            row = facts.rows.get(id)
            may_be_twin = order.kind in ("unique", "once")
            if not row or row.key != key or (row.batch != number and not may_be_twin):
                yield f"job {id} of committed batch {number} is stored as {row}"
    for row in facts.rows.values():
        # A worker may die between its claim and the handler's first line.
        is_excused = row.id in facts.spoiled or (row.kind, row.state) == ("fragile", "dead")
        if row.state in FINAL and not facts.runs(row) and not is_excused:
            yield f"{row} never ran"


def check_phantom(facts):
    real = facts.committed | {None}
    for row in facts.rows.values():
        if row.batch not in real:
            yield f"{row} is stored, but its batch did not commit"
    for id, runs in facts.evidence.runs.items():
        for run in runs:
            if id not in facts.rows or run.batch != facts.rows[id].batch:
                yield f"{run} is of no stored job"
    for id in facts.evidence.twice_stored:
        yield f"job {id} is in two states"


def check_stuck(facts):
    # The schedules fire until the workers stop, so their last jobs may be waiting.
    lately = facts.evidence.looks[-1].began - 30
    for row in facts.rows.values():
        if row.state not in FINAL and (row.kind != "tick" or facts.true_time(row.created) < lately):
            yield f"{row} was left unfinished"


def check_ending(facts):
    for row in facts.rows.values():
        state, attempts = _due_ending(facts, row)
        wrong_count = attempts not in (None, row.attempt) and row.id not in facts.convicted
        if (
            row.state in FINAL
            and (row.state != state or wrong_count)
            and row.id not in facts.spoiled
        ):
            yield f"{row} should be {state} at attempt {attempts}"
        if attempts is None and row.attempt > 1 + sum(
            r.ending == "failed" for r in facts.runs(row)
        ):
            yield f"{row} has used an attempt without failing"


def _due_ending(facts, row):
    if row.kind == "hooked":
        # Its attempts are its handler's 2, or the 25 that a producer of 0.2.0 has stored.
        is_upgrade = any(is_earlier for *_, is_earlier in facts.notes["started"])
        return ("cancelled", 1) if int(row.key) % 2 else ("dead", None if is_upgrade else 2)
    if row.kind == "fragile":
        succeeded = [run.ending for run in facts.runs(row)] == ["succeeded"]
        was_rescued = row.crashes or row.id in facts.evidence.rescues
        return "completed" if succeeded and not was_rescued else "dead", 1
    return ENDINGS.get(family_of(row.kind), ("completed", 1))


def check_twice(facts):
    """A job that may run at most once begins once, whatever becomes of its worker."""
    for row in facts.kinds["fragile"]:
        if len(facts.runs(row)) > 1:
            yield f"{row} began {len(facts.runs(row))} times"


def check_hook(facts):
    """Each failure has exactly one hook, which is told of that job and of how it ended."""
    stored = collections.Counter((hook.batch, hook.key) for hook in facts.kinds["hook"])
    convictions = collections.Counter(id for _, _, id, *_ in facts.notes["convicted"])
    reports = collections.defaultdict(dict)
    for _, _, id, hook, state, key in facts.notes["reported"]:
        reports[id][hook] = state, key
    for row in (row for kind in HOOKED for row in facts.kinds[kind]):
        states = ["dead"] * convictions[row.id] + [row.state] * (row.state != "completed")
        told = [report for _, report in sorted(reports.pop(row.id, {}).items())]
        if stored[row.batch, row.key] != len(states) or told != [(s, row.key) for s in states]:
            yield f"{row} has {stored[row.batch, row.key]} hooks, which were told {told}"
    for id in reports:
        yield f"job {id} was reported, but has no hook"


def check_fencing(facts):
    for row in facts.rows.values():
        endings = {run.name: run.ending for run in facts.runs(row)}
        if len(endings) < len(facts.runs(row)):
            yield f"job {row.id} ran twice under one claim"
        if row.state != "completed":
            continue
        # A payment may commit though its handler never hears of it.
        if row.run not in endings or (endings[row.run] != "succeeded" and row.kind not in PAYING):
            yield f"{row} was completed by no run that succeeded: {endings}"
        if row.output != row.run and family_of(row.kind) not in WITHOUT_OUTPUT:
            yield f"{row} has the output of another run"


def check_payment(facts):
    paid = collections.defaultdict(list)
    for id, run in facts.evidence.payments:
        paid[id].append(run)
    for row in (row for kind in PAYING for row in facts.kinds[kind]):
        runs = paid.pop(row.id, [])
        if runs != ([row.run] if row.state == "completed" else []):
            yield f"{row} was paid by {runs}"
    for id in paid:
        yield f"job {id} was paid, but is not stored"


def check_repeat(facts):
    """A job is taken from no worker that holds its lease, and repeats only with cause."""
    for runs in facts.evidence.runs.values():
        for first, second in itertools.combinations(runs, 2):
            leased = min(facts.timeline.leased_until(run.worker) for run in (first, second))
            if leased < max(first.began, second.began):
                continue
            if first.ended > second.began:
                yield f"{second} began during {first}"
            elif first.number >= second.number and first.ending in ("succeeded", "failed"):
                yield f"{second} repeats {first}"


def check_sealed(facts):
    """That every row still opens is shown by the other checks, which need its args."""
    for row in facts.rows.values():
        if not row.sealed and row.batch and facts.orders[row.batch].keyed:
            yield f"{row} was enqueued with a key, but is stored in the clear"


def check_release(facts):
    """A worker of an earlier release could run a job only by dropping the fields that it lacks."""
    for _, _, id, release in facts.notes["read"]:
        if id in facts.rows and release < int(facts.rows[id].key):
            yield f"{facts.rows[id]} was run by release {release}"
