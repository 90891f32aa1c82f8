"""What all named calls share: finding an outcome by name, saving one, and unwinding at a wait."""

import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NoReturn, TypeVar

from pgqueue.drivers.transactions import holds_writes, is_open
from pgqueue.model.calls import MAX_CALLS, OPEN, Call, Sort, State, Wait
from pgqueue.model.errors import (
    DatabaseUnavailable,
    DecodeError,
    InvalidInput,
    Suspended,
    Unreadable,
)
from pgqueue.model.results import MoveToDlq
from pgqueue.model.states import JobState
from pgqueue.model.work import Caller, Outcome
from pgqueue.runtime.notes import Journal
from pgqueue.runtime.run import Run
from pgqueue.store import Store
from pgqueue.store.durable import calls
from pgqueue.store.durable.calls import lost

T = TypeVar("T")

#: A framework's middleware sets it to a function that tells whether a transaction is open.
in_transaction: ContextVar[Callable[[], bool]] = ContextVar("pgqueue_in_transaction")

#: Seconds between tries while the database is away: little beside a restart or a failover.
RETRY_EVERY = 0.1
#: Heartbeats that may get through while a call keeps failing: a default lease of them. After that
#: the fault is the call's own, and no outage.
MAX_HEARTBEATS = 15

#: How a handler spells each sort of call.
_METHODS = {"wait": "job.wait", "signal": "job.wait_for"}


class NamedCall:
    """One named call of a run, from when the handler reaches it until it has an outcome."""

    __slots__ = ("_joins", "_journal", "caller", "name", "run", "saved", "sort", "store")

    def __init__(self, run: Run, name: str, sort: Sort, conn: object = None) -> None:
        self.run, self.name, self.sort = run, name, sort
        self.caller = Caller(run.id, run.claim.token)
        raise_if_stopped(run)
        if (store := run.binding.context.store) is None:
            needs_database(self.method)
        self._joins = conn is not None
        self.store: Store = store.on(conn) if self._joins else store
        self._journal: Journal = run.open_notes().journal or self.read(self._open_journal)
        #: What an earlier run has saved of it.
        self.saved: Call | None = self._journal.saved.get(name)
        if name in self._journal.used or (self.saved and self.saved.sort != sort):
            self.read(self._refuse_a_second_use)
        if self.saved is None and self._journal.last_place >= MAX_CALLS:
            raise MoveToDlq(
                f"a job has at most {MAX_CALLS:,} steps, waits, calls and undos, and"
                f" {name!r} would be one more: give each more work, or go on in a new job"
            )
        if sort not in ("step", "undo"):
            self._refuse_unless_it_can_wait()

    def __str__(self) -> str:
        return f"{self.method}({self.name!r})"

    @property
    def method(self) -> str:
        return _METHODS.get(self.sort) or f"job.{self.sort}"

    def new(self, state: State, body: str = "null") -> Call:
        self._journal.last_place = place = self._journal.last_place + 1
        return Call(self.name, self.sort, state, place, body)

    def call_step(self, fn: Callable[[], Any]) -> Any:
        """Call a step's function, in which the job cannot wait."""
        if self.run.claim.term.lost:  # another worker may be doing this very step, or undoing it
            raise lost(self.caller)
        self._journal.open_steps.append(step := (threading.get_ident(), self.name))
        try:
            return fn()
        finally:
            self._journal.open_steps.remove(step)

    def save(self, call: Call) -> Call:
        """It is saved even if another thread has since reached a wait, or a step would repeat."""
        if unreadable := self.run.open_notes().unreadable:  # a step's function may have caught it
            raise unreadable
        if not self.retry_outages(self._write, call):
            raise lost(self.caller)
        if self._joins:
            self._journal.joined = self.store.conn, self.name
        return call

    def mark_used(self) -> None:
        """The handler is about to get the outcome, so the name is used up."""
        self._journal.used.add(self.name)

    def retry_outages(self, function: Callable[..., T], *args: object) -> T:
        """Repeat a call to the store while the database is away, however long that lasts.

        To give up would repeat a step's effect, and a handler might take the error for an outcome.
        """
        renewals: set[float] = set()
        while True:
            try:
                return function(*args)
            except DatabaseUnavailable:
                renewals.add(self.run.claim.term.valid_until)
                in_callers_transaction = self.store.conn is not None
                if in_callers_transaction or len(renewals) > MAX_HEARTBEATS:
                    raise
                self.run.check()
            time.sleep(RETRY_EVERY)

    def read(self, function: Callable[..., T], *args: object) -> T:
        """Fetch or decode what is stored. A handler must not take a failure here for an outcome."""
        try:
            return self.retry_outages(function, *args)
        except Unreadable as error:
            self.run.open_notes().unreadable = error
            raise
        except DecodeError as error:  # it may have been saved by a newer release
            unreadable = Unreadable(f"the outcome of {self.name!r} cannot be read: {error}")
            self.run.open_notes().unreadable = unreadable
            raise unreadable from error

    def suspend(self, wait: Wait) -> NoReturn:
        """The outcome is set here, so that a handler which swallows the exception still waits."""
        state = JobState.SCHEDULED if self.sort == "wait" else JobState.PENDING
        self.run.outcome = Outcome(*self.caller, state, refund=True, wait=wait)
        self.run.binding.context.replays.keep(self.run.id, self.run.attempt, self._journal.saved)
        raise _suspended(self.run, wait)

    def _write(self, call: Call) -> bool:
        """Try a shared commit first. That skips a job whose row is locked, so then wait for it."""
        commits = self.run.binding.context.commits
        shared = not self._joins and commits.save(self.store, self.caller, call)
        return shared or calls.save_call(self.store, self.caller, call)

    def _open_journal(self) -> Journal:
        """One statement reads for all the jobs that were claimed together."""
        run, claim, replays = self.run, self.run.claim, self.run.binding.context.replays
        # The caller's snapshot may be too old for the other jobs, and its locks may block the read.
        if not self._joins and claim.calls is None and len(claim.ids) > 1:
            with claim.reading:
                if claim.calls is None:
                    claim.calls = calls.calls_ahead(
                        self.store, [i for i in claim.ids if i not in replays]
                    )
        saved = claim.calls.pop(run.id, None) if claim.calls else None
        if saved is None:
            saved = replays.read(self.store, run.id, run.attempt)
        last = max([call.place for call in saved.values()], default=0)
        notes = run.open_notes()
        notes.journal = notes.journal or Journal(saved, last)
        return notes.journal

    def _refuse_a_second_use(self) -> None:
        """Refuse a name that this run has used, or that was saved for another sort of call."""
        name = self.name
        if self.saved and name not in self._journal.used:
            raise Unreadable(
                f"{name!r} was saved as a {self.saved.sort}, and now names {self.method}:"
                " give the new call a name of its own"
            )
        if calls.has_call(self.store, self.run.id, name):  # or else its first use was rolled back
            what = "step" if self.sort == "step" else "the name"
            raise MoveToDlq(
                f"{what} {name!r} was used twice in one run: give each step, wait, call and"
                " undo its own name"
            )
        self.saved = None

    def _refuse_unless_it_can_wait(self) -> None:
        if self.run.binding.route.chunking:
            raise MoveToDlq(f"a chunk handler cannot wait, as {self} would: use a plain handler")
        for thread, step in self._journal.open_steps[:]:
            if thread == threading.get_ident():
                raise MoveToDlq(
                    f"{self} is inside the step {step!r}, whose first half would run again at each"
                    " wake-up: move it out of the step"
                )
        if (self.saved is None or self.saved.state in OPEN) and self._in_transaction():
            raise MoveToDlq(
                f"{self} is inside an open transaction, which a wait would roll back:"
                " commit before it"
            )

    def _in_transaction(self) -> bool:
        """Whether the handler visibly has a transaction open. A test's own does not count."""
        notes = self.run.open_notes()
        if notes.completed_in or ((probe := in_transaction.get(None)) and probe()):
            return True
        conn, name = self._journal.joined or (None, "")
        if conn is None or conn is self.store.conn:
            return False
        # A pool may have lent the connection to another thread since, so its state proves nothing.
        return holds_writes(conn) or (
            is_open(conn) and not calls.has_call(self.store, self.run.id, name)
        )


def raise_if_stopped(run: Run) -> None:
    """A run that has met a wait or an unreadable outcome may save nothing, even in ``finally``."""
    if run.outcome and run.outcome.wait:
        raise _suspended(run, run.outcome.wait)
    if run.notes and run.notes.unreadable:
        raise run.notes.unreadable


def needs_database(feature: str) -> NoReturn:
    raise InvalidInput(
        f"{feature} needs a stored job, and dispatch stores nothing: use Worker.work_inline()"
    )


def _suspended(run: Run, wait: Wait) -> Suspended:
    return Suspended(f"job {run.id} waits at {wait.name!r}", reason="wait")
