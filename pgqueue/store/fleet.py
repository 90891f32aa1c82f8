"""Workers: their leases, the leadership, the pulse, and how each one ended."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pgqueue.drivers.session import Mode
from pgqueue.model.checks import MAX_ID, to_datetime
from pgqueue.model.errors import ENCRYPTION_REQUIRED, MissingKey
from pgqueue.model.records import EndedWorker, Order, Rescue, WorkerRecord
from pgqueue.model.releases import RELEASE, check_release
from pgqueue.model.rules import Limit
from pgqueue.model.states import JobState
from pgqueue.model.work import Notice, Pulse, RunningJob
from pgqueue.store import Store

#: The most ended workers to list, since a script that runs every second would fill the page.
MAX_LISTED = 200
#: Microseconds without a heartbeat after which a worker is left no more notices: two missed beats.
LISTENER_SILENCE = 5_000_000


class Beat(NamedTuple):
    """What a worker learns as it renews its lease."""

    order: Order | None
    #: Of the releases whose workers may run on the tables.
    oldest_release: int


def register(store: Store, name: str, info: Mapping[str, Any], lease: int) -> int:
    """Add a worker and return its id, which is never reused."""
    if keyed := bool(store.keys):
        store.once(Mode.WRITE, "add_encryption_fact", name="used")
    worker = {"name": name, "info": json.dumps(info), "lease": lease, "keyed": keyed}
    for (id,) in store.once(Mode.WRITE, "register", release=RELEASE, **worker):
        return int(id)
    check_release(store.once(Mode.READ, "oldest_release")[0][0])
    raise MissingKey(ENCRYPTION_REQUIRED)


def heartbeat(
    store: Store,
    worker: int,
    lease: int,
    state: str,
    stuck: Sequence[int],
    info: Mapping[str, Any] | None,
    listening: int | None = None,
) -> Beat | None:
    """Renew a lease, even an overdue one, unless the worker was declared lost.

    A worker that takes turns at notices gives ``listening``, and raises it when its info changes.
    """
    changes = {"state": state, "stuck": json.dumps(stuck), "info": info and json.dumps(info)}
    rows = store.once(
        Mode.WRITE, "heartbeat", worker=worker, lease=lease, listening=listening, **changes
    )
    return Beat(*rows[0]) if rows else None


def order_workers(store: Store, order: Order, worker: int | None) -> int:
    """Leave an order for this worker, or for all. Returns how many it is for."""
    which = {"all": worker is None, "worker": worker or 0}
    return len(store.once(Mode.WRITE, "order_workers", wanted=order, **which))


def set_trial(store: Store, worker: int, job: int | None) -> bool:
    """Record the suspect job that a worker runs alone. It fails while another worker has one."""
    return bool(store.once(Mode.WRITE, "set_trial", worker=worker, job=job))


def declare_lost(
    store: Store,
    name: str | None = None,
    *,
    now: int = MAX_ID,
    silent_since: int = MAX_ID,
    sure_since: int = 0,
) -> int:
    """Mark the overdue workers, or those of this name, as lost. Returns how many are lost.

    A worker that has sent a heartbeat after ``silent_since`` is spared. One whose lease ran out
    between ``sure_since`` and ``now`` is lost at once. Any other is lost only if an earlier call
    found it overdue, most of a lease before ``now``.
    """
    which = {"name": name, "silent_since": silent_since}
    if not store.once(Mode.READ, "overdue_workers", **which):
        return 0  # without taking SQLite's write lock
    rows = store.once(Mode.WRITE, "declare_lost", now=now, sure_since=sure_since, **which)
    return sum(lost for (lost,) in rows)


def forget_workers(store: Store, ids: Sequence[int]) -> None:
    with store.session(Mode.ATOMIC) as session:
        session.run("record_endings", ids=ids)
        session.run("forget_workers", ids=ids)


def lead(store: Store, worker: int, lease: int) -> int | None:
    """Take or renew the leadership, and return its term."""
    rows = store.once(Mode.WRITE, "lead", worker=worker, lease=lease)
    return rows[0][0] if rows else None


def pulse(store: Store) -> Pulse:
    with store.session(Mode.READ) as session:
        [row] = session.run("pulse", silence=LISTENER_SILENCE)
        now, version, cancelling, due, inbox, schedule, deleted, *rest = row
        cancels = session.column("cancellations") if cancelling else []
    if version is None:  # the tables have been emptied, or their rows alone were restored
        with store.session(Mode.ATOMIC) as session:
            session.run("restore_leader")
            [version] = session.column("raise_rules_version", by=1)
    return Pulse(now, version, cancels, due, inbox is not None, schedule, deleted or 0, *rest)


def listeners(store: Store) -> list[tuple[int, dict[str, Any]]]:
    """The id and info of each worker that takes turns at notices."""
    rows = store.once(Mode.READ, "listeners", silence=LISTENER_SILENCE)
    return [(id, json.loads(info)) for id, info in rows]


def announce_busy(store: Store, worker: int) -> None:
    with store.session(Mode.WRITE) as session:
        session.send(Notice(busy=worker))


def workers(store: Store, with_jobs: bool = True) -> list[WorkerRecord]:
    held: dict[int, list[int]] = defaultdict(list)
    with store.session(Mode.READ) as session:
        rows = session.run("workers")
        for id, worker, *_ in session.run("running") if with_jobs else ():
            held[worker].append(id)
    return [
        WorkerRecord(
            id=id,
            name=name,
            host=(info := json.loads(text))["host"],
            pid=info["pid"],
            threads=info["threads"],
            queues=info["queues"],
            kinds=info["kinds"],
            schedules=info["schedules"],
            limits={kind: Limit.decode(limit) for kind, limit in info["limits"].items()},
            state=state,
            lost=bool(lost),
            alive=bool(leased and not lost),
            leader=bool(leads and not lost),
            running=sorted(held[id]),
            stuck=json.loads(stuck),
            trying=trying,
            started_at=to_datetime(started),
            heartbeat_at=to_datetime(beat),
            keys=info.get("keys", []),
            aliases=info.get("aliases", {}),
            order=order,
        )
        for id, name, state, lost, leased, started, beat, stuck, trying, text, leads, order in rows
    ]


def record_rescues(
    store: Store, jobs: Sequence[RunningJob], states: Mapping[int, JobState]
) -> None:
    """Record which worker each job was taken from. A job with no new state was not rescued."""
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
    """The workers that ended in the last day, or that this job was rescued from, latest first."""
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
