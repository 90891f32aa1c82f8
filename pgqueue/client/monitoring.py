"""The state of the whole queue, and why a job waits."""

from collections import Counter, defaultdict
from operator import itemgetter

from pgqueue.client.holding import Holding
from pgqueue.client.kinds import Kinds
from pgqueue.client.reading import Reading
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.kinds import Period
from pgqueue.model.records import (
    Activity,
    JobRecord,
    LimitRecord,
    QueueStats,
    Stats,
    WorkerRecord,
)
from pgqueue.model.rules import FOREVER, Limit, Rules, Scope
from pgqueue.model.states import WAITING, JobState
from pgqueue.model.work import Cell

MINUTE = 60_000_000


class Monitoring(Holding, Kinds, Reading):
    def stats(self, *, period: Period | None = "hour", conn: object = None) -> Stats:
        """Counts by queue and state. Its cost does not grow with the number of jobs.

        :param period: for ``kinds``, which ``None`` leaves empty.
        """
        store = self._on(conn)
        rules, now = store.rules_for(None), store.pulse().now
        workers = [worker for worker in store.workers(with_jobs=False) if worker.alive]
        paused = rules.paused_queues(now)
        cells: dict[str, list[Cell]] = defaultdict(list, {queue: [] for queue in paused})
        running: Counter[Scope] = Counter()
        for cell in store.backlog() + store.totals():
            cells[cell.queue].append(cell)
            if cell.state == JobState.RUNNING:
                running[Scope("queue", cell.queue)] += cell.jobs
                running[Scope("kind", cell.kind)] += cell.jobs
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
                for scope, limit in sorted(_limits(rules, workers).items())
            ],
            kinds={} if period is None else self.kinds(period, conn=conn),
            workers=len(workers),
            missing_keys=store.missing_keys(),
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
        last = store.pulse().now // width * width
        starts = range(last - max(0, span // width - 1) * width, last + 1, width)
        only = None if queue is None else checks.name(queue, "queue")
        rows = {(row.at, row.state): row for row in store.activity(starts[0], width, only)}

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
        return self._on(conn).workers()

    def why_waiting(self, id: int | str, *, conn: object = None) -> str | None:
        """Why a job has not started, as a sentence. ``None`` if it is running or final."""
        job = self.get(id, conn=conn, max_bytes=0)
        if call := self._on(conn).current_wait(job.id):
            return f"It waits for {call.describe()}."
        if job.state == JobState.PENDING:
            return self._why_pending(job, conn)
        if key := self._key_that_no_worker_has(job, conn):
            return f"It needs encryption key {key}, which no running worker for it has."
        if job.state in (JobState.SCHEDULED, JobState.RETRYABLE):
            return f"It is due at {job.run_at:%Y-%m-%d %H:%M:%S} UTC."
        if job.state != JobState.AVAILABLE:
            return None
        store = self._on(conn)
        group = job.group or ""
        rules, workers = store.rules_for(group), store.workers(with_jobs=False)
        workers = [worker for worker in workers if worker.alive and worker.state == "running"]
        # The rules of a handler's kind cover its aliases, which only its workers know.
        serving = [worker for worker in workers if worker.handles(job.queue, job.kind)]
        kinds = dict.fromkeys([job.kind, *(w.aliases.get(job.kind, job.kind) for w in serving)])
        holds = filter(None, (rules.longest_hold(job.queue, kind, group) for kind in kinds))
        hold, until = max(holds, key=itemgetter(1), default=(None, 0))
        if until > store.pulse().now:
            what, end = str(hold), None if until == FOREVER else checks.to_datetime(int(until))
            lasting = f" until {end:%Y-%m-%d %H:%M:%S} UTC" if end else ""
            return f"{what[0].upper()}{what[1:]} is paused{lasting}."
        if not serving:
            return f"No running worker handles {job.kind} in queue {job.queue}."
        limits = _limits(rules, workers)
        scopes = [*(Scope("kind", kind) for kind in kinds), Scope("queue", job.queue)]
        of_group = [scope._replace(group=group) for scope in scopes]
        limits |= {
            s: own for s in of_group if (own := rules.group_limits.get(s.whole, {}).get(group))
        }
        for scope in (*of_group, *scopes):
            if scope in limits:
                return f"It waits for its turn under the limit on {scope}: {limits[scope]}."
        return "It waits for a free thread."

    def _key_that_no_worker_has(self, job: JobRecord, conn: object) -> str | None:
        """Once a worker has put the job back for it, or would."""
        store = self._on(conn)
        key, put_back = store.needed_key(job.id) if job.state in WAITING else (None, False)
        if key is None:
            return None
        workers = store.workers(with_jobs=False)
        workers = [w for w in workers if w.alive and w.handles(job.queue, job.kind)]
        lacked = (workers or put_back) and not any(key in worker.keys for worker in workers)
        return key if lacked else None

    def _why_pending(self, job: JobRecord, conn: object) -> str:
        store = self._on(conn)
        if job.parent_id in job.after:  # it is an undo
            ahead = store.undo_ahead(job.parent_id)
            for id, (state, _) in store.states(
                [ahead] if ahead and ahead != job.id else []
            ).items():
                return f"It undoes job {job.parent_id}, after the undo {id} ({state})."
        parents = [
            f"{id} ({state})"
            for id, (state, _) in sorted(store.states(job.after).items())
            if state != JobState.COMPLETED and id != job.parent_id
        ]
        if parents:
            more = f" and {len(parents) - 10} more" if len(parents) > 10 else ""
            return f"It waits for job {', '.join(parents[:10])}{more}."
        if job.awaits:
            verb = "succeed" if job.awaits == "success" else "finish"
            return f"It waits for the other jobs of workflow {job.workflow_id} to {verb}."
        head = store.sequence_head(job.sequence) if job.sequence else None
        for id, (state, _) in store.states([head] if head and head != job.id else []).items():
            return f"Sequence {job.sequence} is at job {id} ({state})."
        return "Nothing holds it back any more: the next worker to look will release it."


def _limits(rules: Rules, workers: list[WorkerRecord]) -> dict[Scope, Limit]:
    in_code = {Scope("kind", kind): limit for w in workers for kind, limit in w.limits.items()}
    return {**in_code, **rules.limits}


def _queue_stats(
    queue: str, cells: list[Cell], paused: bool, workers: list[WorkerRecord], now: int
) -> QueueStats:
    counts = dict.fromkeys(JobState, 0)
    for cell in cells:
        counts[cell.state] += cell.jobs
    available = [cell for cell in cells if cell.state == JobState.AVAILABLE]
    oldest = min((cell.oldest for cell in available if cell.oldest is not None), default=None)
    return QueueStats(
        name=queue,
        counts=counts,
        estimated=frozenset(cell.state for cell in cells if cell.estimated),
        oldest_due_age=None if oldest is None else max(0, now - oldest) / 1e6,
        paused=paused,
        unhandled={
            cell.kind: cell.jobs
            for cell in available
            if not any(worker.handles(queue, cell.kind) for worker in workers)
        },
    )
