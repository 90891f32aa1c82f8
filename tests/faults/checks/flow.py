"""What may run when: keys, limits, order, timers and schedules."""

import bisect
import collections
import itertools
import math

from tests.faults import terms
from tests.faults.checks.facts import CLOCK_GRAIN

#: Seconds from a claim to its start, at most. A leap of the clock wipes out the claim's record.
LONGEST_LAG = 1.1
#: Leases that a job which can run may wait beside a live worker. A worker that has claimed it may
#: be lost meanwhile.
LONGEST_WAIT = 6
#: Leases by which a rescue may put off a job.
RESCUE_JITTER = 0.25
#: These take their place in the line too. During an upgrade they wait for the first new worker.
NEWER_KINDS = ("fragile", "hooked", "isolated")
#: The kinds that no limit or other job holds back, by the queue in which they line up.
FREE_KINDS = (
    (*terms.DURABLE, "child"),
    (
        *("plain", "paying", "slow", "delayed", "doomed", "snoozing", "once", "unique", "chunked"),
        *NEWER_KINDS,
    ),
)
#: These may overtake the second of those, by their priorities or by their groups' turns.
OVERTAKING = ("invoice", "failing", "mixed", "exclusive", "metered", "throttled")


def check_unique(facts):
    for key, rows in facts.by("key", "once").items():
        if len(rows) > 1:
            yield f"{key} is held for good, but by jobs {[row.id for row in rows]}"
    for key, rows in facts.by("key", "unique").items():
        # Each held the key at least from its commit until its last run ended.
        spans = sorted(
            (min(facts.orders[row.batch].acknowledged, facts.began(row)), facts.done(row), row.id)
            for row in rows
        )
        for (_, until, first), (since, _, second) in itertools.pairwise(spans):
            if since < until:
                yield f"jobs {first} and {second} held {key} at once"


def buckets(facts):
    """The name, the limit and the rows of each set of jobs that is limited together."""
    for kind, limit in terms.LIMITS.items():
        if not limit.per_group:
            yield kind, limit, facts.kinds[kind]
            continue
        for group, rows in facts.by("group", kind).items():
            yield f"{kind} of {group}", terms.OWN_LIMITS.get((kind, group), limit), rows


def check_concurrency(facts):
    for name, limit, rows in buckets(facts):
        if limit.concurrency and (most := facts.most_at_once(rows)) > limit.concurrency:
            yield f"{most} jobs of {name} ran at once under a limit of {limit.concurrency}"


def check_rate(facts):
    """A start is the span from the middleware, through the limit's last check, into the handler.

    It lasts microseconds, unless the process is stopped there, which nothing can prevent.
    """
    for name, limit, rows in buckets(facts):
        starts = sorted((run.began, run.entered) for run in facts.runs_of(rows) if run.entered)
        for index, (began, _) in enumerate(starts):
            end = began + limit.per - CLOCK_GRAIN
            following = (starts[later] for later in range(index, len(starts)))
            within = itertools.takewhile(lambda start, end=end: start[0] < end, following)
            count = sum(entered < end for _, entered in within)
            if count > limit.rate and not facts.timeline.leapt(began - LONGEST_LAG, end):
                yield f"{count} jobs of {name} started within {limit.per} s of {began:.3f}"


def check_sequence(facts):
    for key, rows in facts.by("key", "sequenced").items():
        if facts.most_at_once(rows) > 1:
            yield f"two jobs of {key} ran at once"
        for index, row in enumerate(rows):
            for earlier in rows[max(0, index - 20) : index]:
                # One that committed later may rightly be overtaken.
                first = facts.orders[earlier.batch].acknowledged < facts.orders[row.batch].began
                if (first or earlier.batch == row.batch) and facts.overtook(row, earlier):
                    yield f"job {row.id} of {key} began before job {earlier.id} was done"


def check_workflow(facts):
    size = len(terms.WORKFLOW)
    for number in facts.committed:
        ids = facts.orders[number].ids if facts.orders[number].kind == "step" else []
        for start in range(0, len(ids), size):
            rows = map(facts.rows.get, ids[start : start + size])
            steps = dict(zip(terms.WORKFLOW, rows, strict=True))
            for name, parents in terms.WORKFLOW.items():
                for parent in parents if all(steps.values()) else ():
                    if facts.overtook(steps[name], steps[parent]):
                        yield f"{steps[name]} began before {steps[parent]} was done"


def is_early(facts, since, at):
    return at < since + terms.DELAY - CLOCK_GRAIN and not facts.timeline.leapt(since, at)


def check_early(facts):
    for row in facts.kinds["delayed"]:
        if is_early(facts, facts.orders[row.batch].began, facts.began(row)):
            yield f"{row} began before its delay was over"
    for row in facts.kinds["snoozing"] + facts.kinds["throttled"]:
        snoozes = (run.ended for run in facts.runs(row) if run.ending == "snoozed")
        if is_early(facts, min(snoozes, default=math.inf), facts.done(row)):
            yield f"{row} was done before its snooze was over"


def check_hold(facts):
    """Of the jobs that were enqueued once a hold had committed. Others may have been claimed."""
    for _, _, since, until, selectors in facts.notes["held"]:
        for row in facts.kinds["held"]:
            began = facts.began(row)
            is_caught = since < facts.orders[row.batch].began and began < until - CLOCK_GRAIN
            if is_caught and not ("until" in selectors and facts.timeline.leapt(since - 1, began)):
                yield f"{row} began at {began:.3f}, under a hold on {selectors} until {until:.3f}"


def check_start(facts):
    """A job that can run starts soon after those that are ahead of it in its queue."""
    steps, bound = facts.notes["stepped"], LONGEST_WAIT * facts.evidence.lease
    turns = sorted(facts.began(row) for kind in OVERTAKING for row in facts.kinds[kind])
    for kinds in FREE_KINDS:
        cleared = 0
        line = sorted((_lined_up(facts, row), row) for kind in kinds for row in facts.kinds[kind])
        for lined_up, row in line:
            order, began = facts.orders[row.batch], facts.began(row)
            since = max(order.acknowledged + terms.DELAY, lined_up, cleared)
            cleared = max(cleared, began)
            # A step of the clock can put off its time. A hold covers some of the plain jobs.
            # The ledger does not say when a child committed.
            stepped = any(start < began and order.began < end for end, _, start, _ in steps)
            if row.kind in ("plain", "child", *NEWER_KINDS) or stepped:
                continue
            first, last = bisect.bisect(turns, since), bisect.bisect(turns, began)
            if first < last and row.kind not in terms.DURABLE:  # for about a round of groups
                since = turns[min(last - 1, first + 2 * terms.GROUPS)]
            if (waited := facts.timeline.time_with_a_live_worker(since, began)) > bound:
                yield f"{row} could run from {since:.2f}, but waited for {waited:.2f} s"


def _lined_up(facts, row):
    """A worker may be lost with a job that it has not begun. That job goes to the back again."""
    rescues = map(facts.true_time, facts.evidence.rescues.get(row.id, ()))
    jitter, began = RESCUE_JITTER * facts.evidence.lease, facts.began(row)
    return max([facts.true_time(row.created), *(at + jitter for at in rescues if at < began)])


def check_cron(facts):
    schedules, expected = facts.by("key", "tick"), facts.timeline.ticks_with_a_live_worker()
    yield from _check_schedule(facts, "the declared schedule", schedules[None], expected)
    [(installed, _)] = facts.notes["installed"]
    for name in terms.STORED_SCHEDULES:
        ticks = {tick for tick in expected if tick > installed}
        yield from _check_schedule(facts, name, schedules[name], ticks)


def _check_schedule(facts, name, rows, expected):
    ticks, overtaken = collections.Counter(row.due for row in rows), []
    for row in rows:
        created, due = facts.true_time(row.created), facts.true_time(row.due)
        if ticks[row.due] > 1:
            yield f"{row} shares its tick with another job"
        if due % terms.TICK or created < due - CLOCK_GRAIN:
            yield f"{row} is for no tick that had come"
        if created > due + terms.TICK:
            overtaken.append((row.id, created))
    # One worker may be held up between reading the clock and firing. A backfill makes several.
    for (first, then), (second, later) in itertools.pairwise(overtaken):
        if later - then < terms.TICK / 2:
            yield f"jobs {first} and {second} both make up for missed ticks"
    for tick in sorted(expected - set(map(facts.true_time, ticks))):
        yield f"{name} has no job for {tick}, though a worker was live until the next tick"
