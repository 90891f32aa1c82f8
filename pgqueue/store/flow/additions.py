"""Remembers the unnamed jobs that a job adds to its workflow, so that a rerun repeats none.

A job is known by its caller, its kind and args, and how many like it the run has added. Each record
names the last run that added or matched it, so that count rolls back with the run's transaction.
"""

from collections import defaultdict
from collections.abc import Mapping

from pgqueue.drivers.session import Session
from pgqueue.model.work import Caller
from pgqueue.store.durable.calls import lost, owns
from pgqueue.store.encryption.digests import secret_of


def as_stored(session: Session, caller: Caller, digests: Mapping[int, str]) -> Mapping[int, str]:
    """With keys they are hidden, and so from now on are those of the caller's earlier runs."""
    if not digests or not (secret := secret_of(session)):
        return digests
    earlier = session.column("plain_additions", id=caller.id)
    rows = [{"plain": digest, "hidden": secret.hide(digest)} for digest in earlier]
    session.run_rows("hide_additions", rows, id=caller.id)
    return {place: secret.hide(digest) for place, digest in digests.items()}


def match(session: Session, caller: Caller, digests: Mapping[int, str]) -> dict[int, int]:
    """The id that an earlier run gave each of these jobs, by its place in the call."""
    if not owns(session, caller):
        raise lost(caller)
    earlier: dict[str, list[int]] = defaultdict(list)
    alike = list(set(digests.values()))
    rows = session.run("additions", id=caller.id, digests=alike, run=_run(caller))
    for digest, id in sorted(rows, reverse=True):
        earlier[digest].append(id)
    return {place: earlier[digest].pop() for place, digest in digests.items() if earlier[digest]}


def record(session: Session, caller: Caller, digests: Mapping[int, str]) -> None:
    """Note that this run has added the jobs with these ids."""
    rows = [{"digest": digest, "added": id} for id, digest in digests.items()]
    session.run_rows("record_additions", rows, id=caller.id, run=_run(caller))


def _run(caller: Caller) -> str:
    return f"{caller.token.worker} {caller.token.claim}"
