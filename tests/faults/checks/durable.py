"""Durable functions: each step, undo, child and wait happens once, whatever interrupts them."""

import collections
import itertools
import math

from tests.faults import terms
from tests.faults.checks.facts import CLOCK_GRAIN, FINAL
from tests.faults.checks.flow import is_early


def functions(facts):
    return [row for kind in terms.DURABLE for row in facts.kinds[kind]]


def has_run_through(facts, row):
    return row.state in FINAL and row.id not in facts.spoiled


def outcomes(facts, name):
    """By job: when each of its runs was given the outcome of this call, and what that was."""
    got = collections.defaultdict(list)
    for at, _, id, called, value in facts.notes["got"]:
        if called == name:
            got[id].append((at, value))
    return got


def check_step(facts):
    effects = collections.defaultdict(list)
    for id, name, run in facts.evidence.effects:
        effects[id, name].append(run)
    for name in terms.STEPS:
        got = outcomes(facts, name)
        for row in functions(facts):
            runs = effects[row.id, name]
            if len(runs) > 1 or (not runs and has_run_through(facts, row)):
                yield f"step {name} of {row} took effect in the runs {runs}"
            if any([value] != runs for _, value in got[row.id]):
                yield f"step {name} of {row} returned the value of a run that had no effect"


def check_child(facts):
    children, got = facts.by("key", "child"), outcomes(facts, "children")
    for row in functions(facts):
        twins = [children[f"{row.id} {name}"] for name in terms.CHILDREN]
        counts = [len(each) for each in twins]
        if max(counts) > 1 or (has_run_through(facts, row) and not min(counts)):
            yield f"the children of {row} were enqueued {counts} times"
        outputs = [child.output for each in twins for child in each]
        if any(value != outputs for _, value in got[row.id]):
            yield f"{row} was given other outputs than its children's, {outputs}"


def check_undo(facts):
    """That each undo's own write happens once is the matter of `check_payment`."""
    undos, stepped = facts.by("key", "undo"), {effect[:2] for effect in facts.evidence.effects}
    for row in functions(facts):
        twins = {name: undos[f"{row.id} {name}"] for name in reversed(terms.STEPS)}
        for name, each in twins.items():
            least, most = ((row.id, name) in stepped, 1) if row.state == "dead" else (0, 0)
            if not least <= len(each) <= most:
                yield f"the undo of step {name} of {row} was enqueued {len(each)} times"
        # An undo is done once its own transaction commits, which is after its last run began.
        for newer, older in itertools.pairwise(undo for each in twins.values() for undo in each):
            last = (run.began for run in facts.runs(newer) if run.name == newer.run)
            if facts.began(older) < next(last, math.inf) and older.state in FINAL:
                yield f"{older} began before the newer {newer}"


def check_wait(facts):
    got, cooled = outcomes(facts, "paid"), outcomes(facts, "children")
    for row in functions(facts):
        values = {value for _, value in got[row.id]}
        if len(values) > 1 or (not values and has_run_through(facts, row)):
            yield f"the wait of {row} had the outcomes {values}"
        if not values <= {"timeout", *facts.signals[row.key]}:
            yield f"{row} was given {values}, and not the payload of {facts.signals[row.key]}"
        reached = min((at for at, _ in cooled[row.id]), default=math.inf)
        if has_run_through(facts, row) and is_early(facts, reached, facts.done(row)):
            yield f"{row} was done before its wait for time was over"


def check_signal(facts):
    """A key is signalled once, and no job sleeps through that, for ever or into its timeout."""
    for key, payloads in facts.signals.items():
        if len(payloads) > 1:
            yield f"{key} was signalled first by each of the batches {payloads}"
    got = outcomes(facts, "paid")
    for row in functions(facts):
        if not facts.signals[row.key]:
            continue
        if row.state not in FINAL and not got[row.id]:
            yield f"{row} has slept through its signal"
        sent, began = facts.orders[facts.signals[row.key][0]].acknowledged, facts.began(row)
        in_time = sent < began or (
            sent < began + terms.DELAY - CLOCK_GRAIN and not facts.timeline.leapt(began, sent)
        )
        if in_time and any(value == "timeout" for _, value in got[row.id]):
            yield f"{row} timed out, though its signal had committed by {sent:.3f}"


def check_message(facts):
    """A mailbox's messages are numbered from 0. Each is taken by one call, and none is skipped."""
    calls = [outcomes(facts, f"message {n}") for n in range(terms.MESSAGES)]
    mailboxes = collections.defaultdict(list)
    for row in functions(facts):
        mailboxes[row.key].append(row)
    for key, rows in mailboxes.items():
        taken = []
        for row in rows:
            values = [{value for _, value in got[row.id]} for got in calls]
            numbers = [number for each in values for number in each]
            if max(map(len, values)) > 1 or numbers != sorted(numbers):
                yield f"the calls of {row} took the messages {values}"
            taken += numbers
        all_told = all(has_run_through(facts, row) for row in rows)
        if len(set(taken)) < len(taken) or (all_told and set(taken) != set(range(len(taken)))):
            yield f"the messages taken from {key} were {sorted(taken)}"


def check_failure(facts):
    """Each call of the failing step has a message of its own, and only one of them may stand."""
    for id, got in outcomes(facts, "declined").items():
        if len(messages := {message for _, message in got}) > 1:
            yield f"job {id} went on from the failures {messages} of one step"


def check_published(facts):
    """A replay publishes each stage again, and no reader may see that."""
    published, readings = facts.evidence.published, collections.defaultdict(list)
    for answered, _, id, asked, stage in facts.notes["shown"]:
        if newer := [seen for then, seen in readings[id] if then < asked and seen > stage]:
            yield f"job {id} showed stage {stage} at {asked:.3f}, after stage {newer[0]}"
        readings[id].append((answered, stage))
    for row in functions(facts) if published is not None else ():
        if has_run_through(facts, row) and published.get(row.id) != terms.STAGES[-1]:
            yield f"{row} ended at stage {published.get(row.id)}"
