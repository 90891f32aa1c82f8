"""The settler's round for durable functions: it wakes those that wait, and unwinds the failed."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from pgqueue.drivers.session import Mode, Session
from pgqueue.model.durable import MAILBOX
from pgqueue.model.work import Settled
from pgqueue.store import Store
from pgqueue.store.durable.calls import post
from pgqueue.store.durable.messages import receivers
from pgqueue.store.durable.signals import end_waits
from pgqueue.store.durable.unwinding import Unwinding


class _Function(NamedTuple):
    id: int
    #: The wait at which it is stopped, and whether that is for signals or a message.
    wait: str
    has_keys: bool | None
    #: Whether this round has locked it, or ``None`` if it is not stopped or has a live child.
    is_locked: bool | None
    is_unwinding: bool


def settle_functions(
    session: Session, ids: Collection[int], keys: Collection[str], overdue: list[int], limit: int
) -> Settled:
    """Look at these jobs, at those that wait for these signals and mailboxes, and the overdue."""
    signals = [key for key in keys if not key.startswith(MAILBOX)]
    signalled = session.column("signalled", keys=signals, limit=limit) if signals else []
    receiving, keys_again = receivers(session, set(keys).difference(signals))
    if len(signalled) == limit:
        keys_again += signals
    session.run_rows("post_to_inbox", [{"signal": key} for key in keys_again])

    waiting = {*overdue, *signalled, *receiving}
    wanted = waiting.union(ids)
    rows = session.run("lock_functions", ids=list(wanted)) if wanted else []
    jobs = list(map(_Function._make, rows))
    if stale := waiting.difference(job.id for job in jobs if job.wait):
        session.run("drop_stale_waits", ids=list(stale))
    woken, again = _wake(session, [job for job in jobs if job.is_locked])
    again.update(job.id for job in jobs if job.is_locked is not None and not job.is_locked)

    failed = [job.id for job in jobs if job.is_unwinding]
    deleted = wanted.difference(job.id for job in jobs)
    unwinding = Unwinding(session, limit)
    if failed or deleted:
        unwinding.run(failed, deleted)
    again |= unwinding.again
    post(session, again)
    # If it could only post the same jobs and signals again, the settler should pause, not spin.
    has_consumed_posts = not again.issuperset([*ids, *overdue]) or len(keys) > len(keys_again)
    return Settled(
        progressed=bool(woken) or unwinding.changed or has_consumed_posts,
        more=bool(again or keys_again) or unwinding.changed,
    )


def _wake(session: Session, jobs: list[_Function]) -> tuple[list[int], set[int]]:
    """Returns the jobs that it woke, and those that need another look."""
    names = {job.id: job.wait for job in jobs if job.has_keys}
    woken, again = end_waits(session, names) if names else ([], set())
    # The others wait for children. Their handlers look for themselves, and may wait again.
    woken += [job.id for job in jobs if not job.has_keys]
    if woken:
        session.announce_rows(session.run("wake", ids=woken))
    return woken, again


def forget_functions(session: Session, ids: list[int], parents: Iterable[int]) -> None:
    """These jobs were deleted: end their waits, and tell their parents and their children."""
    session.run("drop_signal_waits", ids=ids)
    if told := {*parents, *session.column("with_live_children", ids=ids)}:
        post(session, told)
        session.announce_inbox()


def clear_functions(store: Store) -> None:
    """Drop all signals and messages, and all that keeps a job from being deleted. For tests."""
    with store.session(Mode.ATOMIC) as session:
        for what in "signals", "messages", "calls", "unwinding", "failures":
            session.run(f"clear_{what}")
