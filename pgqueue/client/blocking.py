"""Finds the deadlock of a handler that blocks its thread until another job has ended.

Each such handler records its wait in the database. Its wait can never end if the other job needs a
thread, a limit's slot or a turn that only blocked handlers hold, on whichever workers they run.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, cached_property
from typing import NamedTuple, Protocol

from pgqueue.client.lookup import live_workers
from pgqueue.client.stats import aliases_of, limits_on
from pgqueue.model.errors import DatabaseError
from pgqueue.model.records import JobRecord, WorkerRecord
from pgqueue.model.rules import Scope
from pgqueue.model.states import JobState
from pgqueue.model.work import Caller
from pgqueue.store import Store
from pgqueue.store.flow.dead_ends import jobs_ahead
from pgqueue.store.jobs import blocking
from pgqueue.store.jobs.blocking import BlockedRun
from pgqueue.store.reading import read
from pgqueue.store.rules import rules_for

ADVICE = "In a handler, use job.call() or job.map(), which hold no thread while they wait"
#: How many of the jobs that a pending one waits for are followed.
MAX_FOLLOWED = 40


class CallingRun(NamedTuple):
    """The run that is about to block."""

    store: Store
    caller: Caller
    #: The most threads that its worker gives to its queue, if it has such a cap.
    queue_threads: int | None


class _Job(Protocol):
    def _as_calling_run(self) -> CallingRun | None: ...


#: The job whose handler is running. In a chunk, the first.
running_job: ContextVar[_Job] = ContextVar("pgqueue_job")


def calling_run(store: Store) -> CallingRun | None:
    """The run that this code is in, if its job is in the same database as ``store``."""
    run = (job := running_job.get(None)) and job._as_calling_run()
    return run if run and blocking.is_running(store, run.caller) else None


@contextmanager
def blocked(run: CallingRun, awaited: int) -> Iterator[None]:
    """Let other handlers see, meanwhile, that this one waits for a job."""
    name = blocking.record_wait(run.store, run.caller, awaited, run.queue_threads)
    try:
        yield
    finally:
        with suppress(DatabaseError):  # the note is ignored once either job has moved on
            blocking.end_wait(run.store, run.caller.id, name)


def is_deadlocked(store: Store, awaited: int) -> bool:
    return _WaitGraph(store).is_deadlocked(awaited)


class _WaitGraph:
    """One look at the fleet. Each job is read only when it is needed, and only once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        #: The blocked runs that have not yet been shown to be able to go on.
        self._stuck = blocking.blocked_runs(store)
        self._record = cache(lambda id: next(iter(read.records(store, [id], 0)), None))
        self._rules_for = cache(lambda *lane: rules_for(store, *lane))

    @cached_property
    def _workers(self) -> list[WorkerRecord]:
        return [worker for worker in live_workers(self._store) if worker.state == "running"]

    def is_deadlocked(self, id: int) -> bool:
        """Assume that every blocked run is stuck, and strike out those whose jobs can go on."""
        while self._waits_for_stuck(id, set()):
            stuck = [run for run in self._stuck if self._waits_for_stuck(run.awaited, set())]
            if len(stuck) == len(self._stuck):
                return True
            self._stuck = stuck
        return False

    def _waits_for_stuck(self, id: int, seen: set[int]) -> bool:
        """Whether this job cannot end until a stuck run has."""
        if id in seen or (job := self._record(id)) is None:
            return False
        seen.add(id)
        if job.state == JobState.RUNNING:
            return any(run.id == id for run in self._stuck)
        if job.state == JobState.PENDING:
            ahead = jobs_ahead(self._store, id, MAX_FOLLOWED)
            return any(self._waits_for_stuck(other, seen) for other in ahead)
        if job.state != JobState.AVAILABLE:
            return False
        serving = [worker for worker in self._workers if worker.handles(job.queue, job.kind)]
        return bool(serving) and (
            all(self._has_no_thread(worker, job) for worker in serving)
            or self._has_no_slot(job, serving)
        )

    def _stuck_runs(self) -> list[BlockedRun]:
        """One for each job, though several threads of its handler may be waiting."""
        return list({run.id: run for run in self._stuck}.values())

    def _has_no_thread(self, worker: WorkerRecord, job: JobRecord) -> bool:
        runs = [run for run in self._stuck_runs() if run.worker == worker.id]
        caps = [run.queue_threads for run in runs if run.queue == job.queue]
        return len(runs) >= worker.threads or any(cap and len(caps) >= cap for cap in caps)

    def _has_no_slot(self, job: JobRecord, serving: list[WorkerRecord]) -> bool:
        """Whether stuck runs fill a limit on concurrency that covers the job."""
        aliases = aliases_of(serving)
        kind, group = aliases.get(job.kind, job.kind), job.group or ""
        used: Counter[Scope] = Counter()
        for run in self._stuck_runs():
            for scope in Scope("kind", aliases.get(run.kind, run.kind)), Scope("queue", run.queue):
                used.update([scope, scope._replace(group=run.group)])
        rules = self._rules_for(job.queue, (kind,), group)
        return any(
            used[scope._replace(group=group) if limit.per_group else scope] >= limit.concurrency
            for scope, limit in limits_on(rules, self._workers, job.queue, [kind], group).items()
            if limit.concurrency
        )
