"""Reading a failed job as it was when it ended, though it may have been retried since."""

import attrs

from pgqueue.drivers.session import Mode
from pgqueue.model.checks import to_datetime
from pgqueue.model.records import JobRecord
from pgqueue.model.states import JobState
from pgqueue.store import Store
from pgqueue.store.reading.read import records


def failed_job(store: Store, hook: int) -> JobRecord | None:
    """The job that this hook reports, as it was at that ending."""
    if not (rows := store.once(Mode.READ, "failure", hook=hook)):
        return None
    id, cancelled, attempt, max_attempts, crashes, snoozes, worker, *times = rows[0]
    if len(both := records(store, [id, hook])) < 2:
        return None
    job, copy = both
    later = set(store.column(Mode.READ, "later_steps", id=id, ended_at=times[-1]))
    run_at, started_at, expires_at, finished_at = (time and to_datetime(time) for time in times)
    return attrs.evolve(
        job,
        **{name: getattr(copy, name) for name in ("args", "queue", "priority", "tags", "meta")},
        state=JobState.CANCELLED if cancelled else JobState.DEAD,
        attempt=attempt,
        max_attempts=max_attempts,
        crashes=crashes,
        snoozes=snoozes or 0,
        worker_id=worker,
        run_at=run_at,
        started_at=started_at,
        expires_at=expires_at,
        finished_at=finished_at,
        errors=[error for error in job.errors if error.at <= finished_at],
        logs=[line for line in job.logs if line.attempt <= attempt or line.at <= finished_at],
        steps={name: value for name, value in job.steps.items() if name not in later},
        output=None,
        output_error=None,
        cancel_requested=False,
        unreadable=False,
    )
