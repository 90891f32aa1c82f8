"""The settler's round for durable functions: it wakes those that wait, and unwinds the failed."""

from collections.abc import Collection, Iterable

from pgqueue.drivers.session import Mode, Session
from pgqueue.model.durable import MAILBOX
from pgqueue.model.states import JobState
from pgqueue.model.work import Settled
from pgqueue.store import Store
from pgqueue.store.durable.calls import post
from pgqueue.store.durable.messages import receivers
from pgqueue.store.durable.signals import wake
from pgqueue.store.durable.unwinding import Unwinding


def settle_functions(
    session: Session, ids: Collection[int], keys: Collection[str], limit: int
) -> Settled:
    """Look at these jobs, and at those that wait for these signals and mailboxes."""
    parked, failed, deleted = _classify(session, ids)
    signals = [key for key in keys if not key.startswith(MAILBOX)]
    signalled = session.column("signalled", keys=signals, limit=limit) if signals else []
    receiving, keys_again = receivers(session, set(keys).difference(signals))
    if len(signalled) == limit:
        keys_again += signals
    session.run_rows("post_to_inbox", [{"signal": key} for key in keys_again])
    ready = {*parked, *signalled, *receiving}
    woken, again = wake(session, ready) if ready else (0, set())

    unwinding = Unwinding(session, limit)
    if failed or deleted:
        unwinding.run(failed, deleted)
    again |= unwinding.again
    post(session, again)
    # If it could only post the same jobs and signals again, the settler should pause, not spin.
    has_consumed_posts = not again.issuperset(ids) or len(keys) > len(keys_again)
    return Settled(
        progressed=bool(woken) or unwinding.changed or has_consumed_posts,
        more=bool(again or keys_again) or unwinding.changed,
    )


def _classify(session: Session, ids: Collection[int]) -> tuple[list[int], list[int], set[int]]:
    """The jobs that may be ready to wake, those that are unwinding, and those that were deleted."""
    if not ids:
        return [], [], set()
    parked, failed, unknown, not_parked = [], [], set(ids), set(ids)
    for id, state, wait, has_child, unwinding in session.run("functions", ids=list(ids)):
        unknown.discard(id)
        if unwinding:
            failed.append(id)
        elif state == JobState.PENDING and wait:
            not_parked.discard(id)
            if not has_child:
                parked.append(id)
    if not_parked:
        session.run("drop_stale_waits", ids=list(not_parked))
    return parked, failed, unknown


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
