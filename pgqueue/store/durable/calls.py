"""Saving and reading a job's named calls. They are its notes of the topic "step"."""

from collections.abc import Collection, Iterable, Sequence
from operator import itemgetter
from typing import Any

from pgqueue.drivers.session import Mode, Row, Session
from pgqueue.model.durable import Call, Wait
from pgqueue.model.errors import JobLost, Unreadable
from pgqueue.model.states import JobState
from pgqueue.model.work import Caller, Outcome, Token
from pgqueue.store import Store
from pgqueue.store.encryption.columns import CALL

#: The most calls, and the largest body, that are read ahead for a whole claim: 20 MB together.
READ_AHEAD_CALLS = 10_000
READ_AHEAD_BYTES = 2_000
#: The first calls of a job, which the index ``note_late`` leaves out. They are quick to read again.
EARLY_CALLS = 100


def all_calls(store: Store, id: int) -> dict[str, Call]:
    """A job's calls, by name, in the order of their places."""
    with store.session(Mode.READ) as session:
        rows = sorted(session.run("calls", id=id), key=itemgetter(3))
        return {row[0]: as_call(session, id, row) for row in rows}


def late_calls(store: Store, id: int, place: int) -> dict[str, Call]:
    """A job's calls from this place on, which must be above ``EARLY_CALLS``."""
    with store.session(Mode.READ) as session:
        rows = session.run("late_calls", id=id, place=place)
        return {row[0]: as_call(session, id, row) for row in rows}


def has_call(store: Store, id: int, name: str) -> bool:
    return bool(store.once(Mode.READ, "has_call", id=id, name=name))


def calls_ahead(store: Store, ids: Sequence[int]) -> dict[int, dict[str, Call]]:
    """The calls of many jobs, in one statement. A job with too much to read is left out."""
    found: dict[int, dict[str, Call]] = {id: {} for id in ids}
    limits = {"max_bytes": READ_AHEAD_BYTES, "limit": READ_AHEAD_CALLS}
    with store.session(Mode.READ) as session:
        rows = session.run("calls_ahead", ids=ids, **limits)
        for row in sorted(rows, key=itemgetter(4)):
            if row[5] is None:
                found.pop(row[0], None)
            elif row[0] in found:
                try:
                    found[row[0]][row[1]] = as_call(session, row[0], row[1:])
                except Unreadable:  # it is that job alone which must go back
                    del found[row[0]]
    if len(rows) == READ_AHEAD_CALLS:
        return {id: each for id, each in found.items() if id < rows[-1][0]}
    return found


def save_call(store: Store, caller: Caller, call: Call) -> bool:
    """Save it if the run still has its job. It waits for whoever holds the job's row."""
    with store.session(Mode.ATOMIC) as session:
        if not owns(session, caller):
            return False
        write_calls(session, [(caller, call)])
    return True


def save_calls(store: Store, saves: Sequence[tuple[Caller, Call]]) -> Collection[Caller]:
    """Save the calls of runs that still own their jobs, without waiting. Return those runs."""
    # A stale run of a job may meet its next run here, and the reply names only the job.
    callers = {caller.id: caller for caller, _ in saves}
    saves = [save for save in saves if callers[save[0].id] == save[0]]
    with store.session(Mode.WRITE) as session:
        return {callers[id] for id in write_calls(session, saves, fenced=False)}


def owns(session: Session, caller: Caller) -> bool:
    """Whether the run still has its job. If so, none can take it until this transaction ends."""
    is_running = session.run("fence_run", id=caller.id, **caller.token._asdict())
    return bool(is_running) or caller in owners(session, [caller.id])


def owners(session: Session, ids: Collection[int]) -> set[Caller]:
    """The runs that may write about these jobs: each is running its job, or has completed it.

    A job that a rescue has made dead or cancelled keeps the token too, but its run has lost it.
    """
    return {
        Caller(id, Token(worker, claim))
        for id, worker, claim, state in session.run("tokens", ids=list(ids))
        if state in (JobState.RUNNING, JobState.COMPLETED)
    }


def lost(caller: Caller) -> JobLost:
    return JobLost(f"this run no longer owns job {caller.id}: it has ended or was rescued")


def write_calls(
    session: Session, saves: Iterable[tuple[Caller, Call]], *, fenced: bool = True
) -> set[int]:
    rows = []
    for (id, (worker, claim)), call in saves:
        row: dict[str, Any] = {"job_id": id, "by_worker": worker, "by_claim": claim}
        row |= {"name": call.name, "sort": call.sort, "state": call.state, "place": call.place}
        row |= {"topic": "step", "body": call.body}
        if call.sort != "step":
            row |= {"detail": call.detail, "due_at": call.due_at, "signal": call.signal}
        rows.append(row)
    return {id for (id,) in session.run_rows("save_calls", rows, fenced=fenced)}


def as_call(session: Session, id: int, row: Row) -> Call:
    call = Call._make(row)
    if not CALL.has_sealed(call.body):
        return call
    return call._replace(body=CALL.open(session.keys, call.body, job_id=id, **call._asdict()))


class CallChanges:
    """What a batch of outcomes changes about their jobs' named calls, written together."""

    def __init__(self) -> None:
        self._calls: list[tuple[Caller, Call]] = []
        self._keys: list[dict[str, object]] = []
        self._abandoned: list[int] = []
        self._uncaught: list[dict[str, object]] = []
        self._forgotten: dict[int, list[str]] = {}

    def park(self, caller: Caller, wait: Wait, now: int) -> int | None:
        """The job stops at this wait. Returns when that is due, if ever."""
        if (call := wait.call) is None:
            return None
        if call.due_at is None and wait.delay is not None:
            call = call._replace(due_at=now + wait.delay)
        self._calls.append((caller, call))
        self._keys += [{"key": key, "job": caller.id, "due_at": call.due_at} for key in wait.keys]
        return call.due_at

    def abandon(self, id: int) -> None:
        """The job has ended in the middle of a wait."""
        self._abandoned.append(id)

    def add(self, outcome: Outcome) -> None:
        """The calls that the run has left to be saved or forgotten, or has died of."""
        id = outcome.id
        self._calls += [(Caller(id, outcome.token), call) for call in outcome.calls]
        if outcome.forgotten:
            self._forgotten[id] = list(outcome.forgotten)
        if outcome.uncaught:
            self._uncaught.append({"job": id, "call": outcome.uncaught})

    def write(self, session: Session) -> None:
        write_calls(session, self._calls)
        session.run_rows("insert_signal_waits", self._keys)
        session.run_rows("mark_uncaught", self._uncaught)
        for id, names in self._forgotten.items():
            session.run("forget_calls", id=id, names=names)
        if self._abandoned:
            session.run("drop_signal_waits", ids=self._abandoned)


def post(session: Session, ids: Iterable[int]) -> None:
    """Ask the settler to look at what these jobs wait for, or at their children and undos."""
    session.run_rows("post_to_inbox", [{"durable": id} for id in ids])
