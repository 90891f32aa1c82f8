"""Retries, cancels or deletes jobs: one, all that match, or those of a workflow."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import TypeAlias

from pgqueue.client.actions import CANCEL, RETRY, JobAction
from pgqueue.client.lookup import state_of, workflow_of
from pgqueue.model import checks
from pgqueue.model.batches import batches
from pgqueue.model.errors import InvalidInput, WrongState
from pgqueue.model.filters import Filters, Selection, parse_filters
from pgqueue.model.states import FAILED, LIVE, JobState
from pgqueue.store import Store
from pgqueue.store.durable import revival, unwinding
from pgqueue.store.flow import settle
from pgqueue.store.jobs import failure_hooks
from pgqueue.store.reading import read, search

logger = logging.getLogger("pgqueue")

#: Called with the number of jobs done so far.
OnProgress: TypeAlias = Callable[[int], object]
#: Called with the jobs that a bulk action has passed over, and why it has each.
OnSkip: TypeAlias = Callable[[Mapping[int, str]], object]

#: Jobs in one transaction of a bulk action, which then holds its locks for tens of milliseconds.
BATCH = 2_000
#: How many ids are read at once when nothing is done between the reads.
ID_PAGE = 100_000


def apply(
    store: Store,
    action: JobAction,
    ids: Sequence[int],
    states: Sequence[JobState] = tuple(JobState),
) -> list[int]:
    """Act on those of the jobs that are in one of the states, and return their ids."""
    if store.in_transaction():
        # Settling in the caller's transaction would keep every worker from settling until it ends.
        return action.operation(store, ids, states)
    place = settle.inbox_end(store)
    if done := action.operation(store, ids, states):
        settle.settle_after(store, done, place, BATCH)  # Dependants follow even if no worker runs.
    return done


def apply_to_job(store: Store, action: JobAction, id: int) -> None:
    """Act on one job, or raise an error that says why that cannot be done."""
    # An operation passes over a job that changes state just then, so it is tried again.
    while not apply(store, action, [id]):
        state, _ = state_of(store, id)
        if advice := action.refused.get(state) or revival.refusal(store, action.name, id):
            raise WrongState(f"cannot {action.name} job {id}, which is {state}: {advice}")


def apply_to_matches(
    store: Store,
    action: JobAction,
    filters: Filters,
    among: Iterable[int] | None = None,
    progress: OnProgress | None = None,
    skipped: OnSkip | None = None,
) -> int:
    """Work down the ids in short transactions, so that memory is bounded and workers go on."""
    selection, count = selection_for(action, filters), 0
    for ids in pages_of(store, selection, BATCH, among):
        count += _apply_to_batch(store, action, ids, selection.states, skipped)
        if progress:
            progress(count)
    return count


def selection_for(action: JobAction, filters: Filters) -> Selection:
    """Parse the filters, which must name states, and only those that the action applies to."""
    if filters.get("state") is None:
        raise InvalidInput(f'{action.name}_many needs a state, such as state="dead"')
    selection = parse_filters(filters)
    for state in selection.states:
        if advice := action.refused.get(state):
            raise InvalidInput(f"cannot {action.name} a job that is {state}: {advice}")
    return selection


def cancel_workflow(store: Store, id: int) -> int:
    # Callbacks go first, or the end of the other jobs would release them.
    count = len(CANCEL.operation(store, _callbacks(store, id), LIVE))
    return count + apply_to_matches(store, CANCEL, Filters(state=LIVE, workflow=id))


def retry_workflow(store: Store, id: int, among: Iterable[int] | None) -> int:
    callbacks, ids = set(_callbacks(store, id)), failed_in_workflow(store, id, among)
    # Parents first and callbacks last, or a job would come back to find its parents cancelled.
    ids.sort(key=lambda id: (id in callbacks, id))
    parts = batches(ids, BATCH)
    return sum(_apply_to_batch(store, RETRY, part, FAILED, None) for part in parts)


def failed_in_workflow(store: Store, id: int, among: Iterable[int] | None = None) -> list[int]:
    """Its dead and cancelled jobs, without an ``on_failure`` that would be cancelled again."""
    workflow = workflow_of(store, id)
    succeeded = workflow.counts[JobState.COMPLETED] == workflow.total
    unneeded = read.workflow_jobs(store, id, ["on_failure"] if succeeded else []).values()
    pages = pages_of(store, Selection(FAILED, workflow=id), ID_PAGE, among)
    return [job for job in chain.from_iterable(pages) if job not in unneeded]


def refusals(store: Store, action: JobAction, ids: Sequence[int], *, by_id: bool) -> dict[int, str]:
    """The jobs that an action would pass over whatever their state, each with the reason."""
    reasons: dict[int, str] = {}
    for part in batches(ids, BATCH):
        reasons |= revival.refusals(store, action.name, part)
        reasons |= {} if by_id else _spared(store, action, part)
    return reasons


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


def _callbacks(store: Store, workflow: int) -> list[int]:
    return list(
        read.workflow_jobs(store, workflow, workflow_of(store, workflow).callbacks).values()
    )


def _spared(store: Store, action: JobAction, ids: Sequence[int]) -> dict[int, str]:
    """The jobs that clean up after others, which a bulk cancel or delete passes over."""
    if action is RETRY:
        return {}
    sorts = dict.fromkeys(unwinding.undos_among(store, ids), "an undo")
    sorts |= dict.fromkeys(failure_hooks.hooks_among(store, ids), "a failure hook")
    return {id: f"it is {sort}: {action.name} it by its id" for id, sort in sorts.items()}


def _apply_to_batch(
    store: Store,
    action: JobAction,
    ids: list[int],
    states: Sequence[JobState],
    skipped: OnSkip | None,
) -> int:
    """The jobs that it passes over are reported to ``skipped``, or else logged."""
    reasons = _spared(store, action, ids)
    done = apply(store, action, [id for id in ids if id not in reasons], states)
    reasons |= revival.refusals(store, action.name, sorted(set(ids).difference(done, reasons)))
    if reasons and skipped:
        skipped(reasons)
    elif reasons:
        logger.warning(
            "A bulk %s skipped %d job(s), such as job %d: %s",
            action.name,
            len(reasons),
            *min(reasons.items()),
        )
    return len(done)
