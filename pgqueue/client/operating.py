"""Changing jobs, queues and limits."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import TypeAlias, Unpack

from pgqueue.client.reading import Reading, record_of, state_of
from pgqueue.client.rescue import rescue
from pgqueue.model import checks
from pgqueue.model.batches import batches
from pgqueue.model.checks import Duration
from pgqueue.model.errors import InvalidInput, WrongState
from pgqueue.model.filters import Filters, Selection, parse_filters
from pgqueue.model.records import JobRecord
from pgqueue.model.rules import FOREVER
from pgqueue.model.states import FAILED, FINAL, LIVE, JobState
from pgqueue.store import Store, endings, fleet
from pgqueue.store.durable import revival, unwinding
from pgqueue.store.flow import settle
from pgqueue.store.jobs import operate
from pgqueue.store.reading import read, search
from pgqueue.store.rules import retentions, set_rules

logger = logging.getLogger("pgqueue")

#: Called with the number of jobs done so far.
OnProgress: TypeAlias = Callable[[int], object]
#: Called with the jobs that a bulk action has passed over, and why it has each.
OnSkip: TypeAlias = Callable[[Mapping[int, str]], object]

#: Jobs in one transaction of a bulk action, which then holds its locks for tens of milliseconds.
BATCH = 2_000
#: How many ids are read at once when nothing is done between the reads.
ID_PAGE = 100_000

_REFUSED: dict[str, dict[JobState, str]] = {
    "retry": {
        JobState.COMPLETED: "enqueue it again to repeat it",
        JobState.RUNNING: "wait for it, or cancel it first",
    },
    "cancel": dict.fromkeys(FINAL, "it has already ended"),
    "delete": {JobState.RUNNING: "cancel it first"},
}


class Operating(Reading):
    def retry(
        self, id: int | str, *, from_step: str | None = None, conn: object = None
    ) -> JobRecord:
        """Run a waiting job now, or bring back a dead or cancelled one with an attempt to use.

        :param from_step: forget the outcome of this name, and all that were saved after it.
        """
        if from_step is None:
            self._act_on("retry", id, conn)
        else:
            store = self._on(conn)
            state_of(store, id := checks.identifier(id))
            operate.retry_from(store, id, checks.name(from_step, "from_step"))
        return record_of(self._on(conn), checks.identifier(id))

    def why_no_retry(self, id: int | str, *, conn: object = None) -> str | None:
        """Why a dead or cancelled job cannot be brought back, or ``None`` if it can."""
        return revival.refusals(self._on(conn), "retry", [id := checks.identifier(id)]).get(id)

    def cancel(self, id: int | str, *, running: bool = True, conn: object = None) -> JobRecord:
        """Cancel a waiting job, or ask a running one to stop. A final job stays as it is.

        With ``running=False``, so does a running one: the record that is returned tells which.
        """
        checks.flag(running, "running")
        states = [state for state in JobState if running or state != JobState.RUNNING]
        _apply(self._on(conn), "cancel", [checks.identifier(id)], states)
        return record_of(self._on(conn), checks.identifier(id))

    def delete(self, id: int | str, *, conn: object = None) -> None:
        """Remove a job that is not running, and free its unique key.

        It waits for an open transaction that has locked the job or its key.
        """
        self._act_on("delete", id, conn)

    def ids(
        self, *, limit: int | None = None, conn: object = None, **filters: Unpack[Filters]
    ) -> list[int]:
        """The ids of the matches, newest first.

        Given them as ``among``, a bulk action leaves alone the jobs that have come to match since.
        """
        size = ID_PAGE if limit is None else min(checks.integer(limit, "limit"), ID_PAGE)
        pages = pages_of(self._on(conn), parse_filters(filters), size)
        return list(islice(chain.from_iterable(pages), limit))

    def retry_many(
        self,
        *,
        among: Iterable[int] | None = None,
        conn: object = None,
        progress: OnProgress | None = None,
        skipped: OnSkip | None = None,
        **filters: Unpack[Filters],
    ) -> int:
        """Retry every match, or those ``among`` some ids; return how many. It needs ``state``."""
        return _act_on_all(
            self._on(conn), "retry", _bulk("retry", filters), among, progress, skipped
        )

    def cancel_many(
        self,
        *,
        among: Iterable[int] | None = None,
        conn: object = None,
        progress: OnProgress | None = None,
        skipped: OnSkip | None = None,
        **filters: Unpack[Filters],
    ) -> int:
        """Cancel every match, or those ``among`` some ids; return how many. It needs ``state``."""
        return _act_on_all(
            self._on(conn), "cancel", _bulk("cancel", filters), among, progress, skipped
        )

    def delete_many(
        self,
        *,
        among: Iterable[int] | None = None,
        conn: object = None,
        progress: OnProgress | None = None,
        skipped: OnSkip | None = None,
        **filters: Unpack[Filters],
    ) -> int:
        """Delete every match, or those ``among`` some ids; return how many. It needs ``state``."""
        return _act_on_all(
            self._on(conn), "delete", _bulk("delete", filters), among, progress, skipped
        )

    def cancel_workflow(self, id: int | str, *, conn: object = None) -> int:
        """Cancel every job of a workflow that is not final, its callbacks too; return how many."""
        id = checks.identifier(id)
        before, store = self.workflow(id, conn=conn), self._on(conn)
        # Callbacks go first, or the end of the other jobs would release them.
        callbacks = read.workflow_jobs(store, id, before.callbacks)
        count = len(operate.cancel(store, list(callbacks.values()), LIVE))
        return count + _act_on_all(store, "cancel", Selection(LIVE, workflow=id))

    def retry_workflow(
        self, id: int | str, *, among: Iterable[int] | None = None, conn: object = None
    ) -> int:
        """Bring back the dead and cancelled jobs of a workflow, and return how many."""
        id = checks.identifier(id)
        before, store = self.workflow(id, conn=conn), self._on(conn)
        callbacks = set(read.workflow_jobs(store, id, before.callbacks).values())
        pages = pages_of(store, Selection(FAILED, workflow=id), ID_PAGE, among)
        ids = list(chain.from_iterable(pages))
        # Parents first and callbacks last, or a job would come back to find its parents cancelled.
        ids.sort(key=lambda id: (id in callbacks, id))
        parts = batches(ids, BATCH)
        return sum(_apply_in_bulk(store, "retry", part, FAILED, None) for part in parts)

    def set_retention(
        self,
        *,
        completed: Duration | None = None,
        cancelled: Duration | None = None,
        dead: Duration | None = None,
        signals: Duration | None = None,
        queue: str | None = None,
        conn: object = None,
    ) -> None:
        """Set how long final jobs are kept, in one queue or by default: from 0 to ``FOREVER``.

        ``signals`` is for how long signals are, which belong to no queue.
        """
        if signals is not None and queue is not None:
            raise InvalidInput("signals belong to no queue: set their retention without queue=")
        given = dict(zip((*FINAL, "signals"), (completed, cancelled, dead, signals), strict=True))
        name = "" if queue is None else checks.name(queue, "queue")
        changes = [
            (f"keep {state}", name, str(keep if keep == FOREVER else checks.seconds(keep, state)))
            for state, keep in given.items()
            if keep is not None
        ]
        if not changes:
            raise InvalidInput(
                "give set_retention at least one of completed, cancelled, dead and signals"
            )
        set_rules(self._on(conn), changes)

    def retention(self, queue: str | None = None, *, conn: object = None) -> dict[JobState, float]:
        """For how many seconds a queue, or any queue by default, keeps its final jobs."""
        name = "" if queue is None else checks.name(queue, "queue")
        rules = retentions(self._on(conn), [name])
        return {state: rules.retention(state, name) for state in FINAL}

    def signal_retention(self, *, conn: object = None) -> float:
        """For how many seconds a signal is kept, at least."""
        return retentions(self._on(conn), []).signal_retention

    def release_worker(self, name: str, *, exit: str | None = None) -> int:
        """Rescue a worker's jobs now, rather than after its lease, and return how many.

        For supervisors: call it only once the worker's process has exited. ``exit`` says how,
        as in "was killed by signal 9", for ``ended_workers``.
        """
        fleet.declare_lost(self.store, checks.name(name, "name"))
        rescued = rescue(self.store, jitter=0.5)
        if exit is not None:
            endings.record_exit(self.store, name, checks.name(exit, "exit"))
        return rescued

    def _act_on(self, action: str, id: int | str, conn: object) -> None:
        id, store = checks.identifier(id), self._on(conn)
        # Nothing applies to a job that changes state just then, so look again.
        while not _apply(store, action, [id]):
            state, _ = state_of(store, id)
            if advice := _REFUSED[action].get(state) or revival.refusals(store, action, [id]).get(
                id
            ):
                raise WrongState(f"cannot {action} job {id}, which is {state}: {advice}")


def _bulk(action: str, filters: Filters) -> Selection:
    if filters.get("state") is None:
        raise InvalidInput(f'{action}_many needs a state, such as state="dead"')
    selection = parse_filters(filters)
    for state in selection.states:
        if advice := _REFUSED[action].get(state):
            raise InvalidInput(f"cannot {action} a job that is {state}: {advice}")
    return selection


def _apply(
    store: Store, action: str, ids: Sequence[int], states: Sequence[JobState] = tuple(JobState)
) -> list[int]:
    act = {"retry": operate.retry, "cancel": operate.cancel, "delete": operate.delete}[action]
    if store.in_transaction():
        # It would keep the fleet from settling anything else, so that is left to the workers.
        return act(store, ids, states)
    place = settle.inbox_end(store)
    if done := act(store, ids, states):
        settle.settle_after(store, done, place, BATCH)  # children hear of it even if no worker runs
    return done


def _apply_in_bulk(
    store: Store, action: str, ids: list[int], states: Sequence[JobState], skipped: OnSkip | None
) -> int:
    """What is passed over goes to ``skipped``, or else to the log."""
    undos = set() if action == "retry" else unwinding.undos_among(store, ids)
    done = _apply(store, action, [id for id in ids if id not in undos], states)
    reasons = dict.fromkeys(undos, f"it is an undo: {action} it by its id")
    reasons |= revival.refusals(store, action, sorted(set(ids).difference(done, undos)))
    if reasons and skipped:
        skipped(reasons)
    elif reasons:
        logger.warning(
            "A bulk %s skipped %d job(s), such as job %d: %s",
            action,
            len(reasons),
            *min(reasons.items()),
        )
    return len(done)


def pages_of(
    store: Store, selection: Selection, size: int, among: Iterable[int] | None = None
) -> Iterator[list[int]]:
    """The ids of the matches, newest first. Each page is read only when it is asked for."""
    if among is not None:
        given = sorted(checks.identifiers(among, "among"), reverse=True)
        pages = batches(given, size)
        yield from filter(None, (search.find_among(store, selection, page) for page in pages))
        return
    before = None
    while ids := search.find(store, selection, before, size):
        yield ids
        if len(ids) < size:
            return
        before = ids[-1]


def _act_on_all(
    store: Store,
    action: str,
    selection: Selection,
    among: Iterable[int] | None = None,
    progress: OnProgress | None = None,
    skipped: OnSkip | None = None,
) -> int:
    """Work down the ids in short transactions, so that memory is bounded and workers go on."""
    count = 0
    for ids in pages_of(store, selection, BATCH, among):
        count += _apply_in_bulk(store, action, ids, selection.states, skipped)
        if progress:
            progress(count)
    return count
