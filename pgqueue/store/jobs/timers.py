"""What the passing of time does to jobs: they fall due or expire, or the clock steps back."""

from pgqueue.drivers.session import Mode
from pgqueue.model.work import EXPIRED
from pgqueue.store import Store
from pgqueue.store.jobs.finish import cancel_locked, lock

#: Comes before every queue and kind.
FIRST_KIND = ("", "")
#: How many of the newest jobs are checked for a time in the future, as no index finds them.
NEWEST_JOBS = 1_000


def promote(store: Store, limit: int) -> int:
    """Make due jobs available, the earliest first."""
    with store.session(Mode.ATOMIC) as session:
        promoted = session.run("promote", limit=limit)
        session.announce_rows(promoted)
    return len(promoted)


def promote_fairly(store: Store, after: tuple[str, str], limit: int) -> tuple[str, str]:
    """Promote up to ``limit`` jobs, shared among the queues and kinds that follow ``after``.

    A flood of one kind's timers then delays no other kind. Returns the next call's ``after``.
    """
    with store.session(Mode.ATOMIC) as session:
        kinds = session.run("timer_kinds", queue=after[0], kind=after[1], limit=limit)
        if due := [{"queue": queue, "kind": kind} for queue, kind, is_due in kinds if is_due]:
            session.announce_rows(session.run_rows("promote_kinds", due, each=limit // len(due)))
    return kinds[-1][:2] if len(kinds) == limit else FIRST_KIND


def cancel_expired(store: Store, limit: int) -> int:
    """Cancel up to so many waiting jobs, of any queue and kind, and return how many."""
    with store.session(Mode.ATOMIC) as session:
        jobs = lock(session, session.column("lock_expired_jobs", limit=limit)).values()
        cancel_locked(session, jobs, EXPIRED)
    return len(jobs)


def time_to_next_moment(store: Store) -> int | None:
    """How long until the passing of time alone next changes a job, if it ever does."""
    time: int | None = store.column(Mode.READ, "time_to_next_moment")[0]
    return time


def time_ahead(store: Store) -> int:
    """How far the stored times that hold work up are ahead of the clock, after it went back."""
    [(now, *times)] = store.once(Mode.READ, "times_ahead", newest=NEWEST_JOBS)
    return int(max(now, *(time or 0 for time in times)) - now)


def rewind(store: Store) -> None:
    """Treat what was written while the clock was ahead as written now. Not atomic."""
    for table in "workers", "starts", "schedules", "jobs":
        store.once(Mode.WRITE, f"rewind_{table}")
    with store.session(Mode.ATOMIC) as session:
        session.announce()
