"""Adding jobs and workflows.

The unnamed jobs that a running job adds to its workflow are recorded, so that a rerun does not add
them again. Each is known by the job that added it, its kind and args, and how many like it the run
has added. A record names the last run that added or matched it, so that this count rolls back with
the run's transaction.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress, repeat

from pgqueue.drivers.session import Mode, Session
from pgqueue.model.errors import InvalidInput, NotFound
from pgqueue.model.options import Spec, one_if_alike
from pgqueue.model.records import Enqueued
from pgqueue.model.work import Caller
from pgqueue.store import Store
from pgqueue.store.durable.calls import lost, owns
from pgqueue.store.encryption.digests import secret_of
from pgqueue.store.jobs.unique import insert_unique
from pgqueue.store.rules import read_retentions

EDGES_AT_ONCE = 50_000  # keeps each statement well within its timeout


def insert(store: Store, specs: Sequence[Spec], args: Sequence[str]) -> list[Enqueued]:
    """Add all the jobs or none, with ids in order. A duplicate is a result, not an error."""
    if not specs:
        return []
    if len(specs) == 1 and specs[0].is_plain:
        with store.session(Mode.ENQUEUE) as session:
            return [Enqueued(session.insert_plain_job(specs[0], args[0]))]
    with store.session(Mode.ATOMIC) as session:
        return insert_in(session, specs, args)


def insert_workflow(
    store: Store,
    workflow: int | str,
    specs: Sequence[Spec],
    args: Sequence[str],
    caller: Caller | None = None,
    digests: Mapping[int, str] = {},
) -> tuple[int, list[Enqueued]]:
    """Add jobs to the workflow with this id, or to a new one with this name.

    A ``caller`` gives the digests of its unnamed jobs by their places, to repeat none of them.
    """
    with store.session(Mode.ATOMIC) as session:
        _check_parents(session, specs)
        if isinstance(workflow, str):
            id, taken = session.column("insert_workflow", name=workflow)[0], {}
        else:
            id, taken = workflow, _join(session, workflow, specs)
        if caller:
            digests = _stored_digests(session, caller, digests)
            taken |= _earlier_additions(session, caller, digests)
        jobs = _insert_untaken(session, specs, args, id, taken)
        if caller:
            _record_additions(session, caller, {jobs[n].id: each for n, each in digests.items()})
        _link(session, specs, jobs)
        return id, jobs


def insert_in(session: Session, specs: Sequence[Spec], args: Sequence[str]) -> list[Enqueued]:
    """``insert``, as a part of a larger transaction."""
    distinct = one_if_alike(specs)
    pending = any(spec.starts_pending for spec in distinct)
    if pending:
        _check_parents(session, distinct)
    if any(spec.unique for spec in distinct):
        jobs = insert_unique(session, specs, args)
    else:
        jobs = _enqueued(session.insert_jobs(specs, args, None))
    if pending:
        _link(session, specs, jobs)
    return jobs


def _enqueued(ids: Iterable[int]) -> list[Enqueued]:
    """This avoids the constructor of a NamedTuple, which is Python code and would be slow."""
    return list(map(tuple.__new__, repeat(Enqueued), zip(ids, repeat(False))))


def _join(session: Session, workflow: int, specs: Sequence[Spec]) -> dict[int, int]:
    """Lock a workflow for adding these jobs.

    Returns the ids of the members whose names they repeat, by each job's position in the call.
    """
    places = {spec.name: place for place, spec in enumerate(specs) if spec.name}
    if not session.run("lock_workflow" if places else "share_workflow", id=workflow):
        raise NotFound(f"there is no workflow {workflow} to add jobs to")
    found = session.run("workflow_jobs", workflow=workflow, names=list(places)) if places else ()
    return {places[name]: id for name, id in found}


def _insert_untaken(
    session: Session,
    specs: Sequence[Spec],
    args: Sequence[str],
    workflow: int,
    taken: Mapping[int, int],
) -> list[Enqueued]:
    """Insert a workflow's jobs. Those at the positions in ``taken`` are duplicates of its ids."""
    places = range(len(specs))
    free = [place not in taken for place in places]
    ids = session.insert_jobs(list(compress(specs, free)), list(compress(args, free)), workflow)
    new = iter(_enqueued(ids))
    return [Enqueued(taken[place], True) if place in taken else next(new) for place in places]


def _check_parents(session: Session, specs: Iterable[Spec]) -> None:
    parents = {id for spec in specs for id in spec.after if id > 0}
    if not parents or not (rules := read_retentions(session)).retentions:
        return
    for id, _, queue in session.run("states", ids=list(parents)):
        if not rules.keeps_completed(queue):
            raise InvalidInput(
                f"after= names job {id}, but its queue {queue!r} keeps no completed jobs:"
                " give that queue a retention with set_retention()"
            )


def _link(session: Session, specs: Sequence[Spec], jobs: list[Enqueued]) -> None:
    """Record what the pending jobs wait for, and post those that may be ready to the inbox."""
    edges: list[dict[str, object]] = []
    unsettled: set[int] = set()
    sequences: set[str] = set()
    for spec, (child, duplicate) in zip(specs, jobs, strict=True):
        if duplicate:
            continue
        for reference in spec.after:
            parent, older = jobs[-reference - 1] if reference < 0 else (reference, True)
            if older:
                # A parent must be older than its child. Otherwise it could be the child itself, or
                # close a cycle.
                state = "new" if parent < child else "missing"
                unsettled.add(child)
            else:
                state = "pending"  # it is watched already, and cannot have ended
            edges.append({"parent": parent, "child": child, "state": state})
        if spec.awaits:
            unsettled.add(child)
        if spec.sequence:
            sequences.add(spec.sequence)
    for start in range(0, len(edges), EDGES_AT_ONCE):
        session.run_rows("insert_edges", edges[start : start + EDGES_AT_ONCE])
    if unsettled or sequences:
        inbox: list[dict[str, object]] = [{"job": id} for id in sorted(unsettled)]
        session.run_rows("post_to_inbox", inbox + [{"sequence": s} for s in sorted(sequences)])
        session.announce_inbox()


def _stored_digests(
    session: Session, caller: Caller, digests: Mapping[int, str]
) -> Mapping[int, str]:
    """Hide the digests if encryption is on, along with those of the caller's earlier runs."""
    if not digests or not (secret := secret_of(session)):
        return digests
    earlier = session.column("plain_additions", id=caller.id)
    rows = [{"plain": digest, "hidden": secret.hide(digest)} for digest in earlier]
    session.run_rows("hide_additions", rows, id=caller.id)
    return {place: secret.hide(digest) for place, digest in digests.items()}


def _earlier_additions(
    session: Session, caller: Caller, digests: Mapping[int, str]
) -> dict[int, int]:
    """The id that an earlier run gave each of these jobs, by its place in the call."""
    if not owns(session, caller):
        raise lost(caller)
    earlier: dict[str, list[int]] = defaultdict(list)
    alike = list(set(digests.values()))
    rows = session.run("additions", id=caller.id, digests=alike, run=_run_name(caller))
    for digest, id in sorted(rows, reverse=True):
        earlier[digest].append(id)
    return {place: earlier[digest].pop() for place, digest in digests.items() if earlier[digest]}


def _record_additions(session: Session, caller: Caller, digests: Mapping[int, str]) -> None:
    """Note that this run has added the jobs with these ids."""
    rows = [{"digest": digest, "added": id} for id, digest in digests.items()]
    session.run_rows("record_additions", rows, id=caller.id, run=_run_name(caller))


def _run_name(caller: Caller) -> str:
    return f"{caller.token.worker} {caller.token.claim}"
