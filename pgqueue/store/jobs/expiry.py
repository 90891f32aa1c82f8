"""Cancelling the jobs whose expiry has come. A worker also checks each one that it has claimed."""

from pgqueue.drivers.session import Mode
from pgqueue.model.states import JobState
from pgqueue.model.work import EXPIRED, NO_TOKEN, Outcome
from pgqueue.store import Store
from pgqueue.store.jobs.finish import apply, lock


def cancel_expired(store: Store, limit: int) -> int:
    """Cancel up to so many waiting jobs, of any queue and kind, and return how many."""
    with store.session(Mode.ATOMIC) as session:
        jobs = lock(session, session.column("lock_expired_jobs", limit=limit)).values()
        cancelled = JobState.CANCELLED
        apply(
            session, [(job, Outcome(job.id, NO_TOKEN, cancelled, message=EXPIRED)) for job in jobs]
        )
    return len(jobs)
