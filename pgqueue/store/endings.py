"""Workers that have ended, and the jobs that were rescued from them."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence

from pgqueue.drivers.session import Mode
from pgqueue.model.checks import to_datetime
from pgqueue.model.operations import EndedWorker, Rescue
from pgqueue.model.states import JobState
from pgqueue.model.work import RunningJob
from pgqueue.store import Store

#: A fleet that fails all day, or a script that is run every second, must not fill a page.
MAX_LISTED = 200


def record_rescues(
    store: Store, jobs: Sequence[RunningJob], states: Mapping[int, JobState]
) -> None:
    """Of the jobs that were found running, those that have been given one of these states."""
    rows = [
        {"worker": job.token.worker, "job": job.id, "attempt": job.attempt, "state": states[job.id]}
        for job in jobs
        if job.id in states
    ]
    with store.session(Mode.WRITE) as session:
        session.run_rows("record_rescues", rows)


def record_exit(store: Store, name: str, exit: str) -> None:
    store.once(Mode.WRITE, "record_exit", name=name, exit=exit)


def ended_workers(store: Store, job: int | None = None) -> list[EndedWorker]:
    """Those of the last day, or those that a job was rescued from. The latest first."""
    rescued: dict[int, list[Rescue]] = defaultdict(list)
    with store.session(Mode.READ) as session:
        if job is None:
            ids = session.column("recent_endings", limit=MAX_LISTED)
        else:
            ids = session.column("rescued_from", job=job)
        rows = session.run("ended_workers", ids=ids)
        for worker, id, attempt, state in session.run("rescues", ids=ids):
            rescued[worker].append(Rescue(id, attempt, JobState(state)))
    return [
        EndedWorker(
            id=id,
            name=name,
            host=(info := json.loads(text))["host"],
            pid=info["pid"],
            ending=ending,
            exit=exit,
            rescued=rescued[id],
            started_at=to_datetime(started_at),
            ended_at=to_datetime(ended_at),
        )
        for id, name, text, ending, exit, started_at, ended_at in rows
    ]
