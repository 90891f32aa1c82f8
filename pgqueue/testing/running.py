"""Running jobs in a test, moving time, and starting afresh."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import attrs

from pgqueue.client import Client
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.records import JobRecord
from pgqueue.model.states import JobState
from pgqueue.mux import Mux
from pgqueue.store.durable import settling
from pgqueue.store.jobs import operate, timers
from pgqueue.testing.enqueued import listing
from pgqueue.worker import Summary, Worker

__tracebackhide__ = True

#: Microseconds. Time moves on even if something is overdue and cannot be dealt with.
SMALLEST_STEP = 1_000


def run_one(
    client: Client,
    mux: Mux,
    *,
    queues: str | Iterable[str] | None = None,
    conn: object = None,
    raise_errors: bool = True,
) -> JobRecord:
    """Run the next due job on this thread and return it. Fails if there is none.

    With ``conn``, everything happens inside that transaction. A handler's exception is stored
    and then raised, unless ``raise_errors`` is false.
    """
    conn = client.connection(conn)
    job = Worker(client, mux, queues=queues).work_one(conn=conn, raise_errors=raise_errors)
    if job is None:
        stored = listing(client.jobs(conn=conn)[::-1]) or "  nothing"
        raise AssertionError(f"No job that this Mux handles is due. Enqueued:\n{stored}")
    return job


def run_all(
    client: Client,
    mux: Mux,
    *,
    queues: str | Iterable[str] | None = None,
    conn: object = None,
    raise_errors: bool = True,
    advance: Duration = 0,
) -> Summary:
    """As ``run_one``, until no job is due: also those that the handlers enqueue or release.

    :param advance: also let this much time pass, from one due moment to the next, and run what
        falls due at each. ``advance_time`` says what that reaches.
    """
    left, conn = checks.micros(checks.seconds(advance, "advance")), client.connection(conn)
    runs = Counter[str]()
    while True:
        worker = Worker(client, mux, queues=queues)
        summary = worker.work_inline(conn=conn, raise_errors=raise_errors)
        runs.update(attrs.asdict(summary))
        if not left:
            return Summary(**{**runs, "remaining": summary.remaining})
        ahead = timers.time_to_next_moment(client.store.on(conn))
        step = left if ahead is None else min(max(ahead, SMALLEST_STEP), left)
        advance_time(client, step / 1e6, conn=conn)
        left -= step


@contextmanager
def eager(client: Client, mux: Mux, *, raise_errors: bool = True) -> Iterator[None]:
    """Inside this block, each job that is due runs before its enqueue returns.

    It runs on the enqueuer's thread, and in any transaction that the enqueue joined. A handler's
    exception is stored and then raised from the enqueue, unless ``raise_errors`` is false.
    """

    def run_due_jobs(conn: object) -> None:
        # A drain could wait for ever, for a slot that the enqueueing job holds.
        worker = Worker(client, mux)
        try:
            while worker.work_one(conn=conn, raise_errors=raise_errors):
                pass
        except Exception:
            with suppress(Exception):  # the handler may have failed the transaction
                while worker.work_one(conn=conn):  # its failure hook, and the jobs behind it
                    pass
            raise

    client.after_enqueue.append(run_due_jobs)
    try:
        yield
    finally:
        client.after_enqueue.remove(run_due_jobs)


def advance_time(client: Client, by: Duration, *, conn: object = None) -> None:
    """Act as if this much time had passed, by moving every stored time back.

    It reaches delays, waits, backoffs, unique periods, rate limits, schedules and retention, but no
    worker's lease and not Python's clock.
    """
    store = client.store.on(client.connection(conn))
    operate.shift_times(store, checks.micros(checks.seconds(by, "by")))
    while timers.promote(store, 10_000):
        pass


def clear_jobs(client: Client, *, conn: object = None) -> int:
    """Delete every signal, message and job that is not running, with no undos; count the jobs."""
    settling.clear_functions(client.store.on(client.connection(conn)))
    states = [state for state in JobState if state != JobState.RUNNING]
    return client.delete_many(state=states, conn=conn)
