"""Puts together the figures about queues, groups, holds and limits."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from pgqueue.client.lookup import live_workers
from pgqueue.model import checks
from pgqueue.model.records import (
    Activity,
    GroupStats,
    HoldRecord,
    LimitRecord,
    QueueStats,
    Stats,
    WorkerRecord,
)
from pgqueue.model.rules import Hold, Limit, Rules, Scope
from pgqueue.model.states import JobState
from pgqueue.model.statistics import Period, window_of
from pgqueue.model.work import Cell
from pgqueue.store import Store, rules
from pgqueue.store.encryption import requirement
from pgqueue.store.reading import counts, read, statistics

#: The most holds, and the most limits of groups, that ``Stats`` lists.
LISTED_RULES = 100
MINUTE = 60_000_000
_NO_STATES: frozenset[JobState] = frozenset()
_NO_JOBS = dict.fromkeys(JobState, 0)


def snapshot(store: Store, period: Period | None) -> Stats:
    stored, now = rules.wide_rules(store), read.now(store)
    workers = live_workers(store)
    paused = stored.paused_queues(now)
    cells: dict[str, list[Cell]] = defaultdict(list, {queue: [] for queue in paused})
    aliases, running = aliases_of(workers), Counter[Scope]()
    for cell in counts.backlog(store) + counts.totals(store):
        cells[cell.queue].append(cell)
        if cell.state == JobState.RUNNING:
            running[Scope("queue", cell.queue)] += cell.jobs
            for kind in {cell.kind, aliases.get(cell.kind, cell.kind)}:
                running[Scope("kind", kind)] += cell.jobs
    return Stats(
        at=checks.to_datetime(now),
        queues={q: _queue_stats(q, cells[q], q in paused, workers, now) for q in sorted(cells)},
        limits=[
            LimitRecord(
                on=scope.on,
                name=scope.name,
                limit=limit,
                source="run time" if scope in stored.limits else "code",
                running=running[scope],
            )
            for scope, limit in sorted(limits_in_force(stored, workers).items())
        ],
        kinds={} if period is None else statistics.kinds(store, window_of(period), None),
        workers=len(workers),
        missing_keys=requirement.missing_keys(store),
        has_leader=any(worker.leader for worker in workers),
        holds=hold_records(store, None, LISTED_RULES, 0),
        group_limits=group_limits(store, None, LISTED_RULES, 0),
    )


def recent_activity(store: Store, span: int, width: int, only: str | None) -> list[Activity]:
    last = read.now(store) // width * width
    starts = range(last - max(0, span // width - 1) * width, last + 1, width)
    rows = {(row.at, row.state): row for row in counts.activity(store, starts[0], width, only)}

    def jobs(at: int, state: JobState) -> int:
        return rows[at, state].jobs if (at, state) in rows else 0

    return [
        Activity(
            at=checks.to_datetime(at),
            completed=(done := jobs(at, JobState.COMPLETED)),
            retried=jobs(at, JobState.RETRYABLE),
            dead=jobs(at, JobState.DEAD),
            cancelled=jobs(at, JobState.CANCELLED),
            mean_wait=rows[at, JobState.COMPLETED].waited / done / 1000 if done else None,
            backlog=jobs(at, JobState.AVAILABLE) if (at, JobState.AVAILABLE) in rows else None,
        )
        for at in starts
    ]


def hold_records(store: Store, group: str | None, limit: int, offset: int) -> list[HoldRecord]:
    rows = rules.holds(store, group, limit, offset)
    return [
        HoldRecord(*Hold.decode(name), checks.to_datetime(int(end)) if end else None)
        for name, end in rows
    ]


def group_limits(store: Store, group: str | None, limit: int, offset: int) -> list[LimitRecord]:
    rows = rules.group_limits(store, group, limit, offset)
    running = counts.running_in_groups(store) if rows else Counter()
    return [
        LimitRecord(
            on=scope.on,
            name=scope.name,
            group=scope.group,
            limit=Limit.decode(value),
            source="run time",
            running=running[scope],
        )
        for topic, name, value in rows
        for scope in [Scope.decode(topic, name)]
    ]


def largest_groups(store: Store, limit: int) -> list[GroupStats]:
    backlogs = counts.largest_groups(store, limit)
    running: Counter[str | None] = Counter()
    for scope, jobs in counts.running_in_groups(store).items():
        running[scope.group] += jobs if scope.on == "queue" else 0
    now = read.now(store)
    return [
        GroupStats(
            name=group,
            backlog=jobs,
            estimated=estimated,
            running=running[group],
            oldest_due_age=None if oldest is None else max(0, now - oldest) / 1e6,
        )
        for group, jobs, oldest, estimated in backlogs
    ]


def aliases_of(workers: list[WorkerRecord]) -> dict[str, str]:
    """The kind that each alias stands for. Its rules cover the alias, which only workers know."""
    return {alias: kind for worker in workers for alias, kind in worker.aliases.items()}


def limits_on(
    rules: Rules, workers: list[WorkerRecord], queue: str, kinds: Iterable[str], group: str
) -> dict[Scope, Limit]:
    """The limits that cover a job, its group's own first. Those replace one that is per group."""
    wholes = [*(Scope("kind", kind) for kind in kinds), Scope("queue", queue)]
    in_force, own, shared = limits_in_force(rules, workers), {}, {}
    for whole in wholes:
        if of_group := rules.group_limits.get(whole, {}).get(group):
            own[whole._replace(group=group)] = of_group
        if (limit := in_force.get(whole)) and not (limit.per_group and of_group):
            shared[whole] = limit
    return own | shared


def limits_in_force(rules: Rules, workers: list[WorkerRecord]) -> dict[Scope, Limit]:
    in_code = {Scope("kind", kind): limit for w in workers for kind, limit in w.limits.items()}
    return {**in_code, **rules.limits}


def _queue_stats(
    queue: str, cells: list[Cell], paused: bool, workers: list[WorkerRecord], now: int
) -> QueueStats:
    counts, estimated, unhandled = _NO_JOBS.copy(), _NO_STATES, {}
    failing: dict[str, dict[JobState, int]] = {}
    oldest: int | None = None
    for state, _, kind, jobs, due, is_estimate in cells:
        counts[state] += jobs
        if is_estimate:
            estimated |= {state}
        if state is JobState.AVAILABLE:
            if due is not None and (oldest is None or due < oldest):
                oldest = due
            if not any(worker.handles(queue, kind) for worker in workers):
                unhandled[kind] = jobs
        elif state is JobState.RETRYABLE or state is JobState.DEAD:
            failing.setdefault(kind, {})[state] = jobs
    return QueueStats(
        name=queue,
        counts=counts,
        estimated=estimated,
        oldest_due_age=None if oldest is None else max(0, now - oldest) / 1e6,
        paused=paused,
        unhandled=unhandled,
        failing=failing,
    )
