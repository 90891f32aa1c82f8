"""The state of the whole queue."""

from collections import Counter, defaultdict

from pgqueue.client.holding import Holding
from pgqueue.client.kinds import Kinds
from pgqueue.client.reading import Reading
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.kinds import Period
from pgqueue.model.records import (
    Activity,
    LimitRecord,
    QueueStats,
    Stats,
    WorkerRecord,
)
from pgqueue.model.rules import Limit, Rules, Scope
from pgqueue.model.states import JobState
from pgqueue.model.work import Cell
from pgqueue.store import fleet, holds
from pgqueue.store.encryption import requirement
from pgqueue.store.reading import read
from pgqueue.store.reading.counts import activity, backlog, totals

MINUTE = 60_000_000
_NO_STATES: frozenset[JobState] = frozenset()
_NO_JOBS = dict.fromkeys(JobState, 0)


class Monitoring(Holding, Kinds, Reading):
    def stats(self, *, period: Period | None = "hour", conn: object = None) -> Stats:
        """Counts by queue and state. Its cost does not grow with the number of jobs.

        :param period: for ``kinds``, which ``None`` leaves empty.
        """
        store = self._on(conn)
        rules, now = holds.wide_rules(store), read.now(store)
        workers = [worker for worker in fleet.workers(store, with_jobs=False) if worker.alive]
        paused = rules.paused_queues(now)
        cells: dict[str, list[Cell]] = defaultdict(list, {queue: [] for queue in paused})
        aliases, running = aliases_of(workers), Counter[Scope]()
        for cell in backlog(store) + totals(store):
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
                    source="run time" if scope in rules.limits else "code",
                    running=running[scope],
                )
                for scope, limit in sorted(limits_in_force(rules, workers).items())
            ],
            kinds={} if period is None else self.kinds(period, conn=conn),
            workers=len(workers),
            missing_keys=requirement.missing_keys(store),
            has_leader=any(worker.leader for worker in workers),
            holds=self.holds(conn=conn),
            group_limits=self.group_limits(conn=conn),
        )

    def activity(
        self,
        *,
        period: Duration = 3600,
        step: Duration = 60,
        queue: str | None = None,
        conn: object = None,
    ) -> list[Activity]:
        """The last ``period``, up to a day, in steps of whole minutes, oldest first."""
        width = max(1, round(checks.seconds(step, "step") / 60)) * MINUTE
        span = checks.micros(min(checks.seconds(period, "period", positive=True), 86400))
        store = self._on(conn)
        last = read.now(store) // width * width
        starts = range(last - max(0, span // width - 1) * width, last + 1, width)
        only = None if queue is None else checks.name(queue, "queue")
        rows = {(row.at, row.state): row for row in activity(store, starts[0], width, only)}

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

    def workers(self, *, conn: object = None) -> list[WorkerRecord]:
        """The workers, with the jobs that they hold."""
        return fleet.workers(self._on(conn))


def aliases_of(workers: list[WorkerRecord]) -> dict[str, str]:
    """The kind that each alias stands for. Its rules cover the alias, which only workers know."""
    return {alias: kind for worker in workers for alias, kind in worker.aliases.items()}


def limits_in_force(rules: Rules, workers: list[WorkerRecord]) -> dict[Scope, Limit]:
    in_code = {Scope("kind", kind): limit for w in workers for kind, limit in w.limits.items()}
    return {**in_code, **rules.limits}


def _queue_stats(
    queue: str, cells: list[Cell], paused: bool, workers: list[WorkerRecord], now: int
) -> QueueStats:
    counts, estimated, unhandled = _NO_JOBS.copy(), _NO_STATES, {}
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
    return QueueStats(
        name=queue,
        counts=counts,
        estimated=estimated,
        oldest_due_age=None if oldest is None else max(0, now - oldest) / 1e6,
        paused=paused,
        unhandled=unhandled,
    )
